"""The fused crop and resize: from an open file's coefficients straight to tiles.

Bands of MCU rows are decoded and at once resized horizontally, so memory does not grow with the
picture's width times its height. The vertical pass follows, and rounds once.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.decode import fetch_mcus, prepare_rows
from dctvision.jpeg.header import ceil_div
from dctvision.jpeg.seek import pass_over_detail
from dctvision.jpeg.state import COLUMN_GROUP
from dctvision.native.blocks import Rows, add_outer, column_loader, load_column, zero_rows
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.memory import BUFFER, reserve
from dctvision.native.vectors import LANES, eight, get, load, put, splat, sum_to_eight, to_float
from dctvision.transforms.axis import AXIS, build_operator, runs_of, weights_of
from dctvision.transforms.canvas import CB, block_at, blocks_per_tile, saturate, tiles_of
from dctvision.transforms.crop import choose_box, is_flipped
from dctvision.transforms.ops.layout import transpose_canvas

PLANE = np.dtype([("x", AXIS), ("y", AXIS), ("narrowed", BUFFER)], align=True)
RESIZER = np.dtype([("planes", PLANE, 3), ("staged", BUFFER)], align=True)

# By EXIF orientation: whether the upright picture's x, and its y, run against the stored axis.
_REVERSED_X = np.array([0, 0, 1, 1, 0, 0, 1, 1, 0], np.bool_)
_REVERSED_Y = np.array([0, 0, 0, 1, 1, 0, 0, 1, 1], np.bool_)
_BAND_BYTES = 1 << 19  # Of coefficients decoded at a time: half of a typical L2 cache.
_MIN_BAND_ROWS = 8
_BLOCKS_WORTH_A_TABLE = 2000
_load_groups = column_loader(COLUMN_GROUP)


@kernel
def render(
    resizer: Record, decoder: Record, file_bytes: int, canvas: Record, crop: Record, key: np.uint64
) -> bool:
    """Fill the canvas with a crop of the upright picture. Fails only if the index is wrong."""
    turned = decoder.orientation >= 5
    width, height = (decoder.height, decoder.width) if turned else (decoder.width, decoder.height)
    left, top, w, h = choose_box(crop, key, width, height, canvas.cols, canvas.rows)
    reversed_x, reversed_y = _REVERSED_X[decoder.orientation], _REVERSED_Y[decoder.orientation]
    for c in range(decoder.components):
        plane = resizer.planes[c]
        _describe_plane(plane, decoder, c)
        x, y = (plane.y, plane.x) if turned else (plane.x, plane.y)
        _frame(x, left, w, canvas.cols, c, reversed_x, crop.blocks)
        _frame(y, top, h, canvas.rows, c, reversed_y, crop.blocks)
        x.mirrored ^= is_flipped(crop, key)
        if _operators_of(decoder, c) == c:
            build_operator(plane.x)
            build_operator(plane.y)
    if not _resize_rows(resizer, decoder, file_bytes):
        return False
    tiles = tiles_of(canvas)
    for c in range(decoder.components):
        _resize_columns(resizer.planes[_operators_of(decoder, c)], resizer.planes[c], tiles, c)
    if decoder.components == 1:
        for at in range(0, tiles.size, CB + 128):
            tiles[at + CB : at + CB + 128] = 0
    if turned:
        transpose_canvas(canvas)
    return True


@kernel
def _describe_plane(plane: Record, decoder: Record, c: int) -> None:
    x, y = plane.x, plane.y
    x.horizontal, x.extent, y.extent = True, decoder.width, decoder.height
    x.sampling, x.max_sampling = decoder.across[c], decoder.max_across
    y.sampling, y.max_sampling = decoder.down[c], decoder.max_down
    half_x, half_y = x.max_sampling == 2 * x.sampling, y.max_sampling == 2 * y.sampling
    # libjpeg interpolates in these cases only.
    x.smooth = half_x and (half_y or y.sampling == y.max_sampling) and decoder.width > 4
    y.smooth = half_y and (x.smooth or x.sampling == x.max_sampling)


@kernel
def _frame(
    axis: Record, start: float, length: float, tiles: int, c: int, reverse: bool, subband: bool
) -> None:
    axis.start, axis.length = (axis.extent - start - length if reverse else start), length
    axis.blocks, axis.block_px = tiles * blocks_per_tile(c), 16 // blocks_per_tile(c)
    axis.mirrored, axis.subband = reverse, subband


@small_kernel
def _operators_of(decoder: Record, c: int) -> int:
    """Which plane's operators to use: Cr nearly always shares Cb's."""
    alike = decoder.across[1] == decoder.across[2] and decoder.down[1] == decoder.down[2]
    return 1 if c == 2 and alike else c


@macro
def _narrowed_of(operators: Record, plane: Record) -> Array:
    """Between the passes: (chunk of `LANES` columns, source row < kept, lane), with a margin."""
    chunks = 16 // LANES * ceil_div(operators.x.blocks, 2)
    return reserve(plane.narrowed, chunks * _chunk_size(operators.y), np.float32)


@small_kernel
def _chunk_size(y: Record) -> int:
    return int(((y.end - y.first) * y.kept + 9 | 1) * LANES)  # Odd, to spread over cache sets.


@kernel
def _resize_rows(resizer: Record, decoder: Record, file_bytes: int) -> bool:
    """Decode the MCUs that the operators read, and apply the horizontal ones."""
    top, left, bottom, right = decoder.mcu_rows, decoder.mcu_cols, 0, 0
    for c in range(decoder.components):
        plane = resizer.planes[_operators_of(decoder, c)]
        x, y = plane.x, plane.y
        top, bottom = min(top, y.first // y.sampling), max(bottom, ceil_div(y.end, y.sampling))
        left, right = min(left, x.first // x.sampling), max(right, ceil_div(x.end, x.sampling))
        if (y.end - y.first) * (x.end - x.first) > _BLOCKS_WORTH_A_TABLE:
            pass_over_detail(decoder, c, y.kept, x.kept)
    prepare_rows(decoder, file_bytes, bottom, right)
    mcu_size = 64 * decoder.mcu_blocks
    most_rows = max(_BAND_BYTES // (2 * mcu_size * (right - left)), _MIN_BAND_ROWS)
    band_rows = ceil_div(bottom - top, ceil_div(bottom - top, most_rows))
    for band in range(top, bottom, band_rows):
        rows = min(band_rows, bottom - band)
        mcus, origin, stride = fetch_mcus(decoder, band, rows, left, right - left)
        if origin < 0:
            return False
        for c in range(decoder.components):
            plane = resizer.planes[_operators_of(decoder, c)]
            x, y, narrowed = plane.x, plane.y, _narrowed_of(plane, resizer.planes[c])
            staged = reserve(resizer.staged, (x.end - x.first) * x.kept * 8, np.float32)
            for row in range(
                max(band * y.sampling, y.first), min((band + rows) * y.sampling, y.end)
            ):
                at = origin + (row // y.sampling - band) * stride - left * mcu_size
                at += 64 * (decoder.first_block[c] + row % y.sampling * x.sampling)
                _dequantise(x, mcus, at, mcu_size, decoder.quant[c], staged)
                _narrow(x, staged, narrowed, (row - y.first) * y.kept * LANES, _chunk_size(y))
    return True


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


@kernel
def _resize_columns(operators: Record, plane: Record, tiles: Array, c: int) -> None:
    x, y, narrowed = operators.x, operators.y, _narrowed_of(operators, plane)
    runs, weights, cols = runs_of(y), weights_of(y), x.blocks // blocks_per_tile(c)
    for row in range(y.blocks):
        source = (get(runs, 2 * row) - y.first) * y.kept * LANES
        at, steps = row * y.reach * y.kept * 8, get(runs, 2 * row + 1) * y.kept
        for col in range(0, x.blocks, LANES // 8):
            rows = zero_rows(splat(0.0, LANES))
            for k in range(steps):
                values = load(narrowed, source + k * LANES, LANES)
                rows = add_outer(rows, load_column(weights, at + 8 * k), values)
            source += _chunk_size(y)
            first = block_at(cols, c, row, col)
            second = block_at(cols, c, row, min(col + 1, x.blocks - 1))
            for u in range(8):
                rounded = saturate(rows[u])
                if LANES == 16:
                    put(tiles, second + 8 * u, eight(rounded, 1))
                put(tiles, first + 8 * u, eight(rounded, 0))
