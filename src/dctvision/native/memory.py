"""Scratch memory for kernels, which cannot allocate through NumPy or Python."""

import ctypes
import weakref
from typing import Any

import numpy as np
from numba import types

from dctvision.common.arrays import Array
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.system import C_LIBRARY, c_function
from dctvision.native.vectors import get, primitive, put

BUFFER = np.dtype([("address", np.int64), ("capacity", np.int64)], align=True)
"""A record field that grows on demand and is reused from image to image."""

_ALIGNMENT = 64
_long = types.int64
_malloc = c_function("malloc", _long(_long))
_free = c_function("free", types.void(_long))
_memmove = c_function("memmove", _long(_long, _long, _long))


class Workspace:
    """Owns some zeroed records for kernels to work in, and frees their buffers when deleted."""

    def __init__(self, dtype: np.dtype, count: int = 1) -> None:
        raw = np.zeros(count * dtype.itemsize + _ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % _ALIGNMENT
        self.records = raw[start : start + count * dtype.itemsize].view(dtype)
        self.record = self.records[0]
        weakref.finalize(self, _free_buffers, self.records).atexit = False


def _free_buffers(records: Record) -> None:
    if records.dtype == BUFFER:
        for address in np.ravel(records["address"]).tolist():
            C_LIBRARY.free(ctypes.c_void_p(address))
    else:
        for name in records.dtype.names or ():
            _free_buffers(records[name])


def bytes_of(buffer: Record, size: int) -> memoryview:
    """Read a buffer from Python. The view is valid until a kernel uses that buffer again."""
    address = int(buffer["address"]) + -int(buffer["address"]) % _ALIGNMENT
    return memoryview((ctypes.c_char * int(size)).from_address(address)).cast("B")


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
    """Copy all of `source` to the start of `target`. Both are flat, and they may overlap."""
    if source.size:
        put(target, source.size - 1, get(target, source.size - 1))  # For bounds checking to see.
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
