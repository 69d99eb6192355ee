"""Scratch memory and file reading for kernels, which can use neither NumPy's nor Python's."""

import ctypes
import os
import weakref
from typing import Any

import numpy as np
from numba import types

from dctvision.common.arrays import Array
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.vectors import get, primitive, put

BUFFER = np.dtype([("address", np.int64), ("capacity", np.int64)], align=True)
"""A record field that grows on demand and is reused from image to image."""

_ALIGNMENT = 64
_OPEN_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK  # A named pipe must not hang us.
_libc = ctypes.CDLL(None)
_int, _long = types.int32, types.int64
_malloc = types.ExternalFunction("malloc", _long(_long))
_free = types.ExternalFunction("free", types.void(_long))
_memmove = types.ExternalFunction("memmove", _long(_long, _long, _long))
_open = types.ExternalFunction("open", _int(_long, _int))
_lseek = types.ExternalFunction("lseek", _long(_int, _long, _int))
_pread = types.ExternalFunction("pread", _long(_int, _long, _long, _long))
_close = types.ExternalFunction("close", _int(_int))


class Workspace:
    """Owns one zeroed record, and frees its buffers when it goes."""

    def __init__(self, dtype: np.dtype) -> None:
        raw = np.zeros(dtype.itemsize + _ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % _ALIGNMENT
        self.record = raw[start : start + dtype.itemsize].view(dtype)[0]
        weakref.finalize(self, _free_buffers, self.record).atexit = False


def _free_buffers(records: Record) -> None:
    if records.dtype == BUFFER:
        for address in np.ravel(records["address"]).tolist():
            _libc.free(ctypes.c_void_p(address))
    else:
        for name in records.dtype.names or ():
            _free_buffers(records[name])


def copy_of(buffer: Record, dtype: type, count: int) -> Array:
    """In Python, a copy of what a kernel left in a buffer."""
    address = int(buffer["address"]) + -int(buffer["address"]) % _ALIGNMENT
    memory = (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).copy()


@primitive
def array_at(_: Any, address: Any, count: Any, dtype: Any) -> Any:
    """A flat array over memory that someone else owns."""
    result = types.Array(dtype.instance_type, 1, "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(result)(context, builder)
        step = context.get_constant(types.intp, result.dtype.bitwidth // 8)
        data = builder.inttoptr(args[0], array.data.type)
        context.populate_array(
            array, data=data, shape=[args[1]], strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return result(types.int64, types.int64, dtype), build


@primitive
def _item_bytes(_: Any, dtype: Any) -> Any:
    size = dtype.instance_type.bitwidth // 8
    return types.int64(dtype), lambda context, *_: context.get_constant(types.int64, size)


@kernel
def _grow(buffer: Record, size: int) -> int:
    if size > buffer.capacity:
        _free(buffer.address)
        buffer.capacity = size + size // 4
        buffer.address = _malloc(buffer.capacity + _ALIGNMENT)
        if buffer.address == 0:
            buffer.capacity = 0
            raise MemoryError("no memory for an image")
    return int(buffer.address + -buffer.address % _ALIGNMENT)


@macro
def reserve(buffer: Record, count: int, dtype: Any) -> Array:
    """A flat array in `buffer`. Its contents survive only if the buffer need not grow."""
    return array_at(_grow(buffer, count * _item_bytes(dtype)), count, dtype)


@small_kernel
def copy(source: Array, target: Array) -> None:
    """Copy all of `source` to the start of `target`. Both are flat, and of one type."""
    if source.size:
        put(target, source.size - 1, get(source, source.size - 1))  # For bounds checking to see.
        _memmove(target.ctypes.data, source.ctypes.data, source.nbytes)


@kernel
def append(buffer: Record, used_bytes: int, data: Array) -> None:
    """Add bytes to the `used_bytes` that `buffer` holds, keeping those."""
    held, old = reserve(buffer, used_bytes, np.uint8), 0
    if used_bytes + data.size > buffer.capacity:
        old, buffer.address = buffer.address, 0
        copy(held, reserve(buffer, used_bytes + data.size, np.uint8))
    copy(data, reserve(buffer, used_bytes + data.size, np.uint8)[used_bytes:])
    _free(old)


@primitive
def take_number(_: Any, counter: Any) -> Any:
    """Return `counter[0]` and add one to it, atomically."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), build


@kernel
def read_file(path: Array, buffer: Record, max_bytes: int, spare_bytes: int) -> int:
    """Read the file at a NUL-terminated path into `buffer`. Return its size, or -1."""
    file = _open(path.ctypes.data, _OPEN_FLAGS)
    if file < 0:
        return -1
    size = _lseek(file, 0, os.SEEK_END)
    if (
        not 0 < size <= max_bytes
        or _pread(file, _grow(buffer, size + spare_bytes), size, 0) != size
    ):
        size = -1
    _close(file)
    return int(size)
