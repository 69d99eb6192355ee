"""Hashes, and random numbers that are a pure function of a key and a counter."""

import numpy as np
from numba import types

from dctvision.common.arrays import Array
from dctvision.common.seeds import GOLDEN, mix
from dctvision.native.jit import READ_ONLY_BYTES, exported, kernel, small_kernel
from dctvision.native.vectors import get, load_word

_LOW_HALF = np.uint64(0xFFFFFFFF)
_mix = small_kernel(mix)


@small_kernel
def derive_key(key: np.uint64, number: int) -> np.uint64:
    """A key whose draws are independent of those of `key`."""
    return _mix(~key, number)


@kernel
def uniform(key: np.uint64, counter: int) -> float:
    """The random number in [0, 1) that stands at place `counter` in the sequence of `key`."""
    return float(_mix(key, counter) >> np.uint64(11)) * 2.0**-53


@kernel
def checksum(data: Array, seed: np.uint64) -> np.uint64:
    """A 64-bit hash that is as fast as reading memory. It is not cryptographic.

    Each word is offset by a key for its position, and its halves are multiplied, as in UMAC's NH.
    The sum has no dependency from word to word, so LLVM vectorises it.
    """
    total, key = np.uint64(0), GOLDEN
    for word_number in range(data.size >> 3):
        word = load_word(data, 8 * word_number)
        keyed = word ^ key
        total += (keyed & _LOW_HALF) * (keyed >> np.uint64(32)) + word
        key += GOLDEN
    for at in range(data.size & ~7, data.size):
        total = _mix(total, get(data, at))
    return _mix(_mix(total, data.size), seed)


@exported(READ_ONLY_BYTES, types.int64[:, ::1], types.uint64, types.uint64[::1])
def _checksums(data: Array, spans: Array, seed: np.uint64, results: Array) -> None:
    for number in range(results.size):
        results[number] = checksum(data[spans[number, 0] : spans[number, 1]], seed)


def checksums_of(data: Array, spans: Array, seed: int = 0) -> Array:
    """In Python, the `checksum` of each (start, end) of `spans`."""
    results = np.empty(len(spans), np.uint64)
    _checksums(data, spans, np.uint64(seed), results)
    return results


def checksum_of(data: bytes | bytearray | memoryview, seed: int = 0) -> int:
    return int(checksums_of(np.frombuffer(data, np.uint8), np.array([[0, len(data)]]), seed)[0])
