"""Methods that make up for the sizes of groups. Without contexts, each class is one group."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from torch import Tensor
from torch.nn import functional

from dctvision.common.arrays import Array
from dctvision.common.linear import Problem
from dctvision.common.penalty import OnStep, solve_tuned
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.machine import sum_over_ranks
from dctvision.training.methods.base import ForwardPass, Method

_PSEUDO_COUNT = 1.0  # Keeps the prior of an empty group finite.
_DRO_ROUNDS, _STEPS_IN_ROUND, _PASSES_IN_ROUND = 20, 100, 5


def balancing_weights(data: Dataset) -> Array:
    """A weight for each row. Each class sums to 1, which its contexts share equally."""
    counts = data.counts()
    return 1 / (counts * (counts > 0).sum(1, keepdims=True)).ravel()[data.groups]


def importance_of(data: Dataset) -> Array:
    """Each row's weight in a held-out score. Groups count alike, but tiny ones a bit less."""
    return 1 / (data.counts().ravel()[data.groups] + _PSEUDO_COUNT)


class Balanced(Method, name="balanced"):
    """Draw every class equally often, and within it every context."""

    def sample_weights(self) -> Array:
        return balancing_weights(self.data)

    def solution(self, rows: Array, plain: Problem, on_step: OnStep) -> tuple[Array, float]:
        data = self.data.subset(rows)
        problem = replace(plain, weights=balancing_weights(data))
        return solve_tuned(problem, importance_of(data), self.settings.seed, on_step)


class LogitAdjust(Method, name="logit-adjust"):
    """Menon et al. (2021), with the prior taken within each context.

    Training adds log p(class | context) to the logits, so the model need not learn it. `adjustment`
    scales the part due to context. A model that fits its training set can gain from more than 1;
    one that does not then turns against the common groups.
    """

    needs_groups = True
    prior: Tensor
    _SHOWN: ClassVar[float] = 1
    """Training shows a group in proportion to this power of its size."""

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__(settings, data)
        counts = torch.tensor((data.counts().T + _PSEUDO_COUNT) ** self._SHOWN, dtype=torch.float32)
        overall, in_context = counts.sum(0).log().log_softmax(0), counts.log().log_softmax(1)
        self.register_buffer("prior", overall.lerp(in_context, settings.adjustment), False)

    def forward(self, batch: ForwardPass) -> Tensor:
        return functional.cross_entropy(batch.logits + self.prior[batch.contexts], batch.labels)

    def solution(self, rows: Array, plain: Problem, on_step: OnStep) -> tuple[Array, float]:
        data = self.data.subset(rows)
        problem = replace(plain, offsets=self.prior.cpu().numpy(), contexts=data.contexts)
        return solve_tuned(problem, importance_of(data), self.settings.seed, on_step)


class Rebalance(LogitAdjust, name="rebalance"):
    """Draw groups by the square root of their size, and adjust logits for the imbalance left.

    Balancing alone overfits the few images of rare groups. Adjustment alone seldom shows them, and
    all but ignores the images of a context that has only one class.
    """

    _SHOWN = 0.5

    def sample_weights(self) -> Array:
        return self.data.counts().ravel()[self.data.groups] ** (self._SHOWN - 1)

    def solution(self, rows: Array, plain: Problem, on_step: OnStep) -> tuple[Array, float]:
        return super().solution(rows, replace(plain, weights=self.sample_weights()[rows]), on_step)


class GroupDro(Balanced, name="groupdro"):
    """Sagawa et al. (2020): on balanced batches, move weight to the groups with most loss.

    The paper moves the weights before a step, and divides by each group's count in the batch. We
    move them after it, and divide by the expected count, so that no image's weight depends on
    which others share its micro-batch or its rank.
    """

    needs_groups = True
    log_weights: Tensor
    chances: Tensor
    totals: Tensor
    """This step's summed loss and count, by group."""

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__(settings, data)
        self._start()

    def _start(self) -> None:
        drawn = np.bincount(self.data.groups, self.sample_weights(), self.data.counts().size)
        chances = torch.tensor(drawn / drawn.sum(), dtype=torch.float32)
        self.register_buffer("log_weights", (chances > 0).float().log())
        self.register_buffer("chances", chances, False)
        self.register_buffer("totals", torch.zeros(2, len(chances)), False)

    def forward(self, batch: ForwardPass) -> Tensor:
        groups = batch.labels * self.data.grid[1] + batch.contexts
        losses = functional.cross_entropy(batch.logits, batch.labels, reduction="none")
        self.totals.index_add_(1, groups, torch.stack([losses.detach(), torch.ones_like(losses)]))
        return (self.log_weights.softmax(0)[groups] / self.chances[groups] * losses).mean()

    def end_step(self) -> None:
        sums, counts = sum_over_ranks(self.totals)
        means = (sums / counts.clamp_min(1)).nan_to_num(posinf=0)
        self.log_weights += self.settings.groupdro_step * means
        self.totals.zero_()

    def solution(self, rows: Array, plain: Problem, on_step: OnStep) -> tuple[Array, float]:
        """Reweight the groups and refit in turns, from the balanced head. Return the mean head."""
        head, penalty = super().solution(rows, plain, on_step)
        _, groups, sizes = np.unique(self.data.groups[rows], False, True, True)
        log_weights, total = np.zeros(len(sizes)), np.zeros_like(head)
        for _ in range(_DRO_ROUNDS):
            logs = log_softmax(plain.points @ head.T, 1)[np.arange(len(rows)), plain.labels]
            step = _STEPS_IN_ROUND * self.settings.groupdro_step
            log_weights -= step * np.bincount(groups, logs) / sizes
            problem = replace(plain, weights=(softmax(log_weights) / sizes)[groups])
            head = problem.solve(penalty, head, steps=_PASSES_IN_ROUND, on_step=on_step)
            total += head
        return total / _DRO_ROUNDS, penalty
