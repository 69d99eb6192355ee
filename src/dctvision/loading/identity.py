"""Which image a row holds, wherever it is stored: the SHA-256 of its bytes."""

import hashlib
from collections.abc import Iterator

import numpy as np

from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.from_bytes import from_bytes

DIGEST = np.dtype("S32")


def digests(data: Dataset) -> Array:
    """Each row's SHA-256, or empty bytes if it cannot be read. Results are kept in the cache."""
    return from_bytes(data, "sha256 1", DIGEST, _digest, "Reading images")[0]


def as_hex(found: Array) -> Iterator[str]:
    """Digests as text, for a manifest. NumPy drops a digest's trailing zeros."""
    return (each.ljust(DIGEST.itemsize, b"\0").hex() if each else "" for each in found.tolist())


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
