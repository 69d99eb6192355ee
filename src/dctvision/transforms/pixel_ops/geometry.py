"""Operations that move pixels. What they uncover is mid-grey."""

import numpy as np

from dctvision.dct.tiles import TILE_PX
from dctvision.native.jit import Record, int64, kernel, small_kernel
from dctvision.native.memory import copy, reserve
from dctvision.native.vectors import get, put
from dctvision.transforms import ops
from dctvision.transforms.canvas import pixels_of, plane_stride
from dctvision.transforms.ops.registry import on_pixels
from dctvision.transforms.ops.warp import Matrix, rotation, shear

_GREY = 128
_POINT = 24  # Positions are fixed-point numbers with this many fractional bits.
_WEIGHT_BITS = 6  # Of each axis. With 8 bits of level, a weighted channel fits its 21 bits.
_CHANNEL_BITS = 21
_EACH_CHANNEL = 1 | 1 << _CHANNEL_BITS | 1 << 2 * _CHANNEL_BITS


@kernel
def _reorder(canvas: Record, origin: int, down: int, across: int) -> None:
    """Give pixel (y, x) the value that is at `origin + y * down + x * across` in its plane."""
    pixels, width = pixels_of(canvas), canvas.width
    source = reserve(canvas.before, pixels.size, np.uint8)
    copy(pixels, source)
    for plane in range(0, pixels.size, plane_stride(canvas)):
        for y in range(canvas.height):
            for x in range(width):
                at = plane + origin + y * down + x * across
                put(pixels, plane + y * width + x, get(source, at))


@kernel
def transpose_pixels(canvas: Record) -> None:
    """Set right a picture that was drawn with rows and columns exchanged."""
    _reorder(canvas, int64(0), int64(1), canvas.height)


@on_pixels(ops.hflip)
def hflip(canvas: Record, _: float) -> None:
    _reorder(canvas, canvas.width - 1, canvas.width, int64(-1))


@on_pixels(ops.vflip)
def vflip(canvas: Record, _: float) -> None:
    _reorder(canvas, (canvas.height - 1) * canvas.width, -canvas.width, int64(1))


@kernel
def _fill_grey(canvas: Record, top: int, bottom: int, left: int, right: int) -> None:
    pixels, width = pixels_of(canvas), canvas.width
    for plane in range(0, pixels.size, plane_stride(canvas)):
        for y in range(max(top, 0), min(bottom, canvas.height)):
            for x in range(max(left, 0), min(right, width)):
                put(pixels, plane + y * width + x, _GREY)


@kernel
def _shift(canvas: Record, down: int, right: int) -> None:
    """Slide all planes as one run of bytes, and then cover what wrapped around an edge."""
    pixels, height, width = pixels_of(canvas), canvas.height, canvas.width
    distance, zero = down * width + right, int64(0)
    copy(pixels[max(-distance, 0) : pixels.size - max(distance, 0)], pixels[max(distance, 0) :])
    _fill_grey(canvas, zero, down, zero, width)
    _fill_grey(canvas, height + down, height, zero, width)
    _fill_grey(canvas, zero, height, zero, right)
    _fill_grey(canvas, zero, height, width + right, width)


@on_pixels(ops.translate_x)
def translate_x(canvas: Record, amount: float) -> None:
    _shift(canvas, int64(0), int(amount * canvas.width))


@on_pixels(ops.translate_y)
def translate_y(canvas: Record, amount: float) -> None:
    _shift(canvas, int(amount * canvas.height), int64(0))


@on_pixels(ops.cutout, at_magnitude=lambda magnitude: 2.5 * magnitude)
def cutout(canvas: Record, amount: float) -> None:
    y, x, half = canvas.center_y * canvas.height, canvas.center_x * canvas.width, amount * TILE_PX
    _fill_grey(canvas, int(y - half), int(y + half), int(x - half), int(x + half))


@on_pixels(ops.rotate90)
def rotate90(canvas: Record, amount: float) -> None:
    _warp(canvas, rotation(90.0 * round(amount)))


@on_pixels(ops.rotate, ops.dft_rotate)
def rotate(canvas: Record, amount: float) -> None:
    _warp(canvas, rotation(amount))


@on_pixels(ops.shear_x, ops.dft_shear_x)
def shear_x(canvas: Record, amount: float) -> None:
    _warp(canvas, shear(amount, 0.0))


@on_pixels(ops.shear_y, ops.dft_shear_y)
def shear_y(canvas: Record, amount: float) -> None:
    _warp(canvas, shear(0.0, amount))


@small_kernel
def _between(first: int, second: int, weight: int) -> int:
    return (first << _WEIGHT_BITS) + (second - first) * weight


@kernel
def _inside(start: int, step: int, most: int, first: int, end: int) -> tuple[int, int]:
    """Narrow a range of columns to those where `start + column * step` is from 0 to `most`."""
    if step < 0:
        start, step = most - start, -step
    if step == 0:
        return first, end if 0 <= start <= most else first
    return max(first, -(start // step)), min(end, (most - start) // step + 1)


@kernel
def _warp(canvas: Record, matrix: Matrix) -> None:
    """Bilinear interpolation, of all three channels at once in one 64-bit word."""
    pixels, plane = pixels_of(canvas), plane_stride(canvas)
    height, width = canvas.height, canvas.width
    stride, (xx, xy, yx, yy) = width + 3, matrix
    source = reserve(canvas.before, (height + 3) * stride, np.int64)
    line = reserve(canvas.after, width, np.int64)
    source[:] = _GREY * _EACH_CHANNEL  # A border that stands for all outside.
    for row in range(height):
        for col in range(width):
            at = row * width + col
            word = get(pixels, at + 2 * plane) << _CHANNEL_BITS | get(pixels, at + plane)
            put(source, (row + 1) * stride + col + 1, word << _CHANNEL_BITS | get(pixels, at))
    one, coarse, whole = 1 << _POINT, _POINT - _WEIGHT_BITS, 1 << _WEIGHT_BITS
    middle_x, middle_y, dx, dy = (width - 1) / 2, (height - 1) / 2, round(xx * one), round(yx * one)
    for row in range(height):
        x = round((1 + middle_x - xx * middle_x + xy * (row - middle_y) + 0.5 / whole) * one)
        y = round((1 + middle_y - yx * middle_x + yy * (row - middle_y) + 0.5 / whole) * one)
        first, end = _inside(x, dx, width + 1 << _POINT, int64(0), width)
        first, end = _inside(y, dy, height + 1 << _POINT, first, end)
        line[:] = _GREY * _EACH_CHANNEL << 2 * _WEIGHT_BITS
        for col in range(first, end):
            px, py = x + col * dx, y + col * dy
            at = (py >> _POINT) * stride + (px >> _POINT)
            fx, fy = px >> coarse & whole - 1, py >> coarse & whole - 1
            upper = _between(get(source, at), get(source, at + 1), fx)
            lower = _between(get(source, at + stride), get(source, at + stride + 1), fx)
            put(line, col, _between(upper, lower, fy))
        for c in range(3):
            start, shift = c * plane + row * width, c * _CHANNEL_BITS + 2 * _WEIGHT_BITS
            for col in range(width):
                put(pixels, start + col, get(line, col) + (1 << shift - 1) >> shift)
