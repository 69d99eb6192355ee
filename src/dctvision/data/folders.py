"""Reading labels, contexts and splits from the names of folders."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dctvision.base.console import notice, progress
from dctvision.base.errors import InputError
from dctvision.data.table import SPLIT_NAMES, Column, Table, in_order, tidy
from dctvision.sources.listing import Parts, image_folders
from dctvision.sources.paths import PathsBuilder

UNLABELLED = "none"
_LEVELS = ("class", "context", "superclass")
_NICO_SUPERCLASSES = {"animal", "animals", "vehicle", "vehicles"}


@dataclass
class _Folder:
    parts: Parts  # Its names below the root, less the levels that have been dealt with.
    rows: range
    split: str = ""


def read_folder(root: Path, layout: str | None) -> Table:
    """List a folder. `layout` names its levels, or is `none` to take the images alone."""
    paths, folders, count = PathsBuilder(), [], 0
    with progress(f"Listing {root}") as advance:
        for parts, images in image_folders(str(root)):
            paths.extend(images)
            folders.append(_Folder(tuple(map(_name, parts)), range(count, count + len(images))))
            count += len(images)
            advance(len(images))
    table = Table(paths.finish())
    if layout == UNLABELLED or not folders:
        return table
    _take_splits(root, folders)
    folders = _without_strays(root, folders)
    levels = _levels(root, folders, layout)
    sizes = [len(folder.rows) for folder in folders]
    if sum(sizes) < count:
        table = table.take(np.concatenate([np.arange(f.rows.start, f.rows.stop) for f in folders]))
    values = {key: [folder.parts[level] for folder in folders] for key, level in levels.items()}
    if folders[0].split:
        values["split"] = [folder.split for folder in folders]
    owner = np.repeat(np.arange(len(folders)), sizes)
    columns = {key: Column.of(names, owner) for key, names in values.items()}
    if levels == {"label": 0} and root.resolve().name.lower() in SPLIT_NAMES:
        classes = in_order([*columns["label"].names, *_classes_of_other_splits(root)])
        columns["label"] = columns["label"].renamed(classes)
    return Table(table.paths, columns)


def _name(folder: str) -> str:
    return tidy(os.fsencode(folder).decode(errors="backslashreplace"))


def _take_splits(root: Path, folders: list[_Folder]) -> None:
    """Find a level with only the names of splits. One among others may be a class: trains."""
    for level in range(max(len(folder.parts) for folder in folders)):
        names = {folder.parts[level] for folder in folders if len(folder.parts) > level}
        others = sorted(name for name in names if name.lower() not in SPLIT_NAMES)
        holds_classes = any(len(folder.parts) > level + 1 for folder in folders)
        if not others and (len(names) > 1 or holds_classes):
            for folder in folders:
                if len(folder.parts) > level:
                    folder.split = SPLIT_NAMES[folder.parts[level].lower()]
                    folder.parts = folder.parts[:level] + folder.parts[level + 1 :]
            return
        is_classes = len(others) > len(names) - len(others) and not holds_classes
        if len(names) - len(others) > 1 and not is_classes:
            raise InputError(
                f"{root} has folders for splits, and beside them {others[0]!r}. Move that away, or"
                " pass one split's folder."
            )


def _without_strays(root: Path, folders: list[_Folder]) -> list[_Folder]:
    """Images beside the class folders, or beside the splits, have no label."""
    has_classes, has_splits = any(f.parts for f in folders), any(f.split for f in folders)
    kept = [f for f in folders if bool(f.parts) == has_classes and bool(f.split) == has_splits]
    if strays := sum(len(f.rows) for f in folders) - sum(len(f.rows) for f in kept):
        notice(f"Leaving out {strays:,} images of {root} that are in no class's folder.")
    return kept or folders


def _levels(root: Path, folders: list[_Folder], layout: str | None) -> dict[str, int]:
    """Which level holds the label, and which the context."""
    depth = max(len(folder.parts) for folder in folders)
    if depth == 0:
        return {}
    shallowest = min(folders, key=lambda folder: len(folder.parts))
    names = [
        {f.parts[level] if len(f.parts) > level else None for f in folders}
        for level in range(depth)
    ]
    varying = [level for level in range(depth) if len(names[level]) > 1] or [0]
    roles = (layout or _guess_layout(root, folders, varying, names)).lower().split("/")
    if "class" not in roles or len(set(roles)) < len(roles) or not set(roles) <= set(_LEVELS):
        raise InputError(f"--layout is {layout!r}; it must be like class/context or context/class.")
    chosen = range(len(roles)) if len(varying) < len(roles) == depth else varying[: len(roles)]
    if len(chosen) < len(roles) or chosen[-1] >= len(shallowest.parts):
        where = "/".join(shallowest.parts)
        raise InputError(f"{root}: the images in {where!r} do not fit --layout {'/'.join(roles)}.")
    keys = {"class": "label", "context": "context"}
    return {keys[role]: level for role, level in zip(roles, chosen, strict=True) if role in keys}


def _guess_layout(
    root: Path, folders: list[_Folder], varying: list[int], names: list[set[str | None]]
) -> str:
    shallow = sum(len(f.rows) for f in folders if len(f.parts) == varying[0] + 1)
    if len(varying) == 1 or 2 * shallow >= sum(len(f.rows) for f in folders):
        return "class"  # Albums within a class's folder belong to that class.
    above = [{part.lower()} for part in root.resolve().parts[-2:]]
    above += [{str(name).lower() for name in level} for level in names[: varying[-2]]]
    is_nico = len(varying) == 3 or "nico" in "/".join(root.resolve().parts[-3:]).lower()
    if is_nico and len(varying) <= 3 and any(level <= _NICO_SUPERCLASSES for level in above):
        return "/".join(["superclass", "class", "context"][-len(varying) :])
    example = "/".join(max(folders, key=lambda folder: len(folder.parts)).parts)
    more = "superclass/class/context" if len(varying) > 2 else "class"
    raise InputError(
        f"{root} has several levels of folders, as in {example!r}. Say which is which with"
        f" --layout class/context, --layout context/class or --layout {more}."
    )


def _classes_of_other_splits(root: Path) -> list[str]:
    """So that `val/` numbers its classes as `train/` does, even if it lacks one."""
    splits = [p for p in root.resolve().parent.iterdir() if p.name.lower() in SPLIT_NAMES]
    folders = [p for split in splits if split.is_dir() for p in split.glob("[!.]*/")]
    ours = {_name(p.name) for p in root.glob("[!.]*/")}
    others = [p for p in folders if p.is_dir() and p.name != "__MACOSX"]
    related = {p.parent for p in others if _name(p.name) in ours}
    return [_name(p.name) for p in others if p.parent in related and any(image_folders(str(p)))]
