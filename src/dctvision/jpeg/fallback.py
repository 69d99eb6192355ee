"""Every image that is not a grey or YCbCr Huffman JPEG: Pillow decodes it, and we take one DCT."""

import io

import numpy as np
from numba import types
from PIL import Image, ImageOps, UnidentifiedImageError

from dctvision.base.errors import ImageError
from dctvision.common.arrays import Array
from dctvision.dct.matrices import RGB_TO_YCC, dct_matrix
from dctvision.jpeg.header import lay_out_mcus
from dctvision.jpeg.reader import PathOrBytes, explain, open_bytes, read_source
from dctvision.jpeg.scans import coefficients_of
from dctvision.jpeg.state import DECODER_TYPE, PLACE_OF_NATURAL
from dctvision.jpeg.status import MAX_HELD_PIXELS, REASONS, Status
from dctvision.native.blocks import transform_block
from dctvision.native.jit import Record, entry
from dctvision.native.vectors import get, put

_FOR_PILLOW = (Status.NOT_JPEG, Status.OTHER_CODING, Status.OTHER_COLOR)
_STEP = 1 / 8  # So fine a quantisation is invisible, and the largest DC still fits 16 bits.
_TO_FREQUENCIES = np.ascontiguousarray(dct_matrix(8).T, np.float32)
_TO_YCC = RGB_TO_YCC.astype(np.float32)
_NOT_PICTURES = {"EPS", "WMF"}  # Pillow would run an interpreter on these.


def open_any(decoder: Record, source: PathOrBytes) -> int:
    """Make `decoder` ready to be rendered from, whatever the format. Return the file's size."""
    name, data = read_source(source)
    status = open_bytes(decoder, data)
    if status != Status.OK:
        _encode(decoder, np.asarray(_decode(name, data, status, decoder)))
    return len(data)


def _decode(name: str, data: bytes, status: Status, decoder: Record) -> Image.Image:
    if status != Status.OK and status not in _FOR_PILLOW:
        raise ImageError(name, explain(status, decoder))
    if status in (Status.OK, Status.OTHER_COLOR):
        data += b"\xff\xd9"  # We found the data complete; Pillow also insists on an end marker.
    return decode_with_pillow(name, data)


def decode_with_pillow(name: str, data: bytes) -> Image.Image:
    too_large = REASONS[Status.TOO_LARGE_TO_HOLD]
    try:
        picture = Image.open(io.BytesIO(data))
        if picture.format in _NOT_PICTURES:
            raise UnidentifiedImageError
        if picture.width * picture.height > MAX_HELD_PIXELS:
            raise ImageError(name, too_large.format(width=picture.width, height=picture.height))
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        return _as_rgb(picture)
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise ImageError(name, too_large.replace("{width}x{height}", "its size")) from None
    except UnidentifiedImageError:
        reason = "a kind of JPEG that is not supported (12-bit or hierarchical)"
        is_jpeg = data.startswith(b"\xff\xd8")
        raise ImageError(name, f"{reason if is_jpeg else 'not an image'}.") from None
    except Exception as error:  # Pillow's decoders raise many types.
        raise ImageError(name, f"it cannot be decoded ({error}).") from error


def _as_rgb(picture: Image.Image) -> Image.Image:
    """What a viewer shows: deep samples scaled, not clipped, and transparency over white."""
    if picture.mode == "F" or picture.mode.startswith("I"):
        samples = np.nan_to_num(np.asarray(picture, np.float32))
        is_unit = picture.mode == "F" and samples.max() <= 1
        white = 1 if is_unit else max(255 if picture.mode == "F" else 65535, samples.max())
        levels = np.rint(samples * (255 / white)).clip(0, 255).astype(np.uint8)
        if isinstance(key := picture.info.get("transparency"), int):
            levels[samples == key] = 255
        picture = Image.fromarray(levels)
    if picture.has_transparency_data:
        white_page = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white_page, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


@entry(DECODER_TYPE, types.Array(types.uint8, 3, "C", readonly=True))
def _encode(decoder: Record, pixels: Array) -> None:
    """Leave `decoder` as if it had read an upright 4:4:4 JPEG of (height, width, 3) pixels."""
    height, width, _ = pixels.shape
    decoder.height, decoder.width, decoder.components = height, width, 3
    decoder.orientation, decoder.seekable, decoder.index_is_new = 1, False, False
    decoder.across[:], decoder.down[:] = 1, 1
    decoder.quant[:] = _STEP
    lay_out_mcus(decoder)
    coefficients, block, at = coefficients_of(decoder), decoder.quant[3], 0
    for top in range(0, height, 8):
        for left in range(0, width, 8):
            for c in range(3):
                red, green, blue = _TO_YCC[c, 0], _TO_YCC[c, 1], _TO_YCC[c, 2]
                for k in range(64):
                    pixel = 3 * (
                        min(top + k // 8, height - 1) * width + min(left + k % 8, width - 1)
                    )
                    value = red * (get(pixels, pixel) - 128) + green * (
                        get(pixels, pixel + 1) - 128
                    )
                    put(block, k, (value + blue * (get(pixels, pixel + 2) - 128)) / _STEP)
                transform_block(block, _TO_FREQUENCIES)
                for k in range(64):
                    put(coefficients, at + get(PLACE_OF_NATURAL, k), round(get(block, k)))
                at += 64
