"""Noticing that training has blown up, so that it ends in an error and not in a model."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from dctvision.training.inference import NotFiniteError

_MOST_GROWTH = 20  # Of the loss, from the first step to the epoch that is kept.


def check_finite(tensors: Mapping[str, Tensor], what: str = "some weights are") -> None:
    if not torch.stack([value.isfinite().all() for value in tensors.values()]).all():
        raise _diverged(f"{what} not finite")


def check_loss(loss: float, first_loss: float, classes: int) -> None:
    """Guessing evenly among the classes has a loss of log(classes)."""
    usual = max(first_loss, math.log(classes), 1)
    if not loss <= _MOST_GROWTH * usual:
        raise _diverged(f"the loss is {loss:.3g}, where guessing gives {math.log(classes):.3g}")


def _diverged(sign: str) -> NotFiniteError:
    return NotFiniteError(f"Training has diverged: {sign}. Start again with a lower --lr.")
