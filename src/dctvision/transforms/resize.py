"""The fused crop and resize: from a picture's coefficients straight to tiles or pixels.

There is a horizontal pass over each band of MCU rows, and then a vertical one, which rounds once.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.dct.matrices import YCC_TO_RGB
from dctvision.jpeg.header import ceil_div
from dctvision.jpeg.index import is_large
from dctvision.jpeg.state import COLUMN_GROUP
from dctvision.native.blocks import Rows, add_outer, column_loader, load_column, put_rows, zero_rows
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.memory import BUFFER, reserve
from dctvision.native.vectors import (
    LANES,
    eight,
    fma,
    get,
    load,
    put,
    splat,
    sum_to_eight,
    to_float,
    to_uint8,
)
from dctvision.transforms.axis import AXIS, build_operator, runs_of, weights_of
from dctvision.transforms.canvas import (
    CB,
    block_at,
    blocks_per_tile,
    pixels_of,
    plane_stride,
    saturate,
    tiles_of,
)

PLANE = np.dtype([("x", AXIS), ("y", AXIS), ("narrowed", BUFFER)], align=True)
RESIZER = np.dtype([("planes", PLANE, 3), ("staged", BUFFER)], align=True)

# By EXIF orientation: whether the upright picture's x, and its y, run against the stored axis.
_REVERSED_X = np.array([0, 0, 1, 1, 0, 0, 1, 1, 0], np.bool_)
_REVERSED_Y = np.array([0, 0, 0, 1, 1, 0, 0, 1, 1], np.bool_)
_RED_CR, _GREEN_CB, _GREEN_CR, _BLUE_CB = YCC_TO_RGB[[0, 1, 1, 2], [2, 1, 2, 1]].tolist()
_load_groups = column_loader(COLUMN_GROUP)


@kernel
def prepare_resize(resizer: Record, frame: Record, plan: Record) -> None:
    """Build the operators that take a plan's box from the upright picture."""
    reversed_x, reversed_y = _REVERSED_X[frame.orientation], _REVERSED_Y[frame.orientation]
    for c in range(frame.components):
        if operators_of(frame, c) == c:
            plane = resizer.planes[c]
            _describe_plane(plane, frame, c)
            x, y = (plane.y, plane.x) if frame.orientation >= 5 else (plane.x, plane.y)
            _aim(x, plan, plan.box[0], plan.box[2], plan.width, reversed_x)
            _aim(y, plan, plan.box[1], plan.box[3], plan.height, reversed_y)
            x.mirrored ^= plan.flip
            build_operator(plane.x)
            build_operator(plane.y)


@kernel
def _describe_plane(plane: Record, frame: Record, c: int) -> None:
    x, y = plane.x, plane.y
    x.horizontal, x.extent, y.extent = True, frame.width, frame.height
    x.is_large = y.is_large = is_large(frame)
    x.is_chroma = y.is_chroma = c > 0
    x.sampling, x.max_sampling = frame.across[c], frame.max_across
    y.sampling, y.max_sampling = frame.down[c], frame.max_down
    half_x, half_y = x.max_sampling == 2 * x.sampling, y.max_sampling == 2 * y.sampling
    # libjpeg interpolates in these cases only.
    x.smooth = half_x and (half_y or y.sampling == y.max_sampling) and frame.width > 4
    y.smooth = half_y and (x.smooth or x.sampling == x.max_sampling)


@kernel
def _aim(
    axis: Record, plan: Record, start: float, length: float, output_px: int, reverse: bool
) -> None:
    axis.start, axis.length = (axis.extent - start - length if reverse else start), length
    axis.output_px, axis.mirrored = output_px, reverse
    axis.filter, axis.to_pixels = plan.filter, plan.to_pixels


@small_kernel
def operators_of(frame: Record, c: int) -> int:
    """Which plane's operators to use: Cr nearly always shares Cb's."""
    alike = frame.across[1] == frame.across[2] and frame.down[1] == frame.down[2]
    return 1 if c == 2 and alike else c


@macro
def _narrowed_of(operators: Record, plane: Record) -> Array:
    """The result of the horizontal pass, which the vertical pass reads.

    Its axes are (chunk of `LANES` columns, source row, lane), and each chunk has a margin. Each row
    of source blocks gives one row for every frequency that is kept.
    """
    chunks = 16 // LANES * ceil_div(operators.x.blocks, 2)
    return reserve(plane.narrowed, chunks * _chunk_size(operators.y), np.float32)


@small_kernel
def _chunk_size(y: Record) -> int:
    return int(((y.end - y.first) * y.kept + 9 | 1) * LANES)  # Odd, to avoid cache conflicts.


@kernel
def resize_band(
    resizer: Record, frame: Record, mcus: Array, corner: int, stride: int, top: int, bottom: int
) -> None:
    """The horizontal pass over MCU rows `top` to `bottom`.

    Args:
        corner: Where the picture's first MCU would be in `mcus`, whose rows are `stride` apart.
    """
    for c in range(frame.components):
        plane = resizer.planes[operators_of(frame, c)]
        x, y, narrowed = plane.x, plane.y, _narrowed_of(plane, resizer.planes[c])
        staged = reserve(resizer.staged, (x.end - x.first) * x.kept * 8, np.float32)
        for row in range(max(top * y.sampling, y.first), min(bottom * y.sampling, y.end)):
            at = corner + row // y.sampling * stride
            at += 64 * (frame.first_block[c] + row % y.sampling * x.sampling)
            _dequantise(x, mcus, at, 64 * frame.mcu_blocks, frame.quant[c], staged)
            _narrow(x, staged, narrowed, (row - y.first) * y.kept * LANES, _chunk_size(y))


