"""Parquet files. A row is named by its number, and is read with the rest of its row group.

Hugging Face now leaves images uncompressed. In a local file, those are read where they lie.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dctvision.base.errors import ImageError, InputError
from dctvision.common.arrays import Array
from dctvision.sources import arrow
from dctvision.sources.archive import Advance, Archive, Listing
from dctvision.sources.container import Found
from dctvision.sources.stored import Piece, Stored, content_of

_MOST_GROUP_BYTES = 2_000_000_000
_LENGTH_BYTES = 4  # Before each value.
_SURELY_IMAGE_BYTES = 200  # Per row. A smaller column may hold hashes, or nothing.


class Parquet(Archive):
    """A Parquet file, whose listing has no names and a table of one of two kinds.

    If the images can be read in place, the table has each one's offset and size. Otherwise it has a
    row for each row group: its number of rows, its bytes, and the place of the image column.
    """

    is_folder = False
    why_missing = "its Parquet file has no such row."

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self._footer: pq.FileMetaData | None = None
        if not stored.is_remote:
            self.loads_at_once = max((os.cpu_count() or 1) // 4, 4)

    def scan(self, advance: Advance) -> Listing:
        with self._open(keeps=False) as file:
            if (place := _image_place(file)) is None:
                return Listing.of([], np.zeros((0, 3), np.int64), None)
            table = [
                (rows, each.total_uncompressed_size, place) for rows, each in _groups(file, place)
            ]
            if (largest := max((size for _, size, _ in table), default=0)) > _MOST_GROUP_BYTES:
                raise InputError(
                    f"{self.location} has a row group of {largest:,} bytes, over the limit of"
                    f" {_MOST_GROUP_BYTES:,}. Write it again with row_group_size=100."
                )
            schema, leaf = file.schema_arrow, file.schema.column(place).path
            path = f"{leaf.removesuffix('.bytes')}.path"
            names = arrow.text_columns(schema) + [path] * (leaf not in schema.names)
            classes = arrow.declared_classes(schema)
            columns = arrow.as_texts(file.read(names, use_threads=False).flatten(), classes)
            empty = _rows_without_bytes(file, place) if path in columns else []
            links = [(row, columns[path][row]) for row in empty if columns[path][row]]
            count = sum(rows for rows, _, _ in table)
            if any(len(cells) != count for cells in columns.values()):
                raise OSError("Its columns differ in length.")
            spans = None if self.stored.is_remote else self._spans(file, place, advance)
        records = {"count": count, "columns": columns, "classes": classes, "links": links}
        groups = np.array(table, np.int64).reshape(-1, 3)
        return Listing.of([], groups if spans is None else spans, records)

    def _spans(self, file: pq.ParquetFile, place: int, advance: Advance) -> Array | None:
        """Find each image's offset and size, by searching the file for the bytes pyarrow reads."""
        columns, spans = [column for _, column in _groups(file, place)], []
        if not columns or any(
            c.compression != "UNCOMPRESSED" or c.has_dictionary_page for c in columns
        ):
            return None
        for group, column in enumerate(columns):
            start, size = column.data_page_offset, column.total_compressed_size
            if start < 0 or not 0 <= size <= self.stored.stat.size - start:
                return None
            raw, at = content_of(self.stored.piece(start, start + size)), 0
            for cell in _images_in(file, group, place):
                image = cell.as_buffer() if cell.is_valid else b""
                at += _LENGTH_BYTES
                if not raw.startswith(image, at):  # A page's header lies in between.
                    at = raw.find(image, at)
                if at < 0 or not cell.is_valid:
                    return None
                spans.append((start + at, len(image)))
                at += len(image)
            advance(size)
        is_whole = len(spans) == file.metadata.num_rows
        return np.array(spans, np.int64).reshape(-1, 2) if is_whole else None

    def find(self, names: Sequence[str]) -> Found:
        rows = np.array([int(n) if n.isdecimal() and len(n) < 18 else -1 for n in names], np.int64)
        if (table := self.listing().table).shape[1] == 2:
            rows[rows >= len(table)] = -1
            return Found(rows, spans=np.append(table, [[0, 0]], 0)[rows])
        counts, sizes, _ = table.T
        self._firsts = np.concatenate([[0], np.cumsum(counts)])
        rows[rows >= self._firsts[-1]] = -1
        groups = np.searchsorted(self._firsts, rows, "right") - 1
        return Found(rows, groups, np.append(sizes, 0)[groups])

    def load(self, chunk: int) -> tuple[int, pa.ChunkedArray]:
        self.check()
        with self._open(keeps=True) as file:
            images = _images_in(file, chunk, int(self.table[chunk, 2]))
            if len(images) != self.table[chunk, 0]:
                raise OSError("A row group lacks rows.")
        return int(self._firsts[chunk]), images

    def piece(self, member: int, chunk: tuple[int, pa.ChunkedArray] | None) -> Piece:
        if not chunk:
            offset, size = self.table[member].tolist()
            return self.stored.piece(offset, offset + size)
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
        except (pa.ArrowException, OSError, UnicodeError) as error:
            self.check()
            reason = str(error).partition("\n")[0]
            raise InputError(f"{self.location} is cut short or damaged: {reason}") from None


def _image_place(file: pq.ParquetFile) -> int | None:
    """The number of the leaf column with the images: the largest of those that could be it."""
    schema, leaves = file.schema_arrow, [column.path for column in file.schema]
    sizes = {}
    for name in arrow.image_columns(schema):
        place = leaves.index(
            f"{name}.bytes" if pa.types.is_struct(schema.field(name).type) else name
        )
        sizes[name, place] = sum(each.total_uncompressed_size for _, each in _groups(file, place))
    if not sizes:
        return None
    name, place = max(sizes, key=sizes.__getitem__)
    if sizes[name, place] < _SURELY_IMAGE_BYTES * file.metadata.num_rows:
        sample = next(file.iter_batches(arrow.SAMPLE_ROWS, columns=[name]), None)
        return place if sample and arrow.holds_images(name, sample[0]) else None
    return place


def _groups(file: pq.ParquetFile, place: int) -> Iterator[tuple[int, pq.ColumnChunkMetaData]]:
    """Each row group's number of rows, and what the footer says of one of its columns."""
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        yield group.num_rows, group.column(place)


def _rows_without_bytes(file: pq.ParquetFile, place: int) -> list[int]:
    """Hugging Face writes only the path of an image that it had as a file."""
    found, first = [], 0
    for group, (rows, column) in enumerate(_groups(file, place)):
        if (known := column.statistics) and known.has_null_count:
            may_lack = known.null_count > 0
        else:
            may_lack = column.total_uncompressed_size < _SURELY_IMAGE_BYTES * rows
        if may_lack:
            lacks = _images_in(file, group, place).is_null().to_numpy()
            found += (first + np.flatnonzero(lacks)).tolist()
        first += rows
    return found


def _images_in(file: pq.ParquetFile, group: int, place: int) -> pa.ChunkedArray:
    leaf = file.schema.column(place).path
    return file.read_row_group(group, [leaf], use_threads=False).flatten().column(0)
