"""Loops that photometric operations share. A `part` of a tile is `LUMA`, `CHROMA` or `WHOLE`."""

from dctvision.common.arrays import Array
from dctvision.dct.tiles import HIGHEST, LOWEST, TILE_SIZE
from dctvision.native.jit import Record, kernel
from dctvision.native.vectors import get, load, put, to_float
from dctvision.transforms.canvas import CB, put_saturated, saturate, tiles_of

Part = tuple[int, int]
LUMA, CHROMA, WHOLE = (0, CB), (CB, TILE_SIZE), (0, TILE_SIZE)


@kernel
def scale_frequencies(canvas: Record, part: Part) -> None:
    """Multiply each block by the 64 gains in `canvas.block`."""
    tiles = tiles_of(canvas)
    for tile in range(0, tiles.size, TILE_SIZE):
        for at in range(tile + part[0], tile + part[1], 16):
            gains = load(canvas.block, at & 63, 16)
            put(tiles, at, saturate(to_float(load(tiles, at, 16)) * gains))


@kernel
def scale(canvas: Record, part: Part, ac_factor: float, dc_factor: float) -> None:
    canvas.block[:] = ac_factor
    canvas.block[0] = dc_factor
    scale_frequencies(canvas, part)


@kernel
def map_dc(tiles: Array, part: Part, factor: float, offset: float) -> None:
    for tile in range(0, tiles.size, TILE_SIZE):
        for at in range(tile + part[0], tile + part[1], 64):
            put_saturated(tiles, at, get(tiles, at) * factor + offset)


@kernel
def describe_dc(tiles: Array, part: Part) -> tuple[int, int, float, float]:
    """The minimum, the maximum, the mean and the mean magnitude."""
    low, high, total, magnitude, count = HIGHEST, LOWEST, 0, 0, 0
    for tile in range(0, tiles.size, TILE_SIZE):
        for at in range(tile + part[0], tile + part[1], 64):
            dc = get(tiles, at)
            low, high = min(low, dc), max(high, dc)
            total, magnitude, count = total + dc, magnitude + abs(dc), count + 1
    return low, high, total / count, magnitude / count


@kernel
def stretch_dc(tiles: Array, part: Part) -> None:
    """Spread DC over its whole range. A flat image is left alone."""
    low, high, _, _ = describe_dc(tiles, part)
    if high > low:
        factor = (HIGHEST - LOWEST) / (high - low)
        map_dc(tiles, part, factor, LOWEST - low * factor)
