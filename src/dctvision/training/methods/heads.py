"""Fitting a head on standardised features."""

import numpy as np
import torch
from torch import nn

from dctvision.common.arrays import Array


def standardize(features: Array) -> tuple[Array, Array, Array]:
    """Return scores, and the mean and spread that give them."""
    mean, spread = features.mean(0), features.std(0)
    spread = np.where(spread > 1e-6, spread, 1).astype(features.dtype)
    return (features - mean) / spread, mean, spread


@torch.no_grad()
def set_head(head: nn.Linear, weight: Array, bias: Array, mean: Array, spread: Array) -> None:
    """Make `head` do to features what `weight` and `bias` do to their scores."""
    head.weight.copy_(torch.from_numpy(weight / spread))
    head.bias.copy_(torch.from_numpy(bias - weight @ (mean / spread)))
