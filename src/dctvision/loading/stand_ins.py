"""Small JPEGs that stand in for large photos, so that later epochs need not decode those.

A stand-in depends on its photo's bytes alone, and the first epoch draws from it too. So the cache
changes how long a batch takes, and never what it holds.
"""

import io
import math
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from dctvision.base.cache import cache_folder, keep
from dctvision.common.arrays import Array
from dctvision.jpeg.fallback import open_any
from dctvision.jpeg.index import LARGE_PIXELS
from dctvision.jpeg.other_formats import Levels
from dctvision.jpeg.reader import Bytes, open_bytes, thread_decoder
from dctvision.native.hashing import checksum_of
from dctvision.native.jit import Record
from dctvision.native.memory import bytes_of
from dctvision.transforms.axis import CUBIC, TRIANGLE
from dctvision.transforms.plan import PLAN
from dctvision.transforms.render import Renderer, size_of

LARGE_BYTES = 400_000
_FORMAT = b"1"
_SHARE = 0.125  # Of a photo's bytes. With both seek indexes, that keeps the cache within 15%.
_QUALITY, _USUAL_BYTES_PER_PIXEL = 85, 0.2
_FEWEST_PIXELS, _MOST_PIXELS, _MOST_SIDE = 200_000, 2_900_000, 8192
_LEAST_SHRINK = 1.3  # A view that shrinks the stand-in less than this would show its losses.
_HEAD = struct.Struct("<5I")  # The photo's width and height, the stand-in's, and its bytes.
_CHECK_BYTES = 8


@dataclass(frozen=True)
class StandIn:
    original_size: tuple[int, int]
    size: tuple[int, int]
    jpeg: Bytes
    index: Bytes

    def scale(self, plans: Array) -> Array:
        """The same plans, with their boxes in the stand-in's pixels."""
        scaled = plans.copy()
        scaled["box"] *= [
            ours / its for ours, its in zip(self.size, self.original_size, strict=True)
        ] * 2
        return scaled

    def serves(self, plans: Array) -> Array:
        """Whether it has enough detail for each plan."""
        _, _, width, height = self.scale(plans)["box"].T
        shrink = np.minimum(width / plans["width"], height / plans["height"])
        return (shrink >= _LEAST_SHRINK) & (plans["filter"] == TRIANGLE)

    def open(self) -> Record:
        """This thread's decoder, holding it."""
        open_bytes(thread_decoder(), self.jpeg, self.index)
        return thread_decoder()


class StandIns:
    """Makes stand-ins, and keeps them if it is given a `root`, the folder of the images.

    Args:
        takes_jpegs: Whether JPEGs get one too. Making it costs more than a few crops of those.
    """

    def __init__(self, root: bytes | None, takes_jpegs: bool, levels: Levels | None) -> None:
        self.takes_jpegs, self._levels, self._root = takes_jpegs, levels, root
        self._folder: Path | None = None
        self._local = threading.local()

    def find(self, name: str, data: Bytes, decoder: Record) -> StandIn | None:
        """The stand-in of a large photo. `decoder` is used to make it, if that is needed."""
        if len(data) < LARGE_BYTES or (data[:2] == b"\xff\xd8" and not self.takes_jpegs):
            return None
        identity = checksum_of(data)
        file = self._file(identity)
        content = _read_checked(file, identity) if file else None
        if content is None:
            if _has_few_pixels(data):
                return None
            open_any(decoder, name, data, self._levels)
            content = memoryview(self._make(decoder, int(_SHARE * len(data))))
            if file:
                keep(file, checksum_of(content, identity).to_bytes(_CHECK_BYTES) + content)
        width, height, *size, length = _HEAD.unpack_from(content)
        jpeg, index = content[_HEAD.size :][:length], content[_HEAD.size + length :]
        return StandIn((width, height), tuple(size), jpeg, index) if length else None

    def _file(self, identity: int) -> Path | None:
        if self._root is not None and self._folder is None:  # Most data never needs the folder.
            self._folder = cache_folder(
                "standins", repr((_FORMAT, self._levels, self._root)).encode()
            )
        return self._folder and self._folder / f"{identity:016x}"

    def _make(self, decoder: Record, most_bytes: int) -> bytes:
        """The largest stand-in that fits. Its JPEG is empty if no useful one does."""
        original = size_of(decoder)
        pixels = min(most_bytes / _USUAL_BYTES_PER_PIXEL, _MOST_PIXELS, math.prod(original) / 2)
        while pixels >= _FEWEST_PIXELS:
            size = [round(side * math.sqrt(pixels / math.prod(original))) for side in original]
            if not 16 <= min(size) <= max(size) <= _MOST_SIDE:
                break
            jpeg = self._shrink(decoder, *size)
            if len(jpeg) <= most_bytes:
                small = thread_decoder()
                open_bytes(small, jpeg)
                index = bytes_of(small["index"], small["index_bytes"])
                return _HEAD.pack(*original, *size, len(jpeg)) + jpeg + index
            pixels *= (0.97 * most_bytes / len(jpeg)) ** 1.2  # Smaller pictures take more a pixel.
        return _HEAD.pack(*original, 0, 0, 0)

    def _shrink(self, decoder: Record, width: int, height: int) -> bytes:
        plans, planes = np.zeros(1, PLAN), np.empty((3, height, width), np.uint8)
        plans["width"], plans["height"], plans["box"] = width, height, (0, 0, *size_of(decoder))
        plans["to_pixels"], plans["filter"] = True, CUBIC
        if not hasattr(self._local, "renderer"):
            self._local.renderer = Renderer()
        self._local.renderer(decoder, plans, np.empty(0, np.int64), np.array([planes.ctypes.data]))
        file = io.BytesIO()
        Image.merge("RGB", list(map(Image.fromarray, planes))).save(file, "JPEG", quality=_QUALITY)
        return file.getvalue()


def _has_few_pixels(data: Bytes) -> bool:
    with suppress(Exception):  # Decoding the file will say what is wrong with it.
        return math.prod(Image.open(io.BytesIO(data)).size) < LARGE_PIXELS
    return False


def _read_checked(file: Path, identity: int) -> memoryview | None:
    with suppress(OSError):
        content = memoryview(file.read_bytes())
        check, rest = content[:_CHECK_BYTES], content[_CHECK_BYTES:]
        if check == checksum_of(rest, identity).to_bytes(_CHECK_BYTES):
            return rest
    return None
