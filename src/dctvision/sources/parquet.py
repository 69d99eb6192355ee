"""Parquet files. A row is named by its number, and is read with the rest of its row group."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dctvision.base.errors import ImageError, InputError
from dctvision.sources.archive import Advance, Archive, Listing
from dctvision.sources.arrow import as_texts, declared_classes, image_column, text_columns
from dctvision.sources.container import Found
from dctvision.sources.stored import Piece, Stored

_MOST_GROUP_BYTES = 2_000_000_000


class Parquet(Archive):
    """Its listing has no names, and a row per row group: its rows, and its images' bytes."""

    is_folder = False
    why_missing = "its Parquet file has no such row."

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self._footer: pq.FileMetaData | None = None
        if not stored.is_remote:  # One thread keeps up with several of the loader's.
            self.loads_at_once = max((os.cpu_count() or 1) // 4, 1)

    def scan(self, advance: Advance) -> Listing:
        with self._open(keeps=False) as file:
            schema, footer = file.schema_arrow, file.metadata
            if not (leaf := _image_leaf(schema)):
                return Listing.of([], np.zeros((0, 2), np.int64), None)
            place = [column.path for column in file.schema].index(leaf)
            groups = [footer.row_group(n) for n in range(footer.num_row_groups)]
            sizes = [(g.num_rows, g.column(place).total_uncompressed_size) for g in groups]
            if (largest := max((size for _, size in sizes), default=0)) > _MOST_GROUP_BYTES:
                raise InputError(
                    f"{self.location} has a row group of {largest:,} bytes, over the limit of"
                    f" {_MOST_GROUP_BYTES:,}. Write it again with row_group_size=100."
                )
            names, classes = text_columns(schema), declared_classes(schema)
            if leaf not in schema.names:
                names.append(f"{leaf.removesuffix('.bytes')}.path")
            table = file.read(names, use_threads=False)
            columns = as_texts(table.flatten(), classes)
        records = {"count": footer.num_rows, "columns": columns, "classes": classes}
        return Listing.of([], np.array(sizes, np.int64).reshape(-1, 2), records)

    def find(self, names: Sequence[str]) -> Found:
        counts, sizes = self.listing().table.T
        self._firsts = np.concatenate([[0], np.cumsum(counts)])
        rows = np.array([int(n) if n.isdecimal() and len(n) < 18 else -1 for n in names], np.int64)
        rows[rows >= self._firsts[-1]] = -1
        groups = np.searchsorted(self._firsts, rows, "right") - 1
        return Found(rows, groups, np.append(sizes, 0)[groups])

    def load(self, chunk: int) -> tuple[int, pa.ChunkedArray]:
        self.check()
        with self._open(keeps=True) as file:
            table = file.read_row_group(chunk, [_image_leaf(file.schema_arrow)], use_threads=False)
        return int(self._firsts[chunk]), table.flatten().column(0)

    def piece(self, member: int, chunk: tuple[int, pa.ChunkedArray]) -> Piece:
        cell = chunk[1][member - chunk[0]]
        if not cell.is_valid:
            raise ImageError("", "the row holds no bytes of an image.")
        return memoryview(cell.as_buffer())

    @contextmanager
    def _open(self, keeps: bool) -> Iterator[pq.ParquetFile]:
        try:
            stored = self.stored
            source: Any = stored.open(keeps) if stored.is_remote else pa.OSFile(self.location)
            with source:
                # Unbuffered, a column is one request. A buffer reads a local one page by page,
                # which took 17 microseconds a photo in place of 39.
                options = {"pre_buffer": False, "buffer_size": 0 if stored.is_remote else 1 << 16}
                file = pq.ParquetFile(source, metadata=self._footer, **options)
                self._footer = file.metadata if keeps else None
                yield file
        except (pa.ArrowException, OSError) as error:
            self.check()
            reason = str(error).partition("\n")[0]
            raise InputError(f"{self.location} is cut short or damaged: {reason}") from None


def _image_leaf(schema: pa.Schema) -> str | None:
    name = image_column(schema)
    return f"{name}.bytes" if name and pa.types.is_struct(schema.field(name).type) else name
