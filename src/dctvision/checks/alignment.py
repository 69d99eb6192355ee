"""Laying one picture over a part of another: first by a search of windows, then exactly.

A box is (x, y) of its centre and then its half width and height, with the whole picture running
from -1 to 1. The part may be mirrored, and then its half width is negative.
"""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, grid_sample, normalize

from dctvision.common.arrays import Array
from dctvision.dct.matrices import dct_matrix

_WINDOWS = {1.0: 1, 0.88: 3, 0.77: 4, 0.67: 5, 0.58: 6, 0.5: 8}  # Each length's number of places.
_FREQUENCIES, _COMPARED_PX, _STEPS = 5, 24, 6


class Overlay(NamedTuple):
    """How well each part agrees with its box of the whole."""

    boxes: Array
    shape: Array
    """The correlation of their grey levels."""
    detail: Array
    """The correlation of their finest detail."""
    level_gap: Array
    """The root mean square of their difference, once the exposure is matched."""
    colour_gap: Array


def best_windows(wholes: Array, parts: Array) -> tuple[Array, Array]:
    """For each part, the box of its whole that it resembles most, and their correlation.

    Both are luma: `wholes` is (n, side, side), and `parts` is (n, k, side, side).
    """
    axis, centres, halves = _window_basis(wholes.shape[-1])
    count, windows = len(wholes), len(centres)
    spectra = (axis @ torch.from_numpy(wholes).float() @ axis.T).view(
        count, *[windows, _FREQUENCIES] * 2
    )
    spectra = spectra.transpose(2, 3).reshape(count, windows**2, -1)[..., 1:]
    own = axis[:_FREQUENCIES] @ torch.from_numpy(parts).float() @ axis[:_FREQUENCIES].T
    mirrored = own * (-1) ** torch.arange(_FREQUENCIES)
    both = normalize(torch.stack([own, mirrored], 2).flatten(3)[..., 1:], dim=-1)
    scores = both.flatten(1, 2) @ normalize(spectra, dim=-1).mT
    correlation, best = scores.view(count, parts.shape[1], -1).max(2)
    is_mirrored, down, across = np.unravel_index(best.numpy(), (2, windows, windows))
    boxes = [centres[across], centres[down], halves[across] * (1 - 2 * is_mirrored), halves[down]]
    return np.stack(boxes, -1).astype(np.float32), correlation.numpy()


@functools.cache
def _window_basis(side: int) -> tuple[Tensor, Array, Array]:
    """The lowest cosines of each window along one axis, with its centre and half length."""
    halves = np.repeat([*_WINDOWS], [*_WINDOWS.values()])
    centres = np.concatenate([np.linspace(h - 1, 1 - h, n) for h, n in _WINDOWS.items()])
    cuts = centres[:, None] + halves[:, None] * np.linspace(-1, 1, side + 1)
    covered = (cuts[..., None] * side / 2 + side / 2 - np.arange(side)).clip(0, 1)
    resize = np.diff(covered, axis=1) / halves[:, None, None]
    basis = (dct_matrix(side)[:_FREQUENCIES] @ resize).reshape(-1, side)
    return torch.from_numpy(basis).float(), centres, halves


def overlay(wholes: Array, parts: Array, boxes: Array) -> Overlay:
    """Improve a rough box for each pair of `APPEARANCE`s, and compare what lies in it."""
    whole, part = (
        torch.from_numpy(each["luma"].astype(np.float32))[:, None] for each in (wholes, parts)
    )
    part, box = adaptive_avg_pool2d(part, _COMPARED_PX), torch.from_numpy(boxes)
    for _ in range(_STEPS):
        box = box + _improvement(_cut(whole, box, _COMPARED_PX), part, box)
    ours = _cut(whole, box, _COMPARED_PX)
    gain = (part.mean((1, 2, 3), True) / ours.mean((1, 2, 3), True).clamp(1)).clamp(0.8, 1.25)
    tints = [torch.from_numpy(each["chroma"].astype(np.float32)) for each in (wholes, parts)]
    colour_gap = gain * _cut(tints[0], box, 4) - adaptive_avg_pool2d(tints[1], 4)
    measures = (
        _correlation(ours, part),
        _correlation(_finest(ours), _finest(part)),
        avg_pool2d(gain * ours - part, 2).square().mean((1, 2, 3)).sqrt(),
        colour_gap.square().mean((1, 2, 3)).sqrt(),
    )
    return Overlay(box.numpy(), *(each.numpy() for each in measures))


def _cut(pictures: Tensor, boxes: Tensor, side: int) -> Tensor:
    """Each picture's box, at `side` x `side`. Beyond its edges a picture repeats them."""
    steps = (torch.arange(2 * side) + 0.5) / side - 1
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    grid = boxes[:, None, None, :2] + boxes[:, None, None, 2:] * grid
    return avg_pool2d(grid_sample(pictures, grid, padding_mode="border", align_corners=False), 2)


def _improvement(ours: Tensor, part: Tensor, boxes: Tensor) -> Tensor:
    """A Gauss-Newton step (Lucas and Kanade), with the exposure and an offset fitted alongside."""
    side = part.shape[-1]
    steps = (2 * torch.arange(side) + 1.0) / side - 1
    down, across = torch.gradient((ours + part) / 2, spacing=2 / side, dim=(2, 3))
    causes = [across, down, across * steps, down * steps[:, None], ours]
    design = _centred(torch.cat(causes, 1).flatten(2))
    normal = design @ design.mT + torch.eye(len(causes)) * side**2
    change = torch.linalg.solve(normal, design @ (part - ours).flatten(2).mT)[:, :4, 0]
    return change.clamp(-0.1, 0.1) * boxes[:, 2:].repeat(1, 2)


def _finest(pictures: Tensor) -> Tensor:
    return pictures[..., 1:-1, 1:-1] - avg_pool2d(pictures, 3, 1)


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(-1, keepdim=True)


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    return torch.cosine_similarity(_centred(first.flatten(1)), _centred(second.flatten(1)))
