"""The folders that hold images, below a folder, in an archive or among a pattern's matches."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dctvision.base.console import progress
from dctvision.common.arrays import Array
from dctvision.data.table import spelt_out, tidy
from dctvision.sources.files import fixed_folder, is_pattern
from dctvision.sources.listing import Parts, image_folders
from dctvision.sources.paths import Paths, PathsBuilder


@dataclass(frozen=True)
class Folder:
    location: str
    parts: Parts
    """The names on its path below the root. Levels that turn out to be splits are removed."""
    rows: range
    split: str = ""


@dataclass(frozen=True, eq=False)
class Tree:
    root: str
    paths: Paths
    folders: list[Folder]


def list_tree(location: str) -> Tree:
    paths, folders, done = PathsBuilder(), [], 0
    with progress(f"Listing {location}") as advance:
        for parts, images in image_folders(location):
            paths.extend(images)
            rows = range(done, done := done + len(images))
            folders.append(
                Folder(images[0].rpartition("/")[0], tuple(map(folder_name, parts)), rows)
            )
            advance(len(images))
    root = fixed_folder(location) if is_pattern(location) else location
    return Tree(root, paths.finish(), folders)


def count(folders: Iterable[Folder]) -> int:
    return sum(len(folder.rows) for folder in folders)


def rows_in(folders: Iterable[Folder]) -> Array:
    return np.concatenate([np.arange(f.rows.start, f.rows.stop) for f in folders])


def folder_name(name: str) -> str:
    return tidy(spelt_out(name))
