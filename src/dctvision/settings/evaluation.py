"""How a model is scored."""

from typing import Literal

from dctvision.settings.data import DataSettings
from dctvision.settings.training import MachineSettings


class EvalSettings(MachineSettings, DataSettings):
    split: Literal["train", "val", "test", "all"] | None = None
    """Which images to score. By default the test split, or else val, or else all."""
