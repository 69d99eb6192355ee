"""Seek indexes on disk, shared between runs and processes.

The file `records` holds the images' indexes end to end. The file `table` has a row for each: a hash
of the image's location, and the record's offset. If a hash has several rows, the last one counts.
Both files only grow, until they are deleted together. Neither is trusted: a record is used only if
its checksum matches the image's present bytes. Records are read and not memory-mapped, since the
process would crash if a mapped file shrank.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from dctvision.base.cache import cache_folder, make_room
from dctvision.common.arrays import Array

_FORMAT = b"1"
_ROW_BYTES = 16
_FLUSH_BYTES = 8 << 20
_MOST_STALE = 0.1


class IndexView(NamedTuple):
    """A snapshot of the table, for kernels to read. It never changes, so they need no lock."""

    locations: Array  # Sorted.
    offsets: Array
    records: Path | None

    @contextmanager
    def opened(self) -> Iterator[tuple[Array, Array, int]]:
        """Yield it with a file descriptor of the records for one thread, or -1 if they are gone."""
        with ExitStack() as stack:
            descriptor = -1
            if self.records:
                with suppress(OSError):
                    descriptor = stack.enter_context(open(self.records, "rb", 0)).fileno()
            yield self.locations, self.offsets, descriptor


NO_INDEX = IndexView(np.empty(0, np.int64), np.empty(0, np.int64), None)


class IndexCache:
    """The indexes of the images under one folder. A failure to read or write only costs speed."""

    def __init__(self, root: bytes) -> None:
        self.view = NO_INDEX
        self._folder = cache_folder("index", _FORMAT + root)
        self._table, self._records = self._folder / "table", self._folder / "records"
        self._rows_read = 0
        self._pending: list[tuple[Array, Array]] = []
        self._pending_bytes = 0
        self._lock = threading.RLock()
        with suppress(OSError), FileLock(self._folder / "lock"):
            self._catch_up()

    def add(self, notes: Array, records: Array) -> None:
        """Take new records, each described by (hash, size, the offset that was tried or -1)."""
        with self._lock:
            self._pending.append((notes, records))
            self._pending_bytes += records.size
            if self._pending_bytes > _FLUSH_BYTES:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            pending, self._pending, self._pending_bytes = self._pending, [], 0
            if pending:
                notes, records = map(np.concatenate, zip(*pending, strict=True))
                with suppress(OSError), FileLock(self._folder / "lock"):
                    self._catch_up()
                    self._append(notes, records)
                    self._catch_up()

    def _append(self, notes: Array, records: Array) -> None:
        locations, sizes, tried = notes.T
        known = self._offsets_of(locations)
        wanted = np.zeros(len(locations), bool)
        wanted[np.unique(locations, return_index=True)[1]] = True
        wanted &= (known < 0) | (known == tried)  # Otherwise someone else has just added it.
        stale = self._rows_read - len(self.view.locations) + np.sum(wanted & (known >= 0))
        if stale > _MOST_STALE * len(self.view.locations):
            self._table.unlink(missing_ok=True)
            self._records.unlink(missing_ok=True)
            self.view, self._rows_read = NO_INDEX, 0
        if not wanted.all():
            records = records[wanted.repeat(sizes)]
            locations, sizes = locations[wanted], sizes[wanted]
        if not make_room(self._folder, records.size + _ROW_BYTES * len(locations)):
            return
        with self._records.open("ab") as file:
            offsets = file.tell() + np.cumsum(sizes) - sizes
            file.write(records.data)
        with self._table.open("ab") as file:
            file.truncate(_ROW_BYTES * self._rows_read)  # Drops a half-written row.
            file.write(np.stack([locations, offsets], 1).tobytes())

    def _offsets_of(self, locations: Array) -> Array:
        known, offsets, _ = self.view
        if not len(known):
            return np.full(len(locations), -1)
        at = np.searchsorted(known, locations).clip(max=len(known) - 1)
        return np.where(known[at] == locations, offsets[at], -1)

    def _catch_up(self) -> None:
        """Merge in the rows that have been appended since we last looked."""
        has_records = self._records.exists() and os.path.getsize(self._records) > 0
        count = os.path.getsize(self._table) // _ROW_BYTES if self._table.exists() else 0
        if count < self._rows_read or not has_records:
            self.view, self._rows_read = NO_INDEX, 0
        if count == self._rows_read or not has_records:
            return
        start, new = _ROW_BYTES * self._rows_read, count - self._rows_read
        numbers = np.fromfile(self._table, np.int64, 2 * new, offset=start)
        if len(numbers) < 2 * new:  # It has just been cut short.
            return
        rows = numbers.reshape(-1, 2)
        locations = np.concatenate([self.view.locations, rows[:, 0]])
        order = np.argsort(locations, kind="stable")  # Timsort: linear in what is already sorted.
        locations = locations[order]
        is_last = np.append(locations[1:] != locations[:-1], True)
        offsets = np.concatenate([self.view.offsets, rows[:, 1]])[order[is_last]]
        self.view, self._rows_read = IndexView(locations[is_last], offsets, self._records), count
