"""Sizes of pictures, in pixels: one number for a square, or (height, width)."""

from collections.abc import Sequence

from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.dct.tiles import TILE_PX, is_tiles
from dctvision.dct.tiles import Size as Size


def sides(size: int | Sequence[int]) -> tuple[int, int]:
    """(height, width)."""
    height, width = size if isinstance(size, Sequence) else (size, size)
    return height, width


def as_size(height: int, width: int) -> Size:
    return height if height == width else (height, width)


def in_whole_tiles(size: Size) -> Size:
    """The smallest size that holds `size`, and that tiles can have."""
    return as_size(*[-(-side // TILE_PX) * TILE_PX for side in sides(size)])


def sides_of(images: Tensor) -> tuple[int, int]:
    """The (height, width) of a batch of tiles or of RGB."""
    if is_tiles(images):
        return TILE_PX * images.shape[-5], TILE_PX * images.shape[-4]
    return images.shape[-2], images.shape[-1]


def check_size(given: tuple[int, int], wanted: Size) -> None:
    if given != sides(wanted):
        raise InputError(
            f"The model takes pictures of {sides(wanted)}, not {given}. Give the model and the"
            " loader the same `size`."
        )


def is_smaller(given: tuple[int, int], own: Size) -> bool:
    """Whether neither side is longer than in `own`."""
    return given[0] <= sides(own)[0] and given[1] <= sides(own)[1]
