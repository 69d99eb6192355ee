"""The default method for data without contexts. It corrects what it finds, and reports it."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dctvision.base.console import progress
from dctvision.common.arrays import Array
from dctvision.common.linear import Basis, Problem
from dctvision.common.penalty import OnStep, solve_tuned
from dctvision.common.seeds import permutation
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.machine import on_first_rank
from dctvision.training.methods.base import ForwardPass, Method
from dctvision.training.methods.corrections import Correction, for_imbalance, imbalance_of
from dctvision.training.methods.heads import FeaturesOf, read_features
from dctvision.training.methods.shortcuts import Verdict, correction_for, judge

_T = TypeVar("_T")
_FEWEST_IMAGES, _MOST_IMAGES, _MOST_CLASSES = 50, 20_000, 100


class Auto(Method, name="auto"):
    """Plain training, unless classes are imbalanced or the initial features show a shortcut.

    Context labels are never read.
    """

    reads_contexts = False
    offsets: Tensor
    kinds: Tensor

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__(settings, data.with_column("context", None))
        sizes = np.bincount(data.labels, minlength=len(data.classes))
        self._use(for_imbalance(data.labels, len(sizes)))
        self.account |= {"imbalance": imbalance_of(sizes), "corrected_for": "nothing"}
        if self.account["imbalance"]:
            self.account["sentences"].append(_tell_imbalance(data.classes, sizes))

    def _use(self, correction: Correction) -> None:
        self._correction = correction
        self.register_buffer("offsets", torch.from_numpy(correction.offsets), False)
        self.register_buffer("kinds", torch.from_numpy(correction.kinds), False)

    def prepare(self, features_of: FeaturesOf) -> None:
        """Look for a shortcut. Large data is judged by a sample, and read whole if it has one."""
        settings, sample = self.settings, _sample(self.data.labels, self.settings.seed)
        has_features = settings.freeze or settings.pretrained
        if not has_features or settings.mixup or settings.cutmix or len(sample) < _FEWEST_IMAGES:
            return
        rows, (verdict, correction) = self._study(features_of, sample, judge)
        self.account |= verdict._asdict()
        self.account["sentences"].append(_tell(verdict))
        if verdict.corrected_for == "nothing":
            return
        if len(sample) < len(self.data):
            everything = np.arange(len(self.data))
            rows, correction = self._study(
                features_of, everything, partial(correction_for, verdict)
            )
        places = np.zeros(len(self.data), np.int64)  # An unreadable image's entry is never used.
        places[rows] = np.arange(len(rows))
        self._use(correction.take(places))

    def _study(
        self, features_of: FeaturesOf, wanted: Array, how: Callable[[Problem, int, OnStep], _T]
    ) -> tuple[Array, _T]:
        """The rows that can be read, and what `how` makes of them."""
        features, readable = read_features(features_of, self.data.subset(wanted))
        labels, classes = self.data.labels[wanted[readable]], len(self.data.classes)
        if len(wanted) < len(self.data):  # Classes that the sample lacks would only cost time.
            present, labels = np.unique(labels, return_inverse=True)
            classes = max(len(present), 2)

        def work() -> _T:
            points = Basis.of(features).points(features)
            plain = Problem.of(points, labels, classes, self.units(wanted[readable]))
            with progress("Passes to look for shortcuts") as advance:
                return how(plain, self.settings.seed, advance)

        return wanted[readable], on_first_rank(work)

    def sample_weights(self) -> Array | None:
        weights = self._correction.weights
        return None if (weights == weights[0]).all() else weights

    def forward(self, batch: ForwardPass) -> Tensor:
        offsets = self.offsets if len(self.offsets) == 1 else self.offsets[self.kinds[batch.rows]]
        return functional.cross_entropy(batch.logits + offsets, batch.labels)

    def solution(self, rows: Array, plain: Problem, on_step: OnStep) -> tuple[Array, float]:
        own = self._correction.take(rows)
        return solve_tuned(own.applied(plain), own.importance, self.settings.seed, on_step)


def _sample(labels: Array, seed: int) -> Array:
    """The rows to judge by. Many images of some classes show more than a few of each would."""
    rows, classes = np.arange(len(labels)), np.unique(labels)
    if len(classes) > _MOST_CLASSES:
        rows = rows[np.isin(labels, classes[permutation(len(classes), seed)[:_MOST_CLASSES]])]
    return np.sort(rows[permutation(len(rows), seed)[:_MOST_IMAGES]])


def _tell_imbalance(names: list[str], sizes: Array) -> str:
    rare, common = np.where(sizes, sizes, np.inf).argmin(), sizes.argmax()
    return (
        f"The class {names[common]!r} has {sizes[common]:,} training images and {names[rare]!r} has"
        f" {sizes[rare]:,}, so training {'' if imbalance_of(sizes) == 1 else 'partly '}made up for"
        " the sizes of the classes."
    )


def _tell(verdict: Verdict) -> str:
    if verdict.corrected_for == "contexts":
        extent = "" if verdict.trust == 1 else f", at {verdict.trust:.0%} strength"
        return (
            "Some contexts, inferred from the training images, go mostly with certain classes, and"
            f" training corrected for them{extent}. A trial on held-out training images, weighted"
            f" towards those in unusual contexts, scored {verdict.corrected_accuracy:.1%} with the"
            f" correction and {verdict.plain_accuracy:.1%} without. --method erm turns this off."
        )
    if verdict.corrected_for == "unusual images":
        return (
            "The training images are so easy to tell apart that they could hide a shortcut, so"
            " training gave more weight to the unusual ones. A trial on held-out training images"
            f" scored {verdict.corrected_accuracy:.1%} with those weights and"
            f" {verdict.plain_accuracy:.1%} without. --method erm turns this off."
        )
    return (
        "Contexts were inferred from the training images. Correcting for them did not clearly help"
        " in a trial on held-out training images, so training left them alone."
    )
