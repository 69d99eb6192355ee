"""The folders that are no class: unlabelled ones, second copies, and those without images."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from dctvision.base.errors import InputError
from dctvision.data.folder_splits import CONTAINERS, is_aside
from dctvision.data.split_names import may_be_class, split_called, words
from dctvision.data.tree import Folder, Tree, folder_name
from dctvision.sources.files import children
from dctvision.sources.listing import Parts
from dctvision.sources.locations import join, name_of, parent

_MOST_WRAPPERS = 3
_MOST_PARENTS = 1000
_SYSTEM_FILES = frozenset(["thumbs.db", "desktop.ini"])


def without_unlabelled(root: str, folders: list[Folder], layout: str | None) -> list[Folder]:
    """Drop images beside the class folders, and a held-out split that has no classes."""
    kept = [folder for folder in folders if folder.parts]
    strays = set(_splits_among_classes(root, kept, layout))
    kept = [folder for folder in kept if folder not in strays]
    names = defaultdict[str, set[str]](set)
    for folder in kept:
        names[folder.split].update(name for name in folder.parts if name.lower() not in CONTAINERS)
    trained = names.pop("train", set())
    unlabelled = {split for split, found in names.items() if _are_no_classes(found, trained)}
    return [folder for folder in kept if folder.split not in unlabelled] or folders


def _splits_among_classes(root: str, folders: list[Folder], layout: str | None) -> Iterator[Folder]:
    """The folders of unlabelled splits, such as `test_images`, that lie beside the classes."""
    level = len(os.path.commonprefix([folder.parts for folder in folders]))  # noqa: RUF071
    named = {f: f.parts[level] for f in folders if f.parts[level:] and _is_split(*f.parts[level:])}
    trained = {name for folder, name in named.items() if folder.split == "train"}
    classes = trained & {name for folder, name in named.items() if folder.split != "train"}
    for folder, name in named.items():
        is_doubtful = name not in classes and folder.split in ("", "train") and may_be_class(name)
        if is_doubtful and layout is None:
            raise InputError(
                f"{root}: the folder {name!r} could be a class, or a split without labels. If it is"
                " a class, pass --layout class. If not, name the class folders in a pattern, as in"
                " 'photos/{cat,dog}'."
            )
        if name not in classes and not (is_doubtful and layout in ("class", "leaf")):
            yield folder


def _is_split(name: str, *inside: str) -> bool:
    """Whether a path reads like `test_images` or `val/images`. A bare `test` may be a class."""
    if split_called(name) not in ("val", "test"):
        return False
    return all(n.lower() in CONTAINERS for n in inside) if inside else len(words(name)) > 1


def _are_no_classes(names: set[str], trained: set[str]) -> bool:
    """Whether a split's folders are only `unknown`, or `batch1` and `batch2`, unlike training's."""
    kinds = {tuple(words(name)) for name in names if not is_aside(name)}
    is_new = kinds.isdisjoint(tuple(words(name)) for name in trained)
    return len(trained) > 1 and len(kinds) <= 1 and is_new


def spelt_as_in_training(folders: list[Folder]) -> list[Folder]:
    """Make `test/Cat` the class of `train/cat`."""
    trained = {name for folder in folders if folder.split == "train" for name in folder.parts}
    spellings = {name.casefold(): name for name in sorted(trained)}

    def respelt(name: str) -> str:
        return name if name in trained else spellings.get(name.casefold(), name)

    return [replace(folder, parts=tuple(map(respelt, folder.parts))) for folder in folders]


def without_copies(folders: list[Folder]) -> list[Folder]:
    """Drop a folder that repeats the classes beside it, as `flowers/flowers` does."""
    present = {(folder.split, folder.parts) for folder in folders}
    repeated: dict[tuple[str, Parts], list[bool]] = defaultdict(list)
    for folder in folders:
        split, parts = folder.split, folder.parts
        for level in range(len(parts) - 1):
            ends = range(level + 1, min(level + 1 + _MOST_WRAPPERS, len(parts)))
            is_repeat = any((split, parts[:level] + parts[end:]) in present for end in ends)
            repeated[split, parts[: level + 1]].append(is_repeat)
    copies = {top for top, each in repeated.items() if sum(each) >= max(2, len(each) / 2)}
    return [
        folder
        for folder in folders
        if not any((folder.split, folder.parts[:end]) in copies for end in range(len(folder.parts)))
    ]


def unreadable_classes(tree: Tree, classes: dict[Folder, str]) -> Iterator[str]:
    """Describe each folder beside the class folders that holds files, but no image."""
    with_images = set()
    for folder in tree.folders:
        location = folder.location
        while location not in with_images and len(location) > len(tree.root):
            with_images.add(location)
            location = location.rpartition("/")[0]
    tops = {_above(folder.location, name, tree.root) for folder, name in classes.items()}
    for top in sorted(tops)[:_MOST_PARENTS]:
        yield from without_images(top, with_images)


def without_images(top: str, with_images: set[str]) -> Iterator[str]:
    for name in children(top).folders:
        if (folder := join(top, name)) not in with_images and (file := _first_file(folder)):
            yield f"{folder} holds no image that can be read, only files such as {file!r}"


def _above(location: str, name: str, root: str) -> str:
    while len(location) > len(root):
        if folder_name(name_of(location)) == name:
            return parent(location)
        location = parent(location)
    return root


def _first_file(folder: str, depth: int = 4) -> str | None:
    with suppress(OSError):
        folders, files = children(folder)
        files = [name for name in files if name.lower() not in _SYSTEM_FILES]
        below = (_first_file(join(folder, name), depth - 1) for name in folders if depth)
        return files[0] if files else next(filter(None, islice(below, 3)), None)
    return None
