"""The source for rows that are not all loose local files. It asks each row's `Container`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from dctvision.base.errors import ImageError, InputError
from dctvision.base.image_files import MAX_FILE_BYTES, check_size
from dctvision.common.arrays import Array
from dctvision.sources import order
from dctvision.sources.container import Container, Found
from dctvision.sources.paths import Paths
from dctvision.sources.prefetch import AHEAD_BYTES, Prefetcher
from dctvision.sources.source import IN_MEMORY, Extents, Source, stamp_of
from dctvision.sources.stored import Piece, Span, content_of, size_of

_CHECK_SECONDS = 1.0


class PackedSource(Source):
    """Reads rows from containers. `parts` gives each container, its rows, and what it found."""

    def __init__(self, paths: Paths, parts: list[tuple[Container, Array, Found]]) -> None:
        super().__init__(paths)
        self._containers = [container for container, _, _ in parts]
        self._owners, self._members = np.zeros(len(paths), np.int32), np.zeros(len(paths), np.int64)
        self._chunks = np.full(len(paths), -1)
        self._places = np.zeros((len(paths), 3), np.int64)
        self._checked = np.zeros(len(parts))
        names, chunks, chunk_count = bytearray(), [np.zeros((0, 3), np.int64)], 0
        for owner, (container, rows, found) in enumerate(parts):
            self._owners[rows], self._members[rows] = owner, found.members
            exists = found.members >= 0
            if found.spans is not None:
                fit = exists & (found.spans[:, 1] <= MAX_FILE_BYTES)
                self._places[rows[fit], 0] = len(names)
                self._places[rows[fit], 1:] = found.spans[fit]
                names += os.fsencode(container.location) + b"\0"
            if found.chunks is not None and found.chunk_bytes is not None:
                own, first, at = np.unique(found.chunks[exists], True, True)
                self._chunks[rows[exists]] = chunk_count + at
                sizes = found.chunk_bytes[exists][first]
                chunks.append(np.stack([np.full(len(own), owner), own, sizes], 1))
                chunk_count += len(own)
        self._names = bytes(names)
        self._plan_chunks(np.concatenate(chunks))

    def _plan_chunks(self, chunks: Array) -> None:
        """`chunks` has a row for each: its container, its number there, and its bytes."""
        containers, sizes = self._containers, chunks[:, 2]

        def load(chunk: int) -> Any:
            owner, number, _ = chunks[chunk].tolist()
            return containers[owner].load(number)

        is_shared = len(chunks) < np.count_nonzero(self._chunks >= 0)
        self.windowed = bool(is_shared and sizes.sum() > order.SMALL_BYTES)
        self._chunk_bytes = float(np.square(sizes, dtype=float).sum() / max(sizes.sum(), 1))
        limit = 2 * order.window_bytes(self._chunk_bytes) + AHEAD_BYTES
        threads = max((container.loads_at_once for container in containers), default=1)
        self._prefetcher = Prefetcher(load, self._chunks, sizes, limit, threads)

    def fetch(self, rows: Array) -> Extents:
        self._check(rows)
        places, names, held = self._places[rows], self._names, []
        for slot in np.flatnonzero(places[:, 2] == 0).tolist():
            with suppress(ImageError, OSError):  # The loader asks `read` for the reason.
                piece = self._piece(int(rows[slot]))
                if isinstance(piece, Span):
                    places[slot] = len(names), piece.offset, piece.size
                    names += os.fsencode(piece.path) + b"\0"
                else:
                    held.append(array := np.frombuffer(piece, np.uint8))
                    places[slot] = IN_MEMORY, array.ctypes.data, array.size
        return Extents(np.frombuffer(bytearray(names), np.uint8), places, held)

    def read(self, row: int) -> bytes:
        container = self._containers[self._owners[row]]
        container.check()
        with suppress(OSError):
            return content_of(self._piece(row))
        self._prefetcher.forget(row)  # Its copy may have been evicted from the cache.
        try:
            return content_of(self._piece(row))
        except OSError as error:
            raise InputError(f"{self.paths[row]}: {error.strerror or error}.") from None

    def stamps(self) -> Array:
        stamps, by_owner = np.zeros(len(self.paths), np.int64), np.argsort(self._owners)
        edges = np.cumsum(np.bincount(self._owners, minlength=len(self._containers)))
        for container, rows in zip(self._containers, np.split(by_owner, edges), strict=False):
            container.check()
            stamps[rows] = container.stamps(self._members[rows])
        for row in np.flatnonzero(self._members < 0).tolist():
            stamps[row] = stamp_of(os.fsencode(self.paths[row]))
        return stamps

    def shuffled(self, rows: Array, *seeds: int) -> Array:
        if not self.windowed:
            return super().shuffled(rows, *seeds)
        chunks = np.where(self._chunks[rows] >= 0, self._chunks[rows], -1 - rows)
        return rows[order.windowed_order(chunks, self._chunk_bytes, *seeds)]

    def in_stored_order(self, rows: Array) -> Array:
        return rows[np.argsort(self._chunks[rows], kind="stable")]

    @contextmanager
    def reading(self, rows: Array) -> Iterator[None]:
        self._checked[:] = 0
        with self._prefetcher.reading(np.asarray(rows, np.int64)):
            yield

    def _piece(self, row: int) -> Piece:
        container, member = self._containers[self._owners[row]], int(self._members[row])
        try:
            if member < 0:
                raise ImageError("", container.why_missing)
            chunk = self._prefetcher.chunk(row) if self._chunks[row] >= 0 else None
            piece = container.piece(member, chunk)
            check_size("", size_of(piece))
        except ImageError as error:
            raise ImageError(self.paths[row], error.reason) from None
        return piece

    def _check(self, rows: Array) -> None:
        """Refuse an archive that has changed, since a kernel would read it at the old offsets."""
        owners, now = self._owners[rows], time.time()
        for owner in set(owners[self._checked[owners] < now - _CHECK_SECONDS].tolist()):
            self._containers[owner].check()
            self._checked[owner] = now
