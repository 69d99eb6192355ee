"""Between tiles and RGB, on any device."""

import numpy as np
import torch
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.dct.matrices import CHROMA_DCT, RGB_TO_YCC, YCC_TO_RGB, dct_matrix
from dctvision.dct.tiles import HIGHEST, LOWEST, TILE_PX, TILE_SHAPE, check_tiles

MID_GREY = 128 / 255

# (frequency, pixel): one luma block over its 8x8 pixels, and one chroma block over its 16x16.
_LUMA, _CHROMA = np.kron(dct_matrix(8), dct_matrix(8)), np.kron(CHROMA_DCT, CHROMA_DCT)
_CPU = torch.device("cpu")
with torch.inference_mode(False):  # This module may first be imported during inference.
    _on_devices = {
        (purpose, _CPU): tuple(torch.tensor(matrix, dtype=torch.float32) for matrix in matrices)
        for purpose, matrices in (
            ("decode", (_LUMA, 4 * _CHROMA, YCC_TO_RGB / 255)),
            ("encode", (_LUMA, _CHROMA, RGB_TO_YCC * 255)),
        )
    }
_CPU_TILES = 512  # This many fit the CPU's cache, which makes a large batch 1.5 times as fast.


def _matrices(purpose: str, device: torch.device) -> tuple[Tensor, ...]:
    """The luma, chroma and colour matrices. They are copied to each device once."""
    if (purpose, device) in _on_devices:
        return _on_devices[purpose, device]
    if torch.compiler.is_compiling():
        return tuple(matrix.to(device) for matrix in _on_devices[purpose, _CPU])
    with torch.inference_mode(False):
        _on_devices[purpose, device] = tuple(m.to(device) for m in _on_devices[purpose, _CPU])
    return _on_devices[purpose, device]


def to_rgb(tiles: Tensor, clamp: bool = True) -> Tensor:
    """Decode tiles to float32 (..., 3, height, width) in [0, 1], on the same device.

    Args:
        tiles: (..., rows, cols, 6, 8, 8), int16 or float on the same scale.
        clamp: Without it the map is affine, and pixels may lie outside [0, 1].
    """
    check_tiles(tiles)
    *leading, rows, cols = tiles.shape[:-3]
    batch = tiles.reshape(-1, rows, cols, 6, 64)
    step = max(_CPU_TILES // (rows * cols), 1)
    with torch.autocast(tiles.device.type, enabled=False):
        if tiles.is_cpu and not torch.compiler.is_compiling() and len(batch) > step:
            pixels = torch.cat([_decode(part, clamp) for part in batch.split(step)])
        else:
            pixels = _decode(batch, clamp)
    return pixels.reshape(*leading, 3, TILE_PX * rows, TILE_PX * cols)


def _decode(tiles: Tensor, clamp: bool) -> Tensor:
    count, rows, cols = tiles.shape[:3]
    luma, chroma, mix = _matrices("decode", tiles.device)
    y = (tiles[..., :4, :].float() @ luma).view(count, rows, cols, 2, 2, 8, 8)
    c = (tiles[..., 4:, :].float() @ chroma).view(count, rows, cols, 2, 2, 8, 2, 8)
    planes = torch.cat(
        [y.permute(0, 1, 3, 5, 2, 4, 6)[:, None], c.permute(0, 3, 1, 4, 5, 2, 6, 7)], 1
    )
    pixels = (mix @ planes.flatten(2)).add_(MID_GREY)
    return pixels.clamp_(0, 1) if clamp else pixels


def from_rgb(pixels: Tensor, dtype: torch.dtype = torch.int16) -> Tensor:
    """Encode (..., 3, height, width) pixels, float in [0, 1] or uint8, as tiles.

    Chroma keeps the low half of its frequencies. A float `dtype` leaves the result unrounded.
    """
    if pixels.ndim < 3 or pixels.shape[-3] != 3 or any(n % TILE_PX for n in pixels.shape[-2:]):
        shape = tuple(pixels.shape)
        raise InputError(f"Expected (..., 3, height, width) in multiples of 16, not {shape}.")
    *leading, _, height, width = pixels.shape
    rows, cols = height // TILE_PX, width // TILE_PX
    luma, chroma, mix = _matrices("encode", pixels.device)
    with torch.autocast(pixels.device.type, enabled=False):
        unit = pixels.float() if pixels.is_floating_point() else pixels / 255
        planes = (mix @ (unit - MID_GREY).flatten(-2)).view(-1, 3, rows, 2, 8, cols, 2, 8)
        y = planes[:, 0].permute(0, 1, 4, 2, 5, 3, 6).reshape(-1, 4, 64) @ luma.T
        c = planes[:, 1:].permute(0, 2, 5, 1, 3, 4, 6, 7).reshape(-1, 2, 256) @ chroma.T
    tiles = torch.cat([y, c], 1).reshape(*leading, rows, cols, *TILE_SHAPE)
    return (tiles if dtype.is_floating_point else tiles.round().clamp(LOWEST, HIGHEST)).to(dtype)
