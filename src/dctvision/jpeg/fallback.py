"""Opening an image of any format.

Our decoder reads grey and YCbCr JPEGs with Huffman coding. Pillow decodes every other image, and
its pixels are then turned into coefficients, so that the rest of the code sees no difference.
"""

import numpy as np
from numba import types

from dctvision.base.errors import ImageError
from dctvision.common.arrays import Array
from dctvision.dct.matrices import RGB_TO_YCC, dct_matrix
from dctvision.jpeg.header import lay_out_mcus
from dctvision.jpeg.other_formats import Levels, decode_with_pillow
from dctvision.jpeg.reader import Bytes, explain, open_bytes
from dctvision.jpeg.scans import coefficients_of
from dctvision.jpeg.state import DECODER_TYPE, PLACE_OF_NATURAL
from dctvision.jpeg.status import Status
from dctvision.native.blocks import transform_block
from dctvision.native.jit import Record, exported
from dctvision.native.vectors import get, put

_FOR_PILLOW = (Status.NOT_JPEG, Status.OTHER_CODING, Status.OTHER_COLOR)
_STEP = 1 / 8  # So fine a quantisation is invisible, and the largest DC still fits 16 bits.
_TO_FREQUENCIES = np.ascontiguousarray(dct_matrix(8).T, np.float32)
_TO_YCC = RGB_TO_YCC.astype(np.float32)


def open_any(decoder: Record, name: str, data: Bytes, levels: Levels | None = None) -> None:
    """Make `decoder` ready to be rendered from, whatever the format, or raise `ImageError`."""
    status = open_bytes(decoder, data)
    if status == Status.OK:
        return
    if status not in _FOR_PILLOW:
        raise ImageError(name, explain(status, decoder))
    # We found such data complete; Pillow also insists on an end marker.
    ending = b"\xff\xd9" if status == Status.OTHER_COLOR else b""
    _encode(decoder, np.asarray(decode_with_pillow(name, bytes(data) + ending, levels)))


@exported(DECODER_TYPE, types.Array(types.uint8, 3, "C", readonly=True))
def _encode(decoder: Record, pixels: Array) -> None:
    """Leave `decoder` as if it had read an upright 4:4:4 JPEG of (height, width, 3) pixels."""
    frame = decoder.frame
    height, width, _ = pixels.shape
    frame.height, frame.width, frame.components = height, width, 3
    frame.orientation, decoder.seekable, decoder.index_is_new = 1, False, False
    frame.across[:], frame.down[:] = 1, 1
    frame.quant[:] = _STEP
    lay_out_mcus(frame)
    coefficients, block, at = coefficients_of(decoder), frame.quant[3], 0
    for top in range(0, height, 8):
        for left in range(0, width, 8):
            for c in range(3):
                red, green, blue = _TO_YCC[c, 0], _TO_YCC[c, 1], _TO_YCC[c, 2]
                for k in range(64):
                    y, x = min(top + k // 8, height - 1), min(left + k % 8, width - 1)
                    pixel = 3 * (y * width + x)
                    value = red * (get(pixels, pixel) - 128)
                    value += green * (get(pixels, pixel + 1) - 128)
                    put(block, k, (value + blue * (get(pixels, pixel + 2) - 128)) / _STEP)
                transform_block(block, _TO_FREQUENCIES)
                for k in range(64):
                    put(coefficients, at + get(PLACE_OF_NATURAL, k), round(get(block, k)))
                at += 64
