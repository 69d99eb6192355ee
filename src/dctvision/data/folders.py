"""Reading labels, contexts and splits from the names of folders."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dctvision.base.console import counted, notice
from dctvision.base.errors import InputError
from dctvision.data.choices import NONE
from dctvision.data.folder_splits import classes_beside, take_splits
from dctvision.data.split_names import rest_of, split_called, split_in
from dctvision.data.strays import (
    spelt_as_in_training,
    unreadable_classes,
    without_copies,
    without_unlabelled,
)
from dctvision.data.table import Column, Table, in_order, some
from dctvision.data.tree import Folder, Tree, count, folder_name, rows_in
from dctvision.sources.files import children
from dctvision.sources.listing import image_folders
from dctvision.sources.locations import join, name_of, parent

_LEAF, _PREFIX = "leaf", "prefix"
_MOST_SPLITS = 4
_LEVELS = ("class", "context", "superclass")
_NICO_SUPERCLASSES = {"animal", "animals", "vehicle", "vehicles"}
_NUMBERED = re.compile(r"(.*?[^\W\d_])[\W_]*\d.*")  # The class in `great_pyrenees_12.jpg`.


class Reading(NamedTuple):
    table: Table
    notes: list[str]
    """What was left out, to be said if this reading is the one that is used."""

    def announced(self) -> Table:
        for note in self.notes:
            notice(note)
        return self.table


def read_tree(tree: Tree, layout: str | None) -> Reading:
    """`layout` names the levels, or is `leaf`, `prefix`, or `none` to take the images alone."""
    layout = layout and layout.lower()
    if layout == NONE or not tree.folders:
        return Reading(Table(tree.paths), [])
    in_splits = spelt_as_in_training(_in_splits(tree, layout))
    originals = without_copies(in_splits)
    folders = originals if layout == _PREFIX else without_unlabelled(tree.root, originals, layout)
    notes = [
        *_left_out(tree, tree.folders, in_splits, "in no split's folder"),
        *_left_out(tree, in_splits, originals, "in a second copy of the class folders"),
        *_left_out(tree, originals, folders, "in no class's folder"),
    ]
    paths = tree.paths if len(folders) == len(tree.folders) else tree.paths.take(rows_in(folders))
    values = {} if layout == _PREFIX else _values(tree.root, folders, layout)
    if "label" in values:
        classes = dict(zip(folders, values["label"], strict=True))
        notes += [f"Leaving out a class: {each}." for each in unreadable_classes(tree, classes)]
    if folders[0].split:
        values["split"] = [folder.split for folder in folders]
    owner = np.repeat(np.arange(len(folders)), [len(folder.rows) for folder in folders])
    columns = {key: Column.of(names, owner) for key, names in values.items()}
    if layout == _PREFIX:
        columns = {"label": Column.of([_prefix(path) for path in paths])} | columns
    elif list(columns) == ["label"] and split_in(name_of(tree.root)):
        names = columns["label"].names
        columns["label"] = columns["label"].renamed(in_order(names + _in_other_splits(tree, names)))
    return Reading(Table(paths, columns), notes)


def _in_splits(tree: Tree, layout: str | None) -> list[Folder]:
    """The folders with their splits, unless the splits may be classes and a layout says so."""
    in_splits = take_splits(tree.root, tree.folders)
    if layout == _PREFIX or not (classes := classes_beside(in_splits, tree.folders)):
        return in_splits
    if layout is None:
        splits = sorted({name_of(folder.location) for folder in in_splits})
        raise InputError(
            f"{tree.root}: the folders {some(splits)} could be splits, or classes like"
            f" {some(classes, 3)}. If all are classes, pass --layout class. If they are splits,"
            " their labels must come from a manifest or from --layout prefix."
        )
    return tree.folders


def _left_out(tree: Tree, before: list[Folder], after: list[Folder], place: str) -> list[str]:
    kept = {folder.rows for folder in after}
    lost = [folder for folder in before if folder.rows not in kept]
    where = some([folder.location[len(tree.root) + 1 :] or "." for folder in lost], 3)
    images = counted(count(lost), "image")
    return [f"Leaving out {images} of {tree.root}, found {place}: {where}"] * bool(lost)


def _prefix(path: str) -> str:
    if match := _NUMBERED.fullmatch(name_of(path).rpartition(".")[0]):
        return folder_name(match[1])
    raise InputError(f"{path} does not fit --layout prefix, which reads names such as cat_12.jpg.")


def _values(root: str, folders: list[Folder], layout: str | None) -> dict[str, list[str]]:
    """Each folder's label, and its context."""
    if not any(folder.parts for folder in folders):
        if layout:
            raise InputError(f"{root} has no class folders, so --layout {layout} cannot act.")
        return {}
    if layout == _LEAF:
        return {"label": [_leaf(folder) for folder in folders]}
    levels = _levels(root, folders, layout)
    return {key: [folder.parts[level] for folder in folders] for key, level in levels.items()}


