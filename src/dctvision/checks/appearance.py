"""How each picture looks, measured without a model, and which ones are blank or blurred."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import median
from torch import Tensor
from torch.nn.functional import avg_pool2d

from dctvision.checks.thumbnails import measured, samples_of
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset

SIZE_PX, LUMA_PX, CHROMA_PX = 192, 48, 12
APPEARANCE = np.dtype(
    [
        ("brightness", np.float32),  # The mean level, from 0 to 255.
        ("contrast", np.float32),  # The standard deviation of the levels.
        ("colour", np.float32),  # The mean distance from grey, in levels.
        ("span", np.float32),  # From the lowest level to the highest, with noise averaged away.
        ("edge_width", np.float32),  # Of the sharpest edges, in pixels at `SIZE_PX`.
        ("luma", np.uint8, (LUMA_PX, LUMA_PX)),
        ("chroma", np.int8, (2, CHROMA_PX, CHROMA_PX)),
    ]
)
_WIDEST_EDGE_PX, _SHARPEST_LINES = 16, 16
_BLANK_SPAN, _BLANK_SHARE = 12, 0.2
_BLURRED_PX, _BLURRED_FACTOR = 3.5, 2.2


def appearances(data: Dataset, **options: Any) -> tuple[Array, Array]:
    """Each row's `APPEARANCE`, and whether it has one. Options are those of `measured`."""
    title = "Measuring pictures"
    return measured(data, _appearances, APPEARANCE, title=title, size=SIZE_PX, **options)


def _appearances(tiles: Tensor) -> Array:
    found, (luma, chroma) = np.zeros(len(tiles), APPEARANCE), samples_of(tiles)
    small = avg_pool2d(luma, SIZE_PX // LUMA_PX).round().clamp(0, 255)
    tints = avg_pool2d(chroma, SIZE_PX // 2 // CHROMA_PX).round().clamp(-128, 127)
    found["luma"], found["chroma"] = small.numpy(), tints.numpy()
    found["brightness"], found["contrast"] = luma.mean((1, 2)).numpy(), luma.std((1, 2)).numpy()
    found["colour"] = torch.hypot(*chroma.unbind(1)).mean((1, 2)).numpy()
    found["span"] = np.maximum(np.ptp(small.numpy(), (1, 2)), np.ptp(tints.numpy(), (2, 3)).max(1))
    found["edge_width"] = (_steepest(luma, _WIDEST_EDGE_PX) / _steepest(luma, 1).clamp(0.1)).numpy()
    return found


def _steepest(luma: Tensor, gap_px: int) -> Tensor:
    """The largest changes of level over a gap. A sharp edge makes its whole change in one pixel."""
    down = (luma[:, gap_px:] - luma[:, :-gap_px]).abs_().amax(1)
    across = (luma[:, :, gap_px:] - luma[:, :, :-gap_px]).abs_().amax(2)
    return torch.cat([down, across], 1).topk(_SHARPEST_LINES).values.mean(1)


def are_blank(looks: Array, groups: Array) -> Array:
    """Which pictures are nearly flat, unless that is usual in their group."""
    span = looks["span"]
    return (span <= _BLANK_SPAN) & (span < _BLANK_SHARE * usual_in_group(span, groups))


def are_blurred(looks: Array, sizes_px: Array, groups: Array) -> Array:
    """Pictures whose sharpest edges are wide, and much wider than is usual in their group.

    A small picture is measured in its own pixels, since enlarging it widens every edge.

    Args:
        sizes_px: (row, 2): each picture's width and height, or zeros if they are not known.
    """
    scale = np.where(sizes_px.all(1), np.minimum(sizes_px.max(1) / SIZE_PX, 1), 1)
    seen = looks["edge_width"]
    own = seen * scale
    is_unusual = (seen >= _BLURRED_FACTOR * usual_in_group(seen, groups)) | (scale < 1)
    is_unusual &= own >= _BLURRED_FACTOR * usual_in_group(own, groups)
    return is_unusual & (seen >= _BLURRED_PX) & (looks["span"] > _BLANK_SPAN)


def usual_in_group(values: Array, groups: Array) -> Array:
    """For each row, the median of its group."""
    names, places = np.unique(groups, return_inverse=True)
    return np.asarray(median(values, places, np.arange(len(names))))[places]
