"""Recognising data by its content, so that it may move but may not change."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import mix
from dctvision.data.dataset import Dataset
from dctvision.loading.identity import digests

_ASSIGNED = ("label", "context", "split")


def fingerprint(data: Dataset, columns: Sequence[str] = (), images: Array | None = None) -> str:
    """A hash of the images, labels, contexts and splits. Paths and row order play no part.

    Args:
        columns: Other columns that count, where the data has them.
        images: The rows' digests, if they are known.
    """
    images = digests(data) if images is None else images
    rows = np.ascontiguousarray(images).view("<u8").reshape(len(data), -1)[:, 0]
    for name in (each for each in (*_ASSIGNED, *columns) if each in data.column_names):
        values, codes = np.unique(data.column(name), return_inverse=True)
        rows = mix(rows, np.array([_number(value) for value in values], np.uint64)[codes])
    return hashlib.sha256(np.sort(rows).astype("<u8").tobytes()).hexdigest()


def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def find_again(listed: Dataset, images: Array, data: Dataset) -> Dataset:
    """The rows of a run's manifest, at the places where `data` now has their `images`."""
    places: dict[tuple[bytes, str], list[int]] = defaultdict(list)
    keys = zip(digests(data).tolist(), data.require_labels().column("label"), strict=True)
    for row, key in reversed(list(enumerate(keys))):
        places[key].append(row)
    rows = []
    for row, key in enumerate(zip(images.tolist(), listed.column("label"), strict=True)):
        if not places[key]:
            raise InputError(
                f"{data.name} no longer has the image that was {listed.paths[row]}, as {key[1]!r}."
            )
        rows.append(places[key].pop())
    return assigned_like(listed, data.subset(rows))


def assigned_like(listed: Dataset, data: Dataset) -> Dataset:
    """`data` with the labels, contexts and splits of the same rows of `listed`."""
    for name in _ASSIGNED:
        data = data.with_column(name, listed.table.columns.get(name))
    return data
