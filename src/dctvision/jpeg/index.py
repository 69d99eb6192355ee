"""The seek index, which lets decoding start in the middle of a JPEG that has one scan.

One image's index is called a record. It is a 64-bit checksum, followed by a seek point for every
`index_spacing` MCUs. A point is five 16-bit words: two for the bit position at which its MCU
starts, and three for the DC predictors there. The checksum covers the points and the whole file, so
a record is valid only for the very bytes that it was built from.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.header import ceil_div
from dctvision.jpeg.huffman import (
    END_OF_BLOCK,
    MAX_SKIP_LEAD,
    advance_of,
    drop_bits,
    length_of,
    look_up,
    peek,
    prepare_skips,
    top_bits,
    value_of,
)
from dctvision.jpeg.scouts import find_notes, notes_of, send_scouts
from dctvision.jpeg.state import LOOKUP_BITS
from dctvision.jpeg.status import Status
from dctvision.jpeg.stream import after_restart, check_end, damage_at, is_restart, stream_of
from dctvision.native.hashing import checksum
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.memory import copy, reserve
from dctvision.native.vectors import get, load_word, put, rarely

INDEX_SHARE = 0.044  # Of a file's bytes. The cache keeps the rest of its 5% for stale records.
LARGE_INDEX_SHARE = 0.015  # Of a large photo's, whose long rows need fewer points.
LARGE_PIXELS = 3_000_000
CACHE_OVERHEAD_BYTES = 16  # What the cache spends to find a record.
_CHECK_BYTES = 8
_POINT_BYTES = 10
_MAX_SPACING = 256
_BAD = 1 << 20


@small_kernel
def is_large(frame: Record) -> bool:
    return bool(frame.width * frame.height >= LARGE_PIXELS)


@kernel
def plan_index(decoder: Record, file_bytes: int) -> None:
    """Space the points as closely as the file's share of bytes allows."""
    mcus = decoder.frame.mcu_rows * decoder.frame.mcu_cols
    share = LARGE_INDEX_SHARE if is_large(decoder.frame) else INDEX_SHARE
    budget = int(file_bytes * share) - CACHE_OVERHEAD_BYTES - _CHECK_BYTES
    decoder.index_spacing = min(ceil_div(mcus, max(budget // _POINT_BYTES, 1)), _MAX_SPACING)
    decoder.index_bytes = _CHECK_BYTES + _POINT_BYTES * ceil_div(mcus, decoder.index_spacing)


@macro
def record_of(decoder: Record) -> Array:
    return reserve(decoder.index, decoder.index_bytes, np.uint8)


@macro
def _words_of(decoder: Record) -> Array:
    return reserve(decoder.index, decoder.index_bytes // 2, np.uint16)


@small_kernel
def _point_at(number: int) -> int:
    return (_CHECK_BYTES + _POINT_BYTES * number) // 2


@kernel
def point_position(decoder: Record, number: int) -> int:
    words, at = _words_of(decoder), _point_at(number)
    return int(get(words, at) | get(words, at + 1) << 16)


@kernel
def point_predictor(decoder: Record, number: int, component: int) -> int:
    return int(get(_words_of(decoder), _point_at(number) + 2 + component))


@kernel
def adopt_index(decoder: Record, stored: Array, file_hash: np.uint64) -> bool:
    """Take the record that starts `stored`, if it is whole and belongs to this file."""
    size = decoder.index_bytes
    if stored.size < size or checksum(stored[_CHECK_BYTES:size], file_hash) != load_word(stored, 0):
        return False
    copy(stored[:size], record_of(decoder))
    return True


@kernel
def seal_index(decoder: Record, file_hash: np.uint64) -> None:
    """Write the checksum that ties a new record to its file."""
    check = checksum(record_of(decoder)[_CHECK_BYTES:], file_hash)
    reserve(decoder.index, 1, np.uint64)[0] = check


@kernel
def build_index(decoder: Record) -> Status:
    """Parse the whole scan without storing a coefficient, noting where MCUs start."""
    frame = decoder.frame
    stream, words, limit = stream_of(decoder), _words_of(decoder), 8 * decoder.stream_bytes
    predictors, mcus = decoder.predictors, frame.mcu_rows * frame.mcu_cols
    for c in range(frame.components):
        prepare_skips(decoder, decoder.ac_slots[c])
    send_scouts(decoder)
    notes, predictors[:] = notes_of(decoder), 0
    position = next_point = points = scout = note = notes_end = 0
    next_restart = decoder.restart_interval or -1
    for mcu in range(mcus):
        if note + frame.mcu_blocks > notes_end:
            scout, note, notes_end = find_notes(decoder, notes, position, scout)
        is_noted = note + frame.mcu_blocks <= notes_end
        if mcu == next_restart:
            # Seeking spots a marker by its run of one-bits, so the padding must be ones too.
            if top_bits(peek(stream, position), 16) != 0xFFFF or not is_restart(decoder, position):
                return Status.NOT_SEEKABLE
            position = after_restart(position)
            predictors[:] = 0
            next_restart += decoder.restart_interval
        if mcu == next_point:
            at = _point_at(points)
            put(words, at, position)
            put(words, at + 1, position >> 16)
            for c in range(3):
                put(words, at + 2 + c, predictors[c])
            next_point += decoder.index_spacing
            points += 1
        for c in range(frame.components):
            for _ in range(get(frame.across, c) * get(frame.down, c)):
                position, k = _pass_dc(decoder, stream, position, c)
                if is_noted and k < _BAD:
                    position, note = get(notes, note), note + 1
                elif k < _BAD:
                    position, k = _pass_ac(decoder, stream, position, c)
                if rarely(position > limit or k >= _BAD or 64 < k <= END_OF_BLOCK - 1):
                    decoder.row = mcu // frame.mcu_cols
                    return damage_at(decoder, position, Status.BAD_CODE)
    return check_end(decoder, position, mcus)


@small_kernel
def _pass_dc(decoder: Record, stream: Array, position: int, c: int) -> tuple[int, int]:
    """Add a block's DC difference to its predictor. Return the next position, and `_BAD` or 0."""
    word = peek(stream, position)
    entry = look_up(decoder, get(decoder.dc_slots, c), word)
    put(decoder.predictors, c, get(decoder.predictors, c) + value_of(entry, word))
    return position + length_of(entry), _BAD if rarely(length_of(entry) == 0) else 0


@kernel
def _pass_ac(decoder: Record, stream: Array, position: int, c: int) -> tuple[int, int]:
    """Return the position after a block, and how far along the zigzag its symbols went."""
    word = peek(stream, position)  # At the top of the loop, at least 27 of its bits are valid.
    slot, k = get(decoder.ac_slots, c), 1
    skips = slot << LOOKUP_BITS
    while k < 64:
        # The next look-up uses the bits that were loaded before, so it does not wait for this load.
        fresh = peek(stream, position)
        skip = get(decoder.skips, skips + top_bits(word, LOOKUP_BITS))
        if k >= 64 - MAX_SKIP_LEAD or rarely(skip == 0):
            skip = look_up(decoder, slot, fresh) & 0xFFFF
            if rarely(length_of(skip) == 0):
                return position, _BAD
        position += length_of(skip)
        k += advance_of(skip)
        word = drop_bits(fresh, skip)
        if k < 64 - MAX_SKIP_LEAD and length_of(skip) <= 15:
            skip = get(decoder.skips, skips + top_bits(word, LOOKUP_BITS))
            position += length_of(skip)
            k += advance_of(skip)
            word = drop_bits(word, skip)
    return position, k
