"""How methods are compared."""

from typing import ClassVar

from dctvision.settings.base import Count, Names
from dctvision.settings.training import TrainSettings


class CompareSettings(TrainSettings):
    heading: ClassVar[str] = "Comparison"

    methods: Names = []  # noqa: RUF012
    """The methods to compare with erm. By default the one that `train` would use. `METHOD@MODEL`
    gives one its own model."""
    seeds: Count = 3
    """How many seeds, counting up from --seed. Each has one split, which all methods share."""
    sweep: str | None = None
    """A setting to vary, such as train-ratio. `hold-out` alone leaves out each context in turn."""
    values: Names = []  # noqa: RUF012
    """The values that it takes."""
    same_train_size: bool | None = None
    """Hold the number of training images at the largest that every value allows. By default, in
    a sweep of how the data is split, except for hold-out."""
