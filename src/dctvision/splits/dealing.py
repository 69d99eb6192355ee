"""Dealing whole units, such as patients, to the three splits, so that each is near its size."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_diag, csr_array, hstack

from dctvision.common.arrays import Array

_PASSES = 3
_MINOR = 0.1  # The weight of a group's quota against its class's, if no ratio must be met.
_ABSENCE = (1e15, 1e9, 1e12)  # What a class that is missing from train, val or test costs.


@dataclass(frozen=True)
class Demand:
    """What one split wants."""

    counts: Array
    """(class, context): how many images."""
    usable: Array
    """(class, context): whether it can use the group's images at all."""
    is_exact: bool = False
    """Whether it needs every group, in order to meet a ratio."""
    urgency: float = 1.0


def deal(units: Array, groups: Array, unit_count: int, demands: list[Demand]) -> Array:
    """Give each unit a split, given the unit and group of every picture.

    Each unit in turn goes where it most lowers the sum of squared shortfalls. Then the smallest
    units move to the splits that lack a class. Python does the sums, so all machines agree.
    """
    shape = (unit_count, demands[0].counts.size)
    holdings = csr_array((np.ones(len(units)), (units, groups)), shape)
    brought, wanted, weights, absence = zip(
        *(_quotas(holdings, each, cost) for each, cost in zip(demands, _ABSENCE, strict=True)),
        strict=True,
    )
    table = _Table(csr_array(block_diag(brought)), np.concatenate(wanted), unit_count)
    table.settle(np.arange(unit_count), np.concatenate(weights))
    smallest_first = np.argsort(holdings.sum(1), kind="stable")
    table.settle(smallest_first, np.concatenate(weights) + np.concatenate(absence))
    return np.array(table.sides, np.int8)


def _quotas(
    holdings: csr_array, demand: Demand, absence: float
) -> tuple[csr_array, Array, Array, Array]:
    """A split's quotas: one for each group, one for each class, and one for each need.

    A need is a class, or for an exact ratio a group, of which the split must have some image.
    Returns what each unit brings to each quota, the quotas' sizes, their weights, and the weights
    to add once an unmet need counts.
    """
    cells = np.flatnonzero(demand.usable)
    classes, contexts = demand.counts.shape
    of_group, per_group = holdings[:, cells], demand.counts.ravel()[cells]
    to_class = (np.ones(len(cells)), (np.arange(len(cells)), cells // contexts))
    of_class = of_group @ csr_array(to_class, (len(cells), classes))
    per_class = demand.counts.sum(1)
    of_need, needs = (of_group, per_group) if demand.is_exact else (of_class, per_class)
    wanted = np.concatenate([per_group, per_class, needs.clip(max=1)])
    sizes = [len(cells), classes, len(needs)]
    weights = np.repeat([1 if demand.is_exact else _MINOR, 1, 0], sizes) / wanted.clip(1)
    brought = hstack([of_group, of_class, of_need], format="csr")
    return brought, wanted, weights * demand.urgency, np.repeat([0, 0, absence], sizes)


class _Table:
    """Which split each unit is in, and how far each quota falls short."""

    def __init__(self, brought: csr_array, wanted: Array, unit_count: int) -> None:
        """`brought` has a row for each unit in the first split, then the second and third."""
        brought.sort_indices()
        self._starts, self._quotas = brought.indptr.tolist(), brought.indices.tolist()
        self._amounts, self._short = brought.data.tolist(), wanted.tolist()
        self.sides = [-1] * unit_count

    def settle(self, order: Array, weights: Array) -> None:
        """Move units to their best splits until none moves."""
        weight_list = weights.tolist()
        for _ in range(_PASSES):
            before = self.sides.copy()
            for unit in order.tolist():
                self._move(unit, weight_list)
            if self.sides == before:
                return

    def _move(self, unit: int, weights: list[float]) -> None:
        if self.sides[unit] >= 0:
            self._count(unit, -1)
        gains = [self._gain(unit, side, weights) for side in range(3)]
        self.sides[unit] = gains.index(max(gains))
        self._count(unit, 1)

    def _entries(self, unit: int, side: int) -> range:
        row = side * len(self.sides) + unit
        return range(self._starts[row], self._starts[row + 1])

    def _count(self, unit: int, sign: int) -> None:
        for entry in self._entries(unit, self.sides[unit]):
            self._short[self._quotas[entry]] -= sign * self._amounts[entry]

    def _gain(self, unit: int, side: int, weights: list[float]) -> float:
        gain = 0.0
        for entry in self._entries(unit, side):
            quota = self._quotas[entry]
            if (short := self._short[quota]) > 0:
                left = max(short - self._amounts[entry], 0)
                gain += weights[quota] * (short * short - left * left)
        return gain
