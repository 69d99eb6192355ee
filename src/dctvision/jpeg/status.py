"""Our limits, and what a kernel can report about a file."""

from enum import IntEnum

MAX_PIXELS = 300_000_000  # For sequential JPEGs, which are read a band at a time.
MAX_HELD_PIXELS = 160_000_000  # For all other images, which are held in memory whole.
MAX_SCANS = 100


class Status(IntEnum):
    OK = 0
    END_OF_IMAGE = 1
    NOT_JPEG = 2
    OTHER_CODING = 3
    OTHER_COLOR = 4
    CUT_HEADER = 5
    BAD_SEGMENT = 6
    BAD_TABLE = 7
    NO_HEIGHT = 8
    TOO_LARGE = 9
    TOO_LARGE_TO_HOLD = 10
    TOO_MANY_SCANS = 11
    CUT_DATA = 12
    MISSING_SCANS = 13
    BAD_CODE = 14
    BAD_RESTART = 15
    SURPLUS_DATA = 16
    NOT_SEEKABLE = 17


_CUT = "The file is cut short; replace it."
_DAMAGED = "The file is damaged; replace it."
REASONS = {
    Status.NOT_JPEG: "not a JPEG file.",
    Status.OTHER_CODING: "not an 8-bit Huffman-coded JPEG, so it has no coefficients that we read.",
    Status.CUT_HEADER: f"the file ends inside a header. {_CUT}",
    Status.BAD_SEGMENT: f"a header is malformed or out of place. {_DAMAGED}",
    Status.BAD_TABLE: f"a Huffman or quantisation table is missing or invalid. {_DAMAGED}",
    Status.NO_HEIGHT: "the header gives no height (a DNL file). Save it again as a plain JPEG.",
    Status.TOO_LARGE: f"{{width}}x{{height}} is over the limit of {MAX_PIXELS:,} pixels.",
    Status.TOO_LARGE_TO_HOLD: (
        f"{{width}}x{{height}} is over the limit of {MAX_HELD_PIXELS:,} pixels for images other"
        " than sequential JPEGs. Shrink it, or save it as one."
    ),
    Status.TOO_MANY_SCANS: f"it has more than the limit of {MAX_SCANS} scans.",
    Status.CUT_DATA: f"data ends at block row {{row}} of {{rows}}. {_CUT}",
    Status.MISSING_SCANS: f"the file ends before its last scan. {_CUT}",
    Status.BAD_CODE: f"invalid data at block row {{row}} of {{rows}}. {_DAMAGED}",
    Status.BAD_RESTART: f"a restart marker is missing or out of place. {_DAMAGED}",
    Status.SURPLUS_DATA: f"data is left over after the last block. {_DAMAGED}",
}
