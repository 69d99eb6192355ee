"""A scan's compressed data, copied without the escapes that the file adds to it.

In the file, a zero is stuffed in after every data byte of 0xFF, to tell it from a marker. Without
those zeros, a place in the scan is just a bit position. Some files have restart markers at regular
intervals, where decoding starts afresh. Each becomes sixteen one-bits, with which no code can
begin.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.huffman import peek, top_bits
from dctvision.jpeg.status import Status
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.memory import reserve
from dctvision.native.vectors import find_ff, get, load, lowest_bit, put

_STEP = 32
_PADDING = 320  # One worst-case block (64 symbols of 30 bits), its corrections and a wide load.
_RST0 = 0xD0
_FEW_BYTES = 16


@macro
def stream_of(decoder: Record) -> Array:
    """The scan's data and padding. Decoders check their position at least once a block."""
    return reserve(decoder.stream, decoder.stream_bytes + _PADDING, np.uint8)


@kernel
def unstuff(decoder: Record, padded_file: Array, max_bytes: int) -> Status:
    """Copy the scan that starts at `decoder.at`, stopping soon after `max_bytes`.

    The end marker that pads every file stops the loop before a load can pass the padding.
    """
    at, size, restarts = decoder.at, 0, 0
    stream = reserve(decoder.stream, padded_file.size - at + _PADDING, np.uint8)
    status = Status.OK
    while size <= max_bytes:
        chunk = load(padded_file, at, _STEP)
        put(stream, size, chunk)
        found = find_ff(chunk)
        if found == 0:  # As a branch, it lets the next load start before this one is examined.
            at += _STEP
            size += _STEP
            continue
        at += lowest_bit(found)
        size += lowest_bit(found)
        marker = get(padded_file, at + 1)
        if marker == 0:
            at += 2
            size += 1
        elif marker == 0xFF:
            at += 1
        elif marker & 0xF8 == _RST0 and decoder.restart_interval:
            if marker != _RST0 + restarts % 8:
                status = Status.BAD_RESTART
            put(stream, size + 1, 0xFF)
            restarts += 1
            at += 2
            size += 2
        else:
            break
    for pad in range(size, size + _PADDING):
        put(stream, pad, 0)
    decoder.at, decoder.stream_bytes, decoder.restarts = at, size, restarts
    return status


@small_kernel
def after_restart(position: int) -> int:
    return (position + 7 & ~7) + 16


@kernel
def is_restart(decoder: Record, position: int) -> bool:
    """Whether a restart marker stands at the next byte boundary."""
    if after_restart(position) > 8 * decoder.stream_bytes:
        return False
    return top_bits(peek(stream_of(decoder), after_restart(position) - 16), 16) == 0xFFFF


@kernel
def pass_restart(decoder: Record, position: int) -> int:
    """The position after the restart marker that is due, past any surplus bytes; or -1."""
    marker = position
    while not is_restart(decoder, marker):
        if marker > 8 * decoder.stream_bytes or not _is_padded(decoder, position):
            return -1
        decoder.surplus_bytes += 1
        marker += 8
    return after_restart(marker)


@kernel
def _is_padded(decoder: Record, position: int) -> bool:
    """Whether the rest of this byte is all ones, as F.1.2.3 asks, or all zeros.

    Webcams leave surplus bytes before markers. A decoder that lost its place in a damaged file
    also ends with bytes left over, but seldom just before such padding.
    """
    mask = (1 << (-position & 7)) - 1
    return get(stream_of(decoder), position >> 3) & mask in (0, mask)


@kernel
def damage_at(decoder: Record, position: int, otherwise: Status) -> Status:
    """The status for a failure. Within a symbol of the end, it means that the file is cut short."""
    return Status.CUT_DATA if position + 32 > 8 * decoder.stream_bytes else otherwise


@kernel
def check_end(decoder: Record, position: int, units: int) -> Status:
    """After the last block, the data must end too, but for surplus bytes."""
    interval = decoder.restart_interval
    needed = (units - 1) // interval if interval else 0
    if not needed <= decoder.restarts <= needed + 1:  # Some encoders close with a marker.
        return Status.BAD_RESTART
    stream, surplus = stream_of(decoder), 0
    for at in range(position + 7 >> 3, decoder.stream_bytes):
        surplus += get(stream, at) != 0
    decoder.surplus_bytes += max(surplus - 2 * (decoder.restarts - needed), 0)
    is_lost = surplus > _FEW_BYTES and not _is_padded(decoder, position)
    return Status.SURPLUS_DATA if is_lost else Status.OK
