"""Finding where a scan's blocks end, from several places at once, to build its index sooner.

A single parser spends its time waiting for its own table look-ups. But a Huffman decoder that
starts at a wrong place soon falls into step with one that started at the right place. So several
decoders, the scouts, start at evenly spaced bytes and take turns, which lets the processor overlap
their waits. Each notes where its blocks seem to end. The true parser, in `index`, uses a scout's
notes only once it arrives at the very bit where that scout began an MCU, because from there on both
would do the same.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.huffman import (
    END_OF_BLOCK,
    MAX_SKIP_LEAD,
    advance_of,
    length_of,
    look_up_long,
    peek,
    top_bits,
)
from dctvision.jpeg.state import LOOKUP_BITS, MAX_LANES, SKIP_TABLES, STATES_PER_BLOCK
from dctvision.jpeg.stream import after_restart, stream_of
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.memory import reserve
from dctvision.native.vectors import get, put, rarely

_TABLE, _NEXT_STATE, _ENDS_BLOCK = 0, 2, 3  # Columns of `decoder.transitions`.
# Columns of `decoder.scouts`. The last three are places in the notes.
_POSITION, _STATE, _END, _LAST_ERROR, _NOTE, _FIRST_NOTE, _NOTES_END = range(7)
_COLUMNS = 8
_NO_CODES = SKIP_TABLES  # The skips of a DC table are never built, so every look-up there fails.
_LEAST_BYTES = 4096  # In a shorter scan, falling into step would cost more than it saves.
_TAIL_BITS = 128  # The true parser reads these itself, since padding is not a code.


@small_kernel
def _room(decoder: Record) -> int:
    """How many notes a scout may take. If that is too few, the true parser does the rest."""
    frame = decoder.frame
    return int(frame.mcu_rows * frame.mcu_cols * frame.mcu_blocks // 3 + 16)


@macro
def notes_of(decoder: Record) -> Array:
    """For each scout, the bit where it started, and then the end of each block that it saw."""
    return reserve(decoder.notes, MAX_LANES * _room(decoder), np.uint32)


@kernel
def send_scouts(decoder: Record) -> None:
    stream, notes, scouts = stream_of(decoder), notes_of(decoder), decoder.scouts
    share = decoder.stream_bytes // MAX_LANES if decoder.stream_bytes >= _LEAST_BYTES else 0
    for number in range(MAX_LANES):
        scout, start, first = scouts[number], 8 * share * number, number * _room(decoder)
        scout[_POSITION], scout[_STATE], scout[_LAST_ERROR] = start, 0, -1
        scout[_END] = min(start + 8 * share, 8 * decoder.stream_bytes - _TAIL_BITS)
        scout[_FIRST_NOTE], scout[_NOTE] = first, first + 1
        scout[_NOTES_END] = first + _room(decoder) - 1
        notes[first] = start
    if share:
        _prepare_transitions(decoder)
        _run(decoder, stream, notes)


@kernel
def _prepare_transitions(decoder: Record) -> None:
    """Fill in the scouts' state machine, whose states are numbered as in `seek`."""
    frame, transitions = decoder.frame, decoder.transitions
    for c in range(frame.components):
        end = frame.first_block[c] + frame.across[c] * frame.down[c]
        for block in range(frame.first_block[c], end):
            first, own_table = block * STATES_PER_BLOCK, decoder.ac_slots[c] << LOOKUP_BITS
            following = 4 * ((block + 1) % frame.mcu_blocks) * STATES_PER_BLOCK
            for k in range(STATES_PER_BLOCK):
                at, ends = 4 * (first + k), k == 64 or k >= END_OF_BLOCK
                table = own_table + SKIP_TABLES * (k < 64 - MAX_SKIP_LEAD) if k < 64 else _NO_CODES
                put(transitions, at + _TABLE, table if k else decoder.dc_slots[c] << LOOKUP_BITS)
                put(transitions, at + _NEXT_STATE, following if ends else at)
                put(transitions, at + _ENDS_BLOCK, ends)


@kernel
def _run(decoder: Record, stream: Array, notes: Array) -> None:
    """Give each scout one look-up a turn. That is a fifth faster than two, which clog the CPU."""
    scouts, is_busy = decoder.scouts, True
    while is_busy:
        is_busy = False
        for at in range(0, MAX_LANES * _COLUMNS, _COLUMNS):
            position, note = get(scouts, at + _POSITION), get(scouts, at + _NOTE)
            if rarely(position >= get(scouts, at + _END) or note >= get(scouts, at + _NOTES_END)):
                continue
            position, state = _step(decoder, at, peek(stream, position), position)
            put(notes, note, position)
            put(scouts, at + _POSITION, position)
            put(scouts, at + _STATE, get(decoder.transitions, state + _NEXT_STATE))
            put(scouts, at + _NOTE, note + get(decoder.transitions, state + _ENDS_BLOCK))
            is_busy = True


@small_kernel
def _step(decoder: Record, at: int, word: np.uint64, position: int) -> tuple[int, int]:
    """Pass over the symbols of one look-up. Return the new position, and the state reached."""
    state = get(decoder.scouts, at + _STATE)
    entry = get(
        decoder.codes, get(decoder.transitions, state + _TABLE) + top_bits(word, LOOKUP_BITS)
    )
    if rarely(length_of(entry) == 0):
        entry = look_up_long(decoder, entry, word)
        if length_of(entry) == 0:
            if state == 0 and top_bits(word, 16) == 0xFFFF:
                return after_restart(position), state
            # Out of step, or the file is damaged. Give up this block, and go on a bit later.
            put(decoder.scouts, at + _LAST_ERROR, position)
            return position + 1, state - state % (4 * STATES_PER_BLOCK) + 4 * END_OF_BLOCK
    # At most 63 + 80, or 56 + 87: within the block's states.
    return position + length_of(entry), state + 4 * advance_of(entry)


@small_kernel
def find_notes(decoder: Record, notes: Array, position: int, number: int) -> tuple[int, int, int]:
    """Look for a scout that began an MCU at `position`, and met no error from there on.

    Positions must rise from call to call. Returns the first scout that may yet be of use, and the
    range of its notes that give the ends of the following blocks, which is empty if there is none.
    """
    scouts, blocks = decoder.scouts, decoder.frame.mcu_blocks
    while number < MAX_LANES:
        at = number * _COLUMNS
        note, end = get(scouts, at + _FIRST_NOTE), get(scouts, at + _NOTE)
        while note < end and get(notes, note) < position:
            note += blocks
        put(scouts, at + _FIRST_NOTE, note)
        if note < end:
            is_sure = get(notes, note) == position and position > get(scouts, at + _LAST_ERROR)
            return number, note + 1, end if is_sure else note + 1
        number += 1
    return number, 0, 0
