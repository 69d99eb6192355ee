"""A file that holds many images, and its listing, which is made once and kept in the cache."""

import functools
import io
import json
import os
import zlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dctvision.base.cache import cache_folder, keep, taking_turns
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import random_keys
from dctvision.sources.cells import coded
from dctvision.sources.container import Container, Found, numbers_of
from dctvision.sources.source import stamp_of
from dctvision.sources.stored import Piece, Stored, content_of, cut, size_of

CHUNK_BYTES = 4 << 20
_FORMAT = b"4 "

Advance = Callable[[int], None]
"""It is called with the number of further bytes that have been listed, to show progress."""


class Listing(NamedTuple):
    joined_names: bytes
    """The members' names, each ending in NUL."""
    table: Array
    """int64, with a row for each member. Each kind of archive defines its own columns."""
    packed_records: bytes
    """JSON: null, or the `members` that are images and their `columns`; see `records.py`."""

    @staticmethod
    def of(names: Sequence[str], table: Array, records: dict[str, Any] | None) -> "Listing":
        joined = os.fsencode("".join(f"{name}\0" for name in names))
        if records:
            records |= {"columns": {key: coded(each) for key, each in records["columns"].items()}}
        return Listing(joined, table, json.dumps(records).encode())

    def names(self) -> list[str]:
        return os.fsdecode(self.joined_names).split("\0")[:-1]

    def records(self) -> dict[str, Any] | None:
        return json.loads(self.packed_records)


_UNKEPT: dict[Path, Listing] = {}
"""Listings that the cache had no room for."""


class Archive(Container):
    loads_at_once = 8
    is_folder = True
    """Whether its members are files. Those of a Parquet file are rows."""
    why_missing = "its archive has no such member."
    table: Array
    """The table of its listing. It is set when `listing` is first called."""

    def __init__(self, stored: Stored) -> None:
        self.stored, self.location = stored, stored.location

    @abstractmethod
    def scan(self, advance: Advance) -> Listing:
        """Make the listing from the file itself."""

    def listing(self, advance: Advance = lambda size: None) -> Listing:
        file = self._listing_file()
        if not (found := _UNKEPT.get(file) or _recall(file)):
            with taking_turns(file):
                found = _recall(file) or self._list(file, advance)
        self.table = found.table
        return found

    def is_listed(self) -> bool:
        return (file := self._listing_file()) in _UNKEPT or file.exists()

    def start_of(self, member: int, size: int) -> bytes:
        """A member's first bytes."""
        piece = self.piece(member, None)
        return content_of(cut(piece, 0, min(size, size_of(piece))))

    def _listing_file(self) -> Path:
        return cache_folder("listings", _FORMAT + self.stored.key) / "listing"

    def _list(self, file: Path, advance: Advance) -> Listing:
        try:
            found = self.scan(advance)
        except OSError as error:
            raise InputError(f"{self.location}: {error.strerror or error}.") from None
        self.check()
        if not keep(file, _packed(found), self.stored.opened):
            _UNKEPT[file] = found
        return found

    def check(self) -> None:
        self.stored.check()

    def stamps(self, members: Array) -> Array:
        return random_keys(members, stamp_of(self.stored.key)).view(np.int64)


class RangedArchive(Archive):
    """Each member lies in one range of the file: its `table` row starts with offset and size."""

    def find(self, names: Sequence[str]) -> Found:
        members = numbers_of(names, self.listing().names())
        found = Found(members)
        if not len(self.table):
            return found
        if not self.stored.is_remote:
            return found._replace(spans=self.table[members, :2] * self.is_plain(members)[:, None])
        starts, stops = self._chunks
        chunks = np.searchsorted(starts, self.table[members, 0], "right") - 1
        return found._replace(chunks=chunks, chunk_bytes=(stops - starts)[chunks])

    def is_plain(self, members: Array) -> Array:
        """Whether each member's range holds its bytes and nothing else."""
        return np.ones(len(members), bool)

    def load(self, chunk: int) -> tuple[int, Piece]:
        start, stop = (int(edges[chunk]) for edges in self._chunks)
        return start, self.stored.piece(start, stop)

    def piece(self, member: int, chunk: tuple[int, Piece] | None) -> Piece:
        offset, size = self.table[member, :2].tolist()
        if chunk:
            return cut(chunk[1], offset - chunk[0], size)
        return self.stored.piece(offset, offset + size)

    @functools.cached_property
    def _chunks(self) -> tuple[Array, Array]:
        """The offsets at which chunks start and stop.

        A chunk holds the members that start within one stretch of `CHUNK_BYTES`.
        """
        offsets, sizes = self.table[np.argsort(self.table[:, 0]), :2].T
        is_large = sizes > CHUNK_BYTES  # Perhaps a video, which its neighbours should not fetch.
        is_first = np.diff(offsets // CHUNK_BYTES, prepend=-1) != 0
        firsts = np.flatnonzero(is_first | (is_large & (np.diff(offsets, prepend=-1) != 0)))
        return offsets[firsts], np.maximum.reduceat(offsets + sizes, firsts)


def member_name(archive: str, typed: str) -> str:
    """A member's name as a relative path."""
    parts = [part for part in typed.split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in typed:
        raise InputError(
            f"{archive}: the member {typed!r} names a place outside the archive. Pack it again"
            " without '..' in its names."
        )
    return "/".join(parts)


def _packed(listing: Listing) -> bytes:
    file = io.BytesIO()
    for part in listing:
        np.save(file, np.frombuffer(part, np.uint8) if isinstance(part, bytes) else part)
    return zlib.crc32(file.getbuffer()).to_bytes(4) + file.getvalue()


def _recall(file: Path) -> Listing | None:
    with suppress(OSError):
        content = file.read_bytes()
        if content[:4] == zlib.crc32(memoryview(content)[4:]).to_bytes(4):
            parts = io.BytesIO(content)
            parts.seek(4)
            return Listing(np.load(parts).tobytes(), np.load(parts), np.load(parts).tobytes())
    return None
