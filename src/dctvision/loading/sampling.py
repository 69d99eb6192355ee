"""A sampler that draws by weight, and keeping any sampler away from val and test rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler, DistributedSampler

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation, random_keys


class WeightedSampler:
    """Draws `count` rows an epoch in proportion to `weights`, the same ones on every rank.

    The draws are evenly spaced and then shuffled, so each row comes up as often as it should, to
    within one.
    """

    def __init__(self, weights: Array, count: int, seed: int) -> None:
        self._edges, self._count = np.cumsum(weights) / np.sum(weights), count
        self._seed, self._epoch = seed, 0

    def __len__(self) -> int:
        return self._count

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[int]:
        offset = random_keys(np.array(self._epoch), self._seed) / 2.0**64
        points = (permutation(self._count, self._seed, self._epoch) + offset) / self._count
        rows = np.searchsorted(self._edges, points, "right")
        return iter(rows.clip(max=len(self._edges) - 1).tolist())


def draw_rows(sampler: Any, epoch: int, allowed: Array, total: int) -> Array:
    """One epoch of a sampler's draws from `total` rows, limited to the `allowed` ones."""
    if isinstance(sampler, BatchSampler):
        raise InputError("sampler takes single rows. Pass a BatchSampler's own `sampler`.")
    if type(sampler) is DistributedSampler and len(allowed) < total == _population(sampler):
        sampler = _over(sampler, len(allowed))
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    order = np.fromiter(sampler, np.int64)
    if len(order) and not 0 <= order.min() <= order.max() < total:
        raise InputError(f"The sampler gave rows outside 0 to {total - 1}.")
    if len(allowed) == total:
        return order
    if _population(sampler) == len(allowed) > order.max(initial=0):  # It was made for that split.
        return allowed[order]
    kept = order[np.isin(order, allowed)]
    if len(order) and not len(kept):
        raise InputError("The sampler gave only val and test rows, which training never gets.")
    keeps_length = getattr(sampler, "replacement", False) or hasattr(sampler, "num_replicas")
    return np.resize(kept, len(order)) if keeps_length else kept


def _population(sampler: Any) -> int | None:
    """How many rows one of PyTorch's samplers was made for."""
    known = (getattr(sampler, name, None) for name in ("data_source", "dataset", "weights"))
    return next((len(each) for each in known if hasattr(each, "__len__")), None)  # type: ignore[arg-type]


def _over(sampler: DistributedSampler, count: int) -> DistributedSampler:
    """The same sampler over `count` rows. Filtering its draws would give ranks unequal steps."""
    options = sampler.shuffle, sampler.seed, sampler.drop_last
    return DistributedSampler(range(count), sampler.num_replicas, sampler.rank, *options)  # type: ignore[arg-type]
