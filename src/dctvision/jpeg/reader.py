"""Opening JPEG files from Python."""

import os
import threading
from dataclasses import dataclass

import numpy as np
from numba import types

from dctvision.base.errors import ImageError
from dctvision.base.files import StrPath
from dctvision.base.image_files import check_size, read_image_file
from dctvision.common.arrays import Array
from dctvision.jpeg.decode import begin_region, fetch_mcus, open_jpeg, padded_file_of
from dctvision.jpeg.header import is_grey_or_ycbcr
from dctvision.jpeg.state import DECODER, DECODER_TYPE, PLACE_OF_NATURAL
from dctvision.jpeg.status import REASONS, Status
from dctvision.native.jit import READ_ONLY_BYTES, Record, exported, int64
from dctvision.native.memory import Workspace, copy
from dctvision.native.vectors import get, put

Bytes = bytes | bytearray | memoryview
PathOrBytes = StrPath | Bytes
_BAND_ROWS = 16
_local = threading.local()


@dataclass(frozen=True)
class Jpeg:
    """A JPEG file's coefficients, as stored."""

    planes: tuple[Array, ...]
    """For each component, int16 (rows, cols, 8, 8): quantised, in natural order, never rotated."""
    quant_tables: tuple[Array, ...]
    """For each component, uint16 (8, 8)."""
    sampling: tuple[tuple[int, int], ...]
    """For each component, its (vertical, horizontal) sampling factors."""
    width: int
    """In pixels, before any rotation."""
    height: int
    """In pixels, before any rotation."""
    orientation: int
    """The EXIF orientation, from 1 to 8."""
    progressive: bool
    """Whether the file sends its coefficients in several passes, from coarse to fine."""
    surplus_bytes: int
    """How many stray bytes stand before markers. They do no harm."""


def read_jpeg(source: PathOrBytes) -> Jpeg:
    """Read the coefficients of a Huffman-coded JPEG, from a path or from bytes."""
    name, data = read_source(source)
    decoder = thread_decoder()
    status = open_bytes(decoder, data)
    if status not in (Status.OK, Status.OTHER_COLOR):
        raise ImageError(name, explain(status, decoder))
    frame = decoder["frame"]
    mcus = np.empty((frame["mcu_rows"], frame["mcu_cols"], frame["mcu_blocks"], 64), np.int16)
    _copy_mcus(decoder, mcus)
    components = range(frame["components"])
    return Jpeg(
        planes=tuple(_plane(frame, mcus, c) for c in components),
        quant_tables=tuple(
            frame["quant"][c, PLACE_OF_NATURAL].astype(np.uint16).reshape(8, 8) for c in components
        ),
        sampling=tuple((int(frame["down"][c]), int(frame["across"][c])) for c in components),
        width=int(frame["width"]),
        height=int(frame["height"]),
        orientation=int(frame["orientation"]),
        progressive=bool(decoder["progressive"]),
        surplus_bytes=int(decoder["surplus_bytes"]),
    )


def read_source(source: PathOrBytes) -> tuple[str, bytes]:
    """Return a name for messages, and the contents."""
    if isinstance(source, Bytes):
        check_size("<bytes>", len(source))
        return "<bytes>", bytes(source)
    return os.fspath(source), read_image_file(os.fspath(source))


def thread_decoder() -> Record:
    """A decoder that belongs to the calling thread."""
    if not hasattr(_local, "workspace"):
        _local.workspace = Workspace(DECODER)
    return _local.workspace.record


def open_bytes(decoder: Record, data: Bytes, index: Bytes = b"") -> Status:
    """Open a JPEG, with its seek index if that is known."""
    return Status(
        _open_bytes(decoder, np.frombuffer(data, np.uint8), np.frombuffer(index, np.uint8))
    )


def explain(status: Status, decoder: Record) -> str:
    """Say in words why a file was refused."""
    frame = decoder["frame"]
    return REASONS[status].format(
        width=frame["width"],
        height=frame["height"],
        row=decoder["row"] * frame["max_down"] + 1,
        rows=-(-frame["height"] // 8),
    )


def _plane(frame: Record, mcus: Array, c: int) -> Array:
    down, across, first = (frame[field][c] for field in ("down", "across", "first_block"))
    rows, cols = mcus.shape[:2]
    blocks = mcus[:, :, first : first + down * across].reshape(rows, cols, down, across, 8, 8)
    plane = blocks.swapaxes(1, 2).reshape(rows * down, cols * across, 8, 8)
    rows = -(-frame["height"] * down // (8 * frame["max_down"]))
    cols = -(-frame["width"] * across // (8 * frame["max_across"]))
    return np.ascontiguousarray(plane[:rows, :cols])


@exported(DECODER_TYPE, READ_ONLY_BYTES, READ_ONLY_BYTES)
def _open_bytes(decoder: Record, data: Array, index: Array) -> int:
    copy(data, padded_file_of(decoder, data.size))
    status = open_jpeg(decoder, data.size, index)
    if status == Status.OK and not is_grey_or_ycbcr(decoder):
        status = Status.OTHER_COLOR
    return status.value


@exported(DECODER_TYPE, types.int16[:, :, :, ::1])
def _copy_mcus(decoder: Record, out: Array) -> None:
    """Copy every block of an open file, in natural order."""
    frame = decoder.frame
    row_size = out[0].size
    begin_region(decoder, frame.mcu_rows, frame.mcu_cols)
    for first_row in range(0, frame.mcu_rows, _BAND_ROWS):
        rows = min(_BAND_ROWS, frame.mcu_rows - first_row)
        mcus, origin, stride = fetch_mcus(decoder, first_row, rows, int64(0), frame.mcu_cols)
        for row in range(rows):
            source, target = origin + row * stride, (first_row + row) * row_size
            for block in range(0, row_size, 64):
                for k in range(64):
                    value = get(mcus, source + block + get(PLACE_OF_NATURAL, k))
                    put(out, target + block + k, value)
