"""The two steps of reading a JPEG: open and check it, then fetch rectangles of MCUs."""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.header import read_first_scan
from dctvision.jpeg.index import adopt_index, build_index, entry_position, plan_index, seal_index
from dctvision.jpeg.scans import coefficients_of, decode_scans
from dctvision.jpeg.seek import band_layout, decode_band, prepare_transitions
from dctvision.jpeg.state import FILE_PADDING
from dctvision.jpeg.status import Status
from dctvision.jpeg.stream import unstuff
from dctvision.native.hashing import checksum
from dctvision.native.jit import Record, kernel, macro
from dctvision.native.memory import reserve


@macro
def padded_file_of(decoder: Record, size: int) -> Array:
    return reserve(decoder.file, size + FILE_PADDING, np.uint8)


@kernel
def open_jpeg(decoder: Record, size: int, stored_index: Array) -> Status:
    """Check all of the `size` bytes in `decoder.file`, or find in the index that we once did."""
    padded = padded_file_of(decoder, size)
    padded[size], padded[size + 1] = 0xFF, 0xD9
    decoder.seekable = decoder.index_is_new = False
    status = read_first_scan(decoder, padded[:size])
    if status != Status.OK:
        return status
    if not _is_one_scan(decoder):
        return decode_scans(decoder, padded)
    scan_start, file_hash = decoder.at, checksum(padded[:size], np.uint64(0))
    plan_index(decoder, size)
    if not adopt_index(decoder, stored_index, file_hash):
        status = unstuff(decoder, padded, padded.size)
        if status == Status.OK:
            status = build_index(decoder)
        decoder.at = scan_start
        if status == Status.NOT_SEEKABLE:
            return decode_scans(decoder, padded)
        if status != Status.OK:
            return status
        seal_index(decoder, file_hash)
        decoder.index_is_new = True
    prepare_transitions(decoder)
    decoder.seekable = True
    return Status.OK


@kernel
def _is_one_scan(decoder: Record) -> bool:
    if decoder.progressive or decoder.components > 3 or decoder.scan_size != decoder.components:
        return False
    for c in range(decoder.components):
        if decoder.scan_components[c] != c:
            return False
    return True


@kernel
def prepare_rows(decoder: Record, size: int, end_row: int, end_col: int) -> None:
    """Make the data ready for every MCU before (end_row - 1, end_col)."""
    if decoder.seekable and not decoder.index_is_new:
        entry = ((end_row - 1) * decoder.mcu_cols + end_col - 1) // decoder.index_spacing + 1
        is_last = entry * decoder.index_spacing >= decoder.mcu_rows * decoder.mcu_cols
        needed = size if is_last else entry_position(decoder, entry) >> 3
        unstuff(decoder, padded_file_of(decoder, size), needed)


@macro
def fetch_mcus(decoder: Record, row: int, rows: int, col: int, cols: int) -> tuple[Array, int, int]:
    """Return coefficients, where the rectangle starts in them (-1 on failure), and its stride."""
    if decoder.seekable:
        origin, stride = band_layout(decoder, cols)
        mcus = reserve(decoder.coefficients, rows * stride + origin, np.int16)
        if not decode_band(decoder, mcus, row, rows, col, cols):
            origin = -1
    else:
        mcus, stride = coefficients_of(decoder), 64 * decoder.mcu_blocks * decoder.mcu_cols
        origin = row * stride + 64 * decoder.mcu_blocks * col
    return mcus, origin, stride
