"""Finding copies of a picture: the same bytes, or the picture saved again at another size."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch.nn.functional import avg_pool2d

from dctvision.base.console import progress
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.data.dataset import Dataset
from dctvision.dct.algebra import join_blocks
from dctvision.dct.matrices import dct_matrix
from dctvision.dct.tiles import to_planes
from dctvision.loading.loader import Loader
from dctvision.loading.vector_cache import cached_vectors
from dctvision.transforms.crop import Crop

_SIDE = 16
_PRINT = np.dtype([("sha256", np.uint8, 32), ("luma", np.uint8, _SIDE**2), ("chroma", np.int8, 32)])
_LOW = dct_matrix(_SIDE)[:8].astype(np.float32)
_HASH_BASIS = np.kron(_LOW, _LOW)[permutation(64, 0)]  # Shuffled, so that no run of bits is weak.
_TO_SAMPLES = torch.tensor(np.kron(dct_matrix(8), dct_matrix(8)), dtype=torch.float32)
_SORTS, _MOST_BITS_APART = 16, 14
_COMPARISONS = 2_000_000  # Per sort. Smaller data gets a wider window for them.
_CHUNK = 1 << 15
# Limits on two thumbnails. Each is scaled to unit contrast for the first two.
_MOST_RMS, _MOST_PEAK, _MOST_LEVELS, _MOST_CHROMA_LEVELS, _MOST_GAIN = 0.12, 0.6, 30, 8, 1.3
_LEAST_CONTRAST = 2.0


@dataclass(frozen=True)
class Fingerprints:
    prints: Array
    readable: Array

    def sha256(self, rows: Array) -> Iterator[str]:
        for digest, readable in zip(self.prints["sha256"][rows], self.readable[rows], strict=True):
            yield digest.tobytes().hex() * int(readable)

    def exact_clusters(self) -> Array:
        """A number per row, shared by files with the same bytes."""
        return _components(len(self.prints), [self._same_bytes()])

    def clusters(self) -> Array:
        """A number per row, shared by all copies of a picture."""
        return _components(len(self.prints), [self._same_bytes(), self._look_alike()])

    def _same_bytes(self) -> Array:
        rows = np.flatnonzero(self.readable)
        digests = np.ascontiguousarray(self.prints["sha256"][rows, :8]).view(np.int64).ravel()
        _, first, place = np.unique(digests, return_index=True, return_inverse=True)
        return np.stack([rows, rows[first[place]]])

    def _look_alike(self) -> Array:
        """Sort by a perceptual hash, rotated in many ways, and check close neighbours."""
        rows = np.flatnonzero(self.readable)
        parts = np.array_split(rows, len(rows) // _CHUNK + 1)
        signs = [np.packbits(self.prints["luma"][part] @ _HASH_BASIS.T > 0, 1) for part in parts]
        hashes, window = np.concatenate(signs).view("<u8").ravel(), _COMPARISONS // (len(rows) + 1)
        found = []
        for _ in range(_SORTS):
            hashes = hashes << np.uint64(64 // _SORTS) | hashes >> np.uint64(64 - 64 // _SORTS)
            order = np.argsort(hashes, kind="stable")
            ordered = hashes[order]
            for gap in range(1, min(max(window, 3), 16) + 1):
                near = np.bitwise_count(ordered[gap:] ^ ordered[:-gap]) <= _MOST_BITS_APART
                first, second = order[gap:][near], order[:-gap][near]
                found.append(np.minimum(first, second) * len(rows) + np.maximum(first, second))
        pairs = rows[np.stack(np.divmod(np.unique(np.concatenate(found)), max(len(rows), 1)))]
        parts = np.array_split(pairs, pairs.shape[1] // _CHUNK + 1, axis=1)
        return np.concatenate([part[:, _are_alike(self.prints[part])] for part in parts], axis=1)


def _are_alike(prints: Array) -> Array:
    """For (2, pairs) of prints. Flat pictures have nothing to recognise, and never match."""
    luma = prints["luma"].astype(np.float32)
    mean, contrast = luma.mean(-1, keepdims=True), luma.std(-1, keepdims=True)
    gap = np.subtract(*(luma - mean) / contrast.clip(_LEAST_CONTRAST))
    chroma_gap = np.abs(np.subtract(*prints["chroma"].astype(np.int16))).max(-1)
    alike = (gap.std(-1) <= _MOST_RMS) & (np.abs(gap).max(-1) <= _MOST_PEAK)
    alike &= (np.abs(np.subtract(*mean))[:, 0] <= _MOST_LEVELS) & (
        chroma_gap <= _MOST_CHROMA_LEVELS
    )
    lower, higher = contrast.min(0)[:, 0], contrast.max(0)[:, 0]
    return alike & (lower >= _LEAST_CONTRAST) & (higher <= _MOST_GAIN * lower)


def _components(count: int, links: list[Array]) -> Array:
    first, second = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1]


def fingerprint(data: Dataset, **options: Any) -> Fingerprints:
    """Read every image whole, unless it is unchanged since last time. Options are a loader's."""
    options |= {"shard": False, "with_rows": True, "skip_errors": True}

    def compute(missing: Dataset) -> Iterator[tuple[Array, Array]]:
        whole = Crop(center=1, stretch=True)
        loader = Loader(missing, 256, 2 * _SIDE, crop=whole, **options)
        with progress("Looking for duplicates", len(missing)) as advance:
            for tiles, _, rows in loader:
                yield rows.numpy(), _prints(tiles, [missing.paths[row] for row in rows.tolist()])
                advance(len(rows))

    return Fingerprints(*cached_vectors(data, "fingerprint 1", _PRINT, compute))


def _prints(tiles: torch.Tensor, paths: list[str]) -> Array:
    prints = np.zeros(len(tiles), _PRINT)
    samples = (tiles.flatten(-2).float() @ _TO_SAMPLES).unflatten(-1, (8, 8))
    luma, chroma = (join_blocks(plane) for plane in to_planes(samples))
    prints["luma"] = (avg_pool2d(luma, 2) + 128).round().clamp(0, 255).flatten(1).numpy()
    prints["chroma"] = avg_pool2d(chroma, 4).round().clamp(-128, 127).flatten(1).numpy()
    for row, path in enumerate(paths):
        with suppress(OSError), open(path, "rb") as file:
            prints["sha256"][row] = memoryview(hashlib.file_digest(file, "sha256").digest())
    return prints
