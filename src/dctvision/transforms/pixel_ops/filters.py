"""Operations that look at a pixel's neighbours."""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.dct.matrices import RGB_TO_YCC, YCC_TO_RGB
from dctvision.native.blocks import transform_block
from dctvision.native.jit import Record, int64, kernel, small_kernel
from dctvision.native.memory import copy, reserve
from dctvision.native.vectors import LANES, fma, get, load, put, splat, to_float, to_uint8
from dctvision.transforms import ops
from dctvision.transforms.canvas import SLACK, pixels_of, plane_stride
from dctvision.transforms.ops.frequency import quantisation_step
from dctvision.transforms.ops.registry import on_pixels
from dctvision.transforms.ops.samples import TO_FREQUENCIES, TO_SAMPLES
from dctvision.transforms.ops.warp import blur_samples, gaussian


@on_pixels(ops.sharpness, ops.midfreq, ops.freq_enhance)
def sharpness(canvas: Record, amount: float) -> None:
    """Move away from Pillow's smoothed picture, which weighs a pixel 5 and each neighbour 1."""
    pixels, height, width = pixels_of(canvas), canvas.height, canvas.width
    source = reserve(canvas.before, pixels.size, np.uint8)
    copy(pixels, source)
    own, each = splat(1 + amount * 9 / 13, LANES), splat(-amount / 13, LANES)
    for plane in range(0, pixels.size, plane_stride(canvas)):
        end = plane + (height - 1) * width
        for at in range(plane + width + 1, end - 1, LANES):
            value = to_float(load(source, at, LANES)) * own
            for near in range(9):
                place = at + (near // 3 - 1) * width + near % 3 - 1
                value = fma(to_float(load(source, place, LANES)), each, value)
            put(pixels, at, to_uint8(value))
        copy(source[end : end + width], pixels[end:])  # The outermost pixels stay as they were.
        for at in range(plane, end, width):
            pixels[at], pixels[at + width - 1] = source[at], source[at + width - 1]


@on_pixels(ops.blur)
def blur(canvas: Record, amount: float) -> None:
    pixels, height, width = pixels_of(canvas), canvas.height, canvas.width
    taps = gaussian(canvas, amount)
    stride = width + taps
    samples = reserve(canvas.before, (height + taps) * stride + SLACK, np.float32)
    for plane in range(0, pixels.size, plane_stride(canvas)):
        for row in range(height):
            for col in range(0, width, LANES):
                levels = load(pixels, plane + row * width + col, LANES)
                put(samples, row * stride + taps // 2 + col, to_float(levels))
        blur_samples(canvas, samples, height, width, taps)
        for at in range(0, height * width, LANES):
            put(pixels, plane + at, to_uint8(load(samples, at, LANES)))


@on_pixels(ops.jpeg_quality)
def jpeg_quality(canvas: Record, amount: float) -> None:
    """Lose what saving as a JPEG of this quality would, with chroma at full size."""
    steps, blocks = reserve(canvas.spare, 192, np.float32), reserve(canvas.before, 192, np.float32)
    for k in range(192):
        steps[k] = quantisation_step(round(amount), k % 64, k >= 64)
    for top in range(0, canvas.height, 8):
        for left in range(0, canvas.width, 8):
            _read_block(canvas, top, left, blocks)
            for start in range(0, 192, 64):
                block = blocks[start : start + 64]
                transform_block(block, TO_FREQUENCIES)
                for k in range(64):
                    step = get(steps, start + k)
                    put(block, k, np.rint(get(block, k) / step) * step)
                transform_block(block, TO_SAMPLES)
            _write_block(canvas, top, left, blocks)


@small_kernel
def _mixed(matrix: Array, row: int, first: float, second: float, third: float) -> float:
    return float(matrix[row, 0] * first + matrix[row, 1] * second + matrix[row, 2] * third)


@kernel
def _read_block(canvas: Record, top: int, left: int, blocks: Array) -> None:
    pixels, plane = pixels_of(canvas), plane_stride(canvas)
    for k in range(64):
        at = min(top + k // 8, canvas.height - 1) * canvas.width
        at += min(left + k % 8, canvas.width - 1)
        red, green, blue = get(pixels, at), get(pixels, at + plane), get(pixels, at + 2 * plane)
        for c in range(3):
            put(blocks, 64 * c + k, _mixed(RGB_TO_YCC, c, red - 128.0, green - 128.0, blue - 128.0))


@kernel
def _write_block(canvas: Record, top: int, left: int, blocks: Array) -> None:
    pixels, plane = pixels_of(canvas), plane_stride(canvas)
    for row in range(min(8, canvas.height - top)):
        for col in range(min(8, canvas.width - left)):
            at, k = (top + row) * canvas.width + left + col, 8 * row + col
            y, cb, cr = get(blocks, k), get(blocks, 64 + k), get(blocks, 128 + k)
            for c in range(3):
                level = int64(_mixed(YCC_TO_RGB, c, y, cb, cr) + 128.5)
                put(pixels, c * plane + at, min(max(level, 0), 255))
