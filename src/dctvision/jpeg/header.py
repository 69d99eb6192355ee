"""Reading a JPEG's headers, which the standard calls marker segments (T.81, Annex B).

Every value that later code uses as an index is checked here.
"""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.huffman import prepare_table
from dctvision.jpeg.orientation import exif_orientation, matches, xmp_orientation
from dctvision.jpeg.state import MAX_COMPONENTS, MAX_MCU_BLOCKS, PLACE_OF_ZIGZAG
from dctvision.jpeg.status import MAX_PIXELS, Status
from dctvision.native.jit import Record, int64, kernel

_SOF0, _SOF2, _DHT, _SOF15 = 0xC0, 0xC2, 0xC4, 0xCF
_RST0, _SOI, _EOI, _SOS, _DQT, _DRI = 0xD0, 0xD8, 0xD9, 0xDA, 0xDB, 0xDD
_APP0, _APP1, _APP14, _TEM = 0xE0, 0xE1, 0xEE, 0x01
_JFIF = np.frombuffer(b"JFIF\0", np.uint8)
_ADOBE = np.frombuffer(b"Adobe", np.uint8)
_R, _G, _B = b"RGB"


@kernel
def _word(data: Array, at: int) -> int:
    return int(int64(data[at]) << 8 | data[at + 1])


@kernel
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@kernel
def read_first_scan(decoder: Record, data: Array) -> Status:
    """Start a file, and read it up to the data of its first scan."""
    frame = decoder.frame
    if data.size < 2 or data[0] != 0xFF or data[1] != _SOI:
        return Status.NOT_JPEG
    decoder.at = 2
    frame.components = decoder.restart_interval = decoder.row = decoder.surplus_bytes = 0
    decoder.quant_defined = decoder.huffman_defined = decoder.components_seen = 0
    frame.orientation = decoder.adobe_transform = -1
    decoder.has_jfif = False
    status = read_next_scan(decoder, data)
    if not 1 <= frame.orientation <= 8:
        frame.orientation = 1
    return Status.MISSING_SCANS if status == Status.END_OF_IMAGE else status


@kernel
def read_next_scan(decoder: Record, data: Array) -> Status:
    """Read segments up to the data of the next scan, or the end marker."""
    frame = decoder.frame
    at, from_xmp = decoder.at, -1
    while True:
        while at + 1 < data.size and (data[at] != 0xFF or data[at + 1] in (0, 0xFF)):
            decoder.surplus_bytes += data[at] != 0xFF  # Fill bytes are allowed, and are 0xFF.
            at += 1
        if at + 1 >= data.size:
            return Status.CUT_HEADER
        marker = data[at + 1]
        at += 2
        if marker == _EOI:
            return Status.END_OF_IMAGE
        if marker == _TEM or _RST0 <= marker < _SOI:
            continue
        if at + 2 > data.size or at + _word(data, at) > data.size:
            return Status.CUT_HEADER
        end = max(at + _word(data, at), at + 2)
        segment = data[at + 2 : end]
        decoder.at = at = end
        if marker == _SOS:
            if frame.orientation < 0:
                frame.orientation = from_xmp
            return _read_scan_header(decoder, segment)
        if marker == _APP1 and frame.orientation < 0:
            frame.orientation = exif_orientation(segment)
            from_xmp = max(from_xmp, xmp_orientation(segment))
        status = _read_segment(decoder, int64(marker), segment)
        if status != Status.OK:
            return status


@kernel
def _read_segment(decoder: Record, marker: int, segment: Array) -> Status:
    if marker == _DHT:
        return _read_huffman_tables(decoder, segment)
    if marker == _DQT:
        return _read_quant_tables(decoder, segment)
    if _SOF0 <= marker <= _SOF15 and not decoder.frame.components:
        decoder.progressive = marker == _SOF2
        return _read_frame(decoder, segment) if marker <= _SOF2 else Status.OTHER_CODING
    if marker == _DRI and segment.size == 2:
        decoder.restart_interval = _word(segment, 0)
    elif marker == _APP0 and matches(segment, 0, _JFIF):
        decoder.has_jfif = True
    elif marker == _APP14 and segment.size >= 12 and matches(segment, 0, _ADOBE):
        decoder.adobe_transform = segment[11]
    elif marker < _APP0:
        return Status.OK if decoder.frame.components == 0 and marker > _DRI else Status.BAD_SEGMENT
    return Status.OK


@kernel
def _read_frame(decoder: Record, segment: Array) -> Status:
    frame = decoder.frame
    if segment.size < 6 or segment.size != 6 + 3 * segment[5] or segment[5] == 0:
        return Status.BAD_SEGMENT
    if segment[0] != 8 or segment[5] > MAX_COMPONENTS:
        return Status.OTHER_CODING
    frame.height, frame.width = _word(segment, 1), _word(segment, 3)
    if frame.width == 0:
        return Status.BAD_SEGMENT
    if frame.height == 0:
        return Status.NO_HEIGHT
    if frame.width * frame.height > MAX_PIXELS:
        return Status.TOO_LARGE
    frame.components = segment[5]
    for c in range(frame.components):
        across, down, table = segment[7 + 3 * c] >> 4, segment[7 + 3 * c] & 15, segment[8 + 3 * c]
        if not (1 <= across <= 4 and 1 <= down <= 4 and table < 4):
            return Status.BAD_SEGMENT
        alone = frame.components == 1  # Then an MCU is one block, whatever the factors (A.2.2).
        frame.across[c], frame.down[c] = (1 if alone else across), (1 if alone else down)
        decoder.ids[c], decoder.quant_ids[c] = segment[6 + 3 * c], table
    lay_out_mcus(frame)
    return Status.OK


