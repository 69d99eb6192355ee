"""The paper's rotate and shear, which resample the DFT of a whole plane by nearest neighbour.

They are slow and inexact (see docs/papers.md), and are here for its ablations.
"""

import math

import numpy as np

from dctvision.common.arrays import Array
from dctvision.native.blocks import add_outer, load_column, put_rows, zero_rows
from dctvision.native.jit import Record, int64, kernel
from dctvision.native.memory import reserve
from dctvision.native.vectors import load, splat
from dctvision.transforms.ops.layout import turn
from dctvision.transforms.ops.registry import operation
from dctvision.transforms.ops.samples import plane_size, read_samples, write_samples
from dctvision.transforms.ops.warp import (
    SHEAR_LIMITS,
    Matrix,
    rotation,
    rotation_degrees,
    shear,
    shear_degrees,
)


@operation(rotation_degrees, signed=True)
def dft_rotate(canvas: Record, amount: float) -> None:
    """Turn `amount` degrees counter-clockwise."""
    quarters = math.floor(amount / 90 + 0.5)
    turn(canvas, quarters)
    _warp_spectrum(canvas, rotation(amount - 90 * quarters))


@operation(shear_degrees, signed=True, limits=SHEAR_LIMITS)
def dft_shear_x(canvas: Record, amount: float) -> None:
    """Lean the top to the right by `amount` degrees."""
    _warp_spectrum(canvas, shear(amount, 0.0))


@operation(shear_degrees, signed=True, limits=SHEAR_LIMITS)
def dft_shear_y(canvas: Record, amount: float) -> None:
    """Lift the right side by `amount` degrees."""
    _warp_spectrum(canvas, shear(0.0, amount))


@kernel
def _warp_spectrum(canvas: Record, matrix: Matrix) -> None:
    for plane in range(3):
        height, width = plane_size(canvas, plane)
        rows, cols = 8 * int(math.sqrt(2) * height / 8), 8 * int(math.sqrt(2) * width / 8)
        origin = (rows - height) // 16 * 8 * cols + (cols - width) // 16 * 8
        first = reserve(canvas.before, 2 * rows * cols, np.float32)  # Real parts, then imaginary.
        second = reserve(canvas.after, 2 * rows * cols, np.float32)
        first[:] = 0
        read_samples(canvas, plane, first, origin, cols)
        _dft(canvas, first, second, rows, cols, -1.0, int64(0))
        _dft(canvas, second, first, cols, rows, 1.0, int64(0))
        _resample(first, second, rows, cols, matrix)
        _dft(canvas, second, first, rows, cols, 1.0, int64(1))
        _dft(canvas, first, second, cols, rows, -1.0, int64(1))
        write_samples(canvas, plane, second, origin, cols)


@kernel
def _dft(
    canvas: Record, source: Array, target: Array, size: int, other: int, sign: float, inverse: int
) -> None:
    """Transform the first axis of a complex (size, other) matrix, and transpose the result.

    The paper rolls the middle block to the origin first, and centres zero frequency afterwards.
    Both are phases here.
    """
    matrix = reserve(canvas.spare, 4 * size * size + 2 * size, np.float32)
    turns = matrix[4 * size * size :]
    for k in range(size):
        turns[k] = math.cos(2 * math.pi * k / size) / math.sqrt(size)
        turns[size + k] = sign * math.sin(2 * math.pi * k / size) / math.sqrt(size)
    for i in range(size):
        for j in range(size):
            sample, frequency = (j, i) if inverse else (i, j)
            k = (sample + size // 16 * 8) * (frequency + size // 2) % size
            at = 2 * size * i + j
            matrix[at], matrix[at + size] = turns[k], turns[size + k]
            at += 2 * size * size
            matrix[at], matrix[at + size] = -turns[size + k], turns[k]
    for row in range(0, other, 8):
        for col in range(0, 2 * size, 8):
            rows = zero_rows(splat(0.0, 8))
            for k in range(2 * size):
                values = load(matrix, 2 * size * k + col, 8)
                rows = add_outer(rows, load_column(source, k * other + row), values)
            put_rows(target, (col // size * other + row) * size + col % size, size, rows)


@kernel
def _resample(source: Array, target: Array, rows: int, cols: int, matrix: Matrix) -> None:
    """g(Mx) has the spectrum G(M^-T f). Here det M is 1, and horizontal frequency is reversed."""
    xx, xy, yx, yy = matrix
    middle_x, middle_y = (cols - 1) / 2, (rows - 1) / 2
    target[:] = 0
    for row in range(rows):
        for col in range(cols):
            x = round(middle_x + yy * (col - middle_x) + yx * (row - middle_y) * cols / rows)
            y = round(middle_y + xy * (col - middle_x) * rows / cols + xx * (row - middle_y))
            if 0 <= x < cols and 0 <= y < rows:
                for part in range(2):
                    target[(part * rows + row) * cols + col] = source[(part * rows + y) * cols + x]
