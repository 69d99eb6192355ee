"""Seek indexes on disk, shared between runs and processes.

`records` holds index records end to end, and is memory-mapped. `table` holds (hash of path, offset)
pairs, of which the last for a hash counts. Both only grow, until they are deleted together. Neither
is trusted: a record is used only if its checksum matches the image's present bytes.
"""

import os
import threading
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from dctvision.base.cache import cache_folder, make_room
from dctvision.common.arrays import Array

_FORMAT = b"1"
_ENTRY_BYTES = 16
_FLUSH_BYTES = 8 << 20
_MOST_STALE = 0.1


class IndexView(NamedTuple):
    """What kernels read. It never changes, so they need no lock."""

    hashes: Array  # Sorted.
    offsets: Array
    records: Array


NO_INDEX = IndexView(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint8))


class IndexCache:
    """The indexes of the images under one folder. A failure to read or write only costs speed."""

    def __init__(self, root: bytes) -> None:
        self.view = NO_INDEX
        self._folder = cache_folder("index", _FORMAT + root)
        self._table, self._records = self._folder / "table", self._folder / "records"
        self._entries_read = 0
        self._pending: list[tuple[Array, Array]] = []
        self._pending_bytes = 0
        self._lock = threading.RLock()
        with suppress(OSError), FileLock(self._folder / "lock"):
            self._catch_up()

    def add(self, entries: Array, records: Array) -> None:
        """Take new records, each described by (hash, size, the offset that was tried or -1)."""
        with self._lock:
            self._pending.append((entries, records))
            self._pending_bytes += records.size
            if self._pending_bytes > _FLUSH_BYTES:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            pending, self._pending, self._pending_bytes = self._pending, [], 0
            if pending:
                entries, records = map(np.concatenate, zip(*pending, strict=True))
                with suppress(OSError), FileLock(self._folder / "lock"):
                    self._catch_up()
                    self._append(entries, records)
                    self._catch_up()

    def _append(self, entries: Array, records: Array) -> None:
        hashes, sizes, tried = entries.T
        known = self._offsets_of(hashes)
        wanted = np.zeros(len(hashes), bool)
        wanted[np.unique(hashes, return_index=True)[1]] = True
        wanted &= (known < 0) | (known == tried)  # Otherwise someone else has just added it.
        stale = self._entries_read - len(self.view.hashes) + np.sum(wanted & (known >= 0))
        if stale > _MOST_STALE * len(self.view.hashes):
            self._table.unlink(missing_ok=True)
            self._records.unlink(missing_ok=True)  # Maps of the old file stay valid.
            self.view, self._entries_read = NO_INDEX, 0
        if not wanted.all():
            hashes, sizes, records = hashes[wanted], sizes[wanted], records[wanted.repeat(sizes)]
        if not make_room(self._folder, records.size + _ENTRY_BYTES * len(hashes)):
            return
        with self._records.open("ab") as file:
            offsets = file.tell() + np.cumsum(sizes) - sizes
            file.write(records.data)
        with self._table.open("ab") as file:
            file.truncate(_ENTRY_BYTES * self._entries_read)  # Drops a half-written entry.
            file.write(np.stack([hashes, offsets], 1).tobytes())

    def _offsets_of(self, hashes: Array) -> Array:
        known, offsets, _ = self.view
        if not len(known):
            return np.full(len(hashes), -1)
        at = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        return np.where(known[at] == hashes, offsets[at], -1)

    def _catch_up(self) -> None:
        """Merge in the entries that have been appended since we last looked."""
        has_records = self._records.exists() and os.path.getsize(self._records) > 0
        count = os.path.getsize(self._table) // _ENTRY_BYTES if self._table.exists() else 0
        if count < self._entries_read or not has_records:
            self.view, self._entries_read = NO_INDEX, 0
        if count == self._entries_read or not has_records:
            return
        start, new = _ENTRY_BYTES * self._entries_read, count - self._entries_read
        entries = np.fromfile(self._table, np.int64, 2 * new, offset=start).reshape(-1, 2)
        hashes = np.concatenate([self.view.hashes, entries[:, 0]])
        order = np.argsort(hashes, kind="stable")  # Timsort: linear in what is already sorted.
        hashes = hashes[order]
        is_last = np.append(hashes[1:] != hashes[:-1], True)
        offsets = np.concatenate([self.view.offsets, entries[:, 1]])[order[is_last]]
        records = np.asarray(np.memmap(self._records, np.uint8, "r"))
        self.view, self._entries_read = IndexView(hashes[is_last], offsets, records), count
