"""A random order for rows that are read a chunk at a time, such as a Parquet row group.

The chunks are shuffled and dealt out to several queues, called lanes. Each lane shuffles its rows
within a sliding window, and the lanes take turns to give a row. A batch thus draws on many chunks,
yet only a window's worth of chunks is in memory at once, and each is read once. If 2, 4, ... or 64
ranks take the rows in turn, each rank has lanes of its own, and so reads chunks of its own.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.common.seeds import random_keys

SMALL_BYTES = 256 << 20
"""Data up to this size is held whole, and shuffled as loose files are."""
WINDOW_BYTES = 1 << 30
_MOST_WINDOW_BYTES = 4 << 30
_FEWEST_OPEN = 16
_MOST_LANES = 64


def window_bytes(chunk_bytes: float) -> float:
    """Large chunks need a larger window to be mixed at all."""
    return min(max(WINDOW_BYTES, _FEWEST_OPEN * chunk_bytes), _MOST_WINDOW_BYTES)


def windowed_order(chunks: Array, chunk_bytes: float, *seeds: int) -> Array:
    """A permutation of the rows, given each one's chunk and the mean size of a chunk."""
    count = len(chunks)
    distinct, chunks = np.unique(chunks, return_inverse=True)
    most_open = max(window_bytes(chunk_bytes) / chunk_bytes, 1)
    lanes = min(1 << int(np.log2(most_open)), _MOST_LANES)
    slack_rows = (most_open / lanes - 1) * count / max(len(distinct), 1)

    places = np.arange(count)
    chunk_keys = random_keys(np.arange(len(distinct)), *seeds, 0)[chunks]
    stream = np.lexsort((random_keys(places, *seeds, 1), chunk_keys))
    # The stream is cut into a stretch per lane. Lanes take their turns in bit-reversed order, so
    # that the lanes of any one rank are neighbours in the stream, and seldom share a chunk.
    turns = _bit_reversed(lanes)
    lengths = (count - turns + lanes - 1) // lanes
    lane = np.repeat(np.arange(lanes), lengths)
    step = places - np.repeat(np.cumsum(lengths) - lengths, lengths)
    jitter = random_keys(places, *seeds, 2) / 2.0**64 * slack_rows
    # Every other lane runs backwards, so two that share a chunk need it at the same time.
    when = np.where(lane % 2, -step, step) + jitter
    order = np.empty(count, np.int64)
    order[step * lanes + turns[lane]] = stream[np.lexsort((when, lane))]
    return order


def _bit_reversed(count: int) -> Array:
    """As in 0, 2, 1, 3. `count` is a power of two."""
    return np.arange(count).reshape((2,) * (count.bit_length() - 1)).T.ravel()
