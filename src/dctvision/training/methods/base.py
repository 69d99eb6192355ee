"""What a method is. It supplies a loss, a sampler or a head, and never a loop of its own."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from dctvision.common.arrays import Array
from dctvision.common.linear import Problem
from dctvision.common.penalty import OnStep, solve_tuned
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.splits.units import units_for_folds
from dctvision.training.methods.heads import FeaturesOf, read_features, set_head, solve_head

METHODS: dict[str, type["Method"]] = {}


class ForwardPass(NamedTuple):
    """A batch after the forward pass. Floats are float32."""

    features: Tensor
    logits: Tensor
    labels: Tensor
    """Class numbers or, after mixing, probabilities."""
    contexts: Tensor
    unlabelled_features: Tensor
    """The features of the --target-images in this batch. It has no rows if there are none."""
    rows: Tensor | None = None
    """Each image's row in the method's `data`."""


class Method(nn.Module):
    """Plain training, and the base of all methods. `class X(Method, name="x")` registers one.

    A run calls `prepare`, then either `solve` or the loop's `forward` and `end_step`, and last
    `finish`. Every rank makes these calls. Whatever changes from step to step belongs in a buffer,
    so that checkpoints keep it.
    """

    needs_groups: ClassVar[bool] = False
    """Whether the loss needs each image's group, which a mixed image does not have."""
    reads_contexts: ClassVar[bool] = True
    """Whether it uses context labels. If not, they do not help to choose the checkpoint either."""
    needs_whole_batch: ClassVar[bool] = False
    """Whether the loss is more than a mean over images, so that micro-batches would change it."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            METHODS[name] = cls

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__()
        self.settings = settings
        self.data = data
        """What the loop trains on."""
        self.statistics: dict[str, Tensor] = {}
        """Figures of the last batch, to be averaged over the epoch."""
        self.account: dict[str, Any] = {"sentences": []}
        """What the method found and did, for `metrics.json` and the report."""

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        """Refuse what the method cannot work with, before anything is written."""

    @staticmethod
    def needs_neck(settings: TrainSettings) -> bool:
        return False

    def prepare(self, features_of: FeaturesOf) -> None:
        """Study the initial features of the training images. A resumed run does so again."""

    def validation(self, val: Dataset | None) -> Dataset | None:
        """The validation data as this method may see it."""
        return val if val is None or self.reads_contexts else val.with_column("context", None)

    def sample_weights(self) -> Array | None:
        """How often to draw each row of `data`, if not once an epoch."""
        return None

    def forward(self, batch: ForwardPass) -> Tensor:
        return functional.cross_entropy(batch.logits, batch.labels)

    def end_step(self) -> None:
        """Called after the last micro-batch of each step."""

    def finish(self, head: nn.Linear, features_of: FeaturesOf) -> None:
        """Change the chosen checkpoint's head."""

    def solve(self, head: nn.Linear, features_of: FeaturesOf) -> None:
        """Set `head` to the best one for these features, with a cross-validated penalty."""
        features, rows = read_features(features_of, self.data)
        labels, solver = self.data.labels[rows], partial(self.solution, rows)
        weight, bias, self.account["penalty"] = solve_head(
            features, labels, len(head.bias), solver, self.units(rows)
        )
        set_head(head, weight, bias)

    def units(self, rows: Array) -> Array | None:
        """Which of these rows cross-validation must keep together, such as those of a patient."""
        return units_for_folds(self.data.subset(rows), self.settings)

    def solution(self, rows: Array, plain: Problem, on_step: OnStep) -> tuple[Array, float]:
        """The head and its penalty, given the unweighted problem for these rows of `data`."""
        return solve_tuned(plain, plain.weights, self.settings.seed, on_step)


METHODS["erm"] = Method
