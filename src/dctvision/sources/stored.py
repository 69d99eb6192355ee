"""One version of one file, and ranges of its bytes."""

import io
import os
import time
from typing import BinaryIO, NamedTuple

from dctvision.sources.storage import Stat, changed, local_stat

_CLOCK_SLACK = 0.02  # Files' times come from a coarser clock.


class Span(NamedTuple):
    """A part of a local file."""

    path: str
    offset: int
    size: int


Piece = Span | memoryview


def cut(piece: Piece, start: int, size: int) -> Piece:
    if isinstance(piece, Span):
        return Span(piece.path, piece.offset + start, size)
    return piece[start : start + size]


def size_of(piece: Piece) -> int:
    return piece.size if isinstance(piece, Span) else len(piece)


def content_of(piece: Piece) -> bytes:
    """Read a piece. Raises `OSError` if its file is gone or short, as a cached one may be."""
    if not isinstance(piece, Span):
        return bytes(piece)
    with open(piece.path, "rb") as file:
        file.seek(piece.offset)
        content = file.read(piece.size)
    if len(content) < piece.size:
        raise OSError(f"{piece.path} is short.")
    return content


def file_clock() -> float:
    """A time no later than that of any file which is written from now on."""
    return time.time() - _CLOCK_SLACK


class Stored:
    """A local file."""

    is_remote = False

    def __init__(self, location: str, stat: Stat) -> None:
        self.location, self.stat = location, stat
        self.key = os.fsencode(f"{location}\0{stat.size} {stat.version} {stat.touched}")
        self.opened = file_clock()

    def piece(self, start: int, stop: int) -> Piece:
        return Span(self.location, start, stop - start)

    def open(self, keeps: bool = True) -> BinaryIO:
        """Open it for a few large reads. `keeps` says whether a store's bytes go in the cache."""
        return open(self.location, "rb", buffering=0)

    def open_to_scan(self) -> io.RawIOBase:
        """Open it for many small reads, from the start to the end."""
        return io.FileIO(self.location)

    def check(self) -> None:
        """Raise an error if the file is no longer of this version."""
        now = local_stat(self.location)
        if not now or now.version != self.stat.version:
            raise changed(self.location)
