"""How a model is scored."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from dctvision.settings.base import Names
from dctvision.settings.data import DataSettings
from dctvision.settings.inference import UseSettings


class EvalSettings(UseSettings, DataSettings):
    heading: ClassVar[str] = "Evaluation"

    split: Literal["train", "val", "test", "all"] | None = None
    """Which images to score. By default the test split, or else val, or else all."""
    predictions: str | None = None
    """Score this CSV file in place of a model. Its columns are path,predicted[,confidence]."""
    keep_together: Names | None = None
    """Columns that tie images together, such as a patient or a video. The intervals widen to
    allow for such images being alike."""
    slices: bool = True
    """Look for slices, which are sets of similar images on which the model fails."""
    slice_model: str | None = None
    """The pretrained model that judges which images are alike. The default is the model being
    scored, or a ViT-S with --predictions."""
    describe_with: str | None = None
    """A model like CLIP that describes slices in words, such as google/siglip-base-patch16-224."""

    @model_validator(mode="after")
    def _needs_slices(self) -> Self:
        if not self.slices and (self.slice_model or self.describe_with):
            raise ValueError("--slice-model and --describe-with have no use with --no-slices.")
        return self
