"""How contexts are inferred."""

from typing import Annotated, Literal

from pydantic import Field

from dctvision.settings.data import DataSettings
from dctvision.settings.training import MachineSettings, ModelSettings


class ContextSettings(MachineSettings, ModelSettings, DataSettings):
    source: Literal["features", "headers"] = "features"
    """Cluster the features of --model, or go by JPEG quality, subsampling and size."""
    clusters: Annotated[int, Field(ge=2, le=1000)] = 3
    """How many contexts to find among features."""
    seed: int = 0
    """Of every random choice."""
