"""Mixing each image of a batch with the one before it. Both functions run on the batch's device."""

import math

import numpy as np
import torch
from torch import Tensor

from dctvision.dct.tiles import TILE_PX, is_tiles


def mixup(
    images: Tensor,
    labels: Tensor,
    num_classes: int,
    alpha: float = 0.2,
    rng: np.random.Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Blend each image with the one before it. Return float images and (N, classes) soft labels.

    The DCT is linear, so blending tiles blends their pixels. uint8 pixels come back in [0, 1].

    Args:
        images: Tiles, or RGB pictures.
        labels: (N,) class numbers.
        alpha: One share for the batch is drawn from Beta(alpha, alpha).
    """
    share = _draw_share(alpha, rng or _seeded_by_torch())
    images = images / 255 if images.dtype == torch.uint8 else images.float()
    return images.roll(1, 0).lerp_(images, share), _mix_labels(labels, num_classes, share)


def cutmix(
    images: Tensor,
    labels: Tensor,
    num_classes: int,
    alpha: float = 1.0,
    rng: np.random.Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Like `mixup`, but paste in a rectangle of whole tiles. Labels follow the true areas."""
    rng = rng or _seeded_by_torch()
    side = math.sqrt(1 - rng.beta(alpha, alpha))
    unit, first_axis = (1, 1) if is_tiles(images) else (TILE_PX, 2)
    window, pasted = [slice(None)] * first_axis, 1.0
    for length in images.shape[first_axis : first_axis + 2]:
        count = round(side * (length // unit))
        start = int(rng.integers(length // unit - count + 1))
        window.append(slice(start * unit, (start + count) * unit))
        pasted *= count * unit / length
    mixed = images.clone()
    mixed[tuple(window)] = images[tuple(window)].roll(1, 0)
    return mixed, _mix_labels(labels, num_classes, 1 - pasted)


def _seeded_by_torch() -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, ())))


def _draw_share(alpha: float, rng: np.random.Generator) -> float:
    share = rng.beta(alpha, alpha)
    return max(share, 1 - share)


def _mix_labels(labels: Tensor, num_classes: int, share: float) -> Tensor:
    hard = torch.zeros(len(labels), num_classes, device=labels.device).scatter_(
        1, labels[:, None], 1
    )
    return hard.roll(1, 0).lerp_(hard, share)
