"""Columns of text, joined from shards that each hold a part of them."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from dctvision.common.arrays import Array

Coded = tuple[list[str], list[int] | None]
"""Distinct texts, and each row's place among them, or None if no text comes twice."""


class Cells(NamedTuple):
    """A text for each row: `texts[codes[row]]`. A row without a value has the empty text."""

    codes: Array
    texts: list[str]
    """Distinct, and in no order unless `declared`."""
    declared: bool = False
    """The file declares these as its classes, in this order. An empty text may follow them."""


def coded(cells: list[str]) -> Coded:
    places: dict[str, int] = {}
    codes = [places.setdefault(cell, len(places)) for cell in cells]
    return list(places), codes if len(places) < len(cells) else None


def joined(parts: list[tuple[list[str], Array]], declared: list[str]) -> Cells:
    """One column from each shard's texts and codes. Any `declared` texts come first."""
    texts = list(chain(declared, *(part for part, _ in parts)))
    starts = np.cumsum([len(declared), *(len(part) for part, _ in parts)])
    codes = np.concatenate([own + start for (_, own), start in zip(parts, starts, strict=False)])
    hashes = np.sort(np.fromiter(map(hash, texts), np.int64, len(texts)))
    if (hashes[1:] == hashes[:-1]).any():  # If all differ, as ids do, no dict is needed.
        texts, places = coded(texts)
        codes = np.array(places)[codes] if places else codes
    return Cells(codes.astype(np.int32), texts, bool(declared))
