"""Exact conversions between block sizes (Jiang and Feng), and the sub-band resize.

Each function takes a plane: a grid of square blocks, (..., rows, cols, n, n). Integer input gives
float32 output.
"""

import numpy as np
import torch
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.dct.matrices import dft_matrix, merge_matrix, subband_matrix


def merge_blocks(plane: Tensor, factor: int = 2) -> Tensor:
    """Turn each `factor` x `factor` group of blocks into one larger DCT of the same pixels."""
    rows, cols, size = plane.shape[-4:-1]
    if rows % factor or cols % factor:
        raise InputError(f"A {rows}x{cols} grid does not divide into groups of {factor}x{factor}.")
    matrix = merge_matrix(factor, size)
    return _sandwich(matrix, cut_blocks(join_blocks(plane), factor * size), matrix)


def split_blocks(plane: Tensor, factor: int = 2) -> Tensor:
    """Turn each block into `factor` x `factor` smaller DCTs of the same pixels."""
    size = plane.shape[-1]
    if size % factor:
        raise InputError(f"Blocks of {size}x{size} do not split {factor} ways.")
    matrix = merge_matrix(factor, size // factor).T
    return cut_blocks(join_blocks(_sandwich(matrix, plane, matrix)), size // factor)


def subband_resize(plane: Tensor, rows: int, cols: int) -> Tensor:
    """Resize to `rows` x `cols` blocks by padding and cutting spectra (Mukherjee and Mitra)."""
    vertical, horizontal = map(subband_matrix, plane.shape[-4:-2], (rows, cols))
    return cut_blocks(_sandwich(vertical, join_blocks(plane), horizontal), 8)


def to_dft(plane: Tensor) -> Tensor:
    """The unitary DFT of the whole plane, with the horizontal frequencies reversed."""
    vertical, horizontal = map(dft_matrix, plane.shape[-4:-2])
    return _sandwich(vertical, join_blocks(plane), horizontal.conj())


def from_dft(spectrum: Tensor) -> Tensor:
    """The inverse of `to_dft`."""
    vertical, horizontal = (dft_matrix(side // 8) for side in spectrum.shape[-2:])
    return cut_blocks(_sandwich(vertical.conj().T, spectrum, horizontal.T).real, 8)


def _sandwich(left: np.ndarray, middle: Tensor, right: np.ndarray) -> Tensor:
    """`left @ middle @ right.T`."""
    dtype = torch.promote_types(
        middle.dtype, torch.cfloat if np.iscomplexobj(left) else torch.float
    )
    before, after = (torch.tensor(m, dtype=dtype, device=middle.device) for m in (left, right))
    return before @ middle.to(dtype) @ after.T


def join_blocks(plane: Tensor) -> Tensor:
    """Lay the blocks side by side as one matrix."""
    return plane.transpose(-3, -2).flatten(-4, -3).flatten(-2)


def cut_blocks(matrix: Tensor, size: int) -> Tensor:
    return matrix.unflatten(-1, (-1, size)).unflatten(-3, (-1, size)).transpose(-3, -2)