@kernel
def lay_out_mcus(frame: Record) -> None:
    """Derive the MCU grid from the size and the sampling factors."""
    frame.max_across = frame.max_down = frame.mcu_blocks = 0
    for c in range(frame.components):
        frame.first_block[c] = frame.mcu_blocks
        frame.mcu_blocks += frame.across[c] * frame.down[c]
        frame.max_across = max(frame.max_across, frame.across[c])
        frame.max_down = max(frame.max_down, frame.down[c])
    frame.mcu_cols = ceil_div(frame.width, 8 * frame.max_across)
    frame.mcu_rows = ceil_div(frame.height, 8 * frame.max_down)


@kernel
def _read_quant_tables(decoder: Record, segment: Array) -> Status:
    at = 0
    while at < segment.size:
        wide, table = segment[at] >> 4, segment[at] & 15
        end = at + (129 if wide else 65)
        if table > 3 or end > segment.size:
            return Status.BAD_TABLE
        for k in range(64):
            step = _word(segment, at + 1 + 2 * k) if wide else int64(segment[at + 1 + k])
            decoder.quant_tables[table, PLACE_OF_ZIGZAG[k]] = step
        decoder.quant_defined |= 1 << table
        at = end
    return Status.OK


@kernel
def _read_huffman_tables(decoder: Record, segment: Array) -> Status:
    at = 0
    while at < segment.size:
        is_ac, table = segment[at] >> 4, segment[at] & 15
        if is_ac > 1 or table > 3 or at + 17 > segment.size:
            return Status.BAD_TABLE
        size = 16
        for length in range(16):
            size += segment[at + 1 + length]
        if size > 16 + 256 or at + 1 + size > segment.size:
            return Status.BAD_TABLE
        slot = 4 * is_ac + table
        for k in range(size):
            decoder.huffman_specs[slot, k] = segment[at + 1 + k]
        decoder.huffman_defined |= 1 << slot
        at += 1 + size
    return Status.OK


@kernel
def _read_scan_header(decoder: Record, segment: Array) -> Status:
    frame = decoder.frame
    if segment.size < 6 or segment.size != 4 + 2 * segment[0] or segment[0] > frame.components:
        return Status.BAD_SEGMENT
    decoder.scan_size = size = int64(segment[0])
    start, end, shifts = segment[-3], segment[-2], segment[-1]
    decoder.band_start, decoder.band_end = (start, end) if decoder.progressive else (0, 63)
    decoder.previous_shift = shifts >> 4 if decoder.progressive else 0
    decoder.shift = shifts & 15 if decoder.progressive else 0
    if decoder.progressive:  # G.1.1.1
        valid_band = end == 0 if start == 0 else start <= end <= 63 and size == 1
        if not valid_band or decoder.shift > 13:
            return Status.BAD_SEGMENT
    in_scan = blocks = 0
    for place in range(size):
        c = 0
        while c < frame.components and (
            decoder.ids[c] != segment[1 + 2 * place] or in_scan >> c & 1
        ):
            c += 1
        if c == frame.components:
            return Status.BAD_SEGMENT
        in_scan |= 1 << c
        blocks += frame.across[c] * frame.down[c]
        decoder.scan_components[place] = c
        if not _bind_tables(decoder, c, int64(segment[2 + 2 * place])):
            return Status.BAD_TABLE
    return Status.BAD_SEGMENT if size > 1 and blocks > MAX_MCU_BLOCKS else Status.OK


@kernel
def _bind_tables(decoder: Record, c: int, selectors: int) -> bool:
    """Make ready the tables that this scan uses for component `c`."""
    dc, ac = selectors >> 4, selectors & 15
    decoder.dc_slots[c], decoder.ac_slots[c] = dc & 3, 4 + (ac & 3)
    uses_dc = decoder.band_start == 0 and decoder.previous_shift == 0
    if uses_dc and (dc > 3 or not prepare_table(decoder, dc)):
        return False
    if decoder.band_end > 0 and (ac > 3 or not prepare_table(decoder, 4 + ac)):
        return False
    if not decoder.components_seen >> c & 1:  # A table may be redefined after its first use.
        table = decoder.quant_ids[c]
        if not decoder.quant_defined >> table & 1:
            return False
        for k in range(64):
            decoder.frame.quant[c, k] = decoder.quant_tables[table, k]
        decoder.components_seen |= 1 << c
    return True


@kernel
def is_grey_or_ycbcr(decoder: Record) -> bool:
    """Whether the components are luma and chroma, by libjpeg's rule. T.81 gives none."""
    if decoder.frame.components != 3:
        return bool(decoder.frame.components == 1)
    if decoder.has_jfif:
        return True
    if decoder.adobe_transform >= 0:
        return bool(decoder.adobe_transform != 0)
    return not (decoder.ids[0] == _R and decoder.ids[1] == _G and decoder.ids[2] == _B)
