"""Which part of a picture a model sees, and how."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from dctvision.settings.base import Settings

Fraction = Annotated[float, Field(gt=0, le=1)]
Fit = Literal["crop", "stretch", "pad"]


class ViewSettings(Settings):
    """How a picture becomes a model's input, both in training and afterwards."""

    heading: ClassVar[str] = "Framing"

    fit: Fit | None = None
    """How a picture is made square. The default is crop, unless that would cut off too much."""
    center_crop: Fraction = 0.875
    """The share of each side that evaluation keeps. It is 1 by default with stretch and pad."""
    levels: tuple[float, float] | None = None
    """The two values that become black and white in 16-bit and floating-point pictures. The
    default is the range that the data uses."""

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
    """The smallest share of a picture that a random crop keeps. The default is 0.35 for a
    pretrained model, 0.08 from scratch, and 0.9 with stretch and pad."""
    block_crop: bool = False
    """Crop and resize along JPEG's grid of 8×8 blocks, as the paper "RGB no more" does."""
