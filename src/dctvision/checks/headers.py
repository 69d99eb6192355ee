"""What a file's header says: its size, its camera, and how it was compressed."""

import io
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from dctvision.base.errors import ImageError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import INFERRED, Column
from dctvision.jpeg.reader import read_jpeg
from dctvision.loading.from_bytes import from_bytes
from dctvision.transforms.ops.frequency import STANDARD_STEPS

HEADER = np.dtype(
    [("steps", np.uint16, 128), ("sampling", np.int8), ("size", np.int32, 2), ("camera", "S40")]
)
_NOT_JPEG = -2
_SAMPLINGS = {0: "4:4:4", 1: "4:2:2", 2: "4:2:0", -1: "other"}
_QUALITIES = {"low quality": 65, "medium quality": 85, "high quality": np.inf}
_SIZES = {"small": 400, "medium": 1200, "large": np.inf}  # By the longer side.


def read_headers(data: Dataset) -> tuple[Array, Array]:
    """Each row's `HEADER`, and whether it has one."""
    with warnings.catch_warnings(action="ignore"):
        return from_bytes(data, "header 2", HEADER, _header, "Reading headers")


def _header(content: bytes) -> tuple[Any, int, tuple[int, int], bytes] | None:
    """Return None for a bad file, which the loader reports."""
    with suppress(Exception), Image.open(io.BytesIO(content)) as picture:
        if tables := [*getattr(picture, "quantization", {}).values()]:
            sampling = JpegImagePlugin.get_sampling(picture)
            return [*tables[0], *tables[-1]], sampling, picture.size, _camera(picture)
        return 0, _NOT_JPEG, picture.size, _camera(picture)
    return None


def _camera(picture: Image.Image) -> bytes:
    """The make and model in EXIF. Only the header is read, or Pillow would decode a PNG."""
    with suppress(Exception):
        exif = picture.getexif() if "exif" in picture.info else Image.Exif()
        names = (str(exif.get(tag, "")) for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
        words = " ".join(names).replace("\0", " ").split()
        return " ".join(dict.fromkeys(words)).encode("ascii", "replace")
    return b""


def surplus_bytes(data: Dataset) -> Array:
    """How many stray bytes each row holds before its markers, if it is a JPEG."""
    return from_bytes(
        data, "surplus bytes 1", np.dtype(np.int64), _surplus, "Checking JPEG markers"
    )[0]


def _surplus(content: bytes) -> int:
    with suppress(ImageError):
        return read_jpeg(content).surplus_bytes
    return 0


def quality(headers: Array) -> Array:
    """Each file's libjpeg quality, estimated from how coarse its luma table is."""
    percent = (100 * headers["steps"][:, :64].sum(1) / STANDARD_STEPS[:64].sum()).clip(1)
    return np.where(percent > 100, 5000 / percent, 100 - percent / 2)


def header_contexts(headers: Array) -> Column:
    """Name each image by its quality, subsampling and size."""
    fineness = np.digitize(quality(headers), list(_QUALITIES.values()))
    size = np.digitize(headers["size"].max(1), list(_SIZES.values()))
    kinds, codes = np.unique(
        np.stack([fineness, headers["sampling"], size], 1), axis=0, return_inverse=True
    )
    names = []
    for level, sampling, scale in kinds.tolist():
        coding = (
            "not JPEG"
            if sampling == _NOT_JPEG
            else f"{[*_QUALITIES][level]} {_SAMPLINGS[sampling]}"
        )
        names.append(f"{INFERRED}{coding} {[*_SIZES][scale]}")
    return Column.of(names, codes.ravel())
