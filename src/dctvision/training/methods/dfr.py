"""Deep feature reweighting (Kirichenko et al., 2023): refit the head on balanced, unseen images."""

import warnings

import numpy as np
from torch import nn

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import place_in_group
from dctvision.data.dataset import Dataset
from dctvision.scores.accuracy import score
from dctvision.settings.training import TrainSettings
from dctvision.training.methods.base import FeaturesOf, Method
from dctvision.training.methods.heads import set_head, standardize

_STRENGTHS = (0.01, 0.03, 0.07, 0.1, 0.3, 0.7, 1.0, 3.0, 10.0)  # scikit-learn's C.
_REFITS = 20
_LEAST_PER_GROUP = 16
_NEVER = -1e4  # The logit of a class that the held-out images lack.


class Dfr(Method, name="dfr"):
    """It holds out its own share of the training data, so that validation only selects.

    The paper cuts every group to the size of the smallest. That may be one image here, so we cut to
    no fewer than 16, and weights even out the rest.
    """

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        sizes = data.counts().ravel()[data.groups]
        quota = np.minimum(np.ceil(settings.dfr_share * sizes), sizes - 1)
        is_held = place_in_group(data.groups, settings.seed) < quota
        super().__init__(settings, data.subset(~is_held))
        self.held_out = data.subset(is_held)

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        counts = data.counts()
        if (short := counts.max(1) == 1).any():
            name = data.classes[short.argmax()]
            raise InputError(f"dfr holds images out, and the class {name!r} has none to spare.")

    def finish(self, head: nn.Linear, features_of: FeaturesOf, val: Dataset | None) -> None:
        features, data = features_of(self.held_out)
        scores, mean, spread = standardize(features)
        strength = _STRENGTHS[-1]
        if val is not None:
            val_features, readable = features_of(val)

            def merit(strength: float) -> float:
                weight, bias = self._refit(scores, data, strength, 2)
                predicted = ((val_features - mean) / spread @ weight.T + bias).argmax(1)
                return float(score(readable, predicted)["mean_group_accuracy"])

            strength = max(reversed(_STRENGTHS), key=merit)
        set_head(head, *self._refit(scores, data, strength, _REFITS), mean, spread)

    def _refit(
        self, scores: Array, data: Dataset, strength: float, times: int
    ) -> tuple[Array, Array]:
        """The mean of sparse logistic regressions, each on another balanced subset."""
        from sklearn.linear_model import LogisticRegression

        counts, groups = data.counts().ravel(), data.groups
        each = max(counts[counts > 0].min(), _LEAST_PER_GROUP)
        weight, bias = np.zeros((data.grid[0], scores.shape[1])), np.full(data.grid[0], _NEVER)
        classes = np.unique(data.labels)
        bias[classes] = 0
        model = LogisticRegression(C=strength, l1_ratio=1, solver="liblinear", random_state=0)
        for refit in range(times):
            rows = place_in_group(groups, self.settings.seed, refit) < each
            weights = each / np.minimum(counts[groups[rows]], each)
            for label in classes if len(classes) > 1 else ():
                with warnings.catch_warnings(action="ignore"):
                    model.fit(scores[rows], data.labels[rows] == label, weights)
                weight[label] += model.coef_[0] / times
                bias[label] += model.intercept_[0] / times
        return weight, bias
