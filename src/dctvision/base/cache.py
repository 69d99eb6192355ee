"""The user's cache folder. Everything in it can be deleted at any time.

It holds a folder per kind and key, and those folders are evicted whole. The file `usage` keeps a
running total of the bytes written, so that the folders are surveyed only when that passes the cap.
"""

import atexit
import functools
import hashlib
import math
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs
from filelock import FileLock

from dctvision.base.errors import InputError

_DEFAULT_CAP_GB = 16.0
_DAY = 24 * 3600
# The kinds of data that count towards the cap. When the oldest is chosen for eviction, each counts
# as this many seconds younger than it is. So bytes fetched from a store go before what was computed
# from them, which is small and costs more to make.
_GRACE = {"fetched": 0, "index": _DAY, "listings": _DAY, "standins": _DAY, "vectors": _DAY}
_NAME_DIGITS = 20
_EVICT_DOWN_TO = 0.9  # A share of the cap. The room to spare saves the next writes a survey.
_REST_PER_SURVEY = 50  # After a survey that finds no room, wait this many times its duration.
_USAGE_DIGITS = 20
_PROMISE = ".will-be-"  # A file that is being written has this in its name, then its size.

_full_until: dict[object, float] = {}


def cache_folder(kind: str, key: bytes) -> Path:
    """Return a writable folder for `key`, private to this process if the cache is read-only."""
    root = os.environ.get("DCTVISION_CACHE") or platformdirs.user_cache_dir("dctvision")
    name = Path(kind, hashlib.sha256(key).hexdigest()[:_NAME_DIGITS])
    with suppress(OSError):
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.utime(folder)  # Marks it as recently used.
            return folder
    folder = _private_root() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@functools.cache
def _private_root() -> Path:
    root, owner = tempfile.mkdtemp(prefix="dctvision-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not in a forked child.
            shutil.rmtree(root, ignore_errors=True)

    return Path(root)


def keep(file: Path, content: bytes | memoryview, spare_since: float = math.inf) -> bool:
    """Write a file of a `cache_folder` whole, if there is room for it; say whether it was.

    It is not synced, so after a crash it may be short, which its readers must notice.
    """
    with suppress(OSError), keeping(file, len(content), spare_since) as writer:
        if writer:
            writer.write(content)
    return file.exists()


@contextmanager
def keeping(file: Path, size: int, spare_since: float = math.inf) -> Iterator[BinaryIO | None]:
    """Yield where to write the `size` bytes of `file`, or None if there is no room for them."""
    partial = file.with_name(f".{os.getpid()}.{threading.get_ident()}{_PROMISE}{size}")
    if not make_room(file.parent, size, spare_since, partial):
        yield None
        return
    try:
        with partial.open("wb") as writer:
            yield writer
        partial.replace(file)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def taking_turns(file: Path) -> Iterator[None]:
    """Let one thread or process at a time make `file`, so that the others find it made."""
    lock = FileLock(file.with_name(f".{file.name}.lock"))
    with suppress(OSError):  # Without the lock, the work is at worst done twice.
        lock.acquire(poll_interval=0.01)
    try:
        yield
    finally:
        lock.release()


def make_room(
    folder: Path, new_bytes: int, spare_since: float = math.inf, partial: Path | None = None
) -> bool:
    """Evict the least recently used data until `new_bytes` more fit, and say whether they do.

    Data that has been used since the time `spare_since` is never evicted. A data set that is larger
    than the cap thus keeps its first part, where each part would otherwise be evicted before its
    next use. The file `partial` is created to reserve the room until the bytes are written.
    """
    root, cap = folder.parents[1], _cap_bytes()
    asker = root, cap, folder if spare_since == math.inf else spare_since
    if new_bytes > cap:
        return False
    with suppress(OSError), _locked_usage(root) as usage:
        text = usage.read(_USAGE_DIGITS)
        # The total goes on counting what has been deleted, until the next survey.
        used = int(text) if text.isdigit() else sum(size for _, size, _ in _survey(root))
        if used + new_bytes > cap and time.monotonic() >= _full_until.get(asker, 0):
            start = time.monotonic()
            used = _evict(folder, cap, new_bytes, spare_since)
            if used + new_bytes > cap:
                _full_until[asker] = start + _REST_PER_SURVEY * (time.monotonic() - start)
        fits = used + new_bytes <= cap
        usage.seek(0)
        usage.write(b"%0*d" % (_USAGE_DIGITS, used + fits * new_bytes))
        if fits and partial:
            folder.mkdir(parents=True, exist_ok=True)
            partial.touch()
        return fits
    return False


@contextmanager
def _locked_usage(root: Path) -> Iterator[BinaryIO]:
    """Open and lock the running total. `flock` waits without polling, but Windows lacks it."""
    with open(os.open(root / "usage", os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as usage:
        if sys.platform == "win32":
            with FileLock(root / "usage.lock").acquire(poll_interval=0.001):
                yield usage
            return
        import fcntl

        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(usage, fcntl.LOCK_EX)
        try:
            yield usage
        finally:
            with suppress(OSError):  # Closing would not release it if a fork has a copy.
                fcntl.flock(usage, fcntl.LOCK_UN)


def _evict(folder: Path, cap: float, new_bytes: int, spare_since: float) -> int:
    """Return the bytes that remain. Nothing is evicted unless that makes enough room."""
    entries = sorted(_survey(folder.parents[1]))
    used = sum(size for _, size, _ in entries)
    spare = [(size, path) for when, size, path in entries if when < spare_since and path != folder]
    if used - sum(size for size, _ in spare) + new_bytes <= cap < used + new_bytes:
        for size, path in spare:
            if used + new_bytes > _EVICT_DOWN_TO * cap:
                shutil.rmtree(path, ignore_errors=True)
                used -= size
    return used


def _survey(root: Path) -> Iterator[tuple[float, int, Path]]:
    """Yield the last use, size and path of each of our folders. Other files are left alone."""
    for kind, grace in _GRACE.items():
        for folder in root.glob(f"{kind}/{'[0-9a-f]' * _NAME_DIGITS}"):
            with suppress(OSError):
                yield folder.stat().st_mtime + grace, _size(folder), folder


def _size(folder: str | Path) -> int:
    total = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # Another process may have just deleted it.
                if (promised := entry.name.partition(_PROMISE)[2]).isdecimal():
                    total += int(promised)
                elif entry.is_dir(follow_symlinks=False):
                    total += _size(entry.path)
                else:
                    total += entry.stat().st_size
    return total


def _cap_bytes() -> float:
    return 1e9 * number_from_environment("DCTVISION_CACHE_GB", _DEFAULT_CAP_GB)


def number_from_environment(name: str, default: float) -> float:
    text = os.environ.get(name) or default
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise InputError(f"{name} is {text!r}; it must be a number, and not a negative one.")
