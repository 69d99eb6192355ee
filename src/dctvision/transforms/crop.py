"""Choosing which part of a picture to keep."""

import math
from dataclasses import dataclass

import numpy as np

from dctvision.base.errors import InputError
from dctvision.native.hashing import uniform
from dctvision.native.jit import Record, kernel

Box = tuple[float, float, float, float]  # Left, top, width and height, in upright pixels.
CROP = np.dtype(
    [
        ("random", np.bool_),
        ("stretch", np.bool_),
        ("pad", np.bool_),
        ("blocks", np.bool_),
        ("flip", np.float64),
        ("center", np.float64),
        ("area", np.float64, 2),
        ("ratio", np.float64, 2),
        ("box", np.float64, 4),  # A fixed box to use instead, unless its width is zero.
    ],
    align=True,
)
_TRIES = 10
_FLIP_DRAW = 4 * _TRIES
CROP_DRAWS = _FLIP_DRAW + 1  # How many of a sample's random numbers are the crop's.


@dataclass(frozen=True)
class Crop:
    """How a loader frames pictures. The defaults are torchvision's."""

    area: tuple[float, float] = (0.08, 1.0)
    """In training, the range of the share of the picture that is kept."""
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    """In training, the range of width over height."""
    flip: float = 0.5
    """In training, the probability of mirroring left to right."""
    center: float = 0.875
    """In evaluation, the share of the short side that is kept."""
    stretch: bool = False
    """Squeeze the whole picture into the output's shape, and only then take those shares of it."""
    blocks: bool = False
    """Use the block-aligned boxes and the sub-band resize of "RGB no more"."""
    pad: bool = False
    """Like `stretch`, but keep the picture's shape, and fill the rest of the output with grey."""
    levels: tuple[float, float] | None = None
    """The samples that become black and white, in pictures of more than 8 bits."""

    def __post_init__(self) -> None:
        valid = 0 < self.area[0] <= self.area[1] <= 1 and 0 < self.ratio[0] <= self.ratio[1] < 1e6
        if not (valid and 0 <= self.flip <= 1 and 0 < self.center <= 1):
            raise InputError(f"{self}: ranges must rise, and shares must lie between 0 and 1.")
        if self.pad and (self.stretch or self.blocks):
            raise InputError("A crop that pads can neither stretch nor follow the block grid.")
        if self.levels and not -math.inf < self.levels[0] < self.levels[1] < math.inf:
            raise InputError(f"levels is {self.levels}; it must be a black and a brighter white.")

    def record(self, train: bool, box: Box | None = None) -> Record:
        """The crop as kernels read it. A `box` takes the place of the one it would choose."""
        kind = (train, self.stretch, self.pad, self.blocks, self.flip if train else 0)
        return np.array([(*kind, self.center, self.area, self.ratio, box or 0)], CROP)[0]


@kernel
def is_flipped(crop: Record, key: np.uint64) -> bool:
    return uniform(key, _FLIP_DRAW) < crop.flip


@kernel
def choose_box(crop: Record, key: np.uint64, width: int, height: int, cols: int, rows: int) -> Box:
    """The box to take from a `width` x `height` picture, for an output of `cols` x `rows` pixels.

    With padding, the box reaches outside the picture.
    """
    if crop.box[2] > 0:
        return crop.box[0], crop.box[1], crop.box[2], crop.box[3]
    if crop.blocks:
        return _block_box(crop, key, (width + 7) // 8, (height + 7) // 8, cols // 8, rows // 8)
    is_whole = crop.stretch or crop.pad
    if crop.random:
        left, top, w, h = _random_box(crop, key, width, height, width / height if is_whole else 1.0)
    else:
        w, h = crop.center * width, crop.center * height
        if not is_whole:
            w, h = min(w, h * cols / rows), min(h, w * rows / cols)
        left, top = (width - w) / 2, (height - h) / 2
    if crop.pad:
        wide, tall = max(w, h * cols / rows), max(h, w * rows / cols)
        return left - (wide - w) / 2, top - (tall - h) / 2, wide, tall
    return left, top, w, h


@kernel
def _between(low: float, high: float, key: np.uint64, draw: int) -> float:
    return low + (high - low) * uniform(key, draw)


@kernel
def _random_box(crop: Record, key: np.uint64, width: int, height: int, shape: float) -> Box:
    """The distribution of torchvision's `RandomResizedCrop`, with ratios multiplied by `shape`."""
    narrowest, widest = shape * crop.ratio[0], shape * crop.ratio[1]
    for draw in range(0, 4 * _TRIES, 4):
        area = width * height * _between(crop.area[0], crop.area[1], key, draw)
        ratio = math.exp(_between(math.log(narrowest), math.log(widest), key, draw + 1))
        w, h = np.rint(math.sqrt(area * ratio)), np.rint(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            left = np.floor(uniform(key, draw + 2) * (width - w + 1))
            return left, np.floor(uniform(key, draw + 3) * (height - h + 1)), w, h
    w = max(min(width, np.rint(height * widest)), 1)
    h = max(min(height, np.rint(width / narrowest)), 1)
    return (width - w) // 2, (height - h) // 2, w, h


@kernel
def _block_box(crop: Record, key: np.uint64, cols: int, rows: int, across: int, down: int) -> Box:
    """The paper's boxes. All lengths are in luma blocks; the output is `across` x `down`."""
    w, h = cols, rows
    if crop.random:
        for draw in range(0, 4 * _TRIES, 4):
            area = cols * rows * _between(crop.area[0], crop.area[1], key, draw)
            side = _snap(round(math.sqrt(area)), cols, across)
            if side <= min(cols, rows):
                left = int(uniform(key, draw + 2) * (cols - side + 1))
                return _in_pixels(left, int(uniform(key, draw + 3) * (rows - side + 1)), side, side)
        w, h = _snap(min(cols, rows), cols, across), _snap(min(cols, rows), rows, down)
    elif crop.center < 1:
        w = _snap(round(crop.center * cols), cols, across)
        h = _snap(round(crop.center * rows), rows, down)
    return _in_pixels((cols - w) // 2, (rows - h) // 2, w, h)


@kernel
def _in_pixels(left: int, top: int, cols: int, rows: int) -> Box:
    return 8.0 * (left & ~1), 8.0 * (top & ~1), 8.0 * cols, 8.0 * rows


@kernel
def _snap(side: int, available: int, target: int) -> int:
    """Round a side to an even divisor of `target`, or to a multiple that is `available`."""
    if side > target:
        multiple = target * round(side / target)
        return multiple - target if multiple > available else multiple
    best = 2
    for divisor in range(4, target + 1, 2):
        if target % divisor == 0 and abs(divisor - side) < abs(best - side):
            best = divisor
    return best
