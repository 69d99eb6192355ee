"""Operations on brightness. Most of the paper's change only DC, which is 8 x a block's mean."""

import numpy as np

from dctvision.dct.tiles import HIGHEST, LOWEST, TILE_SIZE
from dctvision.native.jit import Record
from dctvision.native.memory import reserve
from dctvision.native.vectors import get, load, put, splat, to_float
from dctvision.transforms.canvas import CB, CR, put_saturated, saturate, tiles_of
from dctvision.transforms.ops.registry import gain, operation
from dctvision.transforms.ops.scaling import (
    CHROMA,
    LUMA,
    WHOLE,
    describe_dc,
    map_dc,
    scale,
    stretch_dc,
)

_RANGE = HIGHEST - LOWEST


@operation(gain, signed=True)
def brightness(canvas: Record, amount: float) -> None:
    """Add `amount` times the mean magnitude of luma DC to it."""
    tiles = tiles_of(canvas)
    map_dc(tiles, LUMA, 1.0, amount * describe_dc(tiles, LUMA)[3])


@operation(gain, signed=True)
def contrast(canvas: Record, amount: float) -> None:
    """Multiply luma DC by `1 + amount`."""
    map_dc(tiles_of(canvas), LUMA, 1 + amount, 0.0)


@operation(gain, signed=True, limits=(-1, 100))
def exact_brightness(canvas: Record, amount: float) -> None:
    """Multiply every pixel by `1 + amount`."""
    scale(canvas, LUMA, 1 + amount, 1.0)
    scale(canvas, CHROMA, 1 + amount, 1 + amount)
    map_dc(tiles_of(canvas), LUMA, 1 + amount, -LOWEST * amount)


@operation(gain, signed=True, limits=(-1, 100))
def exact_contrast(canvas: Record, amount: float) -> None:
    """Multiply every pixel's distance from the mean grey by `1 + amount`."""
    tiles = tiles_of(canvas)
    scale(canvas, LUMA, 1 + amount, 1.0)
    scale(canvas, CHROMA, 1 + amount, 1 + amount)
    map_dc(tiles, LUMA, 1 + amount, -amount * describe_dc(tiles, LUMA)[2])


@operation()
def autocontrast(canvas: Record, _: float) -> None:
    """Stretch luma DC from black to white."""
    stretch_dc(tiles_of(canvas), LUMA)


@operation()
def equalize(canvas: Record, _: float) -> None:
    """Flatten the histogram of luma DC."""
    tiles, at_most = tiles_of(canvas), reserve(canvas.spare, _RANGE + 1, np.int64)
    at_most[:] = 0
    for tile in range(0, tiles.size, TILE_SIZE):
        for at in range(tile, tile + CB, 64):
            at_most[get(tiles, at) - LOWEST] += 1  # Every writer of tiles saturates.
    for level in range(_RANGE):
        at_most[level + 1] += at_most[level]
    darkest, blocks = at_most[describe_dc(tiles, LUMA)[0] - LOWEST], at_most[_RANGE]
    if darkest < blocks:
        for tile in range(0, tiles.size, TILE_SIZE):
            for at in range(tile, tile + CB, 64):
                above = at_most[get(tiles, at) - LOWEST] - darkest
                put_saturated(tiles, at, LOWEST + (_RANGE - 1) * above / (blocks - darkest))


@operation()
def invert(canvas: Record, _: float) -> None:
    """Negate every coefficient."""
    scale(canvas, WHOLE, -1.0, -1.0)


@operation(lambda magnitude: round(5 * magnitude), limits=(0, 11))
def posterize(canvas: Record, amount: float) -> None:
    """Drop `amount` low bits of each DC."""
    tiles, step = tiles_of(canvas), 2.0 ** np.rint(amount)
    spacing = _RANGE / np.rint(_RANGE / step)
    for at in range(0, tiles.size, 64):
        put_saturated(tiles, at, LOWEST + np.rint((get(tiles, at) - LOWEST) / step) * spacing)


@operation(lambda magnitude: 818 * (1 - 2 * magnitude))
def solarize(canvas: Record, amount: float) -> None:
    """Negate luma blocks whose DC is above `amount`. Chroma follows a tile's top-left block."""
    tiles = tiles_of(canvas)
    for tile in range(0, tiles.size, TILE_SIZE):
        for block in range(CR, -1, -64):  # Backwards, so that chroma sees the original luma.
            if get(tiles, tile + (block if block < CB else 0)) > amount:
                for at in range(tile + block, tile + block + 64, 16):
                    put(tiles, at, saturate(to_float(load(tiles, at, 16)) * splat(-1.0, 16)))


@operation(lambda magnitude: int(883 * magnitude))
def solarize_add(canvas: Record, amount: float) -> None:
    """Add `amount` to luma DC where it is below mid-grey."""
    tiles = tiles_of(canvas)
    for tile in range(0, tiles.size, TILE_SIZE):
        for at in range(tile, tile + CB, 64):
            put_saturated(tiles, at, get(tiles, at) + amount * (get(tiles, at) < 0))
