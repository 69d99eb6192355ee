"""How methods are compared."""

from typing import ClassVar

from dctvision.settings.base import Count, Names
from dctvision.settings.training import TrainSettings


class CompareSettings(TrainSettings):
    heading: ClassVar[str] = "Comparison"

    methods: Names = []  # noqa: RUF012
    """The methods to compare with erm, which is plain training. The default is the one that
    `train` would use. Write `METHOD@MODEL` to give a method a model of its own."""
    seeds: Count = 3
    """How many seeds to run, counting up from --seed. All methods share each seed's split."""
    sweep: str | None = None
    """A setting to vary, such as train-ratio. `hold-out` alone leaves out each context in turn."""
    values: Names = []  # noqa: RUF012
    """The values that the swept setting takes."""
    same_train_size: bool | None = None
    """Train on the same number of images at every value of the sweep. This is the default when a
    splitting option other than hold-out is swept."""
