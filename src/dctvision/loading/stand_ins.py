"""Small JPEGs that stand in for large photos, so that later epochs need not decode those.

A stand-in depends on its photo's bytes alone, and the first epoch draws from it too. So the cache
changes how long a batch takes, and never what it holds.
"""

import functools
import io
import math
import struct
from contextlib import suppress
from pathlib import Path

from PIL import Image

from dctvision.base.cache import cache_folder, keep
from dctvision.base.console import notice
from dctvision.jpeg.fallback import open_any
from dctvision.jpeg.index import LARGE_PIXELS
from dctvision.jpeg.other_formats import Levels
from dctvision.jpeg.reader import Bytes
from dctvision.loading.shrinking import StandIn, make_stand_in
from dctvision.native.hashing import checksum_of
from dctvision.native.jit import Record
from dctvision.transforms.render import Renderer

LARGE_BYTES = 400_000
_SLOW_PIXELS = 2_000_000  # Other formats are far slower to decode, so they need fewer pixels.
_FORMAT = 3
_SHARE = 0.125  # Of a photo's bytes. With both seek indexes, that keeps the cache within 15%.
_HEAD = struct.Struct("<4IdI")  # Both sizes, the least shrink, and the JPEG's bytes.
_CHECK_BYTES = 8


class StandIns:
    """Makes the stand-ins of the images under the folder `root`, and keeps them in the cache.

    Args:
        takes_jpegs: Whether JPEGs get one too. Making it costs more than a few crops of a JPEG.
    """

    def __init__(self, root: bytes, takes_jpegs: bool, levels: Levels | None) -> None:
        self.takes_jpegs, self._levels, self._root = takes_jpegs, levels, root

    def find(
        self, name: str, data: Bytes, decoder: Record, render: Renderer
    ) -> tuple[StandIn | None, bool]:
        """Return a photo's stand-in, if it has one, and whether the photo is now open.

        If the cache lacks the stand-in, the photo is opened in `decoder` to make it.
        """
        if len(data) < LARGE_BYTES or (_is_jpeg(data) and not self.takes_jpegs):
            return None, False
        identity = checksum_of(data)
        file = self._folder / f"{identity:016x}"
        if (kept := _read_checked(file, identity)) is not None:
            return _unpack(kept), False
        if _has_few_pixels(data):
            return None, False
        open_any(decoder, name, data, self._levels)
        stand_in = make_stand_in(decoder, int(_SHARE * len(data)), render)
        content = _pack(stand_in)
        if not keep(file, checksum_of(content, identity).to_bytes(_CHECK_BYTES) + content):
            _say_that_the_cache_is_full()
        return stand_in, True

    @functools.cached_property
    def _folder(self) -> Path:
        """It is made on first use, since most data has no large photos."""
        return cache_folder("standins", repr((_FORMAT, self._levels, self._root)).encode())


@functools.cache
def _say_that_the_cache_is_full() -> None:
    notice(
        "The cache has no room for the small copies of some large photos, so every epoch makes"
        " those again, which is slow. Raise DCTVISION_CACHE_GB, or free some of its disk."
    )


def _pack(stand_in: StandIn | None) -> bytes:
    """A photo that can have no stand-in is stored as no bytes, so that it is not tried again."""
    if stand_in is None:
        return b""
    facts = *stand_in.original_size, *stand_in.size, stand_in.least_shrink, len(stand_in.jpeg)
    return _HEAD.pack(*facts) + stand_in.jpeg + stand_in.index


def _unpack(content: memoryview) -> StandIn | None:
    if not content:
        return None
    *sides, least, length = _HEAD.unpack_from(content)
    rest = content[_HEAD.size :]
    return StandIn(tuple(sides[:2]), tuple(sides[2:]), least, rest[:length], rest[length:])


def _is_jpeg(data: Bytes) -> bool:
    return data[:2] == b"\xff\xd8"


def _has_few_pixels(data: Bytes) -> bool:
    with suppress(Exception):  # Decoding the file will say what is wrong with it.
        fewest = LARGE_PIXELS if _is_jpeg(data) else _SLOW_PIXELS
        return math.prod(Image.open(io.BytesIO(data)).size) < fewest
    return False


def _read_checked(file: Path, identity: int) -> memoryview | None:
    with suppress(OSError):
        content = memoryview(file.read_bytes())
        check, rest = content[:_CHECK_BYTES], content[_CHECK_BYTES:]
        if check == checksum_of(rest, identity).to_bytes(_CHECK_BYTES):
            return rest
    return None
