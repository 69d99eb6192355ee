"""What a disk and a store have in common: sizes, versions, folders and ranges of bytes."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from dctvision.base.cache import number_from_environment
from dctvision.base.errors import InputError

REQUESTS_AT_ONCE = 16
RETRIES = 8
_DEFAULT_TIMEOUT_SECONDS = 20.0

T = TypeVar("T")
U = TypeVar("U")


class RefusedError(InputError):
    """A store denies a request."""


class Stat(NamedTuple):
    size: int
    version: str
    """It changes when the file is written: an ETag, or the time of modification."""
    touched: int = 0
    """The time of a local file's last change of any kind, which cannot be set back."""
    has_ranges: bool = True
    """Whether a part can be read without the whole."""


class Entries(NamedTuple):
    folders: list[str]
    files: dict[str, Stat | None]
    """With their stats, where a listing gives those."""


class Store(ABC):
    """A server of files. Failures that outlast the retries are raised as `InputError`."""

    lists_stats = True
    """Whether `entries` tells the sizes and versions of files."""

    @abstractmethod
    def stat(self, url: str) -> Stat | None:
        """An object's size and version, or None if there is no such object."""

    @abstractmethod
    def entries(self, url: str) -> Entries:
        """What lies directly below a prefix. It is empty if there is no such prefix."""

    @abstractmethod
    def read(self, url: str, known: Stat, start: int, stop: int) -> memoryview:
        """Read a range of bytes, or raise an error if the object's version is no longer `known`."""


def local_stat(path: str) -> Stat | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return Stat(status.st_size, f"{status.st_size} {status.st_mtime_ns}", status.st_ctime_ns)


def timeout_seconds() -> float:
    """How long a connection may stay silent before it is tried again."""
    return number_from_environment("DCTVISION_TIMEOUT", _DEFAULT_TIMEOUT_SECONDS) or 1e6


def at_once(
    work: Callable[[T], U], items: Sequence[T], threads: int, wait: bool = False
) -> Iterator[U]:
    """Like `map`, but in threads, for work that mostly waits.

    After a failure nothing more is started. Work that has begun is waited for only if `wait` is
    set.
    """
    if threads < 2 or len(items) < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, "dctvision-read")
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait, cancel_futures=True)


def changed(location: str) -> InputError:
    return InputError(
        f"{location} has changed or gone since it was opened. Start again to read it as it is now."
    )


def refused(url: str, advice: str) -> RefusedError:
    return RefusedError(f"{url}: the store refused access. {advice}")


def failed(url: str, status: int | None, timed_out: bool) -> InputError:
    """The error for a failed request. It omits the library's text, which may quote a secret."""
    cause = "the connection failed"
    if status:
        cause = f"the store answered with status {status}"
    elif timed_out:
        cause = f"the store was silent for {timeout_seconds():g} seconds (DCTVISION_TIMEOUT)"
    return InputError(f"{url} cannot be read: {cause}, and trying again did not help.")
