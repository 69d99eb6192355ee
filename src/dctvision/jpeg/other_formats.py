"""Decoding by Pillow, to what a viewer shows: upright, in RGB, and with 8 bits a sample."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pi_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from dctvision.base.errors import ImageError
from dctvision.common.arrays import Array
from dctvision.jpeg.status import MAX_HELD_PIXELS, REASONS, Status

pi_heif.register_heif_opener()

Levels = tuple[float, float]
_NOT_PICTURES = {"EPS", "WMF"}  # Pillow would run an interpreter on these.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def decode_with_pillow(name: str, data: bytes, levels: Levels | None = None) -> Image.Image:
    """The upright picture in RGB.

    In a picture of more than 8 bits, `levels` are the sample values that become black and white.
    """
    with _opened(name, data) as picture:
        samples = _deep_samples(picture, data) if levels or _is_deep_grey(picture) else None
        picture = _upright(picture)
        if samples is not None:
            picture = _to_eight_bits(picture, samples, levels)
        if picture.has_transparency_data:
            white_page = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white_page, picture.convert("RGBA"))
        return picture if picture.mode == "RGB" else picture.convert("RGB")


def deep_samples(data: bytes) -> Array | None:
    """The float32 samples of a picture of more than 8 bits, or None for any other file."""
    with suppress(ImageError), _opened("<bytes>", data) as picture:
        return _deep_samples(picture, data)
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
        raise ImageError(name, _why_unknown(data)) from None
    except Exception as error:  # Pillow's decoders raise many types.
        raise ImageError(name, f"it cannot be decoded ({str(error).strip()}).") from error


def _why_unknown(data: bytes) -> str:
    if data.startswith(b"\xff\xd8"):
        return "a kind of JPEG that is not supported (12-bit or hierarchical)."
    if data[4:10] in (b"ftyphe", b"ftypmi", b"ftypav"):
        return "a HEIC or AVIF file that cannot be decoded. It may be cut short."
    return "not an image."


def _upright(picture: Image.Image) -> Image.Image:
    picture.load()
    ImageOps.exif_transpose(picture, in_place=True)
    return picture


def _is_deep_grey(picture: Image.Image) -> bool:
    return picture.mode == "F" or picture.mode.startswith("I")


def _deep_samples(picture: Any, data: bytes) -> Array | None:
    """The upright samples of a picture of more than 8 bits, which must not be loaded yet.

    Colour pictures have a last axis of three channels.
    """
    if _is_deep_grey(picture):
        return np.asarray(_upright(picture), np.float32)
    layout = picture.tile[0].args if picture.format in ("PNG", "TIFF") and picture.tile else ""
    found = re.fullmatch(
        r"(RGB[AX]?|LA);16([BLN])", layout if isinstance(layout, str) else layout[0]
    )
    if not found:
        return None
    # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it gives the low one.
    is_grey, again = found[1] == "LA", Image.open(io.BytesIO(data))
    swapped = "RGBA" if is_grey else f"{found[1]};16{_OTHER_ORDER[found[2]]}"
    told = swapped if isinstance(layout, str) else (swapped, *layout[1:])
    again.tile = [tile._replace(args=told) for tile in again.tile]
    high, low = (np.asarray(_upright(each), np.float32) for each in (picture, again))
    return 256 * high[..., 0] + low[..., 1] if is_grey else 256 * high[..., :3] + low[..., :3]


def _to_eight_bits(picture: Image.Image, samples: Array, levels: Levels | None) -> Image.Image:
    """Scale deep samples to 8 bits, where Pillow would clip. `picture` gives the transparency."""
    samples = np.nan_to_num(samples)
    black, white = levels or (0, _usual_white(picture.mode, samples.max()))
    scaled = np.rint((samples.clip(black, white) - black) * (255 / (white - black)))
    if isinstance(key := picture.info.get("transparency"), int):
        scaled[samples == key] = 255
    result = Image.fromarray(scaled.astype(np.uint8))
    if picture.mode == "RGBA":
        result.putalpha(picture.getchannel("A"))
    return result


def _usual_white(mode: str, brightest: float) -> float:
    if mode == "F":
        return 1 if brightest <= 1 else max(255, brightest)
    return max(65535, brightest)
