"""Every image that is not a grey or YCbCr Huffman JPEG: Pillow decodes it, and we take one DCT."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pi_heif
from numba import types
from PIL import Image, ImageOps, UnidentifiedImageError

from dctvision.base.errors import ImageError
from dctvision.common.arrays import Array
from dctvision.dct.matrices import RGB_TO_YCC, dct_matrix
from dctvision.jpeg.header import lay_out_mcus
from dctvision.jpeg.reader import Bytes, explain, open_bytes
from dctvision.jpeg.scans import coefficients_of
from dctvision.jpeg.state import DECODER_TYPE, PLACE_OF_NATURAL
from dctvision.jpeg.status import MAX_HELD_PIXELS, REASONS, Status
from dctvision.native.blocks import transform_block
from dctvision.native.jit import Record, exported
from dctvision.native.vectors import get, put

pi_heif.register_heif_opener()

Levels = tuple[float, float]
_FOR_PILLOW = (Status.NOT_JPEG, Status.OTHER_CODING, Status.OTHER_COLOR)
_STEP = 1 / 8  # So fine a quantisation is invisible, and the largest DC still fits 16 bits.
_TO_FREQUENCIES = np.ascontiguousarray(dct_matrix(8).T, np.float32)
_TO_YCC = RGB_TO_YCC.astype(np.float32)
_NOT_PICTURES = {"EPS", "WMF"}  # Pillow would run an interpreter on these.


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


def decode_with_pillow(name: str, data: bytes, levels: Levels | None = None) -> Image.Image:
    """The upright picture in RGB. `levels` are the deep samples that become black and white."""
    with _opened(name, data) as picture:
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        return _as_rgb(picture, levels)


def deep_samples(data: bytes) -> Array | None:
    """The float32 samples of a grey picture of more than 8 bits, or None for any other file."""
    with suppress(ImageError), _opened("<bytes>", data) as picture:
        if _is_deep(picture):
            return np.asarray(picture, np.float32)
    return None


@contextmanager
def _opened(name: str, data: bytes) -> Iterator[Image.Image]:
    """Open an image without decoding it. Pillow's errors within the block become `ImageError`."""
    too_large = REASONS[Status.TOO_LARGE_TO_HOLD]
    try:
        picture = Image.open(io.BytesIO(data))
        if picture.format in _NOT_PICTURES:
            raise UnidentifiedImageError
        if picture.width * picture.height > MAX_HELD_PIXELS:
            raise ImageError(name, too_large.format(width=picture.width, height=picture.height))
        yield picture
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise ImageError(name, too_large.replace("{width}x{height}", "its size")) from None
    except UnidentifiedImageError:
        reason = "a kind of JPEG that is not supported (12-bit or hierarchical)"
        is_jpeg = data.startswith(b"\xff\xd8")
        raise ImageError(name, f"{reason if is_jpeg else 'not an image'}.") from None
    except Exception as error:  # Pillow's decoders raise many types.
        raise ImageError(name, f"it cannot be decoded ({str(error).strip()}).") from error


def _is_deep(picture: Image.Image) -> bool:
    return picture.mode == "F" or picture.mode.startswith("I")


def _as_rgb(picture: Image.Image, levels: Levels | None) -> Image.Image:
    """What a viewer shows: deep samples scaled, not clipped, and transparency over white."""
    if _is_deep(picture):
        samples = np.nan_to_num(np.asarray(picture, np.float32))
        black, white = levels or (0, _usual_white(picture.mode, samples.max()))
        grey = np.rint((samples.clip(black, white) - black) * (255 / (white - black)))
        if isinstance(key := picture.info.get("transparency"), int):
            grey[samples == key] = 255
        picture = Image.fromarray(grey.astype(np.uint8))
    if picture.has_transparency_data:
        white_page = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white_page, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _usual_white(mode: str, brightest: float) -> float:
    if mode == "F":
        return 1 if brightest <= 1 else max(255, brightest)
    return max(65535, brightest)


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
