"""Giving each class contexts of its own, at random but as evenly as the data allows."""

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from dctvision.common.arrays import Array
from dctvision.common.seeds import random_keys

_SPARE_CANDIDATES = 24


def random_ranks(allowed: Array, seed: int, stream: int) -> Array:
    """(class, context): a random order of each class's allowed contexts. The rest come last."""
    keys = random_keys(np.arange(allowed.size), seed, stream).reshape(allowed.shape)
    return np.lexsort((keys, ~allowed)).argsort(1)


def spread(allowed: Array, count: int, capacity: Array, seed: int, stream: int) -> Array | None:
    """Choose `count` allowed contexts for each class that has any, or return None if none fit.

    No context is chosen more often than its `capacity`, nor twice while another could serve. This
    is solved as a minimum-cost flow. Its costs are random, so the solution is unique, and any
    solver on any machine finds the same one.
    """
    candidates = allowed & (random_ranks(allowed, seed, stream) < count + _SPARE_CANDIDATES)
    (classes, contexts), (rows, cols) = np.nonzero(candidates), allowed.shape
    uses = np.minimum(capacity, candidates.sum(0))
    slots = np.repeat(np.arange(cols), uses)
    nth_use = np.arange(len(slots)) - np.repeat(np.cumsum(uses) - uses, uses)
    cells = np.arange(len(classes))
    if not len(cells):
        return candidates
    equations = np.concatenate([classes, rows + contexts, rows + slots])
    unknowns = np.concatenate([cells, cells, len(cells) + np.arange(len(slots))])
    signs = np.concatenate([np.ones(2 * len(cells)), -np.ones(len(slots))])
    chance = random_keys(cells, seed, stream, 1) / 2.0**64
    solution = linprog(
        np.concatenate([chance, nth_use * (min(rows, cols) + 1.0)]),
        A_eq=coo_array((signs, (equations, unknowns)), (rows + cols, len(cells) + len(slots))),
        b_eq=np.concatenate([count * allowed.any(1), np.zeros(cols)]),
        bounds=(0, 1),
        method="highs-ds",
    )
    if not solution.success:
        return None
    candidates[classes, contexts] = solution.x[: len(cells)] > 0.5
    return candidates
