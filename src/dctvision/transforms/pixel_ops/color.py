"""Operations that are one affine map of every pixel's colour."""

import math

import numpy as np

from dctvision.dct.matrices import RGB_TO_YCC, YCC_TO_RGB
from dctvision.native.jit import Record, int64, kernel
from dctvision.native.vectors import LANES, fma, get, load, put, splat, to_float, to_uint8
from dctvision.transforms import ops
from dctvision.transforms.canvas import pixels_of, plane_stride
from dctvision.transforms.ops.registry import on_pixels

_Chroma = tuple[float, float, float, float]  # A matrix on (Cb, Cr), row by row.
_KEPT = (1.0, 0.0, 0.0, 1.0)


@kernel
def _recolor(canvas: Record, gain: float, offset: float, chroma: _Chroma, tint: float) -> None:
    """Mix Cb and Cr by `chroma` and add `tint` to both. Then apply `gain` and `offset` to RGB."""
    pixels, stride, matrix = pixels_of(canvas), plane_stride(canvas), canvas.block
    for out in range(3):
        from_cb, from_cr = YCC_TO_RGB[out, 1], YCC_TO_RGB[out, 2]
        matrix[4 * out + 3] = offset + gain * tint * (from_cb + from_cr)
        for c in range(3):
            y, cb, cr = RGB_TO_YCC[0, c], RGB_TO_YCC[1, c], RGB_TO_YCC[2, c]
            cb, cr = chroma[0] * cb + chroma[1] * cr, chroma[2] * cb + chroma[3] * cr
            matrix[4 * out + c] = gain * (y + from_cb * cb + from_cr * cr)
    for at in range(0, canvas.height * canvas.width, LANES):
        red = to_float(load(pixels, at, LANES))
        green = to_float(load(pixels, at + stride, LANES))
        blue = to_float(load(pixels, at + 2 * stride, LANES))
        for out in range(3):
            value = splat(get(matrix, 4 * out + 3), LANES)
            value = fma(red, splat(get(matrix, 4 * out), LANES), value)
            value = fma(green, splat(get(matrix, 4 * out + 1), LANES), value)
            value = fma(blue, splat(get(matrix, 4 * out + 2), LANES), value)
            put(pixels, at + out * stride, to_uint8(value))


@kernel
def _mix_chroma(canvas: Record, chroma: _Chroma) -> None:
    _recolor(canvas, 1.0, 0.0, chroma, 0.0)


@kernel
def _total(canvas: Record, c: int) -> int:
    pixels, start, total = pixels_of(canvas), c * plane_stride(canvas), 0
    for at in range(start, start + canvas.height * canvas.width):
        total += get(pixels, at)
    return total


@on_pixels(ops.brightness, ops.exact_brightness)
def brightness(canvas: Record, amount: float) -> None:
    _recolor(canvas, 1 + amount, 0.0, _KEPT, 0.0)


@on_pixels(ops.contrast, ops.exact_contrast)
def contrast(canvas: Record, amount: float) -> None:
    grey = 0.0
    for c in range(3):
        grey += RGB_TO_YCC[0, c] * _total(canvas, int64(c)) / (canvas.height * canvas.width)
    _recolor(canvas, 1 + amount, -amount * grey, _KEPT, 0.0)


@on_pixels(ops.invert)
def invert(canvas: Record, _: float) -> None:
    _recolor(canvas, -1.0, 255.0, _KEPT, 0.0)


@on_pixels(ops.color, ops.saturation)
def saturation(canvas: Record, amount: float) -> None:
    _mix_chroma(canvas, (1 + amount, 0.0, 0.0, 1 + amount))


@on_pixels(ops.grayscale)
def grayscale(canvas: Record, _: float) -> None:
    _mix_chroma(canvas, (0.0, 0.0, 0.0, 0.0))


@on_pixels(ops.chroma_drop)
def chroma_drop(canvas: Record, amount: float) -> None:
    _mix_chroma(canvas, (1.0, 0.0, 0.0, 0.0) if amount >= 0 else (0.0, 0.0, 0.0, 1.0))


@on_pixels(ops.hue)
def hue(canvas: Record, amount: float) -> None:
    cos, sin = math.cos(math.radians(amount)), math.sin(math.radians(amount))
    _mix_chroma(canvas, (cos, -sin, sin, cos))


@on_pixels(ops.autosaturation)
def autosaturation(canvas: Record, _: float) -> None:
    pixels, stride, low, high = pixels_of(canvas), plane_stride(canvas), np.inf, -np.inf
    for at in range(canvas.height * canvas.width):
        red, green, blue = get(pixels, at), get(pixels, at + stride), get(pixels, at + 2 * stride)
        for c in range(1, 3):
            value = RGB_TO_YCC[c, 0] * red + RGB_TO_YCC[c, 1] * green + RGB_TO_YCC[c, 2] * blue
            low, high = min(low, value), max(high, value)
    if high - low >= 1:
        gain = 255 / (high - low)
        _recolor(canvas, 1.0, 0.0, (gain, 0.0, 0.0, gain), -128 - gain * low)
