"""Columns of names, such as labels, stored as one number per row."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dctvision.common.arrays import Array
from dctvision.sources.paths import Paths

SPLITS = ["train", "val", "test"]
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
INFERRED = "inferred: "  # Starts the name of every context that we, not the user, assigned.
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


TEXT = np.dtypes.StringDType()  # One array holds a million strings, with no object for each.


def texts(values: Sequence[str] | Array) -> Array:
    """An array of strings. Bytes that were not UTF-8 are spelt out, as in `caf\\xe9`."""
    try:
        return np.asarray(values, TEXT)
    except UnicodeEncodeError:
        return np.array([spelt_out(value) for value in values], TEXT)


def spelt_out(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def tidy(name: str) -> str:
    """One spelling for names that look alike."""
    return unicodedata.normalize("NFC", name.strip())


def in_order(names: Iterable[str]) -> list[str]:
    """Sort names, by value if all are numbers."""
    ordered = sorted(set(names))
    return sorted(ordered, key=float) if all(map(NUMBER.fullmatch, ordered)) else ordered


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

    def used(self) -> list[str]:
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes))]

    def values(self) -> Array:
        return np.array(self.names, object)[self.codes]


@dataclass(frozen=True, eq=False)
class Table:
    """What a folder or a manifest says: paths, and any of `label`, `context` and `split`."""

    paths: Paths
    columns: dict[str, Column] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)
    """Every other column, as the text that it came with."""

    def take(self, rows: Array) -> "Table":
        columns = {key: Column(c.codes[rows], c.names) for key, c in self.columns.items()}
        extras = {name: values[rows] for name, values in self.extras.items()}
        return Table(self.paths.take(rows), columns, extras)