@kernel
def _dequantise(
    x: Record, mcus: Array, at: int, mcu_size: int, quant: Array, staged: Array
) -> None:
    """Put the kept frequencies of one row of blocks end to end, as floats."""
    size, across = 8 * x.kept, x.sampling
    at, inside = at + x.first // across * mcu_size, x.first % across
    for target in range(0, staged.size, size):
        for k in range(0, size, 16):
            values = to_float(load(mcus, at + 64 * inside + k, 16))
            put(staged, target + k, values * load(quant, k, 16))
        inside += 1
        if inside == across:
            at, inside = at + mcu_size, 0


@kernel
def _narrow(x: Record, staged: Array, narrowed: Array, at: int, chunk_size: int) -> None:
    """Resize one row of blocks. Frequencies that are not kept are overwritten by the next row."""
    runs, weights = runs_of(x), weights_of(x)
    for block in range(0, x.blocks, 2):
        first = _narrow_block(x, runs, weights, staged, block)
        second = _narrow_block(x, runs, weights, staged, min(block + 1, x.blocks - 1))
        for u in range(8):
            both = sum_to_eight(first[u], second[u])
            if LANES == 16:
                put(narrowed, at + u * LANES, both)
            else:
                put(narrowed, at + u * LANES, eight(both, 0))
                put(narrowed, at + u * LANES + chunk_size, eight(both, 1))
        at += 16 // LANES * chunk_size


@small_kernel
def _narrow_block(x: Record, runs: Array, weights: Array, staged: Array, block: int) -> Rows:
    size = 8 * x.kept
    source, at = (get(runs, 2 * block) - x.first) * size, block * x.reach * size
    rows = zero_rows(splat(0.0, LANES))
    for k in range(0, get(runs, 2 * block + 1) * size, LANES):
        rows = add_outer(rows, _load_groups(staged, source + k), load(weights, at + k, LANES))
    return rows


@small_kernel
def _resize_chunk(
    y: Record, runs: Array, weights: Array, narrowed: Array, row: int, at: int
) -> Rows:
    """The vertical pass for one row of output blocks, in the chunk of columns that starts `at`."""
    source = at + (get(runs, 2 * row) - y.first) * y.kept * LANES
    first, rows = row * y.reach * y.kept * 8, zero_rows(splat(0.0, LANES))
    for k in range(get(runs, 2 * row + 1) * y.kept):
        values = load(narrowed, source + k * LANES, LANES)
        rows = add_outer(rows, load_column(weights, first + 8 * k), values)
    return rows


@kernel
def resize_to_tiles(resizer: Record, frame: Record, canvas: Record) -> None:
    """The vertical pass. A picture that is stored on its side comes out transposed."""
    tiles = tiles_of(canvas)
    for c in range(frame.components):
        plane = resizer.planes[operators_of(frame, c)]
        x, y, narrowed = plane.x, plane.y, _narrowed_of(plane, resizer.planes[c])
        runs, weights, cols = runs_of(y), weights_of(y), x.blocks // blocks_per_tile(c)
        for row in range(y.blocks):
            for col in range(0, x.blocks, LANES // 8):
                chunk = col // (LANES // 8) * _chunk_size(y)
                rows = _resize_chunk(y, runs, weights, narrowed, row, chunk)
                first = block_at(cols, c, row, col)
                second = block_at(cols, c, row, min(col + 1, x.blocks - 1))
                for u in range(8):
                    rounded = saturate(rows[u])
                    if LANES == 16:
                        put(tiles, second + 8 * u, eight(rounded, 1))
                    put(tiles, first + 8 * u, eight(rounded, 0))
    if frame.components == 1:
        for at in range(0, tiles.size, CB + 128):
            tiles[at + CB : at + CB + 128] = 0


@kernel
def resize_to_pixels(resizer: Record, frame: Record, canvas: Record) -> None:
    """The vertical pass for pixels, which converts to RGB after every eight rows."""
    pixels, luma = pixels_of(canvas), resizer.planes[0]
    height, width = luma.y.output_px, luma.x.output_px
    stride = ceil_div(width, LANES) * LANES
    strip = reserve(resizer.staged, 24 * stride, np.float32)  # Eight rows of Y, of Cb and of Cr.
    strip[:] = 0
    for row in range(luma.y.blocks):
        for c in range(frame.components):
            plane = resizer.planes[operators_of(frame, c)]
            y, narrowed = plane.y, _narrowed_of(plane, resizer.planes[c])
            runs, weights = runs_of(y), weights_of(y)
            for col in range(0, stride, LANES):
                rows = _resize_chunk(y, runs, weights, narrowed, row, col // LANES * _chunk_size(y))
                put_rows(strip, 8 * c * stride + col, stride, rows)
        for line in range(min(8, height - 8 * row)):
            at = (8 * row + line) * width
            _convert(strip, line * stride, stride, pixels, at, plane_stride(canvas))


@small_kernel
def _convert(strip: Array, source: int, stride: int, pixels: Array, at: int, plane: int) -> None:
    """Convert a line to RGB. The last vector may spill into the next line, written later."""
    for col in range(0, stride, LANES):
        y = load(strip, source + col, LANES) + splat(128.0, LANES)
        cb = load(strip, source + 8 * stride + col, LANES)
        cr = load(strip, source + 16 * stride + col, LANES)
        green = fma(cb, splat(_GREEN_CB, LANES), fma(cr, splat(_GREEN_CR, LANES), y))
        put(pixels, at + col, to_uint8(fma(cr, splat(_RED_CR, LANES), y)))
        put(pixels, at + col + plane, to_uint8(green))
        put(pixels, at + col + 2 * plane, to_uint8(fma(cb, splat(_BLUE_CB, LANES), y)))
