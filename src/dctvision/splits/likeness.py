"""Which rows of a data set hold the same file, the same picture or the same scene."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dctvision.common.arrays import Array
from dctvision.common.seeds import random_keys
from dctvision.data.dataset import Dataset


@dataclass(frozen=True)
class Likeness:
    """Each field has a number for each row. Rows that are alike in that way share a number."""

    files: Array
    """uint64: the start of the file's digest, or 0 if it was not read."""
    pictures: Array
    """Shared by copies: the same bytes, or the picture saved again."""
    scenes: Array
    """Shared by shots that look alike without being copies, as a fixed camera takes them."""

    @staticmethod
    def of_paths(data: Dataset) -> "Likeness":
        """What is known without reading an image: a file that is listed twice is a copy."""
        ranks = _path_ranks(data)
        return Likeness(np.zeros(len(data), np.uint64), ranks, ranks)

    def take(self, rows: Array) -> "Likeness":
        return Likeness(self.files[rows], self.pictures[rows], self.scenes[rows])

    def shuffled(self, data: Dataset, seed: int) -> Array:
        """The rows in a random order that depends on their content, not on where they are stored.

        Paths only order the files that were not read, and those that hold the same bytes.
        """
        _, file, repeats = np.unique(self.files, return_inverse=True, return_counts=True)
        tied, ranks = repeats[file] > 1, np.zeros(len(data), np.uint64)
        ranks[tied] = _path_ranks(data.subset(tied))
        keys = random_keys(np.where(self.files > 0, self.files, ranks), seed)
        return np.lexsort((ranks, data.groups, keys))


def _path_ranks(data: Dataset) -> Array:
    return np.unique(np.array(list(data.paths), object), return_inverse=True)[1]


def components(count: int, *links: Array) -> Array:
    """Number `count` things so that linked ones share a number. Links are (2, pairs)."""
    first, second = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1]


def joined(*partitions: Array) -> Array:
    """Merge several numberings of the rows: rows that share a number in any share one here."""
    rows = np.arange(len(partitions[0]))
    return components(len(rows), *(np.stack([rows, first_alike(each)]) for each in partitions))


def first_alike(numbers: Array) -> Array:
    """For each row, the first row with the same number."""
    _, first, place = np.unique(numbers, return_index=True, return_inverse=True)
    return first[place]


def place_in(groups: Array) -> Array:
    """Number the members of each group from 0, in the order in which they come."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
