"""Which part of a picture a model sees."""

from typing import Annotated

from pydantic import Field

from dctvision.settings.base import Settings

Fraction = Annotated[float, Field(gt=0, le=1)]


class FramingSettings(Settings):
    min_area: Fraction | None = None
    """The least share of a picture that a random crop keeps: 0.35 pretrained, 0.08 from scratch."""
    center_crop: Fraction = 0.875
    """The share of the short side that evaluation keeps."""
    block_crop: bool = False
    """Crop and resize on the block grid, as "RGB no more" does."""
