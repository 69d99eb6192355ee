"""Reading the cells of a CSV, JSON Lines or Parquet file."""

import csv
import io
import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.sheet import (
    NOT_UTF8,
    ColumnBuilder,
    NoHeaderError,
    Sheet,
    columns_of_rows,
    sheet_of_columns,
)
from dctvision.data.spreadsheets import as_typed
from dctvision.data.table import ROLES, Column, bare
from dctvision.data.titles import PATH_TITLES
from dctvision.data.typed_paths import names_image
from dctvision.sources.files import open_file

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_ZIP_START = b"PK\x03\x04"
_WORKBOOK_STARTS = (_ZIP_START, b"\xd0\xcf\x11\xe0")
_DELIMITERS = ",;\t"
_MOST_TITLE_ROWS = 20
_MOST_CELL_CHARACTERS = 1 << 24  # The masks of segmentation contests pass csv's own 131,072.
_CHUNK_ROWS = 512
_END = "\0end"  # Added as a last line. If it turns up inside a cell, a quote was left open.
_NICO_TITLES = ["path", "label", "context", "superclass"]


def read_sheet(location: str) -> Sheet:
    with open_file(location) as file:
        start = file.read(4)
        if start == _ZIP_START and not location.lower().endswith((".csv", ".tsv", *WORKBOOKS)):
            raise InputError(f"{location} is a zip, and is read as one if its name ends in .zip.")
        if start.startswith(_WORKBOOK_STARTS) or location.lower().endswith(WORKBOOKS):
            raise InputError(
                f"{location} is a workbook, not a CSV file. Save its sheet as 'CSV UTF-8'."
            )
        if start == b"PAR1":
            return _read_parquet(location, file)
        file.seek(0)
        text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="")
        if location.lower().endswith(".jsonl"):
            return _read_json_lines(location, text)
        return _Csv(location, text).read()


def _read_parquet(location: str, file: BinaryIO) -> Sheet:
    import pyarrow.parquet

    return sheet_of_columns(location, pyarrow.parquet.ParquetFile(file).read().to_pydict())


def _read_json_lines(location: str, text: io.TextIOWrapper) -> Sheet:
    rows = []
    for number, line in enumerate(text, 1):
        try:
            rows.append({**json.loads(line)} if line.strip() else {})
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{location}, row {number}: it is not a JSON object.") from None
    return sheet_of_columns(location, columns_of_rows(rows), first_row=1)


