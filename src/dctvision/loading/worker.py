"""One thread's part in filling a batch: from file names to augmented tiles in one kernel call."""

from typing import NamedTuple

import numba
import numpy as np
import torch
from numba import types
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.base.image_files import MAX_FILE_BYTES
from dctvision.common.arrays import Array
from dctvision.dct.tiles import TILE_SHAPE, tile_grid
from dctvision.jpeg.decode import open_jpeg
from dctvision.jpeg.fallback import open_any
from dctvision.jpeg.header import is_grey_or_ycbcr
from dctvision.jpeg.index import CACHE_OVERHEAD_BYTES, INDEX_SHARE, record_of
from dctvision.jpeg.reader import READ_ONLY_BYTES, PathOrBytes
from dctvision.jpeg.state import DECODER, FILE_PADDING
from dctvision.jpeg.status import Status
from dctvision.loading.index_cache import NO_INDEX, IndexCache, IndexView
from dctvision.native.hashing import checksum
from dctvision.native.jit import Record, entry, kernel
from dctvision.native.memory import (
    BUFFER,
    Workspace,
    append,
    array_at,
    copy_of,
    read_file,
    take_number,
)
from dctvision.transforms.canvas import CANVAS
from dctvision.transforms.crop import CROP, Box, Crop
from dctvision.transforms.policy import STEP, Policy, apply_policy
from dctvision.transforms.resize import RESIZER, render

_WORKER = np.dtype(
    [
        ("decoder", DECODER),
        ("canvas", CANVAS),
        ("resizer", RESIZER),
        ("entry", np.int64, 3),
        ("new_entries", BUFFER),  # Indexes built here, as `IndexCache.add` takes them.
        ("new_records", BUFFER),
        ("new_count", np.int64),
        ("new_bytes", np.int64),
    ],
    align=True,
)


class Job(NamedTuple):
    """A batch to fill. Threads share it, and each takes the next free slot."""

    names: Array  # NUL-terminated paths, end to end.
    spans: Array  # (slot, 2): where the slot's path starts and ends.
    keys: Array  # The source of each slot's random draws.
    next_slot: Array
    tiles: Array  # (slot, rows, cols, 6, 8, 8)
    crop: Record
    steps: Array
    draws: int

    @staticmethod
    def for_one(size: int | tuple[int, int], crop: Record, policy: Policy) -> "Job":
        """A job of one slot, for `Worker.fill_slowly`."""
        tiles, unused = (
            np.empty((1, *tile_grid(size), *TILE_SHAPE), np.int16),
            np.zeros((1, 2), np.int64),
        )
        keys, recipe = np.zeros(1, np.uint64), (crop, policy.table(), policy.draws)
        return Job(NO_INDEX.records, unused, keys, unused[0], tiles, *recipe)


class Worker:
    """Scratch memory for one thread."""

    def __init__(self) -> None:
        self._workspace = Workspace(_WORKER)
        self._state = self._workspace.record

    @staticmethod
    def prepare() -> None:
        """Load or compile the kernel in the calling thread, where Ctrl-C can reach it."""
        _fill.load()

    def fill(self, job: Job, index: IndexCache | None) -> int:
        """Fill slots until none is left (-1), or one needs `fill_slowly` (its number)."""
        slot = _fill(self._state, *job, *(index.view if index else NO_INDEX), -1, 0)
        state = self._state
        if index and state["new_count"]:
            entries = copy_of(state["new_entries"], np.int64, 3 * state["new_count"])
            records = copy_of(state["new_records"], np.uint8, state["new_bytes"])
            index.add(entries.reshape(-1, 3), records)
        state["new_count"] = state["new_bytes"] = 0
        return int(slot)

    def open(self, source: PathOrBytes) -> int:
        """Open an image of any format, or say what is wrong with it. Returns its size in bytes."""
        return open_any(self._state["decoder"], source)

    def fill_slowly(self, job: Job, slot: int, file_bytes: int) -> None:
        """Fill one slot from the image that `open` left."""
        _fill(self._state, *job, *NO_INDEX, slot, file_bytes)

    @property
    def upright_size(self) -> tuple[int, int]:
        decoder = self._state["decoder"]
        size = int(decoder["width"]), int(decoder["height"])
        return size[::-1] if decoder["orientation"] >= 5 else size


