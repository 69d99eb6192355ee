"""Hashes, and random numbers that are a pure function of a key and a counter."""

import numpy as np

from dctvision.native.jit import Array, kernel, small_kernel
from dctvision.native.vectors import get, load_word

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOW_HALF = np.uint64(0xFFFFFFFF)


def mix(key, counter):  # type: ignore[no-untyped-def]
    """Output number `counter` of SplitMix64 seeded with `key`. Works on NumPy arrays too."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


_mix = small_kernel(mix)


def random_keys(counters: Array, *seeds: int) -> Array:
    """A uint64 per counter, the same on every machine and with every version of NumPy."""
    key = np.zeros(1, np.uint64)
    for seed in seeds:
        key = mix(key, np.array([seed % 2**64], np.uint64))
    return np.asarray(mix(key, np.atleast_1d(counters))).reshape(np.shape(counters))


def permutation(count: int, *seeds: int) -> Array:
    return np.argsort(random_keys(np.arange(count), *seeds))


def place_in_group(groups: Array, *seeds: int) -> Array:
    """Number the members of each group from 0, in a random order."""
    order = np.lexsort((random_keys(np.arange(len(groups)), *seeds), groups))
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


@kernel
def uniform(key: np.uint64, counter: int) -> float:
    """Draw number `counter` from [0, 1)."""
    return float(_mix(key, counter) >> np.uint64(11)) * 2.0**-53


@kernel
def checksum(data: Array, seed: np.uint64) -> np.uint64:
    """A 64-bit hash that detects change at memory speed. It is not cryptographic.

    Each word is offset by a key for its position, and its halves are multiplied, as in UMAC's NH.
    The sum has no dependency from word to word, so LLVM vectorises it.
    """
    total, key = np.uint64(0), _GOLDEN
    for word_number in range(data.size >> 3):
        word = load_word(data, 8 * word_number)
        keyed = word ^ key
        total += (keyed & _LOW_HALF) * (keyed >> np.uint64(32)) + word
        key += _GOLDEN
    for at in range(data.size & ~7, data.size):
        total = _mix(total, get(data, at))
    return _mix(_mix(total, data.size), seed)
