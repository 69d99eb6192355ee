"""Decoding a rectangle of MCUs through the seek index.

A single Huffman decoder spends its time waiting for its own table look-ups. With the index, each
row of MCUs can be decoded by itself. So several decoders, called lanes, each take a row and work in
turns, and the processor overlaps their waits. That only helps if decoding a symbol causes no
branch. So a state machine says where each coefficient goes and which table comes next. Its state is
the block within the MCU and the position along the zigzag.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.huffman import (
    MAX_SKIP_LEAD,
    advance_of,
    drop_bits,
    length_of,
    look_up_long,
    peek,
    prepare_skips,
    top_bits,
    value_of,
)
from dctvision.jpeg.index import point_position, point_predictor
from dctvision.jpeg.state import (
    LOOKUP_BITS,
    MAX_LANES,
    PLACE_OF_ZIGZAG,
    SKIP_TABLES,
    STATES_PER_BLOCK,
    ZIGZAG,
)
from dctvision.jpeg.stream import after_restart, stream_of
from dctvision.native.jit import Record, kernel, small_kernel
from dctvision.native.vectors import get, put, rarely

_LAST_IN_ZIGZAG = np.argsort(ZIGZAG).reshape(8, 8)  # A rectangle's last is its far corner.
_MOST_WORTH_SKIPPING = 25
_TABLE, _PLACE, _NEXT_STATE, _MCU_STEP = range(4)  # Columns of `decoder.transitions`.
_POSITION, _STATE, _MCU, _END = range(4)  # Columns of `decoder.lanes`.
_Lane = tuple[np.uint64, int, int, int, int]  # The next bits, three of those columns, and a table.


@kernel
def prepare_transitions(decoder: Record) -> None:
    """Fill in the state machine.

    A state's row has four columns, so states are numbered in fours and index the table directly.
    """
    frame = decoder.frame
    transitions, blocks = decoder.transitions, frame.mcu_blocks
    for c in range(frame.components):
        for block in range(frame.first_block[c], _end_block(decoder, c)):
            first = block * STATES_PER_BLOCK
            for k in range(1, STATES_PER_BLOCK):
                at, ends = 4 * (first + k), k >= 64
                following = (block + 1) % blocks * STATES_PER_BLOCK if ends else first + k
                put(transitions, at + _TABLE, decoder.ac_slots[c] << LOOKUP_BITS)
                # An end-of-block symbol stores its zero in the last place, which is harmless.
                put(transitions, at + _PLACE, 64 * block + get(PLACE_OF_ZIGZAG, min(k, 64) - 1))
                put(transitions, at + _NEXT_STATE, 4 * following)
                put(transitions, at + _MCU_STEP, 64 * blocks if ends and following == 0 else 0)
            transitions[first, _TABLE] = decoder.dc_slots[c] << LOOKUP_BITS
    for first in range(0, blocks * STATES_PER_BLOCK, STATES_PER_BLOCK):
        next_table = transitions[transitions[first + 64, _NEXT_STATE] // 4, _TABLE]
        transitions[first + 64 : first + STATES_PER_BLOCK, _TABLE] = next_table


@kernel
def pass_over_detail(decoder: Record, c: int, rows: int, cols: int) -> None:
    """Decode only the low `rows` x `cols` frequencies of a component; the rest will be junk.

    Once a block's zigzag has passed the last frequency that is wanted, the remaining symbols need
    only be skipped. Those states get a table that skips several symbols in one look-up.
    """
    last = _LAST_IN_ZIGZAG[rows - 1, cols - 1]
    if decoder.seekable and last < _MOST_WORTH_SKIPPING:
        slot = decoder.ac_slots[c]
        prepare_skips(decoder, slot)
        for block in range(decoder.frame.first_block[c], _end_block(decoder, c)):
            for k in range(last + 1, 64 - MAX_SKIP_LEAD):
                at = 4 * (block * STATES_PER_BLOCK + k) + _TABLE
                put(decoder.transitions, at, SKIP_TABLES + (slot << LOOKUP_BITS))


@small_kernel
def _end_block(decoder: Record, c: int) -> int:
    frame = decoder.frame
    return int(frame.first_block[c] + frame.across[c] * frame.down[c])


@kernel
def band_layout(decoder: Record, cols: int) -> tuple[int, int]:
    """Where the first wanted MCU starts in a band of decoded rows, and the stride of the rows.

    Decoding starts at a seek point, so each row has a margin for the MCUs between that point and
    the first wanted one. A lane may overrun its row by one symbol. That lands in the first MCU of
    the next row's margin, which is never used.
    """
    mcu_size = 64 * decoder.frame.mcu_blocks
    return decoder.index_spacing * mcu_size, (decoder.index_spacing + cols) * mcu_size


@kernel
def decode_band(decoder: Record, band: Array, row: int, rows: int, col: int, cols: int) -> bool:
    """Decode a rectangle of MCUs. `band` needs room for its rows and one more margin."""
    stream, lanes, limit = stream_of(decoder), decoder.lanes, 8 * decoder.stream_bytes + 64
    started = active = 0
    while True:
        while active < MAX_LANES and started < rows:
            _start_lane(
                decoder, band, active, started, (row + started) * decoder.frame.mcu_cols + col, cols
            )
            started += 1
            active += 1
        if active == 0:
            break
        lane = _run_lanes(decoder, stream, band, active, limit)
        if lanes[lane, _POSITION] > limit:
            return False
        active -= 1
        for column in range(4):
            lanes[lane, column] = lanes[active, column]
    for band_row in range(rows):
        _sum_dc(decoder, band, band_row, (row + band_row) * decoder.frame.mcu_cols + col, cols)
    return True


@kernel
def _start_lane(decoder: Record, band: Array, lane: int, row: int, mcu: int, cols: int) -> None:
    origin, stride = band_layout(decoder, cols)
    start, mcu_size = origin + row * stride, 64 * decoder.frame.mcu_blocks
    for at in range(start, start + cols * mcu_size):
        put(band, at, 0)
    state = decoder.lanes[lane]
    state[_POSITION] = point_position(decoder, mcu // decoder.index_spacing)
    state[_STATE] = 0
    state[_MCU] = start - mcu % decoder.index_spacing * mcu_size
    state[_END] = start + cols * mcu_size


@kernel
def _run_lanes(decoder: Record, stream: Array, band: Array, active: int, limit: int) -> int:
    """Give each lane two symbols in turn, until one ends its row or the data. Return that one."""
    lanes = decoder.lanes
    while True:
        for at in range(0, 4 * active, 4):
            position, mcu = get(lanes, at + _POSITION), get(lanes, at + _MCU)
            if rarely(position > limit) or rarely(mcu >= get(lanes, at + _END)):
                return at // 4
            state = get(lanes, at + _STATE)
            table = get(decoder.transitions, state + _TABLE)
            lane = _decode_symbol(
                decoder, band, (peek(stream, position), position, state, mcu, table)
            )
            _, position, state, mcu, _ = _decode_symbol(decoder, band, lane)
            put(lanes, at + _POSITION, position)
            put(lanes, at + _STATE, state)
            put(lanes, at + _MCU, mcu)


@small_kernel
def _decode_symbol(decoder: Record, band: Array, lane: _Lane) -> _Lane:
    (word, position, state, mcu, table), transitions = lane, decoder.transitions
    entry = get(decoder.codes, table + top_bits(word, LOOKUP_BITS))
    if rarely(length_of(entry) == 0):
        entry = look_up_long(decoder, entry, word)
        if length_of(entry) == 0:  # In a checked scan, only a restart marker is not a code.
            resumed = after_restart(position)
            return drop_bits(word, resumed - position), resumed, state, mcu, table
    state += 4 * advance_of(entry)  # At most 63 + 80, or 56 + 87: within the block's states.
    put(band, mcu + get(transitions, state + _PLACE), value_of(entry, word))
    mcu += get(transitions, state + _MCU_STEP)
    # The table comes from this row, not the next state's, so that neither load waits for the other.
    following, table = get(transitions, state + _NEXT_STATE), get(transitions, state + _TABLE)
    return drop_bits(word, entry), position + length_of(entry), following, mcu, table


@kernel
def _sum_dc(decoder: Record, band: Array, row: int, mcu: int, cols: int) -> None:
    """Turn a row's DC differences into values."""
    frame = decoder.frame
    origin, stride = band_layout(decoder, cols)
    point, lead = divmod(mcu, decoder.index_spacing)
    interval, mcu_size = decoder.restart_interval, 64 * frame.mcu_blocks
    for c in range(frame.components):
        value = point_predictor(decoder, point, c)
        until_restart = -(mcu - lead) % interval if interval else -1
        first, end = 64 * frame.first_block[c], 64 * _end_block(decoder, c)
        for step in range(-lead, cols):
            if until_restart == 0:
                value, until_restart = 0, interval
            until_restart -= 1
            at = origin + row * stride + step * mcu_size
            for dc in range(at + first, at + end, 64):
                value += get(band, dc)
                put(band, dc, value)
