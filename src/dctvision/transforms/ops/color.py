"""Operations on chroma."""

import math

from dctvision.dct.tiles import TILE_SIZE
from dctvision.native.jit import Record
from dctvision.native.vectors import fma, load, put, splat, to_float
from dctvision.transforms.canvas import CB, CR, saturate, tiles_of
from dctvision.transforms.ops.registry import gain, operation
from dctvision.transforms.ops.scaling import CHROMA, map_dc, scale, stretch_dc


@operation(gain, signed=True)
def color(canvas: Record, amount: float) -> None:
    """Multiply chroma DC by `1 + amount`."""
    map_dc(tiles_of(canvas), CHROMA, 1 + amount, 0.0)


@operation(gain, signed=True, limits=(-1, 100))
def saturation(canvas: Record, amount: float) -> None:
    """Multiply every pixel's distance from its own grey by `1 + amount`."""
    scale(canvas, CHROMA, 1 + amount, 1 + amount)


@operation()
def autosaturation(canvas: Record, _: float) -> None:
    """Stretch the DC of Cb and Cr, together, over their whole range."""
    stretch_dc(tiles_of(canvas), CHROMA)


@operation()
def grayscale(canvas: Record, _: float) -> None:
    """Remove all colour."""
    scale(canvas, CHROMA, 0.0, 0.0)


@operation(lambda _: 1, signed=True)
def chroma_drop(canvas: Record, amount: float) -> None:
    """Remove Cb if `amount` is negative, and Cr otherwise."""
    start = CB if amount < 0 else CR
    scale(canvas, (start, start + 64), 0.0, 0.0)


@operation(lambda magnitude: (0, 60 * magnitude), signed=True)
def hue(canvas: Record, amount: float) -> None:
    """Turn every colour by `amount` degrees, from Cb towards Cr."""
    tiles, angle = tiles_of(canvas), math.radians(amount)
    cos, sin, minus = splat(math.cos(angle), 16), splat(math.sin(angle), 16), splat(-1.0, 16)
    for tile in range(0, tiles.size, TILE_SIZE):
        for at in range(tile + CB, tile + CR, 16):
            cb, cr = to_float(load(tiles, at, 16)), to_float(load(tiles, at + 64, 16))
            put(tiles, at, saturate(fma(cb, cos, cr * sin * minus)))
            put(tiles, at + 64, saturate(fma(cb, sin, cr * cos)))
