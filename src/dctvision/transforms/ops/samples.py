"""One plane of the canvas as samples, for operations that have no cheap form on coefficients.

Chroma comes out at half size, which loses nothing: that is all the frequencies that it has.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.dct.matrices import dct_matrix
from dctvision.native.blocks import transform_block
from dctvision.native.jit import Record, kernel, small_kernel
from dctvision.native.vectors import load, put, to_float
from dctvision.transforms.canvas import block_at, blocks_per_tile, saturate, tiles_of

TO_SAMPLES = dct_matrix(8).astype(np.float32)
TO_FREQUENCIES = np.ascontiguousarray(TO_SAMPLES.T)


@small_kernel
def plane_size(canvas: Record, plane: int) -> tuple[int, int]:
    """Height and width, in samples."""
    return 8 * canvas.rows * blocks_per_tile(plane), 8 * canvas.cols * blocks_per_tile(plane)


@kernel
def read_samples(canvas: Record, plane: int, samples: Array, origin: int, stride: int) -> None:
    tiles, (height, width) = tiles_of(canvas), plane_size(canvas, plane)
    for y in range(0, height, 8):
        for x in range(0, width, 8):
            at = block_at(canvas.cols, plane, y >> 3, x >> 3)
            put(canvas.block, 0, to_float(load(tiles, at, 64)))
            transform_block(canvas.block, TO_SAMPLES)
            for row in range(8):
                put(samples, origin + (y + row) * stride + x, load(canvas.block, 8 * row, 8))


@kernel
def write_samples(canvas: Record, plane: int, samples: Array, origin: int, stride: int) -> None:
    tiles, (height, width) = tiles_of(canvas), plane_size(canvas, plane)
    for y in range(0, height, 8):
        for x in range(0, width, 8):
            for row in range(8):
                put(canvas.block, 8 * row, load(samples, origin + (y + row) * stride + x, 8))
            transform_block(canvas.block, TO_FREQUENCIES)
            at = block_at(canvas.cols, plane, y >> 3, x >> 3)
            for k in range(0, 64, 8):
                put(tiles, at + k, saturate(load(canvas.block, k, 8)))
