"""Manifests: CSV files with the columns `path,label`, and optionally `context,split`."""

import csv
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from dctvision.base.errors import InputError
from dctvision.base.files import replacing
from dctvision.common.arrays import Array
from dctvision.data.table import NUMBER, SPLIT_NAMES, Column, Table, texts, tidy
from dctvision.sources.paths import PathsBuilder

VERSION = 1  # Implied. A later format says so in a column `manifest_version`.
_DIALECTS = [  # What path, label and context are called: by us, Waterbirds and SubpopBench.
    ("path", "label", "context"),
    ("img_filename", "y", "place"),
    ("filename", "y", "a"),
]
_SPLITS = SPLIT_NAMES | {"0": "train", "1": "val", "2": "test"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MOST_TITLE_ROWS = 20
_CHUNK_ROWS = 512
_NOT_UTF8 = "is not UTF-8 text. Save the file as 'CSV UTF-8'."


def read_manifest(file: Path, context: str | None = None) -> Table:
    """Read a manifest, taking contexts from the column named `context` if one is given."""
    with file.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as text:
        header, delimiter, header_row = _find_header(file, text)
        reader = _Reader(file, header, context, header_row)
        rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        try:
            while chunk := list(islice(rows, _CHUNK_ROWS)):
                reader.add(chunk)
        except csv.Error as error:
            row = header_row + rows.line_num
            raise InputError(f"{file}, row {row}: {error}. Is a quote left open?") from None
    return reader.finish()


def _find_header(file: Path, text: TextIO) -> tuple[list[str], str, int]:
    for row in range(1, _MOST_TITLE_ROWS + 1):
        line = text.readline(1 << 16)
        if "\0" in line:
            raise InputError(f"{file} {_NOT_UTF8}")
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            if any(dialect[0] in header for dialect in _DIALECTS):
                return [cell.strip() for cell in cells], delimiter, row
    raise InputError(f"{file} has no header row with a column `path`. It should be: path,label")


class _Reader:
    """Collects chunks of rows. Names are cleaned once each, not once per row."""

    def __init__(self, file: Path, header: list[str], context: str | None, header_row: int) -> None:
        titles, header = header, [title.lower() for title in header]
        path, label, usual_context = next(d for d in _DIALECTS if d[0] in header)
        label = "label" if "label" in header else label
        names = {
            "path": path,
            "label": label,
            "context": (context or usual_context).strip().lower(),
        }
        names |= {"split": "split", "version": "manifest_version"}
        if context and names["context"] not in header:
            raise InputError(f"{file} has no column {context!r}, only {', '.join(header)}.")
        if twice := [name for name in names.values() if header.count(name) > 1]:
            raise InputError(f"{file} has two columns called {twice[0]!r}.")
        self._file, self._width, self._next_row = file, len(header), header_row + 1
        self._folder = os.path.join(file.parent.resolve(), "")
        self._places = {key: header.index(name) for key, name in names.items() if name in header}
        self._paths = PathsBuilder()
        self._seen: dict[str, dict[str, int]] = {key: {} for key in self._places if key != "path"}
        self._codes: dict[str, list[Array]] = {key: [] for key in self._seen}
        self._rows: list[Array] = []
        taken = {"", path, "label", "context", "split", "manifest_version"}
        self._others = {t: at for at, t in enumerate(titles) if t.lower() not in taken}
        self._extras: dict[str, list[Array]] = {title: [texts([])] for title in self._others}

    def add(self, chunk: list[list[str]]) -> None:
        rows = np.arange(self._next_row, self._next_row + len(chunk))
        self._next_row += len(chunk)
        place = self._places["path"]
        if not all(len(cells) == self._width and cells[place].strip() for cells in chunk):
            filled = [any(map(str.strip, cells)) for cells in chunk]
            rows = rows[filled]
            chunk = [self._fit(chunk[row - self._next_row], row) for row in rows.tolist()]
        self._rows.append(rows)
        self._paths.extend(
            [self._resolve(c[place], row) for c, row in zip(chunk, rows.tolist(), strict=True)]
        )
        for key, seen in self._seen.items():
            at = self._places[key]
            codes = [seen.setdefault(cells[at], len(seen)) for cells in chunk]
            self._codes[key].append(np.array(codes, np.int32))
        for title, at in self._others.items():
            self._extras[title].append(texts([cells[at] for cells in chunk]))

    def finish(self) -> Table:
        columns = {}
        for key, seen in self._seen.items():
            if any(map(str.strip, seen)):
                codes = np.concatenate(self._codes[key])
                names = [self._clean(key, text, codes) for text in seen]
                columns[key] = Column.of(names, codes)
        columns.pop("version", None)
        extras = {_as_typed(t): np.concatenate(parts) for t, parts in self._extras.items()}
        for values in extras.values():
            marked = np.strings.startswith(values, "'")
            values[marked] = [_as_typed(value) for value in values[marked]]
        return Table(self._paths.finish(), columns, extras)

    def _error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self._file}, row {row}: {problem}")

    def _fit(self, cells: list[str], row: int) -> list[str]:
        if any(map(str.strip, cells[self._width :])):
            problem = f"it has {len(cells)} cells under a header of {self._width}."
            raise self._error(row, f"{problem} Put quotes around text that holds a separator.")
        cells += [""] * (self._width - len(cells))
        if not cells[self._places["path"]].strip():
            raise self._error(row, "the path is empty.")
        return cells

    def _resolve(self, typed: str, row: int) -> str:
        if typed.isascii() and typed.isprintable() and "\\" not in typed and typed[-1] != " ":
            return os.path.normpath(typed if typed[0] == "/" else self._folder + typed)
        if "\0" in typed:
            raise self._error(row, f"the path {_NOT_UTF8}")
        plain = typed.strip().replace("\\", "/")
        spellings = [typed, plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD"))]
        paths = [os.path.normpath(os.path.join(self._folder, each)) for each in spellings]
        found = next(filter(os.path.exists, paths), None)
        if found is None and _has_stray_bytes(typed):
            raise self._error(row, f"the path {_NOT_UTF8}")
        if found is None and "\n" in plain:
            raise self._error(row, "the path runs over several lines. Is a quote left open?")
        return found or paths[1]

    def _clean(self, key: str, text: str, codes: Array) -> str:
        name = tidy(text)
        if not name:
            problem = f"the {key} is empty."
        elif _has_stray_bytes(name):
            problem = f"the {key} {_NOT_UTF8}"
        elif "\n" in name and name.count(",") + name.count(";") > 0:
            problem = f"the {key} runs over several rows. Is a quote left open?"
        elif key == "split" and name.lower() not in _SPLITS:
            problem = f"the split is {name!r}; it must be train, val or test."
        elif key == "version" and name != str(VERSION):
            problem = f"it is in manifest format {name}, and we read {VERSION}. Upgrade dctvision."
        elif key == "split":
            return _SPLITS[name.lower()]
        else:
            return _as_typed(name)
        first = np.argmax(codes == self._seen[key][text])
        raise self._error(np.concatenate(self._rows)[first], problem)


def _has_stray_bytes(text: str) -> bool:
    return any("\udc80" <= character <= "\udcff" for character in text)


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula. Our reader undoes this."""
    bare = name.lstrip("'")
    return f"'{name}" if bare.startswith(_FORMULA_STARTS) and not NUMBER.fullmatch(bare) else name


def _as_typed(name: str) -> str:
    return name[1:] if name[:1] == "'" and as_text(name) != name else name


def path_as_text(path: str) -> str:
    return f"./{path}" if path.startswith((*_FORMULA_STARTS, " ")) else path


def write_manifest(
    table: Table, file: Path, extra: Mapping[str, Iterable[str]] | None = None
) -> None:
    """Paths are relative if the images lie under the manifest's folder, and otherwise absolute."""
    folder = os.path.join(file.parent.resolve(), "")
    is_inside = os.path.join(os.fsdecode(table.paths.root), "").startswith(folder)
    paths: Iterator[str] = iter(table.paths)
    if is_inside:
        paths = (path_as_text(path[len(folder) :]) for path in paths)
    columns: dict[str, Iterable[str]] = {"path": paths}
    for key in ("label", "context", "split"):
        if column := table.columns.get(key):
            columns[key] = Column(column.codes, list(map(as_text, column.names))).values()
    for title, values in table.extras.items():
        columns[as_text(title)] = map(as_text, values)
    columns |= extra or {}
    is_padded = any(np.strings.startswith(values, " ").any() for values in table.extras.values())
    with (
        replacing(file) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as text,
    ):
        writer = csv.writer(text, quoting=csv.QUOTE_ALL if is_padded else csv.QUOTE_MINIMAL)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
