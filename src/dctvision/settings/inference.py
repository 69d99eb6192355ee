"""How a trained model is used."""

from typing import ClassVar, Literal

from dctvision.settings.base import Count
from dctvision.settings.data import DataSettings
from dctvision.settings.framing import ViewSettings
from dctvision.settings.training import MachineSettings, ModelSettings


class UseSettings(MachineSettings):
    heading: ClassVar[str] = "Machine"

    precision: Literal["mixed", "fp32", "bf16", "fp16"] | None = None
    """The number format to compute in. The default is the one that the run was trained in."""


class PredictSettings(UseSettings):
    top_k: Count = 1
    """How many classes to give for each image, one to a row and the likeliest first."""


class EmbedSettings(ViewSettings, UseSettings, ModelSettings, DataSettings):
    """`model` may also be a run, which brings its own size and framing."""
