"""Shuffles and random keys that depend on their seeds alone."""

import numpy as np

from dctvision.common.arrays import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(key, counter):  # type: ignore[no-untyped-def]
    """Output number `counter` of SplitMix64 seeded with `key`. Works on NumPy arrays too."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def random_keys(counters: Array, *seeds: int) -> Array:
    """A random uint64 for each counter, the same on every machine and version of NumPy."""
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
