"""Making a large photo's stand-in, and measuring how closely it may be cropped."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from dctvision.common.arrays import Array
from dctvision.jpeg.reader import Bytes, open_bytes, thread_decoder
from dctvision.native.jit import Record
from dctvision.native.memory import bytes_of
from dctvision.transforms.axis import CUBIC, TRIANGLE
from dctvision.transforms.plan import PLAN
from dctvision.transforms.render import Renderer, size_of

_QUALITY, _USUAL_BYTES_PER_PIXEL = 85, 0.2
_FEWEST_PIXELS, _MOST_PIXELS, _MOST_SIDE = 200_000, 2_900_000, 8192
_ENOUGH_PIXELS = 800_000  # Then 19 default crops in 20 are at least 1.3 times 224 pixels wide.
_TRIES = 3
_SHRINKS = (1.0, 1.3, 1.6, 2.2, 3.2)
_LEAST_PSNR, _CELL_PX = 41.5, 160  # The luma of every square of this side must reach this PSNR.


@dataclass(frozen=True)
class StandIn:
    original_size: tuple[int, int]
    size: tuple[int, int]
    least_shrink: float
    """Only views that shrink it at least this much may use it. Others would show lost detail."""
    jpeg: Bytes
    index: Bytes

    def scale(self, plans: Array) -> Array:
        """The same plans, with their boxes in the stand-in's pixels."""
        scaled = plans.copy()
        scaled["box"] *= np.tile(np.divide(self.size, self.original_size), 2)
        return scaled

    def serves(self, plans: Array) -> Array:
        """Whether it has enough detail for each plan."""
        _, _, width, height = self.scale(plans)["box"].T
        shrink = np.minimum(width / plans["width"], height / plans["height"])
        return (shrink >= self.least_shrink) & (plans["filter"] == TRIANGLE)

    def open(self) -> Record:
        """Open it in this thread's decoder, and return that decoder."""
        open_bytes(thread_decoder(), self.jpeg, self.index)
        return thread_decoder()


def make_stand_in(photo: Record, most_bytes: int, render: Renderer) -> StandIn | None:
    """Make the largest stand-in that fits in `most_bytes`.

    Returns None if that would lose too much detail, as it would for a page of small print.
    """
    if (jpeg := _largest_within(photo, most_bytes, render)) is None:
        return None
    small = thread_decoder()
    open_bytes(small, jpeg)
    index = bytes(bytes_of(small["index"], small["index_bytes"]))
    shrinks = _SHRINKS if math.prod(size_of(small)) < _ENOUGH_PIXELS else _SHRINKS[1:]
    least = next((k for k in shrinks if _look_alike(photo, small, k, render)), None)
    return StandIn(size_of(photo), size_of(small), least, jpeg, index) if least else None


def _largest_within(photo: Record, most_bytes: int, render: Renderer) -> bytes | None:
    """Encode the photo at the largest size that fits. Each try guides the size of the next."""
    area, best = math.prod(size_of(photo)), None
    largest = min(_MOST_PIXELS, area / 2)
    pixels = min(most_bytes / _USUAL_BYTES_PER_PIXEL, largest)
    for _ in range(_TRIES):
        width, height = (round(side * math.sqrt(pixels / area)) for side in size_of(photo))
        if (
            pixels < _FEWEST_PIXELS
            or not 16 <= min(width, height) <= max(width, height) <= _MOST_SIDE
        ):
            break
        file = io.BytesIO()
        _draw(photo, width, height, CUBIC, render).save(file, "JPEG", quality=_QUALITY)
        room = most_bytes / file.tell()
        if room >= 1:
            best = file.getvalue()
        if best and (room < 1.25 or pixels >= min(_ENOUGH_PIXELS, largest)):
            break
        pixels = min(pixels * (0.97 * room) ** 1.2, largest)
    return best


def _look_alike(photo: Record, small: Record, shrink: float, render: Renderer) -> bool:
    """Whether the two match in every part, when drawn `shrink` times smaller than `small`."""
    width, height = (round(side / shrink) for side in size_of(small))
    drawn = (_draw(each, width, height, TRIANGLE, render) for each in (small, photo))
    error = np.subtract(*(np.asarray(each.convert("L")) for each in drawn), dtype=np.float32)
    cells = max(width // _CELL_PX, 1), max(height // _CELL_PX, 1)
    worst = np.max(np.asarray(Image.fromarray(error**2).resize(cells, Image.Resampling.BOX)))
    return bool(worst <= 255**2 / 10 ** (_LEAST_PSNR / 10))


def _draw(picture: Record, width: int, height: int, kind: int, render: Renderer) -> Image.Image:
    """Resize the whole of an open picture, with a filter of this kind."""
    plans, planes = np.zeros(1, PLAN), np.empty((3, height, width), np.uint8)
    plans["width"], plans["height"], plans["box"] = width, height, (0, 0, *size_of(picture))
    plans["to_pixels"], plans["filter"] = True, kind
    render(picture, plans, np.empty(0, np.int64), np.array([planes.ctypes.data]))
    return Image.merge("RGB", list(map(Image.fromarray, planes)))
