"""A second renderer of plans, by Pillow: the papers' RGB baselines, and a check on our own.

Amounts are in the units of the operation on coefficients, so one policy drives both.
"""

import io
import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from dctvision.common.arrays import Array
from dctvision.dct.tiles import TILE_PX
from dctvision.native.jit import Record
from dctvision.transforms.ops.registry import Operation

Picture = Image.Image
Center = tuple[float, float]
_GREY = (128, 128, 128)


def _enhance(kind: Callable[[Picture], ImageEnhance._Enhance]) -> Callable[..., Picture]:
    return lambda picture, amount: kind(picture).enhance(1 + amount)


def _map_chroma(picture: Picture, change: Callable[[Array], Array]) -> Picture:
    ycc = np.array(picture.convert("YCbCr"))
    ycc[..., 1:] = np.rint(change(ycc[..., 1:] - 128.0) + 128).clip(0, 255)
    return Image.frombytes("YCbCr", picture.size, ycc.tobytes()).convert("RGB")


def _stretch(chroma: Array) -> Array:
    return (chroma - chroma.min()) * 255 / np.ptp(chroma) - 128 if np.ptp(chroma) else chroma


def _hue(picture: Picture, degrees: float) -> Picture:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return _map_chroma(picture, lambda chroma: chroma @ [[cos, sin], [-sin, cos]])


def _affine(picture: Picture, xy: float = 0, yx: float = 0, x: float = 0, y: float = 0) -> Picture:
    """Shear about the centre, and shift by shares of the size."""
    width, height = picture.size
    matrix = (1, xy, -xy * height / 2 - int(x * width), yx, 1, -yx * width / 2 - int(y * height))
    return picture.transform(picture.size, Image.Transform.AFFINE, matrix, fillcolor=_GREY)


def _cutout(picture: Picture, reach: float, center: Center) -> Picture:
    y, x, half = center[0] * picture.height, center[1] * picture.width, reach * TILE_PX
    picture = picture.copy()
    picture.paste(_GREY, (int(x - half), int(y - half), int(x + half), int(y + half)))
    return picture


def _recompress(picture: Picture, quality: float) -> Picture:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=round(quality))
    return Image.open(file).convert("RGB")


def _slope(degrees: float) -> float:
    return math.tan(math.radians(degrees))


_BY_NAMES: dict[str, Callable[[Picture, float], Picture]] = {
    "brightness exact-brightness": _enhance(ImageEnhance.Brightness),
    "contrast exact-contrast": _enhance(ImageEnhance.Contrast),
    "color saturation": _enhance(ImageEnhance.Color),
    "sharpness midfreq freq-enhance": _enhance(ImageEnhance.Sharpness),
    "autocontrast": lambda p, _: ImageOps.autocontrast(p),
    "equalize": lambda p, _: ImageOps.equalize(p),
    "invert": lambda p, _: ImageOps.invert(p),
    "posterize": lambda p, bits: ImageOps.posterize(p, min(max(11 - round(bits), 1), 8)),
    "solarize": lambda p, dc: ImageOps.solarize(p, round(dc / 8 + 128)),
    "solarize-add": lambda p, dc: p.point(lambda level: level + int(dc / 8) * (level < 128)),
    "grayscale": lambda p, _: p.convert("L").convert("RGB"),
    "autosaturation": lambda p, _: _map_chroma(p, _stretch),
    "chroma-drop": lambda p, sign: _map_chroma(p, lambda c: c * [sign >= 0, sign < 0]),
    "hue": _hue,
    "blur": lambda p, sigma: p.filter(ImageFilter.GaussianBlur(sigma)),
    "jpeg-quality": _recompress,
    "hflip": lambda p, _: ImageOps.mirror(p),
    "vflip": lambda p, _: ImageOps.flip(p),
    "rotate90": lambda p, turns: p.rotate(90 * round(turns), fillcolor=_GREY),
    "rotate dft-rotate": lambda p, degrees: p.rotate(degrees, fillcolor=_GREY),
    "shear-x dft-shear-x": lambda p, degrees: _affine(p, xy=_slope(degrees)),
    "shear-y dft-shear-y": lambda p, degrees: _affine(p, yx=_slope(degrees)),
    "translate-x": lambda p, share: _affine(p, x=share),
    "translate-y": lambda p, share: _affine(p, y=share),
}
_COUNTERPARTS = {name: apply for names, apply in _BY_NAMES.items() for name in names.split()}


def apply_to_picture(picture: Picture, name: str, amount: float, center: Center) -> Picture:
    if name == "cutout":
        return _cutout(picture, amount, center)
    return _COUNTERPARTS[name](picture, amount)


def render_picture(picture: Picture, plan: Record, operations: Sequence[Operation]) -> Picture:
    """Draw a plan from an upright RGB picture. `operations` are those that its steps name."""
    picture = _resize(picture, plan["box"], (int(plan["width"]), int(plan["height"])))
    if plan["flip"]:
        picture = ImageOps.mirror(picture)
    for step, amount, center in plan["actions"][: plan["action_count"]].tolist():
        picture = apply_to_picture(picture, operations[step].name, amount, tuple(center))
    return picture


def _resize(picture: Picture, box: Array, size: tuple[int, int]) -> Picture:
    """Output pixels whose centres lie outside the picture are grey."""
    corner, scale = box[:2], box[2:] / size
    first = np.ceil(-corner / scale - 0.5).clip(0).astype(int)
    end = np.minimum(np.floor((picture.size - corner) / scale + 0.5), size).astype(int)
    inside = np.clip(corner + scale * [first, end], 0, picture.size).ravel().tolist()
    frame = Image.new("RGB", size, _GREY)
    if (end > first).all():
        part = picture.resize((end - first).tolist(), Image.Resampling.BILINEAR, tuple(inside))
        frame.paste(part, tuple(first.tolist()))
    return frame
