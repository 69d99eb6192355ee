"""How contexts are inferred."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dctvision.settings.base import flag
from dctvision.settings.data import DataSettings
from dctvision.settings.training import MachineSettings, ModelSettings


class ContextSettings(MachineSettings, ModelSettings, DataSettings):
    source: Literal["features", "headers"] = "features"
    """Go by the features of --model, or by JPEG quality, subsampling and size."""
    clusters: Annotated[int, Field(ge=2, le=1000)] = 3
    """How many contexts to find among features."""
    seed: int = 0
    """The seed of every random choice."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {key for key, value in self.chosen().items() if value is not None}
        if "context" in given:
            raise ValueError("--context does nothing here, as inferred contexts replace others.")
        idle = sorted(given - {"source", *DataSettings.model_fields})
        if idle and self.source == "headers":
            raise ValueError(f"{flag(idle[0])} does nothing with --source headers.")
        return self
