"""Finding the tables that come with a folder of images, and reading them as one."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dctvision.base.errors import InputError
from dctvision.data.choices import NONE, Choices
from dctvision.data.finder import Finder, is_for_lists, nearby
from dctvision.data.folder_splits import CONTAINERS
from dctvision.data.labels import one_spelling
from dctvision.data.manifest import is_ours, manifest_table
from dctvision.data.sheet import NoColumnError, Sheet, UnrelatedError
from dctvision.data.sheet_files import WORKBOOKS, read_sheet
from dctvision.data.split_names import split_called, split_in, words
from dctvision.data.table import INFERRED, Column, Table, joined, some
from dctvision.data.tree import Tree
from dctvision.sources.files import children
from dctvision.sources.locations import join, name_of, parent

SHEETS = (".csv", ".tsv", "metadata.jsonl", "metadata.parquet")
_ANSWER_WORDS = frozenset("submission submit prediction predictions preds cleaned".split())
_ANSWER_TITLES = ("predicted", "prediction", "suggested", "embedding_id")
_PLAIN_LABEL_TITLES = ("label", "labels", "class", "classname", "target", "y")
_PLACEHOLDERS = ("0", "-1", "?", "unknown")
_MOST_SHEETS = 32
_MOST_DEPTH = 4


def find_sheets(folder: str, depth: int = _MOST_DEPTH) -> Iterator[str]:
    """The tables and workbooks in a folder, and in those below it that are not classes."""
    folders, files = children(folder)
    yield from (join(folder, name) for name in files if name.lower().endswith(SHEETS + WORKBOOKS))
    for name in folders if depth else []:
        if len(folders) == 1 or split_in(name) or is_for_lists(name) or name.lower() in CONTAINERS:
            yield from find_sheets(join(folder, name), depth - 1)


def read_found(tree: Tree, files: list[str], choices: Choices, has_classes: bool) -> Table | None:
    """The tables that describe a folder's images, if any do.

    Args:
        has_classes: The folders name classes, which only a plainly titled label may overrule.
    """
    tables, errors, finder = [], [], Finder(tree.root, tree)
    files = [file for file in files if _ANSWER_WORDS.isdisjoint(words(name_of(file)))]
    for file in files if len(files) <= _MOST_SHEETS else filter(is_metadata, files):
        try:
            if _came_with_the_images(sheet := read_sheet(file)):
                chosen = _with_plain_label(sheet, choices) if has_classes else choices
                tables.append(_table(sheet, tree.root, chosen, [finder]))
        except InputError as error:
            errors.append((file, error))
    tables = _labelled([table for table in tables if len(table.paths)])
    has_labels = any("label" in table.columns for table in tables)
    for file, failure in errors:
        is_a_split = _split_of(file, tree.root) and not isinstance(failure, NoColumnError)
        is_relevant = choices.images or not isinstance(failure, UnrelatedError)
        if is_relevant and (not has_labels or (is_a_split and not choices.images)):
            raise failure
    return _joined(_one_set(tree.root, tables), choices) if tables else None


def read_manifests(root: str, files: list[str], choices: Choices) -> Table:
    """Several manifests as one, with the splits that their names give."""
    finders = [Finder(folder) for folder in nearby(root)]
    tables = [_table(read_sheet(file), root, choices, finders) for file in files]
    return _joined(_labelled(tables), choices)


def is_metadata(file: str) -> bool:
    """Hugging Face's and Waterbirds' name for a folder's own table."""
    return name_of(file).lower().startswith("metadata")


def _came_with_the_images(sheet: Sheet) -> bool:
    """False for tables that dctvision writes, such as splits and predictions."""
    contexts = sheet.columns["context"].names if "context" in sheet.columns else []
    is_inferred = any(name.startswith(INFERRED) for name in contexts)
    is_predicted = list(sheet.columns)[:3] == ["path", "label", "confidence"]
    return not (is_ours(sheet) or is_inferred or is_predicted or sheet.titled(_ANSWER_TITLES))


def _with_plain_label(sheet: Sheet, choices: Choices) -> Choices:
    is_plain = choices.label or sheet.titled(_PLAIN_LABEL_TITLES)
    return choices if is_plain else replace(choices, label=NONE)


def _table(sheet: Sheet, root: str, choices: Choices, finders: list[Finder]) -> Table:
    table = manifest_table(sheet, parent(sheet.name), choices, finders, (sheet.name,))
    split = _split_of(sheet.name, root)
    return _in_split(table, split) if split else table


def _in_split(table: Table, split: str) -> Table:
    """Put all rows in one split, unless the table has its own column of splits."""
    column = Column(np.zeros(len(table.paths), np.int32), [split])
    return table.with_column("split", table.columns.get("split", column))


def _split_of(file: str, root: str) -> str | None:
    return next(filter(None, map(split_in, reversed(file[len(root) :].split("/")))), None)


def _labelled(tables: list[Table]) -> list[Table]:
    """The tables that have labels, or all of them if none has."""
    return [t for t in tables if "label" in t.columns and not _is_placeholder(t)] or tables


def _is_placeholder(table: Table) -> bool:
    """Whether this is a contest's test table, which gives every image one dummy label."""
    label, *others = table.columns["label"].names
    is_test = "split" in table.columns and table.columns["split"].names == ["test"]
    return is_test and not others and label.lower() in _PLACEHOLDERS


def _one_set(root: str, tables: list[Table]) -> list[Table]:
    """Choose tables that describe each image once, such as `train.csv` and `val.csv`."""
    stems = {table: posixpath.splitext(name_of(table.files[0]))[0].lower() for table in tables}
    for chosen in (
        tables,
        [table for table in tables if split_called(stems[table]) or stems[table] == "metadata"],
        [table for table in tables if _split_of(table.files[0], root)],
        [table for table in tables if stems[table] == "labels"],
    ):
        if chosen and not _overlap(root, chosen):
            return chosen
    names = some([table.files[0][len(root) + 1 :] for table in tables])
    raise InputError(f"{root} has several tables of the same images: {names}. Pass one of them.")


def _overlap(root: str, tables: list[Table]) -> bool:
    """Whether tables describe the same images.

    The tables of different splits never count. An image in two of those is a leak, to be reported.
    """
    splits = [_split_of(table.files[0], root) for table in tables]
    if len(tables) == 1 or (all(splits) and len(set(splits)) == len(splits)):
        return False
    paths = [set(table.paths) for table in tables]
    return sum(map(len, paths)) > len(set().union(*paths))


def _joined(tables: list[Table], choices: Choices) -> Table:
    table = joined([_in_split(table, "train") for table in tables])
    if labels := table.columns.get("label"):
        names = one_spelling(labels.names, choices.classes)
        table = table.with_column("label", Column.of(names, labels.codes))
    return table.with_column("split", None) if table.columns["split"].names == ["train"] else table
