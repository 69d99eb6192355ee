"""Operations that send each level of a channel to another, as Pillow's do."""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.native.jit import Record, kernel, macro
from dctvision.native.memory import reserve
from dctvision.native.vectors import get, put
from dctvision.transforms import ops
from dctvision.transforms.canvas import pixels_of, plane_stride
from dctvision.transforms.ops.registry import on_pixels


@macro
def _channel_of(canvas: Record, c: int) -> Array:
    start = c * plane_stride(canvas)
    return pixels_of(canvas)[start : start + canvas.height * canvas.width]


@macro
def _table_of(canvas: Record) -> Array:
    return reserve(canvas.spare, 256, np.uint8)


@kernel
def _look_up(levels: Array, table: Array) -> None:
    for at in range(levels.size):
        put(levels, at, get(table, get(levels, at)))


@on_pixels(ops.autocontrast)
def autocontrast(canvas: Record, _: float) -> None:
    table = _table_of(canvas)
    for c in range(3):
        levels, low, high = _channel_of(canvas, c), np.uint8(255), np.uint8(0)
        for at in range(levels.size):
            level = np.uint8(get(levels, at))
            low, high = min(low, level), max(high, level)
        if low < high and high - low < 255:
            gain = 255 / (high - low)
            for old in range(256):
                table[old] = min(max(int(old * gain - low * gain), 0), 255)
            _look_up(levels, table)


@on_pixels(ops.equalize)
def equalize(canvas: Record, _: float) -> None:
    table, counts = _table_of(canvas), reserve(canvas.before, 4 * 256, np.int64)
    for c in range(3):
        levels, last = _channel_of(canvas, c), 0
        counts[:] = 0
        for at in range(levels.size):  # Four histograms, so that equal neighbours do not queue.
            place = 4 * get(levels, at) + (at & 3)
            put(counts, place, get(counts, place) + 1)
        for old in range(256):
            at = 4 * old
            counts[old] = counts[at] + counts[at + 1] + counts[at + 2] + counts[at + 3]
            last = counts[old] or last
        step = (levels.size - last) // 255
        if step:
            darker = step // 2
            for old in range(256):
                table[old] = min(darker // step, 255)
                darker += counts[old]
            _look_up(levels, table)


@on_pixels(ops.posterize, at_magnitude=lambda magnitude: round(4 * magnitude) + 3)
def posterize(canvas: Record, amount: float) -> None:
    pixels, mask = pixels_of(canvas), -1 << min(max(round(amount) - 3, 0), 7)  # DC has 3 more bits.
    for at in range(pixels.size):
        put(pixels, at, get(pixels, at) & mask)


@on_pixels(ops.solarize, at_magnitude=lambda magnitude: 8 * (255 * (1 - magnitude) - 128))
def solarize(canvas: Record, amount: float) -> None:
    pixels, threshold = pixels_of(canvas), np.int16(round(amount / 8 + 128))
    for at in range(pixels.size):
        level = np.int16(get(pixels, at))
        put(pixels, at, 255 - level if level >= threshold else level)


@on_pixels(ops.solarize_add)
def solarize_add(canvas: Record, amount: float) -> None:
    table = _table_of(canvas)
    for old in range(256):
        table[old] = min(max(old + int(amount / 8) * (old < 128), 0), 255)
    _look_up(pixels_of(canvas), table)
