"""Vectors that describe thumbnails with no trained model, for quick questions about a data set."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, affine_grid, avg_pool2d, conv2d, grid_sample

from dctvision.common.arrays import Array

THUMBNAIL_PX = 64
_BATCH = 32
_FILTERS, _FILTER_PX = 24, 5
_TEMPLATES, _TEMPLATE_PX, _TURNS = 24, 15, 12


def textures(thumbnails: Array) -> Array:
    """From uint8 (N, 3, 64, 64), (N, features): the responses to fixed random filters.

    At three scales, they say how strong each filter is in each quarter, and at its peak. Peaks
    find a shape wherever it lies, and absolute values whether it is light or dark.
    """
    generator, parts = torch.Generator().manual_seed(0), []
    pixels = _standardized(torch.tensor(np.ascontiguousarray(thumbnails), dtype=torch.float32))
    for shrink in (1, 2, 4):
        filters = torch.randn(_FILTERS, 1, _FILTER_PX, _FILTER_PX, generator=generator)
        colours = 1 + torch.randn(_FILTERS, 3, 1, 1, generator=generator)
        filters = (filters - filters.mean((2, 3), keepdim=True)) * colours
        found = (conv2d(avg_pool2d(batch, shrink), filters) for batch in pixels.split(_BATCH))
        parts.append(torch.cat([_pooled(each) for each in found]))
    return torch.cat(parts, 1).sqrt().numpy()


def _pooled(found: Tensor) -> Tensor:
    return torch.cat([adaptive_avg_pool2d(found.relu(), 2).flatten(1), found.abs().amax((2, 3))], 1)


def shapes(thumbnails: Array, examples: Array) -> Array:
    """(N, features): how well each picture matches the busiest part of some `examples`.

    Each of those templates is tried anywhere in the picture, upright and at any angle.
    """
    spread = np.linspace(0, len(examples) - 1, _TEMPLATES).astype(int)
    templates = _turned(_busiest(_edges(examples[spread])))
    peaks = [
        conv2d(batch, templates, padding=_TEMPLATE_PX // 4).abs().amax((2, 3))
        for batch in _edges(thumbnails).split(_BATCH)
    ]
    by_angle = torch.cat(peaks).unflatten(1, (_TURNS, _TEMPLATES))
    by_angle = by_angle / by_angle.mean((1, 2), keepdim=True).clamp(min=1e-6)
    return torch.cat([by_angle[:, 0], by_angle.amax(1)], 1).numpy()


def _standardized(pixels: Tensor) -> Tensor:
    pixels = pixels - pixels.mean((2, 3), keepdim=True)
    return pixels / pixels.std((1, 2, 3), keepdim=True).clamp(min=0.25)


def _edges(thumbnails: Array) -> Tensor:
    """Grey, at half the size, and without the smooth shading of the background."""
    grey = torch.tensor(np.ascontiguousarray(thumbnails), dtype=torch.float32).mean(1, True)
    return _standardized(avg_pool2d(grey - avg_pool2d(grey, 5, 1, 2, count_include_pad=False), 2))


def _busiest(edges: Tensor) -> Tensor:
    """From each picture, the template with the most energy near its centre."""
    line = torch.linspace(-1, 1, _TEMPLATE_PX)
    window = (1.2 - line[:, None] ** 2 - line**2).clamp(0, 1)
    energy = conv2d(edges**2, window[None, None]).flatten(1)
    patches = torch.nn.functional.unfold(edges, _TEMPLATE_PX)[
        range(len(edges)), :, energy.argmax(1)
    ]
    return patches.view(-1, 1, _TEMPLATE_PX, _TEMPLATE_PX) * window


def _turned(templates: Tensor) -> Tensor:
    """(angle * template, 1, side, side), each of unit length. The first angle is zero."""
    angles = torch.arange(_TURNS).repeat_interleave(len(templates)) * (2 * math.pi / _TURNS)
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros(len(angles))
    turns = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3)
    repeated = templates.repeat(_TURNS, 1, 1, 1)
    turned = grid_sample(
        repeated, affine_grid(turns, list(repeated.shape), True), align_corners=True
    )
    return turned / turned.square().sum((2, 3), keepdim=True).sqrt().clamp(min=1e-6)
