"""Columns of text as they came, from a CSV file, a DataFrame or shards, before any has a role."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dctvision.base.cells import as_cell
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.table import Column, bare, some

NOT_UTF8 = "is not UTF-8 text. Save the file as 'CSV UTF-8'."
_MANY = 50_000


class UnrelatedError(InputError):
    """A table is not about the images at hand."""


class NoHeaderError(UnrelatedError):
    """A table has no column that names images."""


class NoColumnError(InputError):
    """A table lacks a column that was asked for."""


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    columns: dict[str, Column]
    """By title. The names of a column are in no order, and may recur, unless it is `declared`."""
    rows: Array
    """Each row's number in its file, or its place in its object."""
    declared: frozenset[str] = field(default_factory=frozenset)
    """The columns for which the file itself lists the classes in order, even those no row has."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> "Sheet":
        columns = {title: column.take(rows) for title, column in self.columns.items()}
        columns = {t: c if t in self.declared else c.trimmed() for t, c in columns.items()}
        return replace(self, columns=columns, rows=self.rows[rows])

    def without(self, *titles: str | None) -> "Sheet":
        return replace(self, columns={t: c for t, c in self.columns.items() if t not in titles})

    def titled(self, names: Iterable[str]) -> list[str]:
        """The titles that are among these, in their order, whatever their case and spacing."""
        titles = [(bare(title), title) for title in self.columns]
        return [title for name in names for key, title in titles if key == bare(name)]

    def require(self, name: str) -> str:
        if name in self.columns:
            return name
        if titles := self.titled([name]):
            return titles[0]
        known = some(list(self.columns), 20) or "its images"
        raise NoColumnError(f"{self.name} has no column {name!r}, only {known}.")

    def error(self, title: str, code: int, problem: str) -> InputError:
        """An error that names the first row in which a column has this value."""
        row = self.rows[np.argmax(self.columns[title].codes == code)]
        return InputError(f"{self.name}, row {row}: {problem}")


class ColumnBuilder:
    """Builds a column a chunk at a time. A repeated text is stored once, unless few repeat."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}
        self._codes = [np.zeros(0, np.int32)]
        self._count = 0
        self._later: list[str] = []

    def extend(self, cells: Sequence[str]) -> "ColumnBuilder":
        seen = self._seen
        if len(seen) > max(_MANY, 0.95 * self._count):  # This halves the cost of paths.
            self._later += cells
        else:
            self._codes.append(np.array([seen.setdefault(c, len(seen)) for c in cells], np.int32))
            self._count += len(cells)
        return self

    def finish(self) -> Column:
        later = np.arange(len(self._later), dtype=np.int32) + len(self._seen)
        return Column(np.concatenate([*self._codes, later]), [*self._seen, *self._later])


def has_stray_bytes(text: str) -> bool:
    return not text.isascii() and any("\udc80" <= character <= "\udcff" for character in text)


def sheet_of_columns(name: str, columns: Mapping[Any, Sequence[Any]], first_row: int = 0) -> Sheet:
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        raise InputError(f"The columns of {name} differ in length.")
    built = {
        str(t): ColumnBuilder().extend([*map(as_cell, v)]).finish() for t, v in columns.items()
    }
    return Sheet(name, built, np.arange(max(lengths, default=0)) + first_row)


def columns_of_rows(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    titles = dict.fromkeys(title for row in rows for title in row)
    return {title: [row.get(title) for row in rows] for title in titles}
