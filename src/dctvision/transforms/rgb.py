"""Each operation's counterpart on pixels, for the RGB baselines and for previews.

Amounts are in the units of the operation on coefficients, so one policy drives both.
"""

import io
import math
import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from dctvision.common.arrays import Array
from dctvision.dct.tiles import TILE_PX
from dctvision.transforms.policy import Policy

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
_AT_MAGNITUDE: dict[str, Callable[[float], float]] = {  # Where the paper's RGB amounts differ.
    "posterize": lambda m: round(4 * m) + 3,
    "solarize": lambda m: 8 * (255 * (1 - m) - 128),
    "cutout": lambda m: 2.5 * m,
}


def apply_to_picture(picture: Picture, name: str, amount: float, center: Center) -> Picture:
    if name == "cutout":
        return _cutout(picture, amount, center)
    return _COUNTERPARTS[name](picture, amount)


def augment_picture(picture: Picture, policy: Policy, rng: random.Random) -> Picture:
    """Apply a policy as the paper's RGB baselines do, with no exclusion rule."""
    steps = policy.parsed()
    for step in rng.choices(steps, k=policy.draws) if policy.draws and steps else steps:
        name = step.operation.name
        amount = rng.uniform(*step.amounts(policy.magnitude))
        if step.amount is None and name in _AT_MAGNITUDE:
            amount = _AT_MAGNITUDE[name](policy.magnitude / 10)
        if rng.random() < step.probability:
            amount *= rng.choice((-1, 1)) if step.signed else 1
            picture = apply_to_picture(picture, name, amount, (rng.random(), rng.random()))
    return picture
