"""Which weights a run keeps: the last, unless earlier ones are better beyond chance."""

import numpy as np

from dctvision.common.arrays import Array

SELECTION_RULE = (
    "the last epoch, unless an earlier one's mean validation accuracy over groups is higher"
    " beyond chance"
)
_CHANCE = 0.05  # Of keeping an earlier epoch when none is truly better.
_DRAWS_BEYOND = 400  # Simulated differences that are expected past the threshold.


def is_better_beyond_chance(earlier: Array, last: Array, data_groups: Array, looks: int) -> bool:
    """A paired, one-sided test of mean accuracy over groups, with Bonferroni's correction.

    Only images that one of the two gets right are evidence. If neither is better, each such image
    favours either by the toss of a coin. With groups of one size, this is McNemar's exact test.

    Args:
        earlier, last: For each image 1 if it was right, 0 if wrong, and -1 if unreadable.
        looks: How many earlier epochs `earlier` was the best of.
    """
    read = (earlier >= 0) & (last >= 0)
    gains, groups = (earlier - last)[read], data_groups[read]
    sizes = np.bincount(groups)[groups]
    gain, level = (gains / sizes).sum(), _CHANCE / looks
    if gain <= 0:
        return False
    coins, by_chance = np.random.default_rng(0), np.zeros(round(_DRAWS_BEYOND / level))
    for size, tosses in zip(*np.unique(sizes[gains != 0], return_counts=True), strict=True):
        by_chance += (2 * coins.binomial(tosses, 0.5, len(by_chance)) - tosses) / size
    return bool(np.mean(by_chance >= gain * (1 - 1e-9)) <= level)
