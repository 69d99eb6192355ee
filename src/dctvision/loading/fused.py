"""Reading, planning and rendering, compiled into one call that needs no Python per image.

A slot is one image's place in a batch.
"""

import numba
import numpy as np
from numba import types

from dctvision.base.image_files import MAX_FILE_BYTES
from dctvision.common.arrays import Array
from dctvision.jpeg.decode import open_jpeg, padded_file_of
from dctvision.jpeg.header import is_grey_or_ycbcr, read_first_scan
from dctvision.jpeg.index import CACHE_OVERHEAD_BYTES, INDEX_SHARE, is_large, record_of
from dctvision.jpeg.state import DECODER, FILE_PADDING
from dctvision.jpeg.status import Status
from dctvision.native.files import read_at, read_file
from dctvision.native.jit import READ_ONLY_BYTES, Record, exported, kernel
from dctvision.native.memory import BUFFER, append, array_at, copy, reserve
from dctvision.native.vectors import get
from dctvision.transforms.canvas import CANVAS
from dctvision.transforms.plan import PLANS_TYPE, STEPS_TYPE, VIEWS_TYPE, plan_views
from dctvision.transforms.render import RESIZERS_TYPE, render_views, upright_size

WORKER = np.dtype(
    [
        ("decoder", DECODER),
        ("canvas", CANVAS),
        ("held_bytes", np.int64),  # The size of the decoder's file, or -1 if reading failed.
        ("stored_index", BUFFER),
        ("note", np.int64, 3),
        ("new_notes", BUFFER),  # Indexes built here, as `IndexCache.add` takes them.
        ("new_records", BUFFER),
        ("new_count", np.int64),
        ("new_bytes", np.int64),
    ],
    align=True,
)
_Index = tuple[Array, Array, int]  # An `IndexView`, with its records as an open file.


@kernel
def _read(decoder: Record, names: Array, name: int, offset: int, size: int) -> int:
    """Read the bytes that a row of `Extents.places` names. Return their size, or -1."""
    if size == 0 or size > MAX_FILE_BYTES:
        return -1
    if name < 0:  # `IN_MEMORY`
        copy(array_at(offset, size, np.uint8), padded_file_of(decoder, size))
        return size
    return read_file(names[name:], offset, size, decoder.file, MAX_FILE_BYTES, FILE_PADDING)


@kernel
def _is_large_jpeg(decoder: Record, size: int) -> bool:
    status = read_first_scan(decoder, padded_file_of(decoder, size)[:size])
    return status == Status.OK and is_large(decoder.frame)


@kernel
def _open(worker: Record, size: int, location: int, index: _Index) -> bool:
    """Open a plain JPEG with its stored index, or note the index that had to be built."""
    (locations, offsets, file), decoder = index, worker.decoder
    low, high = 0, locations.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if locations[middle] < location else (low, middle)
    offset = offsets[low] if low < locations.size and locations[low] == location else -1
    stored = reserve(worker.stored_index, int(INDEX_SHARE * size) + 1, np.uint8)
    stored = stored[: read_at(file, offset, stored) if offset >= 0 else 0]
    if open_jpeg(decoder, size, stored) != Status.OK or not is_grey_or_ycbcr(decoder):
        return False
    if decoder.index_is_new and decoder.index_bytes + CACHE_OVERHEAD_BYTES <= INDEX_SHARE * size:
        note = worker.note
        note[0], note[1], note[2] = location, decoder.index_bytes, offset
        append(worker.new_notes, 24 * worker.new_count, array_at(note.ctypes.data, 24, np.uint8))
        append(worker.new_records, worker.new_bytes, record_of(decoder))
        worker.new_count += 1
        worker.new_bytes += decoder.index_bytes
    return True


_INTEGERS, _TABLE = types.int64[::1], types.int64[:, ::1]


@exported(
    *(numba.from_dtype(WORKER), PLANS_TYPE, RESIZERS_TYPE),
    *(READ_ONLY_BYTES, _TABLE, _INTEGERS, types.uint64[::1], _TABLE),
    *(VIEWS_TYPE, STEPS_TYPE, _INTEGERS),
    *(types.Tuple((_INTEGERS, _INTEGERS, types.int64)), types.int64, types.int64, _INTEGERS),
)
def fill_slots(
    worker: Record,
    plans: Array,
    resizers: Array,
    names: Array,
    places: Array,
    locations: Array,
    keys: Array,
    outputs: Array,
    views: Array,
    steps: Array,
    kernels: Array,
    index: _Index,
    large_bytes: int,
    first_slot: int,
    stopped: Array,
) -> int:
    """Fill slots in turn. Return the first one that needs Python, or -1 once all are done.

    Args:
        locations: For each slot, a hash of where its image is, by which its index is found.
        outputs: (slot, view): the address to draw at.
        large_bytes: From this size of file on, large JPEGs are left to Python.
        stopped: One number, which another thread sets to end the work early.
    """
    decoder = worker.decoder
    for slot in range(first_slot, keys.size):
        if get(stopped, 0):
            break
        size = _read(decoder, names, places[slot, 0], places[slot, 1], places[slot, 2])
        worker.held_bytes = size
        if size < 0 or (size >= large_bytes and _is_large_jpeg(decoder, size)):
            return slot
        if not _open(worker, size, locations[slot], index):
            return slot
        width, height = upright_size(decoder.frame)
        plan_views(views, steps, keys[slot], width, height, plans)
        if not render_views(decoder, plans, kernels, outputs[slot], resizers, worker.canvas):
            return slot
    return -1
