"""Finding a JPEG's orientation where Pillow finds it: in Exif, or failing that in XMP."""

import numpy as np

from dctvision.common.arrays import Array
from dctvision.native.jit import kernel

_EXIF = np.frombuffer(b"Exif\0\0", np.uint8)
_XMP = np.frombuffer(b"http://ns.adobe.com/xap/1.0/\0", np.uint8)
_XMP_KEY = np.frombuffer(b"tiff:Orientation", np.uint8)
_ORIENTATION_TAG = 0x0112
_LONG = 4
_QUOTE, _BRACKET, _ZERO, _INTEL = b'">0I'


@kernel
def matches(data: Array, at: int, text: Array) -> bool:
    if at + text.size > data.size:
        return False
    for offset in range(text.size):
        if data[at + offset] != text[offset]:
            return False
    return True


@kernel
def _number(tiff: Array, at: int, size: int) -> int:
    """An unsigned integer in the TIFF's byte order; 0 if it lies outside."""
    value = 0
    if at + size <= tiff.size:
        for place in range(size):
            value = value << 8 | tiff[at + (size - 1 - place if tiff[0] == _INTEL else place)]
    return value


@kernel
def exif_orientation(segment: Array) -> int:
    """The orientation in an APP1 segment's first directory, or -1."""
    if not matches(segment, 0, _EXIF):
        return -1
    tiff = segment[_EXIF.size :]
    directory = _number(tiff, 4, 4)
    for number in range(min(_number(tiff, directory, 2), tiff.size // 12)):
        at = directory + 2 + 12 * number
        if _number(tiff, at, 2) == _ORIENTATION_TAG:
            return _number(tiff, at + 8, 4 if _number(tiff, at + 2, 2) == _LONG else 2)
    return -1


@kernel
def xmp_orientation(segment: Array) -> int:
    """The digit in `tiff:Orientation="6"` or `tiff:Orientation>6`, or -1."""
    if matches(segment, 0, _XMP):
        for at in range(segment.size - _XMP_KEY.size - 2):
            if segment[at] == _XMP_KEY[0] and matches(segment, at, _XMP_KEY):
                after = at + _XMP_KEY.size
                if segment[after] == _BRACKET:
                    return int(segment[after + 1]) - _ZERO
                if segment[after + 1] == _QUOTE:
                    return int(segment[after + 2]) - _ZERO
    return -1
