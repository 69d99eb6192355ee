"""Finding the pairs of thumbnails that look alike, without comparing every pair."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dctvision.checks.thumbnails import SIDE
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.dct.matrices import dct_matrix

_LOW = dct_matrix(SIDE)[:8]
# The lowest frequencies, shuffled so that no run of bits is weak. Whole numbers keep the sums
# exact in float32, so that every machine finds the same signs.
_HASH_BASIS = np.rint(1024 * np.kron(_LOW, _LOW))[permutation(64, 0)].astype(np.float32)
_SORTS, _MOST_BITS_APART = 16, 14
_COMPARISONS = 2_000_000  # Per sort. Smaller data gets a wider window for them.
_CHUNK = 1 << 14
# How far two thumbnails of one picture may differ. The first two limits apply at unit contrast.
_MOST_RMS, _MOST_PEAK, _MOST_LEVELS, _MOST_CHROMA_LEVELS, _MOST_GAIN = 0.12, 0.6, 30, 8, 1.3
_MOST_SIMILAR_RMS = 0.7
_LEAST_CONTRAST = 2.0
ALTERATIONS: dict[str, Callable[[Array], Array]] = {  # What augmentation does to a plane.
    "mirrored": lambda plane: plane[..., ::-1],
    "upside down": lambda plane: plane[..., ::-1, :],
    "half turn": lambda plane: plane[..., ::-1, ::-1],
    "quarter turn": lambda plane: np.rot90(plane, axes=(-2, -1)),
    "grey": lambda plane: plane,
}


class Lookalikes(NamedTuple):
    """Each field is (2, pairs), and holds the numbers of two thumbnails for each pair."""

    same: Array
    """These differ no more than a picture does that is resized, brightened and saved again."""
    similar: Array
    """These have the same layout, though something in it may have changed. It includes `same`."""


def find_lookalikes(thumbnails: Array) -> Lookalikes:
    return _sorted_out(thumbnails, _neighbours(thumbnails["luma"]))


def find_altered(thumbnails: Array, alteration: str) -> Array:
    """(2, pairs) that look the same once the second has had one of the `ALTERATIONS`."""
    count, change, altered = len(thumbnails), ALTERATIONS[alteration], thumbnails.copy()
    altered["luma"] = change(thumbnails["luma"].reshape(count, SIDE, SIDE)).reshape(count, SIDE**2)
    altered["chroma"] = change(thumbnails["chroma"].reshape(count, 2, 4, 4)).reshape(count, 32)
    altered["chroma"] *= alteration != "grey"
    both = np.concatenate([thumbnails, altered])
    first, second = pairs = _neighbours(both["luma"])
    is_across = (first < count) & (second >= count) & (second != first + count)
    return _sorted_out(both, pairs[:, is_across]).same - np.array([[0], [count]])


def _sorted_out(thumbnails: Array, pairs: Array) -> Lookalikes:
    parts = np.array_split(pairs, pairs.shape[1] // _CHUNK + 1, axis=1)
    same, similar = np.concatenate([_compare(thumbnails[part]) for part in parts], axis=1)
    return Lookalikes(pairs[:, same], pairs[:, similar])


def _neighbours(luma: Array) -> Array:
    """Sort by a perceptual hash, rotated in many ways, and pair those that come close."""
    count, step = len(luma), np.uint64(64 // _SORTS)
    parts = np.array_split(luma, count // _CHUNK + 1)
    signs = [np.packbits((part - np.float32(128)) @ _HASH_BASIS.T > 0, 1) for part in parts]
    hashes, found = np.concatenate(signs).view("<u8").ravel(), []
    for _ in range(_SORTS):
        hashes = hashes << step | hashes >> np.uint64(64) - step
        order = np.argsort(hashes, kind="stable")
        ordered = hashes[order]
        for gap in range(1, min(max(_COMPARISONS // (count + 1), 3), 16) + 1):
            near = np.bitwise_count(ordered[gap:] ^ ordered[:-gap]) <= _MOST_BITS_APART
            first, second = order[gap:][near], order[:-gap][near]
            found.append(np.minimum(first, second) * count + np.maximum(first, second))
    return np.stack(np.divmod(np.unique(np.concatenate(found)), max(count, 1)))


def _compare(thumbnails: Array) -> Array:
    """Whether each of (2, pairs) looks the same, and whether similar. Flat ones never do."""
    luma = thumbnails["luma"].astype(np.float32)
    mean, contrast = luma.mean(-1, keepdims=True), luma.std(-1, keepdims=True)
    gap = np.subtract(*(luma - mean) / contrast.clip(_LEAST_CONTRAST))
    rms, lower, higher = gap.std(-1), contrast.min(0)[:, 0], contrast.max(0)[:, 0]
    similar = (lower >= _LEAST_CONTRAST) & (rms <= _MOST_SIMILAR_RMS)
    same = similar & (rms <= _MOST_RMS) & (np.abs(gap).max(-1) <= _MOST_PEAK)
    same &= (np.abs(np.subtract(*mean))[:, 0] <= _MOST_LEVELS) & (higher <= _MOST_GAIN * lower)
    chroma_gap = np.abs(np.subtract(*thumbnails["chroma"].astype(np.int16))).max(-1)
    return np.stack([same & (chroma_gap <= _MOST_CHROMA_LEVELS), similar])
