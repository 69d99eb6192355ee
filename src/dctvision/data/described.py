"""Deciding whether a folder's labels come from a table in it, or from the names of its folders."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.data.choices import Choices
from dctvision.data.folder_splits import CONTAINERS, take_splits
from dctvision.data.folder_tables import SHEETS, find_sheets, is_metadata, read_found
from dctvision.data.folders import Reading, read_tree
from dctvision.data.split_names import words
from dctvision.data.table import NUMBER, Column, Table, some
from dctvision.data.tree import Tree

_NEARLY_ALL = 0.9


def read_folder(tree: Tree, choices: Choices) -> Table:
    if choices.layout is not None:
        choices.refuse("--layout reads the folders instead", "label", "context", "images")
        return read_tree(tree, choices.layout).announced()
    files = list(find_sheets(tree.root))
    sheets = [file for file in files if file.lower().endswith(SHEETS)]
    try:
        reading, problem = read_tree(tree, None), None
    except InputError as error:
        reading, problem = Reading(Table(tree.paths), []), error
    described = _described(tree, sheets, reading.table, choices) if sheets else None
    if described and ("label" in described.columns or not problem or choices.label):
        _announce(tree, described)
        return described
    if problem:
        raise problem
    choices.refuse(f"{tree.root} holds none", "label", "context", "images")
    return replace(reading.announced(), advice=_advice(files, sheets))


def _described(tree: Tree, sheets: list[str], folders: Table, choices: Choices) -> Table | None:
    """Read the tables in a folder, and add the class names and splits that only folders give.

    Returns None if the names of the folders are the better source of labels.
    """
    is_asked = any([choices.column("label"), choices.column("context"), choices.images])
    classes = _classes(folders)
    # Folders that differ only by a number, such as `patient_12`, give way to any table's labels.
    are_named = len({tuple(words(name)) for name in classes}) > 1
    try:
        table = read_found(tree, sheets, choices, are_named)
    except InputError as error:
        if is_asked or not classes or any(map(is_metadata, sheets)):
            raise
        notice(f"Taking labels from the folders, as a table beside them cannot be used. {error}")
        return None
    if table is None:
        return None
    places = {path: row for row, path in enumerate(folders.paths)}
    rows = np.array([places.get(path, -1) for path in table.paths])
    share = len(np.unique(rows[rows >= 0])) / max(len(places), 1)
    labels = table.columns.get("label")
    by_folder = folders.columns["label"].take(rows) if classes and rows.min() >= 0 else None
    agrees = by_folder is not None and (labels is None or labels.matches(by_folder))
    if labels is None:
        is_better = share == 1 and (agrees or not classes)
    else:
        needed = 1 if agrees else _NEARLY_ALL * are_named
        is_better = share >= needed or is_metadata(table.files[0])
    # Folders lend their names to numbered classes, but not to those of a `metadata` table.
    # Waterbirds' folders are species, and no classes, even in a sample with one for each class.
    is_nameless = all(map(NUMBER.fullmatch, labels.names if labels else []))
    keeps_names = choices.label or (labels and is_metadata(table.files[0]))
    if agrees and is_nameless and not keeps_names:
        table = table.with_column("label", by_folder)
    return _with_folder_splits(tree, table) if is_asked or is_better else None


def _classes(folders: Table) -> list[str]:
    names = folders.columns["label"].names if "label" in folders.columns else []
    return names if len(names) > 1 and CONTAINERS.isdisjoint(map(str.lower, names)) else []


def _with_folder_splits(tree: Tree, table: Table) -> Table:
    if "split" in table.columns or not tree.folders:
        return table
    splits = {}
    with suppress(InputError):
        splits = {folder.location: folder.split for folder in take_splits(tree.root, tree.folders)}
    column = Column.of([splits.get(path.rpartition("/")[0]) or "train" for path in table.paths])
    return table.with_column("split", column) if len(column.names) > 1 else table


def _announce(tree: Tree, table: Table) -> None:
    names = some([file[len(tree.root) + 1 :] for file in table.files], 3)
    left = len(set(tree.paths).difference(table.paths))
    rest = f" Leaving out {left:,} other images, which have no label there." if left else ""
    notice(f"Reading {names} in {tree.root}.{rest}")


def _advice(files: list[str], sheets: list[str]) -> str:
    if sheets:
        return f"If they are in {sheets[0]}, pass that file, with --label for their column."
    if files:
        return f"If they are in the workbook {files[0]}, save its sheet as 'CSV UTF-8'."
    return ""
