"""Giving a sheet's columns their roles: the label, the context, the split, and the rest."""

from dataclasses import dataclass, field, replace

import numpy as np

from dctvision.base.console import counted, notice
from dctvision.base.errors import InputError
from dctvision.data import labels
from dctvision.data.choices import Choices
from dctvision.data.sheet import NOT_UTF8, Sheet, has_stray_bytes
from dctvision.data.split_names import split_called
from dctvision.data.table import ROLES, SPLITS, Column, Table, Texts, bare, some, tidy
from dctvision.data.titles import SPLIT_FLAGS
from dctvision.sources.paths import Paths

_NUMBERED_SPLITS = dict(zip("012", SPLITS, strict=True))
_RESERVED = ("path", "manifestversion")
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1}


@dataclass
class Roles:
    sheet: Sheet
    """The rows that are kept, with the other columns, which the table keeps as text."""
    columns: dict[str, Column] = field(default_factory=dict)
    advice: str = ""

    def table(self, paths: Paths, files: tuple[str, ...] = ()) -> Table:
        extras = {
            f"original_{title}" if bare(title) in _RESERVED else title: Texts.of(column)
            for title, column in self.sheet.columns.items()
        }
        table = Table(paths, {}, extras, files, self.advice)
        for key in ROLES:
            table = table.with_column(key, self.columns.get(key))
        return table


def assign_roles(
    sheet: Sheet, choices: Choices, path: str | None = None, *, allow_gaps: bool = False
) -> Roles:
    """Give roles to all the columns but `path`.

    Args:
        allow_gaps: Leave out any row without a label. Otherwise only a whole split may lack them.
    """
    split_title, splits = _splits(sheet.without(path, *sheet.titled(_not_splits(choices))))
    context = _context_title(sheet, choices, path)
    rest = sheet.without(path, split_title, context)
    label, advice = _label_title(sheet, rest, choices, path)
    if label is not None:
        kept = _labelled(sheet, label, splits, allow_gaps)
        if len(kept) and not kept.any():
            label, advice = None, f"Its column {label!r} holds only -1, or nothing."
        elif not kept.all():
            sheet, splits = sheet.take(kept), _taken(splits, kept)
    found = {"split": splits, "context": _names(sheet, context, "context") if context else None}
    if label is not None:
        found["label"] = _classes(sheet, label, choices)
    elif path not in (None, "path") and not choices.ignores("label"):
        found["label"] = labels.one_hot_label(rest)
    used = [t for t, key in ((label, "label"), (context, "context")) if t and bare(t) == key]
    used += sheet.titled(["split", *["context"] * choices.ignores("context")])
    return Roles(sheet.without(*used), {k: c for k, c in found.items() if c is not None}, advice)


def reassigned(name: str, table: Table, choices: Choices) -> Table:
    """Take a table's label or context from another of its columns."""
    is_read = "this Dataset has been read already. Give it to Dataset()"
    choices.refuse(is_read, "images")
    choices.check_layout(is_read, table.columns if table.files else [])
    for role in ("label", "context"):
        named = choices.column(role)
        if named is not None and not (named == role and role in table.columns):
            sheet = _sheet_of(name, table, named)
            [title] = sheet.columns
            is_label = role == "label"
            found = _classes(sheet, title, choices) if is_label else _names(sheet, title, role)
            extras = {other: cells for other, cells in table.extras.items() if other != role}
            table = replace(table, extras=extras).with_column(role, found)
    return table


def _sheet_of(name: str, table: Table, wanted: str) -> Sheet:
    """A sheet that holds just one of a table's columns."""
    extras = {title: Column(each.codes, []) for title, each in table.extras.items()}
    sheet = Sheet(name, table.columns | extras, np.arange(len(table.paths)))
    column = sheet.columns[title := sheet.require(wanted)]
    if title in table.extras:
        column = Column(column.codes, table.extras[title].cells.tolist())
    return replace(sheet, columns={title: column.trimmed()})


def _classes(sheet: Sheet, title: str, choices: Choices) -> Column:
    column = sheet.columns[title]
    if title in sheet.declared:
        names = [tidy(name) for name in column.names]  # As a manifest of them will be read.
        return Column(column.codes, names).renamed(list(dict.fromkeys(filter(None, names))))
    if not set(column.names) <= set(choices.classes) and labels.is_measured(column):
        raise InputError(f"{sheet.name}: {labels.measured(sheet, title)}")
    if (gap := labels.gap_among_numbers(column.names)) and gap not in choices.classes:
        raise sheet.error(title, column.names.index(gap), f"the label is missing ({gap}).")
    column = _names(sheet, title, "label")
    return Column.of(labels.one_spelling(column.names, choices.classes), column.codes)


