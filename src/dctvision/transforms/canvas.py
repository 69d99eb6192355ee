"""One image's tiles or pixels as kernels see them, with scratch memory to work in."""

import numba
import numpy as np

from dctvision.common.arrays import Array
from dctvision.dct.tiles import HIGHEST, LOWEST, TILE_SIZE
from dctvision.native.jit import Record, macro, small_kernel
from dctvision.native.memory import BUFFER, array_at, reserve
from dctvision.native.vectors import Vector, put, to_int16

CANVAS = np.dtype(
    [
        ("block", np.float32, 64),
        ("address", np.int64),  # Of the tiles.
        ("rows", np.int64),
        ("cols", np.int64),
        ("pixels", BUFFER),
        ("height", np.int64),
        ("width", np.int64),
        ("center_y", np.float64),  # Where a local operation acts, as fractions in [0, 1).
        ("center_x", np.float64),
        ("before", BUFFER),
        ("after", BUFFER),
        ("spare", BUFFER),
    ],
    align=True,
)
CANVAS_TYPE = numba.from_dtype(CANVAS)
SLACK = 64  # Bytes after each plane of pixels, so that loops need not end on a partial vector.
CB, CR = 256, 320  # Where a tile's chroma blocks start.


@macro
def tiles_of(canvas: Record) -> Array:
    return array_at(canvas.address, canvas.rows * canvas.cols * TILE_SIZE, np.int16)


@small_kernel
def plane_stride(canvas: Record) -> int:
    return int(canvas.height * canvas.width + SLACK)


@macro
def pixels_of(canvas: Record) -> Array:
    """The red, green and blue planes, `plane_stride` apart."""
    return reserve(canvas.pixels, 3 * plane_stride(canvas), np.uint8)


@small_kernel
def blocks_per_tile(plane: int) -> int:
    """Along one axis. Planes 0, 1 and 2 are Y, Cb and Cr."""
    return 1 if plane else 2


@small_kernel
def block_at(cols: int, plane: int, row: int, col: int) -> int:
    """Where a plane's block starts, in an image that is `cols` tiles wide."""
    if plane:
        return (row * cols + col) * TILE_SIZE + CB + 64 * (plane - 1)
    return ((row >> 1) * cols + (col >> 1)) * TILE_SIZE + 128 * (row & 1) + 64 * (col & 1)


@small_kernel
def saturate(values: Vector) -> Vector:
    return to_int16(values, LOWEST, HIGHEST)


@small_kernel
def put_saturated(tiles: Array, at: int, value: float) -> None:
    put(tiles, at, int(np.rint(min(max(value, LOWEST), HIGHEST))))
