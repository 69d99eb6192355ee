"""Which image a row holds, wherever it is stored: the SHA-256 of its bytes."""

import hashlib

import numpy as np

from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.from_bytes import from_bytes

DIGEST = np.dtype("S32")


def digests(data: Dataset) -> Array:
    """Each row's `DIGEST`, or an empty one if it cannot be read. Unchanged files are read once."""
    return from_bytes(data, "sha256 1", DIGEST, _digest, "Reading images")[0]


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
