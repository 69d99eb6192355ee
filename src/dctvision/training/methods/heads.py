"""From a data set's features to the weights of a linear head."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.linear import Basis, Problem
from dctvision.common.penalty import OnStep
from dctvision.data.dataset import Dataset
from dctvision.data.table import Column
from dctvision.training.machine import on_first_rank

FeaturesOf = Callable[[Dataset], tuple[Array, Dataset]]
"""Gives the head's inputs for the images that can be read, and those images."""
Solver = Callable[[Problem, OnStep], tuple[Array, float]]
"""Takes the unweighted problem, and returns a solution and its penalty."""


def read_features(features_of: FeaturesOf, data: Dataset) -> tuple[Array, Array]:
    """The features that can be had, and their rows of `data`."""
    features, found = features_of(data.with_column("row", Column(np.arange(len(data)), [])))
    if not len(found):
        raise InputError(f"None of the {len(data):,} images to fit the head on could be read.")
    if not np.isfinite(features).all():
        raise InputError("The model's features are not finite. Try --precision fp32, or less --lr.")
    return features, found.table.columns["row"].codes


def solve_head(
    features: Array, labels: Array, classes: int, solver: Solver, units: Array | None = None
) -> tuple[Array, Array, float]:
    """Return the weight, the bias and the penalty. The first rank solves for all."""

    def work() -> tuple[Array, Array, float]:
        basis = Basis.of(features)
        plain = Problem.of(basis.points(features), labels, classes, units)
        with progress("Passes to fit the head") as advance:
            solution, penalty = solver(plain, advance)
        return *basis.head(solution), penalty

    return on_first_rank(work)


@torch.no_grad()
def set_head(head: nn.Linear, weight: Array, bias: Array) -> None:
    head.weight.copy_(torch.from_numpy(weight))
    head.bias.copy_(torch.from_numpy(bias))
