"""An object in a store. What is fetched is kept in the cache, where kernels can read it."""

import io
import os
import threading
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from dctvision.base.cache import cache_folder, keep, keeping, taking_turns
from dctvision.base.errors import InputError
from dctvision.sources.locations import is_url
from dctvision.sources.source import stamp_of
from dctvision.sources.storage import Stat, Store, at_once
from dctvision.sources.stored import Piece, Span, Stored, content_of, cut, file_clock
from dctvision.sources.stores import store_of

_REQUEST_BYTES = 8 << 20
_PARTS_AT_ONCE = 4
_LOCKED_BYTES = 500_000  # Ranks share larger ranges. A loose image goes to one rank anyway.
_MOST_UNRANGED_BYTES = 2_000_000_000


class Remote(Stored):
    """An object in a store. Its ranges go in a folder of its own, unless it shares `copies`."""

    is_remote = True

    def __init__(self, location: str, stat: Stat, copies: "Copies | None" = None) -> None:
        super().__init__(location, stat)
        self._copies = copies or Copies(location, self.key)
        self._name = f"{stamp_of(self.key) % 2**64:x}"

    def piece(self, start: int, stop: int, is_for_now: bool = False) -> Piece:
        """Fetch a range, and keep it in the cache if there is room.

        What was kept comes back as a span of its file, to save memory, unless it `is_for_now`.
        """
        if found := self._kept(start, stop):
            return found
        if not self.stat.has_ranges and stop - start < self.stat.size:
            return cut(self._whole_without_ranges(), start, stop - start)
        file = self._file(start, stop)
        with taking_turns(file) if stop - start > _LOCKED_BYTES else nullcontext():
            if stop - start > _LOCKED_BYTES and (found := self._kept(start, stop)):
                return found
            content = self.download(start, stop)
            is_kept = self._can_keep and keep(file, content, self._copies.since)
        return Span(str(file), 0, stop - start) if is_kept and not is_for_now else content

    def download(self, start: int, stop: int) -> memoryview:
        if start >= stop:
            return memoryview(b"")
        return self._copies.store().read(self.location, self.stat, start, stop)

    def open(self, keeps: bool = True) -> BinaryIO:
        return _RemoteFile(self, keeps or not self.stat.has_ranges)  # type: ignore[return-value]

    def open_to_scan(self) -> io.RawIOBase:
        """Download the whole object if the cache has room, so that the first epoch need not."""
        size = self.stat.size
        if not self.stat.has_ranges:
            self._whole_without_ranges()
        with suppress(OSError):
            if not self._kept(0, size) and self._can_keep:
                self._keep_whole()
            if self._kept(0, size):
                return io.FileIO(self._file(0, size))
        return _RemoteFile(self, keeps=False, least=_REQUEST_BYTES)

    def check(self) -> None:
        """Each request checks the version, and the cache holds each version apart."""

    @property
    def _can_keep(self) -> bool:
        return bool(self.stat.version)  # Without one, a change could not be noticed.

    def _file(self, start: int, stop: int) -> Path:
        return self._copies.folder / f"{self._name}.{start}-{stop}"

    def _kept(self, start: int, stop: int) -> Span | None:
        for first, last in {(0, self.stat.size), (start, stop)}:
            with suppress(OSError):
                if os.path.getsize(file := self._file(first, last)) == last - first:
                    return Span(str(file), start - first, stop - start)
        return None

    def _keep_whole(self) -> None:
        size, writing = self.stat.size, threading.Lock()

        def copy(writer: BinaryIO, start: int) -> None:
            content = self.download(start, min(start + _REQUEST_BYTES, size))
            with writing:
                writer.seek(start)
                writer.write(content)
                writer.flush()

        with keeping(self._file(0, size), size, self._copies.since) as writer:
            if writer:
                work, starts = partial(copy, writer), range(0, size, _REQUEST_BYTES)
                list(at_once(work, starts, _PARTS_AT_ONCE, wait=True))
                os.fsync(writer.fileno())  # Written out of order, a crash could leave it holes.

    def _whole_without_ranges(self) -> Span:
        if self.stat.size <= _MOST_UNRANGED_BYTES and self._can_keep:
            whole = self.piece(0, self.stat.size)
            if isinstance(whole, Span):
                return whole
        raise InputError(
            f"{self.location}: the server sends only whole files, and this one cannot be kept in"
            " the cache. Download it, or use a server that answers range requests."
        )


class Copies:
    """A folder of the cache for bytes from one store. It is evicted whole."""

    def __init__(self, url: str, key: bytes) -> None:
        self.since = file_clock()
        self.folder = cache_folder("fetched", key)
        self._url, self._store, self._owner = url, store_of(url), os.getpid()

    def store(self) -> Store:
        if self._owner != os.getpid():  # Connections cannot be shared with a forked process.
            self._store, self._owner = store_of(self._url), os.getpid()
        return self._store


def stored_at(location: str, stat: Stat) -> Stored:
    return Remote(location, stat) if is_url(location) else Stored(location, stat)


class _RemoteFile(io.RawIOBase):
    """An object as a file. A read requests `least` bytes or more, unless it already has them."""

    def __init__(self, remote: Remote, keeps: bool, least: int = 0) -> None:
        self._remote, self._keeps, self._least = remote, keeps, least
        self._position, self._start, self._last = 0, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._remote.stat.size)[whence]
        if position < 0:
            raise OSError("A position before the start of the file.")
        self._position = position
        return position

    def read_buffer(self, size: int) -> memoryview:
        """As `read`, without a copy. pyarrow looks for this name."""
        start, end = self._position, self._remote.stat.size
        stop = end if size < 0 else min(start + size, end)
        if start >= stop:
            return memoryview(b"")
        if not self._start <= start < stop <= self._start + len(self._last):
            self._last = self._get(start, min(max(stop, start + self._least), end))
            self._start = start
        self._position = stop
        return self._last[start - self._start : stop - self._start]

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(size))

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        content = self.read_buffer(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _get(self, start: int, stop: int) -> memoryview:
        if self._keeps:
            with suppress(OSError):
                piece = self._remote.piece(start, stop, is_for_now=True)
                return memoryview(content_of(piece)) if isinstance(piece, Span) else piece
        return self._remote.download(start, stop)