def load_image(
    source: PathOrBytes, size: int | tuple[int, int] = 224, box: Box | None = None
) -> Tensor:
    """One image of any format as int16 tiles (rows, cols, 6, 8, 8).

    Args:
        source: A path, or a file's bytes.
        size: Of the result, in pixels: one side, or (height, width).
        box: (left, top, width, height) in the upright picture. By default, the centre crop.
    """
    job, worker = Job.for_one(size, Crop().record(False, box or (0, 0, 0, 0)), Policy()), Worker()
    file_bytes = worker.open(source)
    if box is not None:
        (left, top, w, h), (width, height) = box, worker.upright_size
        if not (0 <= left < left + w <= width + 1e-6 and 0 <= top < top + h <= height + 1e-6):
            raise InputError(f"The box {box} does not lie in a picture of {width}x{height}.")
    worker.fill_slowly(job, 0, file_bytes)
    return torch.from_numpy(job.tiles[0])


@kernel
def _open_path(worker: Record, path: Array, index: IndexView) -> int:
    """Open a plain JPEG, and note its index if that is new. Return its size, or -1."""
    hashes, offsets, records = index
    decoder = worker.decoder
    size = read_file(path, decoder.file, MAX_FILE_BYTES, FILE_PADDING)
    if size < 0:
        return -1
    name = np.int64(checksum(path, np.uint64(0)))
    low, high = 0, hashes.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if hashes[middle] < name else (low, middle)
    offset = offsets[low] if low < hashes.size and hashes[low] == name else -1
    stored = records[offset if 0 <= offset < records.size else records.size :]
    if open_jpeg(decoder, size, stored) != Status.OK or not is_grey_or_ycbcr(decoder):
        return -1
    if decoder.index_is_new and decoder.index_bytes + CACHE_OVERHEAD_BYTES <= INDEX_SHARE * size:
        entry = worker.entry
        entry[0], entry[1], entry[2] = name, decoder.index_bytes, offset
        append(worker.new_entries, 24 * worker.new_count, array_at(entry.ctypes.data, 24, np.uint8))
        append(worker.new_records, worker.new_bytes, record_of(decoder))
        worker.new_count += 1
        worker.new_bytes += decoder.index_bytes
    return size


_INTEGERS = types.int64[::1]
_JOB_TYPES = (
    *(READ_ONLY_BYTES, types.int64[:, ::1], types.uint64[::1], _INTEGERS),
    *(types.Array(types.int16, 6, "C"), numba.from_dtype(CROP), numba.from_dtype(STEP)[::1]),
    types.int64,
)
_INDEX_TYPES = (_INTEGERS, _INTEGERS, READ_ONLY_BYTES)


@entry(numba.from_dtype(_WORKER), *_JOB_TYPES, *_INDEX_TYPES, types.int64, types.int64)
def _fill(
    worker: Record,
    names: Array,
    spans: Array,
    keys: Array,
    next_slot: Array,
    tiles: Array,
    crop: Record,
    steps: Array,
    draws: int,
    hashes: Array,
    offsets: Array,
    records: Array,
    open_slot: int,
    file_bytes: int,
) -> int:
    """Given an `open_slot`, fill only that, from the open decoder. One entry compiles once."""
    canvas = worker.canvas
    while True:
        slot = open_slot if open_slot >= 0 else take_number(next_slot)
        if slot >= keys.size:
            return -1
        if open_slot < 0:
            path = names[spans[slot, 0] : spans[slot, 1]]
            file_bytes = _open_path(worker, path, (hashes, offsets, records))  # type: ignore[arg-type]
        canvas.address = tiles.ctypes.data + slot * tiles.strides[0]
        canvas.rows, canvas.cols = tiles.shape[1], tiles.shape[2]
        key = keys[slot]
        if file_bytes < 0 or not render(
            worker.resizer, worker.decoder, file_bytes, canvas, crop, key
        ):
            return slot
        apply_policy(canvas, steps, draws, key)
        if open_slot >= 0:
            return -1
