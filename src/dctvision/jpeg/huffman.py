"""Huffman codes (T.81, Annexes C and F) as look-up tables.

A symbol in the file is a Huffman code, which gives a run of zeros to skip, followed by the bits of
a coefficient's value. The next bits of the file index a table, and the 32-bit entry that is found
there describes the whole symbol:

    bits 0-7     bits consumed, by code and value together; 0 sends the reader to a second table
    bits 8-15    how far the symbol moves along the zigzag; `END_OF_BLOCK` ends the block
    bits 16-31   a bias: consumed bits + bias = the signed value, modulo 2**16

The index includes the value's first bit, which is its sign, so no branch or mask is needed. Each of
a file's tables has a numbered slot: 0 to 3 for DC, and 4 to 7 for AC.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.state import LONG_BITS, LONG_ENTRIES, LONG_TABLES, LOOKUP_BITS, SKIP_TABLES
from dctvision.native.hashing import checksum
from dctvision.native.jit import Record, int64, kernel, small_kernel
from dctvision.native.vectors import get, load_word, put, rarely, swap_bytes

END_OF_BLOCK = 80  # More than any run can reach (63 + 16), so the two cannot be confused.
MAX_SKIP_BITS = 15
MAX_SKIP_LEAD = 7  # How far the symbols before the last one of a skip may move.
_MAX_VALUE_BITS = 12  # 8-bit files need 11. With 16 of code, two symbols fit one `peek`.


def _standard_spec(counts: str, first_symbols: str, is_ac: bool) -> list[int]:
    """Tables K.3 to K.6 list their short codes, then all other symbols in rising order."""
    symbols = list(bytes.fromhex(first_symbols))
    every = [16 * run + size for run in range(16) for size in range(1, 11)] if is_ac else range(12)
    spec = [*bytes.fromhex(counts), *symbols, *(s for s in every if s not in symbols)]
    return spec + [0] * (272 - len(spec))


_STANDARD_SPECS = np.array(  # For files that omit their tables, such as Motion JPEG frames.
    [
        _standard_spec("00010501010101010100000000000000", "", is_ac=False),
        _standard_spec("00030101010101010101010000000000", "", is_ac=False),
        _standard_spec(
            "0002010303020403050504040000017d",
            "01020300041105122131410613516107227114328191a1082342b1c11552d1f02433627282",
            is_ac=True,
        ),
        _standard_spec(
            "00020102040403040705040400010277",
            "000102031104052131061241510761711322328108144291a1b1c109233352f0156272d1"
            "0a162434e125f1",
            is_ac=True,
        ),
    ],
    np.uint8,
)


@small_kernel
def peek(stream: Array, position: int) -> np.uint64:
    """At least 57 bits from a bit position, in the high end of a word."""
    return swap_bytes(load_word(stream, position >> 3)) << np.uint64(position & 7)


@small_kernel
def top_bits(word: np.uint64, count: int) -> int:
    """The first `count` bits, for a count from 1 to 63."""
    return int(int64(word >> np.uint64(-count & 63)))


@small_kernel
def drop_bits(word: np.uint64, count: int) -> np.uint64:
    return word << np.uint64(count & 63)


@small_kernel
def look_up_long(decoder: Record, entry: int, word: np.uint64) -> int:
    """Look up a long code in the second table. The entry has length 0 if no code matches."""
    rest = top_bits(drop_bits(word, LOOKUP_BITS), LONG_BITS)
    return int(get(decoder.codes, LONG_TABLES + (entry >> 16 << LONG_BITS) + rest))


@small_kernel
def look_up(decoder: Record, slot: int, word: np.uint64) -> int:
    """The entry for the symbol that starts `word`."""
    entry = get(decoder.codes, (slot << LOOKUP_BITS) + top_bits(word, LOOKUP_BITS))
    return look_up_long(decoder, entry, word) if rarely(length_of(entry) == 0) else entry


@small_kernel
def length_of(entry: int) -> int:
    return entry & 255


@small_kernel
def advance_of(entry: int) -> int:
    return entry >> 8 & 255


@small_kernel
def value_of(entry: int, word: np.uint64) -> int:
    """The coefficient; for a progressive end-of-block symbol, the number of blocks it ends."""
    return int(np.int16(top_bits(word, entry) + (entry >> 16)))


@kernel
def prepare_table(decoder: Record, slot: int) -> bool:
    """Build the look-up table for `slot`, unless it already holds that very table."""
    spec = decoder.huffman_specs[slot]
    if not decoder.huffman_defined >> slot & 1:
        if slot & 2:
            return False
        for k in range(spec.size):
            spec[k] = _STANDARD_SPECS[slot // 4 * 2 + slot % 2, k]
    size = 16
    for length in range(16):
        size += spec[length]
    identity = checksum(spec[:size], np.uint64(decoder.progressive))
    if decoder.built_codes[slot] != identity:
        decoder.built_codes[slot] = 0
        if not _build_codes(decoder, slot):
            return False
        decoder.built_codes[slot] = identity
    return True


@small_kernel
def _fill(table: Array, start: int, count: int, value: int) -> None:
    for at in range(start, start + count):
        put(table, at, value)


@kernel
def _build_codes(decoder: Record, slot: int) -> bool:
    spec, codes, first = decoder.huffman_specs[slot], decoder.codes, slot << LOOKUP_BITS
    # Second-level table 0 is never written, so an entry of all zeros means "no such code".
    _fill(codes, first, 1 << LOOKUP_BITS, 0)
    long_table = slot * (LONG_ENTRIES >> LONG_BITS)
    code, at = 0, 16
    for length in range(1, 17):
        if code + spec[length - 1] >= 1 << length:  # Too many codes; all ones is reserved.
            return False
        for _ in range(spec[length - 1]):
            negative, positive = _entries(decoder, slot, int64(spec[at]), code, length)
            start, half = code << 17 - length, 1 << 16 - length  # Among all 17-bit prefixes.
            prefix = first + (start >> LONG_BITS)
            if length < LOOKUP_BITS:
                start, half = prefix, half >> LONG_BITS
                _fill(decoder.code_lengths, start, 2 * half, length)
            else:
                if codes[prefix] == 0:  # At most once a symbol, which `LONG_ENTRIES` allows for.
                    long_table += 1
                    codes[prefix] = long_table << 16
                    _fill(codes, LONG_TABLES + (long_table << LONG_BITS), 1 << LONG_BITS, 0)
                start = LONG_TABLES + (long_table << LONG_BITS) + start % (1 << LONG_BITS)
            _fill(codes, start, half, negative)
            _fill(codes, start + half, half, positive)
            code += 1
            at += 1
        code <<= 1
    return True


@small_kernel
def _entries(decoder: Record, slot: int, symbol: int, code: int, length: int) -> tuple[int, int]:
    """The entries for a code followed by a 0, and by a 1 (F.2.2.1 and G.1.2.2)."""
    run, size = (symbol >> 4, symbol & 15) if slot >= 4 else (0, symbol)
    if size > _MAX_VALUE_BITS:
        return 0, 0
    advance, if_zero, if_one = run + 1, 1 - (1 << size), 0
    if slot >= 4 and size == 0 and run < 15:
        advance = END_OF_BLOCK
        if decoder.progressive:
            size, if_zero, if_one = run, 1 << run, 1 << run
    common, base = length + size | advance << 8, -(code << size)
    return common | (base + if_zero & 0xFFFF) << 16, common | (base + if_one & 0xFFFF) << 16


@kernel
def prepare_skips(decoder: Record, slot: int) -> None:
    """Build a table that skips as many AC symbols as fit in the bits of one look-up.

    Its entries give the bits consumed and the advance along the zigzag, summed over those symbols,
    or 0 if no symbol fits. A copy in `codes` has the ordinary entry in place of 0, so that a
    decoder can use it like any other table.
    """
    if decoder.built_skips[slot] == decoder.built_codes[slot]:
        return
    decoder.built_skips[slot] = decoder.built_codes[slot]
    first, mask = slot << LOOKUP_BITS, (1 << LOOKUP_BITS) - 1
    for window in range(1 << LOOKUP_BITS):
        skip = 0
        while advance_of(skip) <= MAX_SKIP_LEAD:
            at = first + (window << length_of(skip) & mask)
            entry = get(decoder.codes, at) & 0xFFFF
            seen_whole = length_of(skip) + get(decoder.code_lengths, at) <= LOOKUP_BITS
            if entry == 0 or not seen_whole or length_of(skip + entry) > MAX_SKIP_BITS:
                break
            skip += entry
        put(decoder.skips, first + window, skip)
        put(decoder.codes, SKIP_TABLES + first + window, skip or get(decoder.codes, first + window))
