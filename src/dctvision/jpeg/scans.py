"""Decoding every scan of a file into memory: progressive and multi-scan files (T.81, Annex G).

A progressive scan carries one band, which is a range of places in the zigzag. It either gives the
high bits of those coefficients or refines them by one more bit. An ordinary (sequential) scan is
treated as the special case that gives every bit of all 64.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.header import ceil_div, read_next_scan
from dctvision.jpeg.huffman import (
    END_OF_BLOCK,
    advance_of,
    drop_bits,
    length_of,
    look_up,
    peek,
    top_bits,
    value_of,
)
from dctvision.jpeg.state import FILE_PADDING, PLACE_OF_ZIGZAG
from dctvision.jpeg.status import MAX_HELD_PIXELS, MAX_SCANS, Status
from dctvision.jpeg.stream import (
    check_end,
    damage_at,
    pass_restart,
    stream_of,
    unstuff,
)
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.memory import reserve
from dctvision.native.vectors import get, lowest_bit, put, rarely

_FAILED = -1  # In place of the number of blocks that an end-of-block run still covers.


@macro
def coefficients_of(decoder: Record) -> Array:
    frame = decoder.frame
    blocks = frame.mcu_rows * frame.mcu_cols * frame.mcu_blocks
    return reserve(decoder.coefficients, 64 * blocks, np.int16)


@macro
def _nonzero_of(decoder: Record) -> Array:
    """For each block, a bit for each zigzag position that is not zero."""
    frame = decoder.frame
    blocks = frame.mcu_rows * frame.mcu_cols * frame.mcu_blocks
    return reserve(decoder.nonzero, blocks, np.int64)


@kernel
def decode_scans(decoder: Record, padded_file: Array) -> Status:
    """Decode the scan whose header was just read, and all that follow."""
    frame = decoder.frame
    data = padded_file[:-FILE_PADDING]
    if frame.width * frame.height > MAX_HELD_PIXELS:
        return Status.TOO_LARGE_TO_HOLD
    if frame.mcu_rows * frame.mcu_cols > 8 * data.size:  # An MCU takes a bit at least.
        return Status.CUT_DATA
    coefficients_of(decoder)[:] = 0
    _nonzero_of(decoder)[:] = 0
    decoder.precision_left[:] = -1
    for _ in range(MAX_SCANS):
        status = _note_progress(decoder)
        if status == Status.OK:
            status = unstuff(decoder, padded_file, padded_file.size)
        if status == Status.OK:
            status = _decode_scan(decoder)
        if status != Status.OK or _is_complete(decoder):
            return status
        status = read_next_scan(decoder, data)
        if status == Status.END_OF_IMAGE:  # An encoder may leave detail out, but not a component.
            for c in range(frame.components):
                if decoder.precision_left[c, 0] < 0:
                    return Status.MISSING_SCANS
            return Status.OK
        if status != Status.OK:
            return Status.MISSING_SCANS if status == Status.CUT_HEADER else status
    return Status.TOO_MANY_SCANS


@kernel
def _note_progress(decoder: Record) -> Status:
    """Check that this scan continues where earlier ones stopped (G.1.1.1.2)."""
    expected = decoder.previous_shift or -1
    if decoder.previous_shift and decoder.shift != decoder.previous_shift - 1:
        return Status.BAD_SEGMENT
    for place in range(decoder.scan_size):
        left = decoder.precision_left[decoder.scan_components[place]]
        for k in range(decoder.band_start, decoder.band_end + 1):
            if left[k] != expected:
                return Status.BAD_SEGMENT
            left[k] = decoder.shift
    return Status.OK


@kernel
def _is_complete(decoder: Record) -> bool:
    for at in range(64 * decoder.frame.components):
        if get(decoder.precision_left, at) != 0:
            return False
    return True


@kernel
def _decode_scan(decoder: Record) -> Status:
    frame = decoder.frame
    stream, limit = stream_of(decoder), 8 * decoder.stream_bytes
    coefficients, nonzero = coefficients_of(decoder), _nonzero_of(decoder)
    rows, cols, across, down = frame.mcu_rows, frame.mcu_cols, 1, 1
    alone = decoder.scan_size == 1
    if alone:  # The unit is then one block, and only blocks that touch the picture are coded.
        c = decoder.scan_components[0]
        across, down = frame.across[c], frame.down[c]
        rows = ceil_div(frame.height * down, 8 * frame.max_down)
        cols = ceil_div(frame.width * across, 8 * frame.max_across)
    decoder.predictors[:] = 0
    position = ended = 0
    until_restart = decoder.restart_interval or -1
    for row in range(rows):
        decoder.row = row // down
        mcu = decoder.row * frame.mcu_cols * frame.mcu_blocks + row % down * across
        inside = 0
        for _ in range(cols):
            if until_restart == 0:
                resumed = pass_restart(decoder, position)
                if resumed < 0:
                    return damage_at(decoder, position, Status.BAD_RESTART)
                position, ended, until_restart = resumed, 0, decoder.restart_interval
                decoder.predictors[:] = 0
            until_restart -= 1
            for place in range(decoder.scan_size):
                c = get(decoder.scan_components, place)
                first = mcu + inside + get(frame.first_block, c)
                count = 1 if alone else get(frame.across, c) * get(frame.down, c)
                for block in range(first, first + count):
                    position, ended = _decode_block(
                        decoder, stream, position, ended, c, coefficients, nonzero, block
                    )
                    if rarely(ended == _FAILED or position > limit):
                        return damage_at(decoder, position, Status.BAD_CODE)
            inside += 1
            if inside == across:
                mcu, inside = mcu + frame.mcu_blocks, 0
    return check_end(decoder, position, rows * cols)


@small_kernel
def _decode_block(
    decoder: Record,
    stream: Array,
    position: int,
    ended: int,
    c: int,
    coefficients: Array,
    nonzero: Array,
    block: int,
) -> tuple[int, int]:
    """Return the new position, and how many more blocks an end-of-block run covers."""
    if decoder.band_start == 0:
        word, dc = peek(stream, position), 64 * block
        if decoder.previous_shift:
            put(coefficients, dc, get(coefficients, dc) | top_bits(word, 1) << decoder.shift)
            return position + 1, 0
        entry = look_up(decoder, get(decoder.dc_slots, c), word)
        if rarely(length_of(entry) == 0):
            return position, _FAILED
        put(decoder.predictors, c, get(decoder.predictors, c) + value_of(entry, word))
        put(coefficients, dc, get(decoder.predictors, c) << decoder.shift)
        position += length_of(entry)
    slot = get(decoder.ac_slots, c)
    if decoder.previous_shift:
        return _refine_ac(decoder, stream, position, ended, slot, coefficients, nonzero, block)
    if ended:
        return position, ended - 1
    k, end, shift = max(decoder.band_start, 1), decoder.band_end + 1, decoder.shift
    mask = get(nonzero, block)
    word = peek(stream, position)
    while k < end:
        entry = look_up(decoder, slot, word)
        word = peek(stream, position)  # Loaded beside the look-up, not before it.
        value = value_of(entry, word)
        word = drop_bits(word, entry)
        position += length_of(entry)
        k += advance_of(entry)
        if k > end or rarely(length_of(entry) == 0):
            ended = max(value - 1, 0) if advance_of(entry) == END_OF_BLOCK else _FAILED
            break
        put(coefficients, 64 * block + get(PLACE_OF_ZIGZAG, k - 1), value << shift)
        mask |= int(value != 0) << k - 1
    put(nonzero, block, mask)
    return position, ended


@small_kernel
def _refine_ac(
    decoder: Record,
    stream: Array,
    position: int,
    ended: int,
    slot: int,
    coefficients: Array,
    nonzero: Array,
    block: int,
) -> tuple[int, int]:
    """Read one more bit of each coefficient in the band (G.1.2.3).

    Bit masks tell which coefficients are zero so far, which saves walking through the block.
    """
    band = -1 << decoder.band_start & ~(-2 << decoder.band_end)
    mask, step = get(nonzero, block), 1 << decoder.shift
    known, zeros = mask & band, ~mask & band
    while not ended and known | zeros:
        word = peek(stream, position)
        entry = look_up(decoder, slot, word)
        value = value_of(entry, word)
        position += length_of(entry)
        if advance_of(entry) == END_OF_BLOCK:
            ended = value
            break
        for _ in range(advance_of(entry) - 1):  # A run counts only coefficients that are zero.
            zeros &= zeros - 1
        if rarely(zeros == 0 or length_of(entry) == 0 or abs(value) > 1):
            return position, _FAILED
        k = lowest_bit(zeros)
        zeros &= zeros - 1
        position = _correct(stream, position, known & ~(-1 << k), coefficients, block, step)
        known &= -1 << k
        put(coefficients, 64 * block + get(PLACE_OF_ZIGZAG, k), value * step)
        mask |= (value & 1) << k
    put(nonzero, block, mask)
    return _correct(stream, position, known, coefficients, block, step), max(ended - 1, 0)


@small_kernel
def _correct(
    stream: Array, position: int, places: int, coefficients: Array, block: int, step: int
) -> int:
    """Read a bit for each coefficient in `places`; a one moves it a step away from zero."""
    while places:
        at = 64 * block + get(PLACE_OF_ZIGZAG, lowest_bit(places))
        value, bit = get(coefficients, at), get(stream, position >> 3) >> (~position & 7) & 1
        put(coefficients, at, value + bit * (step if value > 0 else -step))
        places &= places - 1
        position += 1
    return position
