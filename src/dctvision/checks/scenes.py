"""Telling the shots of a fixed camera from copies of one picture.

Both look alike. But a camera makes many similar files of one size and quality, which we call a
crowd. Each shot differs from the crowd's mean by noise of its own, and only a copy shares that
noise.
"""

from typing import Any

import numpy as np
from torch import Tensor

from dctvision.checks.headers import read_headers
from dctvision.checks.lookalikes import Lookalikes
from dctvision.checks.thumbnails import measured
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.splits.likeness import components, first_alike
from dctvision.transforms.crop import Crop

_FEWEST, _CROWD, _CROWD_OF_ANY_FORMAT = 3, 6, 20
_LEAST_LOOKS = 10  # A class with fewer may be nothing but a few cameras' shots.
_DETAIL = np.dtype((np.int16, 16 * 63))
_MOST_COMPARED = 2048  # A larger crowd is compared in parts of similar brightness.
# The most distance between copies, as a share of their distance to the crowd. It is less within
# one format, where saving again changes little and different shots share some rounding errors.
_MOST_DISTANCE, _MOST_DISTANCE_IN_ONE_FORMAT = 0.65, 0.2


def true_copies(data: Dataset, found: Lookalikes, brightness: Array, **options: Any) -> Array:
    """(2, pairs) of rows that hold one picture. Every row of `data` is a distinct file."""
    looks, layouts = components(len(data), found.same), components(len(data), found.similar)
    suspects = np.isin(layouts, layouts[found.same[0]]) & (np.bincount(layouts)[layouts] >= _FEWEST)
    formats = _formats(data, suspects)
    in_look, in_layout = (_in_crowd(each, formats, data.labels) for each in (looks, layouts))
    first, second = found.same
    in_doubt = in_look[first] | in_layout[first] & (formats[first] == formats[second])
    rows = np.flatnonzero(np.isin(layouts, layouts[first[in_doubt]]))
    rows = rows[np.lexsort((brightness[rows], layouts[rows]))]
    kin = _possible_versions(looks, data.labels)
    twins = rows[_twins(data.subset(rows), layouts[rows], formats[rows], kin[rows], **options)]
    return np.hstack([found.same[:, ~in_doubt], twins[:, np.equal(*looks[twins])]])


def are_distinctive(found: Lookalikes, count: int) -> Array:
    """Whether each picture has a layout of its own, rather than that of a crowd."""
    return _sharing(components(count, found.similar)) < _CROWD


def _formats(data: Dataset, wanted: Array) -> Array:
    """A number for each row. `wanted` rows share one if their headers are the same."""
    formats, rows = np.arange(len(data)), np.flatnonzero(wanted)
    headers = read_headers(data.subset(rows))[0]
    formats[rows] = rows[first_alike(headers.view(f"V{headers.itemsize}"))]
    return formats


def _in_crowd(sets: Array, formats: Array, labels: Array) -> Array:
    """Whether a row's set is a crowd: many files of one format, very many, or a whole class."""
    of_format, of_class = (
        _sharing(sets * len(sets) + first_alike(each)) for each in (formats, labels)
    )
    is_whole_class = (of_class >= _FEWEST) & (of_class == _sharing(labels)) & (labels >= 0)
    is_sign = (of_format >= _CROWD) | (_sharing(sets) >= _CROWD_OF_ANY_FORMAT) | is_whole_class
    return np.isin(sets, sets[is_sign])


def _possible_versions(looks: Array, labels: Array) -> Array:
    """A number for each row, shared by a few alike files within an otherwise varied class.

    Such files may all be versions of one picture, so they cannot serve as each other's crowd.
    """
    firsts, classes = first_alike(looks), first_alike(labels)
    in_class = first_alike(firsts * len(looks) + classes)
    variety = np.bincount(classes, in_class == np.arange(len(looks)))[classes]
    is_few = (_sharing(in_class) == _sharing(looks)) & (_sharing(looks) < _CROWD_OF_ANY_FORMAT)
    return np.where(is_few & (variety >= _LEAST_LOOKS), firsts, np.arange(len(looks)))


def _sharing(numbers: Array) -> Array:
    """For each row, how many rows have its number."""
    first = first_alike(numbers)
    return np.bincount(first)[first]


def _twins(data: Dataset, crowds: Array, formats: Array, kin: Array, **options: Any) -> Array:
    """The (2, pairs) of rows that differ from their crowd's mean in the same way.

    `crowds` must be sorted.
    """
    title, middle = "Comparing alike shots", Crop(center=0.5, stretch=True)
    details = measured(data, _details, _DETAIL, title=title, size=32, crop=middle, **options)[0]
    pairs = [np.zeros((2, 0), np.int64)]
    for crowd in np.split(np.arange(len(data)), np.flatnonzero(np.diff(crowds)) + 1):
        for rows in np.array_split(crowd, len(crowd) // _MOST_COMPARED + 1) if len(crowd) else ():
            pairs.append(rows[_closer_than_the_crowd(details[rows], formats[rows], kin[rows])])
    return np.hstack(pairs)


def _details(tiles: Tensor) -> Array:
    """Luma's coefficients without the blocks' means, so that uneven light hardly counts."""
    return tiles[..., :4, :, :].flatten(-2)[..., 1:].flatten(1).numpy()


def _closer_than_the_crowd(details: Array, formats: Array, kin: Array) -> Array:
    """The (2, pairs) of rows that are much closer to each other than to the rest.

    Differences from the mean are clipped, so that one moved object cannot outweigh the noise.
    """
    mean = details.mean(0)
    exposure = details @ mean / max(mean @ mean, 1e-9)
    departures = (details - exposure[:, None] * mean).clip(-1, 1)
    departures /= np.linalg.norm(departures, axis=1, keepdims=True).clip(1e-9)
    distances = 1 - departures @ departures.T
    to_crowd = _to_crowd(distances, kin)
    most = np.where(formats[:, None] == formats, _MOST_DISTANCE_IN_ONE_FORMAT, _MOST_DISTANCE)
    limits = most * np.minimum.outer(to_crowd, to_crowd) - 1e-6
    return np.stack(np.nonzero(np.triu(distances < limits, 1)))


def _to_crowd(distances: Array, kin: Array) -> Array:
    """Each row's distance to its sixth nearest that is not `kin`, or infinity if all are."""
    others, nth = np.where(kin[:, None] == kin, np.inf, distances), min(_CROWD, len(kin)) - 1
    nearest = np.partition(others, nth, axis=1)[:, : nth + 1]
    is_real = np.isfinite(nearest)
    return np.where(is_real.any(1), nearest.max(1, where=is_real, initial=0), np.inf)
