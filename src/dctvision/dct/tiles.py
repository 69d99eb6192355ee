"""The batch format: (..., rows, cols, 6, 8, 8) DCT coefficients, with quantisation undone.

A tile covers 16x16 pixels with six blocks of 8x8 coefficients. The first four hold the brightness
(luma) of its top-left, top-right, bottom-left and bottom-right quarters. The last two hold its
colour (the chroma planes Cb and Cr) at half the resolution. A block is in natural order, with the
horizontal frequency last. Its first coefficient, called DC, is 8 times its mean.
"""

import torch
from torch import Tensor

from dctvision.base.errors import InputError

Size = int | tuple[int, int]
"""The size of a picture in pixels: one side of a square, or (height, width)."""

TILE_PX = 16
TILE_SHAPE = (6, 8, 8)
TILE_SIZE = 384
LOWEST, HIGHEST = -1024, 1016  # The DC of a black block, and of a white one.
MAX_SIZE_PX = 4096


def is_tiles(batch: Tensor) -> bool:
    return batch.ndim >= 5 and batch.shape[-3:] == TILE_SHAPE


def check_tiles(tiles: Tensor) -> None:
    if not is_tiles(tiles):
        raise InputError(f"Expected tiles (..., rows, cols, 6, 8, 8), not {tuple(tiles.shape)}.")


def pixel_size(size: Size, unit: int = 1) -> tuple[int, int]:
    """The (height, width) that `size` stands for. Both must be multiples of `unit`."""
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2 or not all(side in range(unit, MAX_SIZE_PX + 1, unit) for side in sides):
        kind = f"a multiple of {unit}" if unit > 1 else "a whole number of pixels"
        raise InputError(f"size is {size}; it must be {kind}, up to {MAX_SIZE_PX}.")
    return int(sides[0]), int(sides[1])


def tile_grid(size: Size) -> tuple[int, int]:
    """The (rows, cols) of tiles in a picture of `size` or (height, width) pixels."""
    height, width = pixel_size(size, TILE_PX)
    return height // TILE_PX, width // TILE_PX


def to_planes(tiles: Tensor) -> tuple[Tensor, Tensor]:
    """Return luma (..., 2 rows, 2 cols, 8, 8) and chroma (..., 2, rows, cols, 8, 8)."""
    check_tiles(tiles)
    luma = tiles[..., :4, :, :].unflatten(-3, (2, 2)).transpose(-5, -4)
    return luma.flatten(-6, -5).flatten(-4, -3), tiles[..., 4:, :, :].movedim(-3, -5)


def from_planes(luma: Tensor, chroma: Tensor) -> Tensor:
    """The inverse of `to_planes`."""
    luma = luma.unflatten(-3, (-1, 2)).unflatten(-5, (-1, 2)).transpose(-5, -4).flatten(-4, -3)
    return torch.cat([luma, chroma.movedim(-5, -3)], dim=-3)