def _label_title(
    sheet: Sheet, rest: Sheet, choices: Choices, path: str | None
) -> tuple[str | None, str]:
    """The column of labels, or else advice on how to get some."""
    if named := choices.column("label"):
        return sheet.require(named), ""
    if choices.ignores("label"):
        return None, ""
    title = labels.usual_label(sheet.without(path))
    if title is None and path != "path":
        title = labels.lone_label(rest) if path else labels.stored_label(rest)
    if title is None:
        titles = some(list(rest.columns))
        return None, f"Say which column holds them with --label: {titles}." if titles else ""
    if bare(title) != "label" and labels.is_measured(sheet.columns[title]):
        return None, labels.measured(sheet, title)
    return title, ""


def _context_title(sheet: Sheet, choices: Choices, path: str | None) -> str | None:
    if named := choices.column("context"):
        return sheet.require(named)
    names = [] if choices.ignores("context") else ["context"]
    if names and sheet.titled(["y"]):  # Waterbirds and SubpopBench.
        names += {"imgfilename": ["place"], "filename": ["a"]}.get(bare(path or ""), [])
    return next((t for t in sheet.titled(names) if _is_filled(sheet.columns[t])), None)


def _not_splits(choices: Choices) -> list[str]:
    return [
        name
        for name in ("label", "context", choices.label, choices.context)
        if name and bare(name) != "split"
    ]


def _splits(sheet: Sheet) -> tuple[str | None, Column | None]:
    """Find the column of splits, and return its title and its values.

    A column called `split` must hold splits. Any other counts if it holds several, and nothing
    else.
    """
    for title in dict.fromkeys([*sheet.titled(["split"]), *sheet.columns]):
        column, key = sheet.columns[title], bare(title)
        if (key != "split" and len(column.names) > 10) or not _is_filled(column):
            continue
        splits = [_split_of(key, labels.whole(name.strip())) for name in column.names]
        if all(splits):
            found = Column.of(splits, column.codes)
            # `is_valid` may say which images are sound, and `partition` may count folds.
            is_doubtful = (
                key in ("isvalid", "partition") and np.mean(found.values() == "train") <= 0.4
            )
            if key == "split" or (len(found.names) > 1 and not is_doubtful):
                return title, found
        elif key == "split":
            name = column.names[code := splits.index("")].strip()
            problem = f"is {name!r}; it must be train, val or test" if name else "is empty"
            raise sheet.error(title, code, f"the split {problem}.")
    return None, None


def _split_of(title: str, name: str) -> str:
    if title in SPLIT_FLAGS:
        return SPLIT_FLAGS[title][_FLAGS[name.lower()]] if name.lower() in _FLAGS else ""
    numbered = _NUMBERED_SPLITS if title in ("split", "partition") else {}
    return split_called(name) or numbered.get(name, "")


def _labelled(sheet: Sheet, title: str, splits: Column | None, allow_gaps: bool) -> np.ndarray:
    """Which rows to keep. Contests publish their test split without its labels."""
    column = sheet.columns[title]
    is_empty = np.array([not name.strip() for name in column.names], bool)[column.codes]
    codes = splits.codes if splits else np.zeros(len(sheet), int)
    if allow_gaps:
        # Shards say -1 for no label. Where it shares a split with other labels, it is a class.
        is_minus_one = np.array([name == "-1" for name in column.names], bool)[column.codes]
        if not np.isin(codes[is_minus_one], codes[~is_minus_one]).any():
            is_empty |= is_minus_one
    else:
        is_empty &= ~np.isin(codes, codes[~is_empty]) & ~is_empty.all()
    if is_empty.any() and not is_empty.all():
        notice(f"Leaving out {counted(is_empty.sum(), 'image')} of {sheet.name} with no label.")
    return ~is_empty


def _taken(column: Column | None, rows: np.ndarray) -> Column | None:
    return column.take(rows).trimmed() if column else None


def _is_filled(column: Column) -> bool:
    return any(map(str.strip, column.names))


def _names(sheet: Sheet, title: str, role: str) -> Column:
    """A column with its names tidied. An empty name, or one that is not UTF-8, is refused."""
    column = sheet.columns[title].trimmed()
    names = [tidy(name) for name in column.names]
    for name, typed in zip(names, column.names, strict=True):
        if not name or has_stray_bytes(name):
            code = sheet.columns[title].names.index(typed)
            raise sheet.error(title, code, f"the {role} {NOT_UTF8 if name else 'is empty.'}")
    return Column.of(names, column.codes)
