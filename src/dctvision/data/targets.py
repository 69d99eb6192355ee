"""Turning columns into what a model learns: numbers, classes, several labels, or text."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dctvision.base.errors import InputError, unknown
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import Column, Texts, in_order, tidy

Kind = Literal["class", "labels", "number", "text"]
_KINDS = ("class", "labels", "number", "text")
_MISSING = frozenset(["", "na", "n/a", "nan", "null", "none"])
_FLAGS = {"true": 1, "false": 0}
_WHOLE = re.compile(r"[+-]?(0|[1-9]\d{0,17})", re.ASCII)
_QUOTED = re.compile(r"'([^']*)'")
_MOST_LABELS = 100_000


@dataclass(frozen=True, eq=False)
class Target:
    """What to learn for each row. Indexing it by rows gives an array with one entry for each.

    | Kind | Entry | `names` |
    |---|---|---|
    | `class` | int64 | The classes |
    | `number` | int64 or float32, or a float32 vector | The columns |
    | `labels` | A float32 vector of 0 and 1 | The labels |
    | `text` | A string | The column |
    """

    kind: Kind
    names: list[str]
    _codes: Array
    _values: Array
    """For `labels`, (cell, most labels in a cell): their places in `names`, padded with -1."""

    def __getitem__(self, rows: Array | slice) -> Array:
        values = self._values[self._codes[rows]]
        if self.kind != "labels":
            return values
        # Made a batch at a time: a million rows of ten thousand labels would not fit in memory.
        marks = np.zeros((len(values), len(self.names) + 1), np.float32)
        np.put_along_axis(marks, values, 1, axis=1)
        return np.ascontiguousarray(marks[:, :-1])


def read_target(data: Dataset, columns: str | Sequence[str]) -> Target:
    """One column, or several columns of numbers as a vector.

    The kind follows from the cells, or is given after a colon, as in `tags:labels`. Kinds and
    names follow the whole table, so that every subset and split of it agrees.
    """
    if isinstance(columns, str):
        return _one(data, columns)
    if not columns:
        raise InputError("The target must name at least one column.")
    parts = [_one(data, column) for column in columns]
    for column, part in zip(columns, parts, strict=True):
        if part.kind == "text":
            raise InputError(f"The column {column!r} holds text, so it cannot be part of a vector.")
    values = np.column_stack([part[:].astype(np.float32) for part in parts])
    names = [
        name
        for column, part in zip(columns, parts, strict=True)
        for name in ([column] if part.kind == "class" else part.names)
    ]
    return Target("number", names, np.arange(len(data)), values)


def _one(data: Dataset, column: str) -> Target:
    name, colon, kind = column.rpartition(":")
    if not colon or column in data.column_names:
        name, kind = column, ""
    if kind and kind not in _KINDS:
        raise unknown("kind of target", kind, _KINDS)
    name = data.column_called(name)
    role = data.table.columns.get(name)
    if role and (kind == "class" or not (kind or _are_label_lists(role.names))):
        return Target("class", role.names, role.codes, np.arange(len(role.names)))
    if name == "path":
        return Target("text", [name], np.arange(len(data)), data.column(name))
    return _of_kind(name, Texts.of(role) if role else data.table.extras[name], kind)


def _of_kind(name: str, column: Texts, kind: str) -> Target:
    cells = column.cells.tolist()
    if kind == "class":
        classes = Column.of([tidy(cell) for cell in cells])
        return Target("class", classes.names, column.codes, classes.codes.astype(np.int64))
    if kind in ("", "number") and (numbers := _numbers(cells, bool(kind))) is not None:
        width = numbers.shape[1:]
        names = [f"{name}[{place}]" for place in range(width[0])] if width else [name]
        return Target("number", names, column.codes, numbers)
    if kind == "number":
        odd = next((cell for cell in cells if _numbers([cell], True) is None), cells[0])
        raise InputError(f"The column {name!r} holds {odd!r}, where a number should be.")
    if kind == "labels" or (not kind and _are_label_lists(cells)):
        return _labels(name, column.codes, cells)
    return Target("text", [name], column.codes, column.cells)


def _numbers(cells: list[str], is_asked: bool) -> Array | None:
    """Read cells as whole numbers, as floats with NaN for gaps, or as vectors; or give None."""
    try:
        if cells[0].lstrip().startswith("["):
            vectors = np.array([json.loads(cell) for cell in cells])
            # A list of whole numbers names labels, unless it is all 0 and 1 or `:number` was given.
            is_marks = vectors.size > 0 and np.isin(vectors, (0, 1)).all()
            is_vector = vectors.ndim == 2 and (vectors.dtype.kind == "f" or is_marks or is_asked)
            return vectors.astype(np.float32) if is_vector else None
        names = [cell.strip().lower() for cell in cells]
        if all(name in _FLAGS or _WHOLE.fullmatch(name) for name in names):
            return np.array([int(_FLAGS.get(name, name)) for name in names], np.int64)
        numbers = [np.nan if name in _MISSING else float(_FLAGS.get(name, name)) for name in names]
    except (ValueError, TypeError):
        return None
    return np.array(numbers, np.float32) if is_asked or not np.isnan(numbers).all() else None


def _are_label_lists(cells: list[str]) -> bool:
    """Whether cells hold several labels each, in brackets or separated by `|` or `;`.

    Captions may have those marks too, but their parts are long or do not recur.
    """
    filled = [cell.strip() for cell in cells if cell.strip()]
    if filled and all(cell[0] + cell[-1] == "[]" for cell in filled):
        return True
    if not (separator := next((s for s in "|;" if any(s in cell for cell in filled)), None)):
        return False
    labels = [label.strip() for cell in filled for label in cell.split(separator)]
    most_words = max(len(label.split()) for label in labels)
    return most_words == 1 or (most_words <= 4 and len(set(labels)) < 0.8 * len(labels))


def _labels(name: str, codes: Array, cells: list[str]) -> Target:
    separator = next((s for s in "|;," if any(s in cell for cell in cells)), None)
    lists = [_split(cell.strip(), separator) for cell in cells]
    names = in_order(label for labels in lists for label in labels)
    if len(names) > _MOST_LABELS:
        raise InputError(
            f"The column {name!r} has {len(names):,} labels, over the limit of {_MOST_LABELS:,}."
            f" If it is text, ask for '{name}:text'."
        )
    number = {label: place for place, label in enumerate(names)}
    places = np.full((len(lists), max(map(len, lists))), -1, np.int32)
    for row, labels in enumerate(lists):
        places[row, : len(labels)] = [number[label] for label in labels]
    return Target("labels", names, codes, places)


def _split(cell: str, separator: str | None) -> list[str]:
    labels: list[Any] = cell.split(separator)
    if cell[:1] + cell[-1:] == "[]":
        try:
            labels = json.loads(cell)
        except ValueError:  # As pandas writes lists and arrays.
            labels = _QUOTED.findall(cell) or cell[1:-1].split("," if "," in cell else None)
    return [name for label in labels if (name := tidy(str(label)))]
