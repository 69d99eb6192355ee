"""The product of two 8x8 matrices, from which all arithmetic on blocks is made.

A result is held as eight vectors, one for each row, so that it can stay in registers.
"""

from collections.abc import Callable

from dctvision.common.arrays import Array
from dctvision.native.jit import kernel, small_kernel
from dctvision.native.vectors import Vector, fma, load, put, repeat, splat

Rows = tuple[Vector, ...]  # Eight vectors: the rows of a result.


@small_kernel
def zero_rows(like: Vector) -> Rows:
    zero = repeat(splat(0.0, 1), like)
    return zero, zero, zero, zero, zero, zero, zero, zero


@small_kernel
def add_outer(rows: Rows, column: Rows, row: Vector) -> Rows:
    """`rows[i] += column[i] * row`, where `column[i]` is repeated to the length of `row`."""
    return (
        fma(repeat(column[0], row), row, rows[0]),
        fma(repeat(column[1], row), row, rows[1]),
        fma(repeat(column[2], row), row, rows[2]),
        fma(repeat(column[3], row), row, rows[3]),
        fma(repeat(column[4], row), row, rows[4]),
        fma(repeat(column[5], row), row, rows[5]),
        fma(repeat(column[6], row), row, rows[6]),
        fma(repeat(column[7], row), row, rows[7]),
    )


def column_loader(width: int) -> Callable[[Array, int], Rows]:
    """Make `load_column(array, at)`, which loads eight consecutive groups of `width` floats."""

    @small_kernel
    def load_column(array: Array, at: int) -> Rows:
        return (
            load(array, at, width),
            load(array, at + width, width),
            load(array, at + 2 * width, width),
            load(array, at + 3 * width, width),
            load(array, at + 4 * width, width),
            load(array, at + 5 * width, width),
            load(array, at + 6 * width, width),
            load(array, at + 7 * width, width),
        )

    return load_column


load_column = column_loader(1)


@small_kernel
def block_product(left: Array, left_at: int, right: Array, right_at: int, stride: int) -> Rows:
    """`left.T @ right`, for 8x8 float32 blocks. The rows of `right` lie `stride` apart."""
    rows = zero_rows(splat(0.0, 8))
    for k in range(8):
        row = load(right, right_at + k * stride, 8)
        rows = add_outer(rows, load_column(left, left_at + 8 * k), row)
    return rows


@small_kernel
def put_rows(array: Array, at: int, stride: int, rows: Rows) -> None:
    for k in range(8):
        put(array, at + k * stride, rows[k])


@kernel
def transform_block(block: Array, matrix: Array) -> None:
    """Replace 64 floats by `matrix.T @ block @ matrix`: a DCT, or its inverse."""
    for _ in range(2):
        put_rows(block, 0, 8, block_product(block, 0, matrix, 0, 8))
