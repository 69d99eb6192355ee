"""Settings of the commands that examine data."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from dctvision.settings.base import flag
from dctvision.settings.data import DataSettings
from dctvision.settings.framing import ViewSettings
from dctvision.settings.training import MachineSettings, ModelSettings


class AuditSettings(ViewSettings, MachineSettings, ModelSettings, DataSettings):
    heading: ClassVar[str] = "Checks"

    features: bool = True
    """Run --model over every image, to rank wrong labels and find outliers."""
    ni: bool = True
    """Measure NI, which is how far the features of --model shift between splits or contexts."""
    seed: int = 0
    """The seed of every random choice."""

    @property
    def model_options(self) -> list[str]:
        """The settings that were given and that matter only if a model runs."""
        names = {*ModelSettings.model_fields, "device", "fit", "center_crop"}
        return sorted(self.model_fields_set & names)

    @model_validator(mode="after")
    def _check_model_is_used(self) -> Self:
        if self.model_options and not (self.features or self.ni):
            idle = flag(self.model_options[0])
            raise ValueError(f"No model runs with --no-features and --no-ni. Leave out {idle}.")
        return self


class ContextSettings(MachineSettings, ModelSettings, DataSettings):
    source: Literal["features", "headers"] = "features"
    """Whether to group images by the features of --model, or by JPEG quality, subsampling and
    size."""
    clusters: Annotated[int, Field(ge=2, le=1000)] = 3
    """How many contexts to find with --source features."""
    seed: int = 0
    """The seed of every random choice."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.given_names()
        if "context" in given:
            raise ValueError("--context does nothing here, as inferred contexts replace others.")
        idle = sorted(given - {"source", *DataSettings.model_fields})
        if idle and self.source == "headers":
            raise ValueError(f"{flag(idle[0])} does nothing with --source headers.")
        return self
