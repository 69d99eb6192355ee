"""How methods are compared."""

from dctvision.settings.base import Count, Names
from dctvision.settings.methods import DEFAULT_METHOD
from dctvision.settings.training import TrainSettings


class CompareSettings(TrainSettings):
    methods: Names = ["erm", DEFAULT_METHOD]  # noqa: RUF012
    """The methods to compare; erm is always among them. `METHOD@MODEL` gives one its own model."""
    seeds: Count = 3
    """How many seeds, counting up from --seed. Each has one split, which all methods share."""
    sweep: str | None = None
    """A setting to vary, such as train-ratio."""
    values: Names = []  # noqa: RUF012
    """The values that it takes."""
    same_train_size: bool = True
    """Hold the number of training images at the largest that every value of the sweep allows."""
