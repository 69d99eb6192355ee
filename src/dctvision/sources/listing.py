"""Finding the images under a folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.sources.archives import archive_suffix, listings_of, open_archives
from dctvision.sources.files import expand, fixed_folder, is_pattern
from dctvision.sources.kinds import (
    has_image_signature,
    has_image_suffix,
    has_other_suffix,
    is_hidden,
)
from dctvision.sources.locations import name_of, real
from dctvision.sources.storage import Entries, at_once
from dctvision.sources.trees import Disk, Tree, Unpacked, tree_at

Parts = tuple[str, ...]

_COUNTER = re.compile(r"[-_. ]*\d+(-of-\d+)?$")
_WORDNET_ID = re.compile(r"n\d{8}")


def image_folders(root: str) -> Iterator[tuple[Parts, list[str]]]:
    """Yield each folder that holds images, as its names below `root`, and the images' locations.

    A pattern of archives, or a folder with archives and no image, gives the folders in those.
    """
    root = real(root)
    if is_pattern(root):
        yield from _merged(fixed_folder(root), expand(root))
        return
    tree, archives, has_images = tree_at(root), [], False
    for parts, folder, entries in walk(tree, root):
        if images := _images(tree, folder, entries):
            has_images = True
            yield parts, images
        elif not has_images:
            archives += [f"{folder}/{name}" for name in sorted(entries.files) if _is_archive(name)]
    if archives and not has_images:
        if isinstance(tree, Unpacked):
            raise InputError(
                f"{archives[0]} is an archive inside an archive, which cannot be read in place."
                " Unpack the outer one."
            )
        yield from _merged(root, archives)


def walk(tree: Tree, root: str, is_quiet: bool = False) -> Iterator[tuple[Parts, str, Entries]]:
    """Each folder from `root` down, in order: its names below `root`, its location, its entries."""

    def visit(
        folder: str, entries: Entries, parts: Parts, way: Parts
    ) -> Iterator[tuple[Parts, str, Entries]]:
        """`way` has the real path of the root and of each folder from there to this one."""
        yield parts, folder, entries
        targets = {}
        for name in sorted(name for name in entries.folders if not is_hidden(name)):
            path, target = f"{folder}/{name}", f"{way[-1]}/{name}"
            is_link = isinstance(tree, Disk) and os.path.islink(path)
            if not is_link or not _leads_back(target := real(target), way):
                targets[path] = target
            elif not is_quiet:
                notice(f"Leaving out {path}: it links back into the same folders.")
        listed = at_once(tree.entries, list(targets), tree.lists_at_once)
        for path, below in zip(targets, listed, strict=True):
            yield from visit(path, below, (*parts, name_of(path)), (*way, targets[path]))

    return visit(root.rstrip("/"), tree.entries(root), (), (root.rstrip("/"),))


def _leads_back(target: str, way: Parts) -> bool:
    """Whether a link is a loop, or a second name for a folder that we visit anyway."""
    inside = f"{target.rstrip('/')}/"
    if any(f"{folder}/".startswith(inside) for folder in way):
        return True
    return target.startswith(f"{way[0]}/") and "/." not in target[len(way[0]) :]


def _images(tree: Tree, folder: str, entries: Entries) -> list[str]:
    """The images in one folder. Only a file with an unknown suffix is opened to find out."""
    names = [name for name in entries.files if not name.startswith(".")]
    images = [f"{folder}/{name}" for name in names if has_image_suffix(name)]
    if len(images) < len(names):
        unknown = [name for name in names if not (has_image_suffix(name) or has_other_suffix(name))]
        files = [f"{folder}/{name}" for name in unknown]
        starts = at_once(tree.start_of, files, tree.lists_at_once)
        images += [f for f, start in zip(files, starts, strict=True) if has_image_signature(start)]
    return sorted(images)


def _is_archive(name: str) -> bool:
    return archive_suffix(name) not in ("", ".parquet") and not is_hidden(name)


def _merged(root: str, locations: list[str]) -> Iterator[tuple[Parts, list[str]]]:
    """The folders in several archives, as one tree.

    `part-0.tar` and `part-1.tar` are one folder. `train.zip` and `val.zip` are two, of those names.
    """
    archives = open_archives([each for each in locations if _is_archive(name_of(each))])
    stems = {location: _stem(location) for location in archives}
    has_levels = len(set(stems.values())) > 1
    merged: dict[Parts, list[str]] = defaultdict(list)

    def above(location: str) -> Parts:
        return tuple(location[len(root.rstrip("/")) + 1 :].split("/")[:-1])

    opened = list(archives.values())
    for archive, listing in zip(opened, listings_of(opened), strict=True):
        tree, stem = Unpacked(archive, listing), stems[archive.location]
        for parts, folder, entries in walk(tree, archive.location):
            level = (stem,) if has_levels and parts[:1] != (stem,) else ()
            merged[above(archive.location) + level + parts] += _images(tree, folder, entries)
    for location in (each for each in locations if each not in archives):
        if has_image_suffix(location):
            merged[above(location)].append(location)
        elif not archive_suffix(location):
            for parts, images in image_folders(location):
                merged[(*above(location), name_of(location), *parts)] += images
    for parts, images in sorted(merged.items()):
        if images:
            yield parts, sorted(set(images), key=lambda image: (name_of(image), image))


def _stem(archive: str) -> str:
    """An archive's name without its shard number. ImageNet's WordNet ids are kept whole."""
    stem = name_of(archive)[: -len(archive_suffix(archive))]
    return stem if _WORDNET_ID.fullmatch(stem) else _COUNTER.sub("", stem)
