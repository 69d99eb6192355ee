"""The two methods of the NICO paper that learn sample weights by balancing confounders."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.methods.balancing import Balance, solve
from dctvision.training.methods.base import ForwardPass, Method
from dctvision.training.methods.heads import FeaturesOf, read_features, set_head

_PAPERS_PAIRS = 50 * 49  # Imbalance grows with the number of pairs of features.
_CRLR_BALANCE, _CRLR_SPARSITY = 0.1, 0.001  # As in its authors' demonstration.
_CRLR_ROUNDS, _CRLR_STEPS, _CRLR_TOLERANCE = 30, 40, 1e-3


def _alpha(settings: TrainSettings, features: Tensor) -> float:
    return settings.cnbb_alpha * features.shape[1] * (features.shape[1] - 1) / _PAPERS_PAIRS


class Cnbb(Method, name="cnbb"):
    """He, Shen and Cui (2021), Algorithm 1. Each rank balances its own part of a batch."""

    needs_whole_batch = True

    @staticmethod
    def needs_neck(settings: TrainSettings) -> bool:
        return True

    def forward(self, batch: ForwardPass) -> Tensor:
        solution = solve(Balance(batch.features, _alpha(self.settings, batch.features)))
        self.statistics = {
            "effective_sample_size": solution.effective_size,
            "imbalance_left": solution.imbalance_left,
        }
        losses = functional.cross_entropy(batch.logits, batch.labels, reduction="none")
        return (
            solution.weights @ losses - self.settings.cnbb_lambda * batch.features.square().mean()
        )


class Crlr(Method, name="crlr"):
    """Shen et al. (2018): logistic regression and one weight per image, fitted in turns.

    Ours is multinomial, and its weights sum to 1 and have CNBB's squared penalty. Only the
    balancing treats the features as binary, so the result is an ordinary linear head.
    """

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        if not settings.freeze:
            raise InputError("crlr is a head on frozen features. Add --freeze.")

    def solve(self, head: nn.Linear, features_of: FeaturesOf) -> None:
        """`finish` does all the work."""

    def finish(self, head: nn.Linear, features_of: FeaturesOf) -> None:
        features, rows = read_features(features_of, self.data)
        mean, spread = features.mean(0), features.std(0)
        spread[spread < 1e-6] = 1
        inputs = functional.pad(torch.from_numpy((features - mean) / spread), (0, 1), value=1)
        labels = torch.from_numpy(self.data.labels[rows].astype(np.int64))
        beta = self._alternate(inputs, labels, head.out_features).numpy()
        weight = beta[:-1].T / spread
        set_head(head, weight, beta[-1] - weight @ mean)

    def _alternate(self, inputs: Tensor, labels: Tensor, classes: int) -> Tensor:
        weights, signs = torch.full((len(labels),), 1 / len(labels)), inputs[:, :-1].sign()
        beta, last = torch.zeros(inputs.shape[1], classes), torch.inf
        with progress("Fitting the head", _CRLR_ROUNDS) as advance:
            for _ in range(_CRLR_ROUNDS):
                beta = _sparse_logistic(inputs, labels, weights, beta)
                losses = functional.cross_entropy(inputs @ beta, labels, reduction="none")
                balance = Balance(signs, _alpha(self.settings, signs), losses / _CRLR_BALANCE)
                weights = solve(balance, weights, rounds=3).weights
                objective = _CRLR_BALANCE * float(balance(weights)[0])
                if last - objective < _CRLR_TOLERANCE * objective:
                    break
                last = objective
                advance()
        return beta


def _sparse_logistic(inputs: Tensor, labels: Tensor, weights: Tensor, beta: Tensor) -> Tensor:
    """Accelerated proximal gradient steps. The last row of `beta` is the bias."""
    step = 2 / float(torch.linalg.eigvalsh(inputs.T @ (inputs * weights[:, None]))[-1])
    targets, ahead = functional.one_hot(labels, beta.shape[1]), beta
    for done in range(_CRLR_STEPS):
        errors = ((inputs @ ahead).softmax(1) - targets) * weights[:, None]
        new = ahead - step * (inputs.T @ errors)
        new[:-1] = functional.softshrink(new[:-1], step * _CRLR_SPARSITY)
        beta, ahead = new, new + done / (done + 3) * (new - beta)
    return beta
