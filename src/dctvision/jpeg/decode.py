"""The two steps of reading a JPEG: open and check it, then fetch rectangles of MCUs.

Fetching changes only scratch memory, so an open picture gives any number of regions.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.header import read_first_scan
from dctvision.jpeg.index import adopt_index, build_index, plan_index, point_position, seal_index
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
    """Open the `size` bytes in `decoder.file`, and check that all of them can be decoded.

    A `stored_index` that matches the bytes shows that they were checked before, which saves that.
    """
    padded = padded_file_of(decoder, size)
    padded[size], padded[size + 1] = 0xFF, 0xD9
    decoder.file_bytes = size
    decoder.seekable = decoder.index_is_new = False
    status = read_first_scan(decoder, padded[:size])
    if status != Status.OK:
        return status
    if not _is_one_scan(decoder):
        return decode_scans(decoder, padded)
    decoder.scan_start, file_hash = decoder.at, checksum(padded[:size], np.uint64(0))
    plan_index(decoder, size)
    if not adopt_index(decoder, stored_index, file_hash):
        status = unstuff(decoder, padded, padded.size)
        if status == Status.OK:
            status = build_index(decoder)
        decoder.at = decoder.scan_start
        if status == Status.NOT_SEEKABLE:
            return decode_scans(decoder, padded)
        if status != Status.OK:
            return status
        seal_index(decoder, file_hash)
        decoder.index_is_new = True
    decoder.seekable = True
    return Status.OK


@kernel
def _is_one_scan(decoder: Record) -> bool:
    frame = decoder.frame
    if decoder.progressive or frame.components > 3 or decoder.scan_size != frame.components:
        return False
    for c in range(frame.components):
        if decoder.scan_components[c] != c:
            return False
    return True


@kernel
def begin_region(decoder: Record, end_row: int, end_col: int) -> None:
    """Get ready to fetch any MCUs up to (end_row - 1, end_col - 1), with all frequencies."""
    if not decoder.seekable:
        return
    prepare_transitions(decoder)
    if not decoder.index_is_new:  # Otherwise the whole stream is there already.
        frame, size = decoder.frame, decoder.file_bytes
        point = ((end_row - 1) * frame.mcu_cols + end_col - 1) // decoder.index_spacing + 1
        is_last = point * decoder.index_spacing >= frame.mcu_rows * frame.mcu_cols
        needed = size if is_last else point_position(decoder, point) >> 3
        decoder.at = decoder.scan_start
        unstuff(decoder, padded_file_of(decoder, size), needed)


@macro
def fetch_mcus(decoder: Record, row: int, rows: int, col: int, cols: int) -> tuple[Array, int, int]:
    """Decode a rectangle of MCUs.

    Returns an array of coefficients, the place in it where the rectangle starts (-1 on failure),
    and the distance from one row of MCUs to the next.
    """
    frame = decoder.frame
    if decoder.seekable:
        origin, stride = band_layout(decoder, cols)
        mcus = reserve(decoder.coefficients, rows * stride + origin, np.int16)
        if not decode_band(decoder, mcus, row, rows, col, cols):
            origin = -1
    else:
        mcus, stride = coefficients_of(decoder), 64 * frame.mcu_blocks * frame.mcu_cols
        origin = row * stride + 64 * frame.mcu_blocks * col
    return mcus, origin, stride
