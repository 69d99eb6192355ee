"""How many threads decode, and how they share a batch."""

import os
from itertools import pairwise

import numba
import numpy as np
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array

_MOST_DEFAULT_THREADS = 16


def default_threads() -> int:
    """This process's share of the cores."""
    cores = numba.config.NUMBA_DEFAULT_NUM_THREADS // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return int(min(max(cores, 1), _MOST_DEFAULT_THREADS))


def choose_threads(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}; it must be at least 1.")
    return threads or default_threads()


def share_out(count: int, threads: int) -> list[tuple[int, int]]:
    """The first slot of each thread's part of a batch, and the end of that part."""
    parts = min(count, threads)
    return list(pairwise(count * part // parts for part in range(parts + 1)))


def addresses_of(batches: list[Tensor]) -> Array:
    """(slot, view): where each image of these contiguous batches starts in memory."""
    starts, sizes = np.array([(each.data_ptr(), each.nbytes // len(each)) for each in batches]).T
    return starts + sizes * np.arange(len(batches[0]))[:, None]