def _leaf(folder: Folder) -> str:
    """The innermost name other than `images`, such as `n01` in `n01/images`."""
    names = [name for name in folder.parts if name.lower() != "images"]
    return (names or list(folder.parts))[-1]


def _levels(root: str, folders: list[Folder], layout: str | None) -> dict[str, int]:
    """Which level holds the label, and which the context."""
    depth = max(len(folder.parts) for folder in folders)
    shallowest = min(folders, key=lambda folder: len(folder.parts))
    names = [
        {f.parts[level] if len(f.parts) > level else None for f in folders}
        for level in range(depth)
    ]
    varying = [level for level in range(depth) if len(names[level]) > 1] or [0]
    roles = (layout or _guess_layout(root, folders, varying, names)).split("/")
    if "class" not in roles or len(set(roles)) < len(roles) or not set(roles) <= set(_LEVELS):
        raise InputError(
            f"--layout is {layout!r}; it must be leaf, prefix, or like class/context or"
            " context/class."
        )
    chosen = range(len(roles)) if len(varying) < len(roles) == depth else varying[: len(roles)]
    if len(chosen) < len(roles) or chosen[-1] >= len(shallowest.parts):
        where = "/".join(shallowest.parts)
        raise InputError(f"{root}: the images in {where!r} do not fit --layout {'/'.join(roles)}.")
    keys = {"class": "label", "context": "context"}
    return {keys[role]: level for role, level in zip(roles, chosen, strict=True) if role in keys}


def _guess_layout(
    root: str, folders: list[Folder], varying: list[int], names: list[set[str | None]]
) -> str:
    shallow = count(folder for folder in folders if len(folder.parts) == varying[0] + 1)
    if len(varying) == 1 or 2 * shallow >= count(folders):
        return "class"  # Albums within a class's folder belong to that class.
    root_parts = root.lower().split("/")
    above = [{part} for part in root_parts[-2:]]
    above += [{str(name).lower() for name in level} for level in names[: varying[-2]]]
    is_nico = len(varying) == 3 or any("nico" in part for part in root_parts[-3:])
    is_nico |= any("nico" in str(name).lower() for level in names[: varying[0]] for name in level)
    if is_nico and len(varying) <= 3 and any(level <= _NICO_SUPERCLASSES for level in above):
        return "/".join(["superclass", "class", "context"][-len(varying) :])
    tops = sorted(str(name) for name in names[varying[0]])
    has_train = any(split_called(name) == "train" or name.lower() == "tr" for name in tops)
    if has_train and len(tops) <= _MOST_SPLITS:
        raise InputError(
            f"{root} has the folders {some(tops)}, and only one is named like a split. If the"
            " others are held out, pass the training folder alone, and give them to `dctvision"
            " eval`. If all are classes, pass --layout class/context or --layout class."
        )
    example = "/".join(max(folders, key=lambda folder: len(folder.parts)).parts)
    more = "superclass/class/context" if len(varying) > 2 else "class"
    raise InputError(
        f"{root} has several levels of folders, as in {example!r}. Say which is which with"
        f" --layout class/context, --layout context/class or --layout {more}. With --layout leaf,"
        " each image's own folder is its class."
    )


def _in_other_splits(tree: Tree, classes: list[str]) -> list[str]:
    """The classes that only sibling splits have, so that `val/` numbers them as `train/` does."""
    found, above = list[str](), parent(tree.root)
    own = name_of(tree.root)
    with suppress(PermissionError, InputError):  # Our access may end at this folder.
        siblings = [name for name in children(above).folders if _are_splits_of_one_set(name, own)]
        for split in (join(above, name) for name in siblings):
            names = children(split).folders
            if not set(map(folder_name, names)).isdisjoint(classes):
                new = [name for name in names if folder_name(name) not in classes]
                found += [folder_name(n) for n in new if any(image_folders(join(split, n)))]
    return found


def _are_splits_of_one_set(first: str, second: str) -> bool:
    return split_in(first) not in (None, split_in(second)) and rest_of(first) == rest_of(second)
