"""Finding a sheet's labels, and telling classes from what only looks like them."""

import re
from collections.abc import Sequence

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.data.sheet import Sheet
from dctvision.data.split_names import words
from dctvision.data.table import NUMBER, Column, some
from dctvision.data.titles import LABEL_TITLES, NOT_LABEL_WORDS

_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(\.0+)?", re.ASCII)
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?[eE]\+0\d", re.ASCII)
_FRACTION = re.compile(
    r"[$€£]?[+-]?(\d*[.,]\d*[1-9]\d*([eE][+-]?\d+)?|[\d.]+[eE]-\d+)( ?(%|[a-z]{1,2}))?"
)
_BOOKKEEPING = re.compile(r".+\.path|__.+__")  # Columns that Hugging Face and pandas add.
_GAPS = frozenset(["nan", "n/a", "#n/a", "<na>", "null"])
_MOST_GRADES = 20  # Grades such as 0, 0.5 and 1 are classes.
_MOST_NUMBERED_CLASSES = 1000


def usual_label(sheet: Sheet) -> str | None:
    """The column whose title says that it is the label."""
    for names in (*LABEL_TITLES, sorted(sheet.declared)):
        titles = [t for t in sheet.titled(names) if any(map(str.strip, sheet.columns[t].names))]
        if titles:
            first = sheet.columns[titles[0]]
            if rivals := [t for t in titles[1:] if not sheet.columns[t].matches(first)]:
                if "cls" in titles:  # WebDataset's own word, beside whatever its JSON holds.
                    return "cls"
                raise InputError(
                    f"{sheet.name}: either {titles[0]!r} or {rivals[0]!r} could be the label. Say"
                    " which with --label, or pass --label none."
                )
            return titles[0]
    return None


def lone_label(sheet: Sheet) -> str | None:
    """The title of the only column beside the images, if it holds classes."""
    if len(sheet.columns) != 1:
        return None
    [(title, column)] = sheet.columns.items()
    if NOT_LABEL_WORDS.intersection(words(title)) or not _holds_classes(column):
        return None
    notice(f"{sheet.name}: taking {title!r} as the label, as there is no other column.")
    return title


def stored_label(sheet: Sheet) -> str | None:
    """The label column of shards: WebDataset's `txt` if it holds classes, or a lone column."""
    if "txt" in sheet.columns and _holds_classes(sheet.columns["txt"]):
        notice(f"{sheet.name}: taking 'txt' as the label, as its texts recur.")
        return "txt"
    return lone_label(sheet.without(*filter(_BOOKKEEPING.fullmatch, sheet.columns)))


def _holds_classes(column: Column) -> bool:
    names = column.names
    is_few = 1 < len(names) <= len(column.codes) / 2
    return is_few and all(map(str.strip, names)) and not is_measured(column)


def one_hot_label(sheet: Sheet) -> Column | None:
    """The titles as classes, if every column holds 0 or 1 and each row has a single 1."""
    if len(sheet.columns) < 2:
        return None
    marks = []
    for column in sheet.columns.values():
        values = [whole(name.strip()) for name in column.names[:5]]
        if len(column.names) > 4 or not set(values) <= {"0", "1"}:
            return None
        marks.append(np.array([value == "1" for value in values])[column.codes])
    is_one_hot = (np.sum(marks, 0) == 1).all()
    return Column.of(list(sheet.columns), np.argmax(marks, 0)) if is_one_hot else None


def is_measured(column: Column) -> bool:
    """Whether a column holds measurements, such as weights or prices."""
    names = [name.strip() for name in column.names]
    wholes = [float(name) for name in names if _WHOLE.fullmatch(name)]
    fractions = sum(_FRACTION.fullmatch(name) is not None for name in names)
    if len(names) < 3 or len(wholes) + fractions < 0.8 * len(names):
        return False
    is_many, is_mostly_unique = len(names) > _MOST_GRADES, 2 * len(names) > len(column.codes)
    if fractions:
        return is_many or is_mostly_unique
    is_sparse = max(wholes) - min(wholes) > max(10 * len(names), _MOST_NUMBERED_CLASSES)
    return is_many and is_mostly_unique and is_sparse


def measured(sheet: Sheet, title: str) -> str:
    """The message that explains why a column of measurements is not taken as the label."""
    names = sheet.columns[title].names
    return (
        f"The column {title!r} holds measurements ({some(names, 3)}), not classes: it has"
        f" {len(names):,} values in {len(sheet):,} rows. Name another with --label, or pass"
        " --label none and use it as a Loader's target."
    )


def gap_among_numbers(names: Sequence[str]) -> str | None:
    """What pandas or a spreadsheet wrote for a missing number, if anything."""
    others = [name for name in names if not NUMBER.fullmatch(name.strip())]
    is_gap = len(others) == 1 < len(names) and others[0].strip().lower() in _GAPS
    return others[0] if is_gap else None


def whole(name: str) -> str:
    """`1` for `1.0` and `1.0e+00`. Any other name, such as `007` or `1.10`, stays as it is."""
    if _SCIENTIFIC.fullmatch(name) and float(name).is_integer():
        return str(int(float(name)))
    match = _WHOLE.fullmatch(name)
    return match[1] if match else name


def one_spelling(names: Sequence[str], known: Sequence[str] = ()) -> list[str]:
    """Make `1` and `1.0` one class, spelt as among the `known` classes if it is there."""
    spellings = {whole(name): name for name in known} | {name: name for name in known}
    is_mixed = len({"." in name for name in names if _WHOLE.fullmatch(name)}) > 1
    is_mixed |= len(set(map(whole, names))) < len(set(names))
    return [
        spellings.get(name) or spellings.get(whole(name)) or (whole(name) if is_mixed else name)
        for name in names
    ]
