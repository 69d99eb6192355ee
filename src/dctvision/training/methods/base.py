"""What a method is. It supplies a loss or a sampler, and never a loop of its own."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings

METHODS: dict[str, type["Method"]] = {}
FeaturesOf = Callable[[Dataset], tuple[Array, Dataset]]
"""Gives the head's inputs for the images that can be read, and those images."""


class ForwardPass(NamedTuple):
    """A batch after the forward pass. Floats are float32."""

    features: Tensor
    logits: Tensor
    labels: Tensor
    """Class numbers or, after mixing, probabilities."""
    contexts: Tensor
    unlabelled_features: Tensor
    """Of the unlabelled target images. It has no rows in the General setting."""


class Method(nn.Module):
    """Plain training. `class Other(Method, name="other")` registers a method that differs.

    State belongs in buffers, which checkpoints keep.
    """

    needs_groups: ClassVar[bool] = False
    """Whether the loss needs each image's group, which a mixed image does not have."""

    def __init_subclass__(cls, name: str) -> None:
        METHODS[name] = cls

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__()
        self.settings = settings
        self.data = data
        """What the loop trains on."""
        self.statistics: dict[str, Tensor] = {}
        """Figures of the last batch, to be averaged over the epoch."""

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        """Refuse what the method cannot work with, before anything is written."""

    @staticmethod
    def needs_neck(settings: TrainSettings) -> bool:
        return False

    def sample_weights(self) -> Array | None:
        """How often to draw each row of `data`, if not once an epoch."""
        return None

    def forward(self, batch: ForwardPass) -> Tensor:
        return functional.cross_entropy(batch.logits, batch.labels)

    def finish(self, head: nn.Linear, features_of: FeaturesOf, val: Dataset | None) -> None:
        """Change the chosen checkpoint's head."""


METHODS["erm"] = Method