class _Csv:
    def __init__(self, location: str, text: io.TextIOWrapper) -> None:
        self._location = location
        lines = [text.readline(1 << 16) for _ in range(_MOST_TITLE_ROWS + 1)]
        if "\0" in lines[0]:
            raise InputError(f"{location} {NOT_UTF8}")
        self._titles, self._delimiter, self._rows_read = self._find_header(lines)
        text.seek(0)
        self._lines = chain(islice(text, self._rows_read, None), [_END])
        keys = [bare(title) for title in self._titles]
        self._path_places = [place for place, key in enumerate(keys) if key in PATH_TITLES]
        if twice := [key for key in ("path", *ROLES) if keys.count(key) > 1]:
            raise InputError(f"{location} has two columns called {twice[0]!r}.")

    def read(self) -> Sheet:
        builders, rows = [ColumnBuilder() for _ in self._titles], []
        for numbers, chunk in self._chunks():
            rows.append(numbers)
            for builder, cells in zip(builders, zip(*chunk, strict=True), strict=False):
                builder.extend(cells)
        columns: dict[str, Column] = {}
        for place, (title, builder) in enumerate(zip(self._titles, builders, strict=True), 1):
            column = builder.finish()
            if title != "path":
                names = [name if name[:1] != "'" else as_typed(name) for name in column.names]
                column = Column(column.codes, names)
            if title or any(map(str.strip, column.names)):
                is_new = title and title not in columns
                columns[title if is_new else f"{title or 'column'}_{place}"] = column
        return Sheet(self._location, columns, np.concatenate(rows))

    def _find_header(self, lines: list[str]) -> tuple[list[str], str, int]:
        """The titles, the separator, and the number of lines up to the first row.

        The header has a usual title for paths, or else stands above the first image's name.
        """
        found: list[tuple[list[str], str, int]] = []
        for number, line in enumerate(lines):
            ways = [(_cells(line, delimiter), delimiter) for delimiter in _DELIMITERS]
            for cells, delimiter in ways:
                if any(bare(cell) in PATH_TITLES for cell in cells):
                    found.append(([as_typed(cell) for cell in cells], delimiter, number + 1))
            if found and len(found[-1][0]) > 1:
                return max(found, key=lambda header: len(header[0]))
            cells, delimiter = max(ways, key=lambda way: len(way[0]))
            if any(map(names_image, cells)) and not found:
                above = _cells(lines[number - 1], delimiter) if number else []
                if len(above) == len(cells) > 1:
                    return above, delimiter, number
                if len(cells) == 4 and cells[3] in ("animal", "vehicle"):
                    return _NICO_TITLES, delimiter, number
                if len(cells) > 1:
                    break
        if found:
            return found[0]
        raise NoHeaderError(
            f"{self._location} has no header row with a column `path`. It should be: path,label"
        )

    def _chunks(self) -> Iterator[tuple[Array, list[list[str]]]]:
        """Yield chunks of rows after their numbers. Rows get the header's width, and blanks go."""
        csv.field_size_limit(max(csv.field_size_limit(), _MOST_CELL_CHARACTERS))
        reader = csv.reader(self._lines, delimiter=self._delimiter, skipinitialspace=True)
        width = len(self._titles)
        while True:
            chunk: list[list[str]] = []
            lines_before, first = reader.line_num, self._rows_read + 1
            try:
                chunk.extend(islice(reader, _CHUNK_ROWS))
            except csv.Error:
                raise self._open_quote(first + len(chunk)) from None
            if not chunk:
                return
            if reader.line_num - lines_before > len(chunk):
                self._check_quotes(chunk, first)
            self._rows_read += len(chunk)
            numbers = np.arange(first, first + len(chunk))
            if chunk[-1] == [_END] or not all(len(c) == width and c[0].strip() for c in chunk):
                numbers = numbers[[any(map(str.strip, c)) and c != [_END] for c in chunk]]
                chunk = [self._fit(chunk[row - first], row) for row in numbers.tolist()]
            yield numbers, chunk

    def _fit(self, cells: list[str], row: int) -> list[str]:
        width = len(self._titles)
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"{self._location}, row {row}: it has {len(cells)} cells under a header of {width}."
                " Put quotes around text that holds a separator."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _check_quotes(self, chunk: list[list[str]], first: int) -> None:
        """Refuse a cell of several lines if one of those looks like a row of the table."""
        for row, cells in enumerate(chunk, first):
            for place, cell in enumerate(cells):
                for line in cell.splitlines()[1:]:
                    swallowed = _cells(line, self._delimiter)
                    if line == _END or (len(swallowed) > place and self._is_row(swallowed, cells)):
                        raise self._open_quote(row)

    def _is_row(self, cells: list[str], like: list[str]) -> bool:
        """Whether some cells name an image in the way that a true row does."""
        if self._titles[0] == "path" and "sha256" in self._titles:  # We wrote it, quotes and all.
            return False
        for place in self._path_places or range(len(like)):
            if place < min(len(cells), len(like)) and len(cells) > 1:
                found, known = cells[place], like[place].strip()
                is_id = (found + known).isdigit() or len(found) == len(known) > 4
                is_whole = len(cells) == len(self._titles) and found and " " not in found
                if names_image(found) or (is_id and is_whole and not names_image(known)):
                    return True
        return False

    def _open_quote(self, row: int) -> InputError:
        return InputError(
            f"{self._location}, row {row}: a quote is left open, so a cell swallows the rows below"
            " it. Close the quote, or remove it."
        )


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
