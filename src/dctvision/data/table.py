"""Columns of names, such as labels, stored as one number per row."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dctvision.common.arrays import Array
from dctvision.sources.paths import Paths, PathsBuilder

ROLES = ("label", "context", "split")
SPLITS = ["train", "val", "test"]
SPLIT_NAMES = {
    **dict.fromkeys("train training trn trainval".split(), "train"),
    **dict.fromkeys("val valid validation validate validating dev eval evaluation".split(), "val"),
    **dict.fromkeys("test testing tst holdout unseen".split(), "test"),
}
INFERRED = "inferred: "  # Starts the name of every context that we, not the user, assigned.
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_HALF_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # JSON may hold an emoji cut in two.
TEXT = np.dtypes.StringDType()  # One array holds a million strings, with no object for each.


def texts(values: Sequence[str]) -> Array:
    """An array of strings."""
    try:
        return np.array(values, TEXT)
    except UnicodeEncodeError:
        return np.array([spelt_out(value) for value in values], TEXT)


def spelt_out(text: str) -> str:
    r"""Show the bytes that were not UTF-8, as in `caf\xe9`."""
    text = _HALF_CHARACTER.sub("\ufffd", text)
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def tidy(name: str) -> str:
    """Give one spelling to names that look alike, by trimming spaces and normalising Unicode."""
    return unicodedata.normalize("NFC", name.rstrip("\0").strip())


def bare(title: str) -> str:
    """Give one spelling to the titles `File Name`, `file_name` and `filename`."""
    return re.sub(r"[\s_\-\ufeff]+", "", title.lower())


def in_order(names: Iterable[str]) -> list[str]:
    """Sort names, by value if all are numbers."""
    ordered = sorted(set(names))
    return sorted(ordered, key=float) if all(map(NUMBER.fullmatch, ordered)) else ordered


def some(names: Sequence[str], most: int = 10) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


@dataclass(frozen=True, eq=False)
class Column:
    """A name for each row: `names[codes[row]]`."""

    codes: Array
    names: list[str]

    @staticmethod
    def of(values: Sequence[str], codes: Array | None = None) -> "Column":
        """The column `values[codes]`, or else `values`, with its distinct names in order."""
        names = in_order(values)
        number = {name: code for code, name in enumerate(names)}
        numbers = np.fromiter(map(number.__getitem__, values), np.int32, len(values))
        return Column(numbers if codes is None else numbers[codes], names)

    def renamed(self, names: list[str]) -> "Column":
        """The same values, numbered by their place in `names`; -1 if they have none."""
        number = {name: code for code, name in enumerate(names)}
        numbers = np.array([number.get(name, -1) for name in self.names], np.int32)
        return Column(numbers[self.codes], list(names))

    def take(self, rows: Array) -> "Column":
        return Column(self.codes[rows], self.names)

    def trimmed(self) -> "Column":
        """Without the names that no row has."""
        is_used = np.bincount(self.codes, minlength=len(self.names)) > 0
        if is_used.all():
            return self
        return Column((np.cumsum(is_used, dtype=np.int32) - 1)[self.codes], self.used())

    def used(self) -> list[str]:
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes)).tolist()]

    def values(self) -> Array:
        return np.array(self.names, object)[self.codes]

    def matches(self, other: "Column") -> bool:
        """Whether both group the rows in the same way, whatever they call the groups."""
        pairs = np.unique(self.codes.astype(np.int64) * len(other.names) + other.codes)
        return len(pairs) == len(self.used()) == len(other.used())


@dataclass(frozen=True, eq=False)
class Texts:
    """A column that may differ in every row, such as captions: `cells[codes[row]]`.

    A subset of the rows shares all of `cells`, so it is cheap and still knows the column's values.
    """

    codes: Array
    cells: Array

    @staticmethod
    def of(column: Column) -> "Texts":
        return Texts(column.codes, texts(column.names))

    def values(self) -> Array:
        return self.cells[self.codes]


@dataclass(frozen=True, eq=False)
class Table:
    """What a folder or a manifest says: paths, and any of `label`, `context` and `split`."""

    paths: Paths
    columns: dict[str, Column] = field(default_factory=dict)
    extras: dict[str, Texts] = field(default_factory=dict)
    """Every other column, as the text that it came with."""
    files: tuple[str, ...] = ()
    """The manifests and lists that it was read from."""
    advice: str = ""
    """How to get labels, if there are none."""

    def take(self, rows: Array) -> "Table":
        columns = {key: column.take(rows) for key, column in self.columns.items()}
        extras = {name: Texts(each.codes[rows], each.cells) for name, each in self.extras.items()}
        return replace(self, paths=self.paths.take(rows), columns=columns, extras=extras)

    def with_column(self, key: str, column: Column | None) -> "Table":
        """Set or remove a column. An extra column of that name gets the prefix `original_`."""
        given = dict.fromkeys(ROLES) | self.columns | {key: column}
        columns = {k: c for k, c in given.items() if c is not None}
        extras = {
            f"original_{name}" if bare(name) in columns else name: each
            for name, each in self.extras.items()
        }
        return replace(self, columns=columns, extras=extras)


def joined(tables: Sequence[Table]) -> Table:
    """Put tables one below another. A role is kept only if every table has it."""
    if len(tables) == 1:
        return tables[0]
    paths = PathsBuilder()
    for table in tables:
        paths.extend(list(table.paths))
    columns = {
        key: Column.of(np.concatenate([table.columns[key].values() for table in tables]).tolist())
        for key in ROLES
        if all(key in table.columns for table in tables)
    }
    names = dict.fromkeys(name for table in tables for name in table.extras)
    extras = {name: _joined_texts(tables, name) for name in names}
    files = tuple(file for table in tables for file in table.files)
    return Table(paths.finish(), columns, extras, files, tables[0].advice)


def _joined_texts(tables: Sequence[Table], name: str) -> Texts:
    parts = [
        table.extras[name].values() if name in table.extras else np.zeros(len(table.paths), TEXT)
        for table in tables
    ]
    cells = np.concatenate(parts)
    return Texts(np.arange(len(cells), dtype=np.int32), cells)
