"""The confounder balancing of CNBB and CRLR, with no loop over features.

Each feature in turn is a treatment (positive or not), and all the others are its confounders.
Sample weights should make the confounders' means the same for treated and untreated samples.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_ROUNDS = 12
_SUFFICIENT = 1e-4  # Armijo's constant.
_GROW, _SHRINK = 1.4, 0.35
_LONGEST_STEP = 8.0  # No weight changes by more than exp of this at once, so none becomes zero.


class Balance:
    """Equation 2 of the NICO paper, for one batch of (samples, features).

    Args:
        alpha: The weight of the squared norm of the sample weights.
        costs: A price for each sample's weight, which CRLR adds.
    """

    def __init__(self, features: Tensor, alpha: float, costs: Tensor | None = None) -> None:
        self.features = features.detach().to(torch.promote_types(features.dtype, torch.float32))
        self.alpha, self.costs = alpha, costs
        treated = self.features > 0
        has_both = treated.any(0) & ~treated.all(0)  # Other treatments are skipped.
        self._sides = (torch.stack([treated, ~treated]) & has_both).to(self.features.dtype)
        self._skipped = ~has_both

    def __call__(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the loss, its gradient, and the part of the loss that is imbalance."""
        features = self.features
        shares = self._sides / (weights @ self._sides + self._skipped)[:, None]
        weighted = shares * weights[:, None]
        gaps = (features.T @ (weighted[0] - weighted[1])).fill_diagonal_(0)
        pulls = features @ gaps
        parts = (shares * (pulls - (weighted * pulls).sum(1, keepdim=True))).sum(2)
        imbalance = gaps.square().sum()
        loss = imbalance + self.alpha * (weights @ weights)
        gradient = 2 * (parts[0] - parts[1] + self.alpha * weights)
        if self.costs is not None:
            loss, gradient = loss + self.costs @ weights, gradient + self.costs
        return loss, gradient, imbalance


class Solution(NamedTuple):
    weights: Tensor
    """Positive, and summing to 1."""
    imbalance_left: Tensor
    """As a share of the imbalance at the start."""

    @property
    def effective_size(self) -> Tensor:
        """As a share of the number of samples."""
        return 1 / (self.weights @ self.weights) / len(self.weights)


@torch.no_grad()
def solve(balance: Balance, start: Tensor | None = None, rounds: int = _ROUNDS) -> Solution:
    """Exponentiated gradient descent on the simplex, by default from uniform weights.

    A step is kept only if it lowers the loss enough, and is otherwise tried again shorter. That
    choice is made with `torch.where`, so a GPU never waits for the host.
    """
    features = balance.features
    weights = torch.full_like(features[:, 0], 1 / len(features)) if start is None else start
    tiny, length = torch.finfo(weights.dtype).tiny, torch.ones_like(weights[0])
    with torch.autocast(features.device.type, enabled=False):
        state = (weights, *balance(weights))
        initial, rate = state[3], None
        for _ in range(rounds):
            weights, loss, gradient, _ = state
            direction = gradient - weights @ gradient
            reach = direction.abs().max().clamp_min(tiny**0.5)
            rate = length / reach if rate is None else rate.minimum(_LONGEST_STEP / reach)
            trial = torch.softmax(weights.log() - rate * direction, 0).clamp_min(tiny**0.5)
            tried = (trial, *balance(trial))
            promised = (gradient @ (trial - weights)).clamp_max(0)
            is_better = tried[1] <= loss + _SUFFICIENT * promised
            state = tuple(torch.where(is_better, *pair) for pair in zip(tried, state, strict=True))  # type: ignore[assignment]
            rate = rate * torch.where(is_better, _GROW, _SHRINK)
    return Solution(state[0], (state[3] + tiny) / (initial + tiny))
