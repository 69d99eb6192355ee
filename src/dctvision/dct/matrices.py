"""The fixed matrices, in float64."""

import math

import numpy as np

_RED, _BLUE = 0.299, 0.114
_LUMA = np.array([_RED, 1 - _RED - _BLUE, _BLUE])
RGB_TO_YCC = np.stack(
    [_LUMA, (np.eye(3)[2] - _LUMA) / (2 - 2 * _BLUE), (np.eye(3)[0] - _LUMA) / (2 - 2 * _RED)]
)
"""JPEG's colour conversion (JFIF). RGB and YCbCr both have 128 taken off, so zero is mid-grey."""
YCC_TO_RGB = np.linalg.inv(RGB_TO_YCC)


def dct_matrix(size: int) -> np.ndarray:
    """The orthonormal DCT-II: (frequency, sample)."""
    frequency, sample = np.ogrid[:size, :size]
    matrix = np.sqrt(2 / size) * np.cos(np.pi * (2 * sample + 1) * frequency / (2 * size))
    matrix[0] /= np.sqrt(2)
    return matrix


def merge_matrix(count: int, size: int) -> np.ndarray:
    """Takes `count` neighbouring DCTs of length `size` to one DCT of the same samples."""
    return dct_matrix(count * size) @ np.kron(np.eye(count), dct_matrix(size)).T


def subband_matrix(blocks_in: int, blocks_out: int) -> np.ndarray:
    """Resizes a row of blocks: it enlarges by adding zero frequencies, then drops high ones."""
    common = math.gcd(blocks_in, blocks_out)
    up, down = blocks_out // common, blocks_in // common
    enlarge = np.kron(np.eye(down), dct_matrix(8 * up)[:8].T * np.sqrt(up))
    shrink = np.kron(np.eye(up), dct_matrix(8 * down)[:8] / np.sqrt(down))
    return np.kron(np.eye(common), shrink @ enlarge)


def dft_matrix(blocks: int) -> np.ndarray:
    """Takes `blocks` neighbouring DCTs of length 8 to one unitary DFT of the same samples."""
    return np.fft.fft(np.kron(np.eye(blocks), dct_matrix(8)).T, axis=0, norm="ortho")


CHROMA_DCT = dct_matrix(16)[:8] / np.sqrt(2)
"""(8, 16): a tile's chroma is the low half of a 16-point DCT, scaled so that DC is 8 x the mean."""
