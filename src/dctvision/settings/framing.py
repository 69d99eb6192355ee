"""Which part of a picture a model sees, and how."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from dctvision.settings.base import Settings

Fraction = Annotated[float, Field(gt=0, le=1)]
Fit = Literal["crop", "stretch", "pad"]


class ViewSettings(Settings):
    """How a picture becomes a model's input, in training and ever after."""

    heading: ClassVar[str] = "Framing"

    fit: Fit | None = None
    """How a picture becomes a square. By default crop, unless that would lose much of the data."""
    center_crop: Fraction = 0.875
    """The share of each side that evaluation keeps. It is 1 by default with stretch and pad."""
    levels: tuple[float, float] | None = None
    """The values of 16-bit and float pictures that become black and white. By default the range
    that the data uses."""

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.levels and self.levels[0] >= self.levels[1]:
            raise ValueError("--levels takes a low value and then a higher one.")
        return self


class FramingSettings(ViewSettings):
    heading: ClassVar[str] = "Framing"

    flip: Annotated[float, Field(ge=0, le=1)] | None = None
    """The probability of mirroring a training picture. By default 0.5, or 0 if left and right
    matter in the data."""
    min_area: Fraction | None = None
    """The least share of a picture that a random crop keeps: 0.35 pretrained, 0.08 from scratch,
    and 0.9 with stretch and pad."""
    block_crop: bool = False
    """Crop and resize on the block grid, as "RGB no more" does."""
