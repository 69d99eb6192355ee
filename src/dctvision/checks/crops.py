"""Finding pictures that are a crop or a mirror image of another.

Such a copy has much the same colours and features as its original, so each picture is compared
only with its nearest neighbours in those.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dctvision.base.console import progress
from dctvision.checks.alignment import Overlay, best_windows, overlay
from dctvision.checks.neighbours import directions, nearest
from dctvision.common.arrays import Array
from dctvision.splits.likeness import place_in

_CANDIDATES, _MOST_CANDIDATES, _COMPARISONS = 10, 64, 30_000  # Small data gets more candidates.
_CHUNK = 128
_LEAST_WINDOW, _LEAST_SHAPE, _LEAST_DETAIL = 0.9, 0.97, 0.88  # Correlations.
_MOST_LEVEL_GAP, _MOST_COLOUR_GAP, _LEAST_CONTRAST = 7.0, 3.0, 4.0
_MARGIN, _WHOLE_AREA = 0.03, 0.95
_MOST_RIVALS, _MOST_FITS = 2, 7
_MIRRORED_SHARE, _FEWEST_MIRRORED = 0.2, 3


class Derived(NamedTuple):
    """Each array has an entry per copy."""

    parts: Array
    wholes: Array
    is_mirrored: Array
    is_cropped: Array


def find_derived(
    looks: Array, labels: Array, similar: Array | None = None, seed: int = 0
) -> Derived:
    """Find the crops and mirror images among distinct pictures, from their `APPEARANCE`.

    Args:
        similar: (picture, k): each one's nearest neighbours by a model's features.
    """
    wholes, parts = _candidates(looks, similar, seed)
    if len(parts):
        wholes, parts, boxes = _likeliest(looks["luma"], wholes, parts)
    if not len(parts):
        return Derived(parts, wholes, parts > 0, parts > 0)
    found = _overlays(looks, wholes, parts, boxes)
    fits, halves = found.shape >= _LEAST_SHAPE, np.abs(found.boxes[:, 2:])
    agrees = (found.level_gap <= _MOST_LEVEL_GAP) & (found.colour_gap <= _MOST_COLOUR_GAP)
    agrees &= found.detail >= _LEAST_DETAIL
    is_inside = (np.abs(found.boxes[:, :2]) + halves <= 1 + _MARGIN).all(1)
    is_mirrored, is_cropped = found.boxes[:, 2] < 0, halves.prod(1) < _WHOLE_AREA
    is_copy = fits & agrees & is_inside & (is_mirrored | is_cropped)
    is_copy &= ~_is_common_figure(parts, fits, agrees)
    is_copy &= ~(is_mirrored & _classes_mirror(labels, parts, wholes, fits & is_mirrored))
    return Derived(parts[is_copy], wholes[is_copy], is_mirrored[is_copy], is_cropped[is_copy])


def _candidates(looks: Array, similar: Array | None, seed: int) -> tuple[Array, Array]:
    """The (whole, part) pairs to compare, sorted. Flat pictures are left out."""
    count = len(looks)
    wanted = min(max(_COMPARISONS // count, _CANDIDATES), _MOST_CANDIDATES)
    near = nearest(directions(_palettes(looks)), wanted, seed, trees=4).rows
    near = near if similar is None else np.hstack([near, similar])
    first, second = np.arange(count).repeat(near.shape[1]), near.ravel().astype(np.int64)
    first, second = np.divmod(np.unique([first * count + second, second * count + first]), count)
    has_contrast = looks["contrast"] >= _LEAST_CONTRAST
    kept = has_contrast[first] & has_contrast[second] & (first != second)
    return first[kept], second[kept]


def _palettes(looks: Array) -> Array:
    """Each picture's colour histogram, of 6 levels by 5 x 5 tints, as square roots."""

    def soft(values: Array, edges: list[float]) -> Array:
        place = np.interp(values.reshape(len(values), -1), edges, np.arange(len(edges)))
        return (1 - np.abs(place[..., None] - np.arange(len(edges)))).clip(0).astype(np.float32)

    found, side = [], looks["chroma"].shape[-1]
    for part in np.array_split(looks, len(looks) // _CHUNK + 1):
        levels = part["luma"].reshape(len(part), side, -1, side, looks["luma"].shape[-1] // side)
        blue, red = (soft(part["chroma"][:, plane], [-40, -12, 0, 12, 40]) for plane in (0, 1))
        tints = (blue[..., None] * red[:, :, None]).reshape(len(part), side**2, -1)
        shares = soft(levels.mean((2, 4)), [0, 51, 102, 153, 204, 255]).mT @ tints
        found.append(np.sqrt(shares).reshape(len(part), -1))
    return np.concatenate(found)


def _likeliest(luma: Array, wholes: Array, parts: Array) -> tuple[Array, Array, Array]:
    """For each part, the few wholes in which some window resembles it most, and those windows."""
    # Rows of one whole and several parts let the whole's windows be computed once for them all.
    column = place_in(wholes) % _CANDIDATES
    row, owners = np.cumsum(column == 0) - 1, wholes[column == 0]
    packed = np.zeros((len(owners), _CANDIDATES), np.int64)
    packed[row, column] = parts
    searched = [best_windows(luma[owners[each]], luma[packed[each]]) for each in _chunks(owners)]
    boxes, scores = (np.concatenate(each)[row, column] for each in zip(*searched, strict=True))
    best = np.argsort(-scores, kind="stable")[: np.sum(scores >= _LEAST_WINDOW)]
    best = best[place_in(parts[best]) < _CANDIDATES]
    return wholes[best], parts[best], boxes[best]


def _overlays(looks: Array, wholes: Array, parts: Array, boxes: Array) -> Overlay:
    found = [overlay(looks[wholes[at]], looks[parts[at]], boxes[at]) for at in _chunks(parts)]
    return Overlay(*map(np.concatenate, zip(*found, strict=True)))


def _chunks(work: Array) -> Iterator[slice]:
    with progress("Looking for cropped copies", len(work)) as advance:
        for start in range(0, len(work), _CHUNK):
            yield slice(start, start + _CHUNK)
            advance(min(_CHUNK, len(work) - start))


def _is_common_figure(parts: Array, fits: Array, agrees: Array) -> Array:
    """Whether a part's shape fits many pictures, as an arrow or a fixed camera's scene does."""
    rivals, all_fits = np.bincount(parts, fits & ~agrees), np.bincount(parts, fits)
    return ((rivals > _MOST_RIVALS) | (all_fits > _MOST_FITS))[parts]


def _classes_mirror(labels: Array, parts: Array, wholes: Array, is_mirrored: Array) -> Array:
    """For each pair, whether its part's class is full of mirror images of its whole's class."""
    labels = np.unique(labels, return_inverse=True)[1]
    crossing = is_mirrored & (labels[parts] != labels[wholes])
    kinds = labels[parts] * len(labels) + labels[wholes]
    found, counts = np.unique(
        np.unique([kinds[crossing], parts[crossing]], axis=1)[0], return_counts=True
    )
    sizes = np.bincount(labels)[np.stack(np.divmod(found, len(labels)))].min(0)
    return np.isin(kinds, found[counts >= np.maximum(_MIRRORED_SHARE * sizes, _FEWEST_MIRRORED)])
