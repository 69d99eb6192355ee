"""The two methods of the NICO paper that learn sample weights by balancing confounders."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dctvision.base.errors import InputError
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.methods.balancing import Balance, solve
from dctvision.training.methods.base import FeaturesOf, ForwardPass, Method
from dctvision.training.methods.heads import set_head, standardize

_PAPERS_PAIRS = 50 * 49  # Imbalance grows with the number of pairs of features.
_CRLR_BALANCE, _CRLR_SPARSITY = 0.1, 0.001  # As in its authors' demonstration.
_CRLR_ROUNDS, _CRLR_STEPS, _CRLR_TOLERANCE = 30, 40, 1e-3


def _alpha(settings: TrainSettings, features: Tensor) -> float:
    return settings.cnbb_alpha * features.shape[1] * (features.shape[1] - 1) / _PAPERS_PAIRS


class Cnbb(Method, name="cnbb"):
    """He, Shen and Cui (2021), Algorithm 1. Each rank balances its own part of a batch."""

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

    Ours is multinomial, and keeps the weights on the simplex under CNBB's ridge. Only balancing
    sees the features as binary, so the result is an ordinary linear head.
    """

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        if not settings.freeze:
            raise InputError("crlr is a head on frozen features. Add --freeze.")

    def finish(self, head: nn.Linear, features_of: FeaturesOf, val: Dataset | None) -> None:
        features, data = features_of(self.data)
        scores, mean, spread = standardize(features)
        inputs = functional.pad(torch.from_numpy(scores), (0, 1), value=1)
        labels = torch.from_numpy(data.labels.astype(np.int64))
        weights = torch.full((len(labels),), 1 / len(labels))
        beta, last = torch.zeros(inputs.shape[1], head.out_features), torch.inf
        for _ in range(_CRLR_ROUNDS):
            beta = _sparse_logistic(inputs, labels, weights, beta)
            losses = functional.cross_entropy(inputs @ beta, labels, reduction="none")
            signs = inputs[:, :-1].sign()
            balance = Balance(signs, _alpha(self.settings, signs), losses / _CRLR_BALANCE)
            weights = solve(balance, weights, rounds=3).weights
            objective = _CRLR_BALANCE * float(balance(weights)[0])
            if last - objective < _CRLR_TOLERANCE * objective:
                break
            last = objective
        set_head(head, beta[:-1].T.numpy(), beta[-1].numpy(), mean, spread)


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
