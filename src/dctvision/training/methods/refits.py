"""Methods that hold out some training images, and refit the head on them at the end."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax
from torch import nn

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.linear import Problem
from dctvision.common.penalty import OnStep, solve_whole
from dctvision.common.seeds import place_in_group
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.methods.base import Method
from dctvision.training.methods.groups import Balanced
from dctvision.training.methods.heads import FeaturesOf, read_features, set_head, solve_head


def hold_out(data: Dataset, strata: Array, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """Divide the data into rows to train on and a `share` of each stratum to hold out.

    Every stratum keeps at least one row for training.
    """
    sizes = np.bincount(strata)[strata]
    is_held = place_in_group(strata, seed) < np.minimum(np.ceil(share * sizes), sizes - 1)
    return data.subset(~is_held), data.subset(is_held)


def _require_spare(method: str, data: Dataset, largest: Array) -> None:
    if (short := largest == 1).any():
        name = data.classes[short.argmax()]
        raise InputError(f"{method} holds images out, and the class {name!r} has none to spare.")


class Dfr(Method, name="dfr"):
    """Deep feature reweighting (Kirichenko et al., 2023): refit on balanced, unseen images.

    It holds out its own share of the training data, so that validation only scores. The paper
    averages sparse fits on subsets that are cut to the smallest group, which may be one image
    here. We make one fit, with balancing weights and a cross-validated squared penalty.
    """

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        kept, held = hold_out(data, data.groups, settings.dfr_share, settings.seed)
        super().__init__(settings, kept)
        self.held_out = held

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        _require_spare("dfr", data, data.counts().max(1))

    def solve(self, head: nn.Linear, features_of: FeaturesOf) -> None:
        """`finish` does all the work."""

    def finish(self, head: nn.Linear, features_of: FeaturesOf) -> None:
        refit = Balanced(self.settings, self.held_out)
        refit.solve(head, features_of)
        self.account = refit.account


class Afr(Method, name="afr"):
    """Automatic feature reweighting (Qiu et al., 2023): refit where the first head is unsure.

    The paper tunes its two constants on validation images with context labels. Here they are fixed.
    """

    reads_contexts = False

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        kept, held = hold_out(data, data.labels, settings.afr_share, settings.seed)
        super().__init__(settings, kept)
        self.held_out = held

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        _require_spare("afr", data, data.counts().sum(1))

    def finish(self, head: nn.Linear, features_of: FeaturesOf) -> None:
        features, rows = read_features(features_of, self.held_out)
        weight, bias = (each.detach().cpu().numpy() for each in (head.weight, head.bias))
        logits, labels = features @ weight.T + bias, self.held_out.labels[rows]

        def solve_change(plain: Problem, on_step: OnStep) -> tuple[Array, float]:
            weights = afr_weights(logits, labels, self.settings.afr_gamma)
            problem = replace(plain, weights=weights, offsets=logits, contexts=np.arange(len(rows)))
            penalty = self.settings.afr_penalty
            return solve_whole(problem, penalty, on_step), penalty

        more_weight, more_bias, _ = solve_head(features, labels, len(bias), solve_change)
        set_head(head, weight + more_weight, bias + more_bias)


def afr_weights(logits: Array, labels: Array, gamma: float) -> Array:
    """exp(-gamma p) over the class's size, where p is the probability of the label."""
    sure = softmax(logits.astype(np.float64), 1)[np.arange(len(labels)), labels]
    return np.exp(-gamma * (sure - sure.min())) / np.bincount(labels)[labels]
