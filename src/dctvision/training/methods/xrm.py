"""Cross-risk minimisation (Pezeshki et al., 2024): two contexts, from twin heads' mistakes."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.linear import Basis
from dctvision.data.dataset import Dataset
from dctvision.data.table import INFERRED, Column
from dctvision.settings.training import TrainSettings
from dctvision.training.machine import on_first_rank
from dctvision.training.methods.groups import GroupDro
from dctvision.training.methods.heads import FeaturesOf, read_features

_STEPS, _RATE = 3000, 0.01
_MOST_LOGITS, _LEAST_BATCH = 2**15, 512


class Xrm(GroupDro, name="xrm"):
    """GroupDRO on the contexts that XRM finds. Context labels are never read.

    The twins are linear heads on the initial features, also when the model is then fine-tuned.
    """

    reads_contexts = False

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        if not (settings.pretrained or settings.freeze):
            raise InputError("xrm finds contexts in a model's features, so it needs --pretrained.")

    def prepare(self, features_of: FeaturesOf) -> None:
        features, rows = read_features(features_of, self.data)

        def work() -> Array:
            points, labels = Basis.of(features).points(features), self.data.labels[rows]
            with progress("Inferring contexts", _STEPS) as advance:
                return cross_mistakes(points, labels, self.settings.seed, advance)

        codes = np.zeros(len(self.data), np.int32)
        codes[rows] = on_first_rank(work)
        names = [f"{INFERRED}usual", f"{INFERRED}unusual"]
        self.data = self.data.with_column("context", Column(codes, names))
        self._start()
        self.account["unusual_images"] = int(codes.sum())
        self.account["sentences"].append(
            f"XRM's twin heads missed {codes.sum():,} of the {len(rows):,} training images,"
            " and GroupDRO took those for a second context."
        )


def cross_mistakes(
    points: Array, labels: Array, seed: int, on_step: Callable[[], None] = lambda: None
) -> Array:
    """Train two heads, the twins, and return whether either misses each image's label.

    Each image trains one twin. It may take the other twin's answer as its new label, and the surer
    that answer is, the likelier that is. A step uses all images, or a random batch of many.
    """
    rng, classes = np.random.default_rng(seed % 2**64), max(int(labels.max()) + 1, 2)
    owner, flipped = rng.integers(2, size=len(labels)), labels.copy()
    twins = np.zeros((2, classes, points.shape[1]), np.float32)
    size = max(_MOST_LOGITS // classes, _LEAST_BATCH)
    for _ in range(_STEPS):
        rows = slice(None) if size >= len(labels) else rng.choice(len(labels), size, False)
        batch, own = points[rows], owner[rows]
        chances = softmax((twins.reshape(2 * classes, -1) @ batch.T).reshape(2, classes, -1), 1)
        other = np.where(own, chances[0], chances[1])
        twins -= _RATE * _errors(chances, own, flipped[rows]) @ batch
        flips = rng.random(len(own)) < (other.max(0) * classes - 1) / (classes - 1)
        flipped[rows] = np.where(flips, other.argmax(0), flipped[rows])
        on_step()
    return np.logical_or(*[(points @ twin.T).argmax(1) != labels for twin in twins])


def _errors(chances: Array, owner: Array, labels: Array) -> Array:
    """The gradient, for both twins' logits, of the sum over classes of the owner's mean loss."""
    each = np.arange(len(labels))
    weights = np.zeros((2, 1, len(labels)), np.float32)
    weights[owner, 0, each] = 1 / np.bincount(labels)[labels]
    chances[:, labels, each] -= 1
    return chances * weights
