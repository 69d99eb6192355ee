"""Finding copies of a picture: the same bytes, or the picture resized, turned or saved again."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dctvision.checks.lookalikes import ALTERATIONS, find_altered, find_lookalikes
from dctvision.checks.scenes import are_distinctive, true_copies
from dctvision.checks.thumbnails import thumbnails
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.identity import as_hex, digests
from dctvision.splits.likeness import Likeness, components, first_alike


@dataclass(frozen=True)
class Copies:
    """What reading every image showed. Each array has an entry per row."""

    digests: Array
    readable: Array
    is_mirrored: Array
    """Whether another row of its class holds its mirror image."""
    likeness: Likeness

    def take(self, rows: Array) -> "Copies":
        likeness = self.likeness.take(rows)
        return Copies(self.digests[rows], self.readable[rows], self.is_mirrored[rows], likeness)

    def sha256(self, rows: Array) -> Iterator[str]:
        return as_hex(self.digests[rows])


def find_copies(data: Dataset, **options: Any) -> Copies:
    """Find the copies in a data set. Options are a loader's, and unchanged files are cached.

    Distinct files are compared in the order of their digests, so the result does not depend on
    the order of the rows or on where the images are stored.
    """
    (small, readable), found = thumbnails(data, **options), digests(data)
    rows = np.flatnonzero(readable)
    same_bytes = np.stack([rows, rows[first_alike(found[rows])]])
    distinct = rows[np.unique(found[rows], return_index=True)[1]]
    alike, brightness = find_lookalikes(small[distinct]), small["luma"].sum(1)[distinct]
    copies = true_copies(data.subset(distinct), alike, brightness, **options)
    altered = _altered(data, small, distinct[are_distinctive(alike, len(distinct))])
    pictures = components(len(data), same_bytes, distinct[copies], *altered.values())
    scenes = components(len(data), same_bytes, distinct[alike.same])
    files = np.ascontiguousarray(found).view("<u8")[::4].astype(np.uint64)
    is_mirrored = np.isin(np.arange(len(data)), altered["mirrored"])
    return Copies(found, readable, is_mirrored, Likeness(files, pictures, scenes))


def _altered(data: Dataset, small: Array, rows: Array) -> dict[str, Array]:
    """For each alteration, the (2, pairs) of `rows` that it relates.

    Only pairs with one label count: a mirrored left arrow labelled "right" is another picture.
    """
    found = {name: rows[find_altered(small[rows], name)] for name in ALTERATIONS}
    return {name: pairs[:, np.equal(*data.labels[pairs])] for name, pairs in found.items()}
