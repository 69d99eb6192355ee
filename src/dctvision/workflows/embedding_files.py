"""The two files that `embed` writes. The array has a hidden name until it is complete."""

import csv
import glob
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import repeat
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.folders import locked
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.workflows.common import none_readable
from dctvision.workflows.outputs import claim_file

_MARK = "embedding_id"  # This column marks a manifest as ours, and holds the job's identity.
_SYNC_SECONDS = 10
_READ_ROWS = 4096


def check_readable(readable: Array, data: Dataset) -> None:
    if not readable.any():
        raise none_readable(data)
    if not readable.all():
        notice(f"The rows of images that could not be read are NaN: {np.sum(~readable):,} of them.")


class EmbeddingFiles:
    """The array of features, and the manifest of its rows. Only the first rank writes them."""

    def __init__(self, array: Path, data: Dataset) -> None:
        self._array, self._manifest, self._data = array, array.parent / f"{array.stem}.csv", data
        self._file: BinaryIO | None = None

    @contextmanager
    def claimed(self, may_exist: bool) -> Iterator[None]:
        """Lock both files. Neither is replaced unless the manifest shows that we wrote them."""

        def is_ours(_: Path) -> bool:
            return self._saved_identity() is not None

        claim_file(self._array, may_exist, [self._data], ".npy", is_ours)
        claim_file(self._manifest, True, [self._data], ".csv", is_ours)
        with locked(self._array.parent, self._array.name):
            try:
                yield
            finally:
                if self._file:
                    self._file.close()

    def begin(self, identity: str, width: int, resume: bool) -> int | None:
        """Return how many rows are written already, or None if the output is finished."""
        self._identity, self._width, self._synced = identity, width, time.monotonic()
        self._growing = self._array.with_name(f".{self._array.name}.{identity}.unfinished")
        if resume and self._array.exists() and not self._growing.exists():
            if self._saved_identity() != identity:
                raise InputError(
                    f"{self._array} has the features of other images, or of another model. Pass"
                    " --overwrite in place of --resume."
                )
            notice(f"{self._array} is already finished.")
            return None
        self._delete_other_attempts()
        self._growing.touch()
        self._file = self._growing.open("r+b")
        shape = (len(self._data), width)
        npy.write_array_header_1_0(
            self._file, {"descr": "<f4", "fortran_order": False, "shape": shape}
        )
        self._readable = list(self._whole_rows(self._file))
        if done := sum(map(len, self._readable)):
            notice(f"Going on after {done:,} of {len(self._data):,} images.")
        return done

    def append(self, vectors: Array) -> None:
        assert self._file
        self._file.write(vectors.astype("<f4").tobytes())
        self._file.flush()
        self._readable.append(~np.isnan(vectors[:, 0]))
        if time.monotonic() > self._synced + _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def finish(self) -> None:
        assert self._file
        os.fsync(self._file.fileno())
        self._file.close()
        readable = np.concatenate(self._readable)
        if not readable.any():
            self._growing.unlink()
        check_readable(readable, self._data)
        columns: dict[str, Iterable[str]] = {
            "readable": np.where(readable, "yes", "no"),
            _MARK: repeat(self._identity, len(readable)),
        }
        self._data.save(self._manifest, **columns)
        self._growing.replace(self._array)

    def _delete_other_attempts(self) -> None:
        pattern = f".{glob.escape(self._array.name)}.{'?' * len(self._identity)}.unfinished"
        for other in set(self._array.parent.glob(pattern)) - {self._growing}:
            notice("The images or the model changed since the last attempt, so this starts again.")
            other.unlink()

    def _whole_rows(self, file: BinaryIO) -> Iterator[Array]:
        """Yield whether each saved row is of a readable image, and cut off what follows them.

        A killed job may leave part of a row at the end, and a power cut may leave rows of zeros.
        """
        end, row_bytes = file.tell(), 4 * self._width
        while len(content := file.read(_READ_ROWS * row_bytes)) >= row_bytes:
            rows = np.frombuffer(content, "<f4", len(content) // row_bytes * self._width)
            rows = rows.reshape(-1, self._width)
            kept = rows[np.logical_and.accumulate(rows.any(1))]
            end += kept.nbytes
            yield ~np.isnan(kept[:, 0])
            if len(kept) < len(rows):
                break
        file.seek(end)
        file.truncate()

    def _saved_identity(self) -> str | None:
        if not self._manifest.exists():
            return None
        text = self._manifest.open(encoding="utf-8", errors="replace", newline="")
        with text, suppress(csv.Error):
            return next(csv.DictReader(text), {}).get(_MARK)
        return None
