"""Loading chunks ahead of their use, and letting go of each after its last row."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from dctvision.base.console import notice
from dctvision.common.arrays import Array

AHEAD_BYTES = 256 << 20
_LEAST_WEIGHT = 256 << 10  # So that small objects are not requested by the hundred thousand.
_SPENT_BYTES = 64 << 20  # The loader may come back for a row that it could not decode quickly.


class _Pass:
    """The progress of one pass, whose order of rows was announced through `reading`."""

    def __init__(self, rows: Array, chunk_of: Array, chunk_count: int, threads: int) -> None:
        rows = rows[chunk_of[rows] >= 0]
        self.rows_left = np.bincount(rows, minlength=len(chunk_of)).astype(np.int32)
        self.left = np.bincount(chunk_of[rows], minlength=chunk_count)
        chunks, firsts = np.unique(chunk_of[rows], return_index=True)
        self.coming: Iterator[int] = map(int, chunks[np.argsort(firsts)])
        self.ahead: set[int] = set()
        """Chunks that have been asked for, and that no row has needed yet."""
        self.ahead_bytes = 0
        self.pool = ThreadPoolExecutor(threads, "dctvision-read")


class Prefetcher:
    """Loads chunks in threads, in the order in which announced rows will need them.

    `chunk_of` gives each row's chunk or -1, and `sizes` gives each chunk's bytes.

    Rows that were not announced are served too, but each may wait for a whole chunk.
    """

    def __init__(
        self, load: Callable[[int], Any], chunk_of: Array, sizes: Array, limit: float, threads: int
    ) -> None:
        self._load, self._chunk_of, self._limit, self._threads = load, chunk_of, limit, threads
        self._weights = sizes.clip(min=_LEAST_WEIGHT)
        self._reset()

    def _reset(self) -> None:
        self._owner, self._lock = os.getpid(), threading.Lock()
        self._passes: list[_Pass] = []
        self._needed, self._spent = _Shelf(self._weights), _Shelf(self._weights)
        self._has_warned = False

    @contextmanager
    def reading(self, rows: Array) -> Iterator[None]:
        if self._owner != os.getpid():  # Threads do not outlive a fork.
            self._reset()
        current = _Pass(rows, self._chunk_of, len(self._weights), self._threads)
        with self._lock:
            self._passes.insert(0, current)  # An older one may have been abandoned.
            self._top_up(current)
        try:
            yield
        finally:
            if current in self._passes and self._owner == os.getpid():
                self._finish(current)

    def chunk(self, row: int) -> Any:
        """The loaded chunk that holds a row."""
        if self._owner != os.getpid():
            self._reset()
        chunk = int(self._chunk_of[row])
        with self._lock:
            loading = self._needed.take(chunk) or self._spent.take(chunk)
            if is_ours := loading is None or loading.cancel():  # If only queued, load it now.
                loading = Future()
                loading.set_running_or_notify_cancel()
            assert loading
            self._count(row, chunk, loading)
        try:
            if is_ours:
                loading.set_result(self._load(chunk))
            return loading.result()
        except BaseException as error:
            if is_ours and not loading.done():
                loading.set_exception(error)
            self.forget(row)
            raise

    def forget(self, row: int) -> None:
        """Have a row's chunk loaded afresh when it is next needed."""
        with self._lock:
            for shelf in (self._needed, self._spent):
                shelf.take(int(self._chunk_of[row]))

    def _count(self, row: int, chunk: int, loading: Future) -> None:
        for each in self._passes:
            if each.rows_left[row]:
                each.rows_left[row] -= 1
                each.left[chunk] -= 1
                break
        is_needed = any(each.left[chunk] for each in self._passes)
        (self._needed if is_needed else self._spent).put(chunk, loading)
        for each in self._passes:
            if chunk in each.ahead:
                each.ahead.remove(chunk)
                each.ahead_bytes -= self._weights[chunk]
                self._top_up(each)
        self._spent.trim(_SPENT_BYTES)
        if self._needed.trim(self._limit) and not self._has_warned:
            self._has_warned = True
            notice(
                "This order jumps between more row groups or shards than can be held, so they are"
                " read again and again. The loader's own order reads each once."
            )

    def _top_up(self, current: _Pass) -> None:
        while current.ahead_bytes < AHEAD_BYTES and (chunk := next(current.coming, -1)) >= 0:
            if current.left[chunk]:
                loading = self._needed.take(chunk) or self._spent.take(chunk)
                self._needed.put(chunk, loading or current.pool.submit(self._load, chunk))
                current.ahead.add(chunk)
                current.ahead_bytes += self._weights[chunk]

    def _finish(self, current: _Pass) -> None:
        with self._lock:
            self._passes.remove(current)
            current.pool.shutdown(wait=False, cancel_futures=True)
            for chunk in list(self._needed):
                if not any(each.left[chunk] for each in self._passes):
                    self._needed.take(chunk)
            if not self._passes:
                self._spent = _Shelf(self._weights)


class _Shelf:
    """Chunks that are loaded or loading, in order from the least recently used."""

    def __init__(self, weights: Array) -> None:
        self._weights, self._bytes = weights, 0
        self._chunks: OrderedDict[int, Future] = OrderedDict()

    def __iter__(self) -> Iterator[int]:
        return iter(self._chunks)

    def put(self, chunk: int, loading: Future) -> None:
        self._chunks[chunk] = loading
        self._bytes += self._weights[chunk]

    def take(self, chunk: int) -> Future | None:
        if loading := self._chunks.pop(chunk, None):
            self._bytes -= self._weights[chunk]
        return loading

    def trim(self, limit: float) -> bool:
        """Drop the oldest while they are over the limit, but for one. Say whether any went."""
        count = len(self._chunks)
        while self._bytes > limit and len(self._chunks) > 1:
            self.take(next(iter(self._chunks)))
        return len(self._chunks) < count
