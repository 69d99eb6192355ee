"""Operations that move whole tiles, and so lose nothing. What they uncover is mid-grey."""

import numpy as np

from dctvision.dct.tiles import TILE_SIZE
from dctvision.native.jit import Record, int64, kernel
from dctvision.native.memory import copy, reserve
from dctvision.native.vectors import load, put, transpose
from dctvision.transforms.canvas import tiles_of
from dctvision.transforms.ops.registry import operation

_MIRROR_X, _MIRROR_Y, _TRANSPOSE = 1, 2, 4
_u, _v = np.divmod(np.arange(64), 8)
# Odd cosines change sign under reflection.
_SIGNS = np.array([(-1) ** (_v * (how & 1) + _u * (how >> 1)) for how in range(4)], np.int16)
_QUARTER_TURNS = np.array(
    [0, _TRANSPOSE | _MIRROR_Y, _MIRROR_X | _MIRROR_Y, _TRANSPOSE | _MIRROR_X]
)


@kernel
def _rearrange(canvas: Record, rows: int, cols: int, how: int, down: int, right: int) -> None:
    """Read the canvas as `rows` x `cols` tiles. Transpose, then mirror, then shift them."""
    tiles = tiles_of(canvas)
    source = reserve(canvas.before, tiles.size, np.int16)
    copy(tiles, source)
    turned = how & _TRANSPOSE != 0
    height, width = (cols, rows) if turned else (rows, cols)
    signs = load(_SIGNS, 64 * (how & 3), 64)
    for row in range(canvas.rows):
        for col in range(canvas.cols):
            target, y, x = (row * canvas.cols + col) * TILE_SIZE, row - down, col - right
            if not (0 <= y < height and 0 <= x < width):
                tiles[target : target + TILE_SIZE] = 0
                continue
            y = height - 1 - y if how & _MIRROR_Y else y
            x = width - 1 - x if how & _MIRROR_X else x
            origin = (x * cols + y if turned else y * cols + x) * TILE_SIZE
            for block in range(6):
                corner = block ^ how & 3
                corner = corner >> 1 | (corner & 1) << 1 if turned else corner
                values = load(source, origin + 64 * (corner if block < 4 else block), 64)
                put(tiles, target + 64 * block, (transpose(values) if turned else values) * signs)


@kernel
def transpose_canvas(canvas: Record) -> None:
    """Set right a picture that was drawn with rows and columns exchanged."""
    _rearrange(canvas, canvas.cols, canvas.rows, int64(_TRANSPOSE), int64(0), int64(0))


@kernel
def _move(canvas: Record, how: int, down: float, right: float) -> None:
    _rearrange(canvas, canvas.rows, canvas.cols, int64(how), round(down), round(right))


@kernel
def turn(canvas: Record, quarters: int) -> None:
    how = _QUARTER_TURNS[quarters % 4]
    excess = (canvas.rows - canvas.cols) / 2 if how & _TRANSPOSE else 0.0
    _move(canvas, how, excess, -excess)


@operation()
def hflip(canvas: Record, _: float) -> None:
    """Mirror left to right."""
    _move(canvas, _MIRROR_X, 0.0, 0.0)


@operation()
def vflip(canvas: Record, _: float) -> None:
    """Mirror top to bottom."""
    _move(canvas, _MIRROR_Y, 0.0, 0.0)


@operation(lambda _: 1, signed=True)
def rotate90(canvas: Record, amount: float) -> None:
    """Make `amount` quarter turns counter-clockwise, about the centre of the frame."""
    turn(canvas, round(amount))


def _shift(magnitude: float) -> float:
    return magnitude * 150 / 336


@operation(_shift, signed=True, limits=(-1, 1))
def translate_x(canvas: Record, amount: float) -> None:
    """Move right by `amount` of the width, to the nearest tile."""
    _move(canvas, 0, 0.0, amount * canvas.cols)


@operation(_shift, signed=True, limits=(-1, 1))
def translate_y(canvas: Record, amount: float) -> None:
    """Move down by `amount` of the height, to the nearest tile."""
    _move(canvas, 0, amount * canvas.rows, 0.0)


@operation(lambda magnitude: round(6 * magnitude) // 2, limits=(0, 256))
def cutout(canvas: Record, amount: float) -> None:
    """Grey out a square that reaches `amount` tiles each way from a tile corner."""
    tiles, reach = tiles_of(canvas), round(amount)
    y, x = int(canvas.center_y * canvas.rows) + 1, int(canvas.center_x * canvas.cols)
    left, right = max(x - reach, 0), min(x + reach, canvas.cols)
    for row in range(max(y - reach, 0), min(y + reach, canvas.rows)):
        tiles[(row * canvas.cols + left) * TILE_SIZE : (row * canvas.cols + right) * TILE_SIZE] = 0
