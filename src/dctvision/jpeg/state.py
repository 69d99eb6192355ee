"""The decoder's state, and how it lays coefficients out in memory.

Coefficients are int16, one MCU after another as in the file. Inside a block they are ordered by
horizontal frequency first, in groups of `COLUMN_GROUP`. That is the order in which the resize
multiplies them, and it puts the low horizontal frequencies at the start of the block. The
`PLACE_OF_` tables lead from natural order, or from zigzag order, to this one.
"""

import numba
import numpy as np

from dctvision.native.memory import BUFFER
from dctvision.native.vectors import LANES

COLUMN_GROUP = LANES // 8
_u, _v = np.divmod(np.arange(64), 8)
PLACE_OF_NATURAL = _v // COLUMN_GROUP * LANES + _u * COLUMN_GROUP + _v % COLUMN_GROUP
ZIGZAG = np.lexsort((np.where((_u + _v) % 2, _u, _v), _u + _v))  # T.81, Figure A.6.
PLACE_OF_ZIGZAG = PLACE_OF_NATURAL[ZIGZAG]

MAX_COMPONENTS = 4
MAX_MCU_BLOCKS = 10  # For a scan of several components (B.2.3).
TABLE_SLOTS = 8  # Four DC tables, then four AC tables.
LOOKUP_BITS = 11
LONG_BITS = 17 - LOOKUP_BITS  # The longest code, and the sign bit after it.
LONG_ENTRIES = 258 << LONG_BITS  # At worst each of 256 symbols has a prefix to itself.
# `codes` holds the first-level tables of all slots, then their skip tables, then the second level.
SKIP_TABLES = TABLE_SLOTS << LOOKUP_BITS
LONG_TABLES = 2 * SKIP_TABLES
STATES_PER_BLOCK = 144
MAX_STATES = MAX_MCU_BLOCKS * STATES_PER_BLOCK
MAX_LANES = 8
FILE_PADDING = 128  # Bytes that follow every file in memory: an end marker and two wide loads.

_COMPONENTS = (np.int64, MAX_COMPONENTS)
FRAME = np.dtype(  # All that code outside this package needs to know of an open picture.
    [
        ("width", np.int64),  # As stored, before the orientation is applied.
        ("height", np.int64),
        ("orientation", np.int64),
        ("components", np.int64),
        ("across", *_COMPONENTS),  # Sampling factors: blocks per MCU along each axis.
        ("down", *_COMPONENTS),
        ("first_block", *_COMPONENTS),
        ("max_across", np.int64),
        ("max_down", np.int64),
        ("mcu_blocks", np.int64),
        ("mcu_cols", np.int64),
        ("mcu_rows", np.int64),
        ("quant", np.float32, (MAX_COMPONENTS, 64)),
    ],
    align=True,
)
DECODER = np.dtype(
    [
        # Look-up tables. They share one base address, which saves registers in the inner loop.
        ("codes", np.uint32, LONG_TABLES + TABLE_SLOTS * LONG_ENTRIES),
        ("skips", np.uint16, TABLE_SLOTS << LOOKUP_BITS),
        ("code_lengths", np.uint8, TABLE_SLOTS << LOOKUP_BITS),
        ("transitions", np.uint16, (MAX_STATES, 4)),
        ("lanes", np.int64, (MAX_LANES, 4)),
        ("scouts", np.int64, (MAX_LANES, 8)),
        ("frame", FRAME),
        # What else the headers say.
        ("progressive", np.bool_),
        ("has_jfif", np.bool_),
        ("adobe_transform", np.int64),
        ("ids", *_COMPONENTS),
        ("quant_ids", *_COMPONENTS),
        # Tables as the file defines them.
        ("quant_tables", np.uint16, (4, 64)),
        ("quant_defined", np.int64),  # Bit masks, like the next two.
        ("huffman_defined", np.int64),
        ("components_seen", np.int64),
        ("huffman_specs", np.uint8, (TABLE_SLOTS, 272)),
        ("built_codes", np.uint64, TABLE_SLOTS),  # Checksums of what the look-up tables hold.
        ("built_skips", np.uint64, TABLE_SLOTS),
        ("restart_interval", np.int64),
        # The current scan.
        ("scan_size", np.int64),
        ("scan_components", *_COMPONENTS),
        ("dc_slots", *_COMPONENTS),  # By component.
        ("ac_slots", *_COMPONENTS),
        ("band_start", np.int64),
        ("band_end", np.int64),
        ("previous_shift", np.int64),
        ("shift", np.int64),
        ("precision_left", np.int8, (MAX_COMPONENTS, 64)),  # Low bits not yet coded; -1: all.
        ("predictors", *_COMPONENTS),
        ("at", np.int64),  # The next byte of the file.
        ("stream_bytes", np.int64),
        ("restarts", np.int64),
        ("row", np.int64),  # The MCU row being read, for messages.
        # The result of opening a file: an index into `stream`, or all its coefficients.
        ("seekable", np.bool_),
        ("file_bytes", np.int64),
        ("scan_start", np.int64),
        ("surplus_bytes", np.int64),
        ("index_spacing", np.int64),
        ("index_bytes", np.int64),
        ("index_is_new", np.bool_),
        ("file", BUFFER),
        ("stream", BUFFER),
        ("index", BUFFER),
        ("coefficients", BUFFER),
        ("nonzero", BUFFER),
        ("notes", BUFFER),
    ],
    align=True,
)
DECODER_TYPE = numba.from_dtype(DECODER)
