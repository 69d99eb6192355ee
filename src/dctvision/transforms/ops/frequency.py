"""Operations that treat each frequency in its own way."""

import math

import numpy as np

from dctvision.dct.tiles import TILE_SIZE
from dctvision.native.jit import Record, kernel
from dctvision.native.memory import reserve
from dctvision.native.vectors import get, load, put, to_float
from dctvision.transforms.canvas import CB, saturate, tiles_of
from dctvision.transforms.ops.registry import gain, operation
from dctvision.transforms.ops.scaling import LUMA, WHOLE, scale, scale_frequencies

STANDARD_STEPS = np.frombuffer(  # T.81, Tables K.1 (luma) and K.2 (chroma).
    bytes.fromhex(
        "100b0a101828333d 0c0c0e131a3a3c37 0e0d101828394538 0e11161d3357503e"
        "12162538446d674d 182337405168715c 31404e5767797865 485c5f6270646763"
        "1112182f63636363 12151a4263636363 181a386363636363 2f42636363636363" + "63" * 32
    ),
    np.uint8,
)
_FIRST_MAGNITUDE = gain(0.1)


@kernel
def _scale_both_axes(canvas: Record) -> None:
    """Filter luma with the outer product of the eight gains that start `canvas.block`."""
    gains = reserve(canvas.spare, 8, np.float32)
    put(gains, 0, load(canvas.block, 0, 8))
    for k in range(64):
        canvas.block[k] = gains[k // 8] * gains[k % 8]
    scale_frequencies(canvas, LUMA)


@operation(gain, signed=True)
def sharpness(canvas: Record, amount: float) -> None:
    """Tilt the luma spectrum: a positive `amount` sharpens, and a negative one blurs."""
    for u in range(8):
        canvas.block[u] = max(0, 1 + 2 * amount * u / 7)
    _scale_both_axes(canvas)


@operation(gain, signed=True, limits=(-1, 1))
def midfreq(canvas: Record, amount: float) -> None:
    """Raise luma's middle frequencies for a positive `amount`, or lower them."""
    # The paper has the sign of `amount` here, and jumps at zero. From magnitude 1 up we agree.
    direction = min(max(amount / _FIRST_MAGNITUDE, -1), 1)
    for u in range(8):
        distance = (4 - abs(u - 3.5)) / (4 - 2.2 * abs(amount))
        canvas.block[u] = math.exp(direction * distance**2 / 2)
    _scale_both_axes(canvas)


@operation(gain, signed=True)
def freq_enhance(canvas: Record, amount: float) -> None:
    """Multiply everything but DC by `1 + amount`."""
    scale(canvas, WHOLE, 1 + amount, 1.0)


@kernel
def quantisation_step(quality: int, frequency: int, is_chroma: bool) -> int:
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    step = (get(STANDARD_STEPS, frequency + 64 * is_chroma) * percent + 50) // 100
    return int(min(max(step, 1), 255))


@operation(lambda magnitude: (max(100 - 200 * magnitude, 5), 100), limits=(1, 100))
def jpeg_quality(canvas: Record, amount: float) -> None:
    """Quantise as libjpeg does at quality `amount`."""
    tiles, steps = tiles_of(canvas), reserve(canvas.spare, 2 * TILE_SIZE, np.float32)
    for k in range(TILE_SIZE):
        step = quantisation_step(round(amount), k % 64, k >= CB)
        steps[k], steps[TILE_SIZE + k] = step, 1 / step
    for tile in range(0, tiles.size, TILE_SIZE):
        for k in range(0, TILE_SIZE, 16):
            levels = saturate(to_float(load(tiles, tile + k, 16)) * load(steps, TILE_SIZE + k, 16))
            put(tiles, tile + k, saturate(to_float(levels) * load(steps, k, 16)))
