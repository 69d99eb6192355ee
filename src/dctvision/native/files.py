"""Reading files from kernels."""

import os

import numpy as np
from numba import types

from dctvision.common.arrays import Array
from dctvision.native.jit import Record, kernel
from dctvision.native.memory import reserve
from dctvision.native.system import IS_WINDOWS, c_function

# A named pipe must not hang us, Windows must not change line ends, and no child inherits the file.
_OPEN_FLAGS = os.O_RDONLY + sum(
    getattr(os, name, 0) for name in ("O_NONBLOCK", "O_BINARY", "O_CLOEXEC", "O_NOINHERIT")
)
_int, _long = types.int32, types.int64
_open = c_function("open", _int(_long, _int), "_open")
_seek = c_function("lseek", _long(_int, _long, _int), "_lseeki64")
_read = c_function("read", _int(_int, _long, _long), "_read")  # No file that we read reaches 2 GB.
_close = c_function("close", _int(_int), "_close")


@kernel
def read_at(file: int, offset: int, target: Array) -> int:
    """Fill `target` from a file that no other thread is using. Return the bytes read."""
    if file < 0 or _seek(file, offset, os.SEEK_SET) != offset:
        return 0
    return max(int(_read(file, target.ctypes.data, target.size)), 0)


@kernel
def read_file(path: Array, offset: int, size: int, buffer: Record, most: int, spare: int) -> int:
    """Read from the file at a NUL-terminated path into `buffer`. Return the size, or -1.

    A negative `size` asks for the whole file. The buffer gets `spare` bytes of room after it.
    """
    if IS_WINDOWS and not _is_ascii(path):  # Windows would not read the name as UTF-8.
        return -1
    file = _open(path.ctypes.data, _OPEN_FLAGS)
    if file < 0:
        return -1
    if size < 0:
        size = _seek(file, 0, os.SEEK_END)
    is_allowed = 0 < size <= most
    if (
        not is_allowed
        or read_at(file, offset, reserve(buffer, size + spare, np.uint8)[:size]) < size
    ):
        size = -1
    _close(file)
    return int(size)


@kernel
def _is_ascii(path: Array) -> bool:
    at = 0
    while 0 < path[at] < 128:
        at += 1
    return bool(path[at] == 0)
