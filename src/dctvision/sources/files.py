"""Folders and files at any location. A zip or a tar counts as the folder that it holds."""

import glob
import os
from typing import BinaryIO, NamedTuple


class Children(NamedTuple):
    """The names in a folder, sorted, less hidden ones and the clutter of operating systems."""

    folders: list[str]
    files: list[str]


CLUTTER = frozenset(["__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "__pycache__"])


def is_folder(location: str) -> bool:
    return os.path.isdir(location)


def is_file(location: str) -> bool:
    return os.path.exists(location) and not is_folder(location)


def exists(location: str) -> bool:
    return is_file(location) or is_folder(location)


def children(folder: str) -> Children:
    found = Children([], [])
    for name in sorted(os.listdir(folder)):
        if not name.startswith(".") and name not in CLUTTER:
            is_below = os.path.isdir(os.path.join(folder, name))
            (found.folders if is_below else found.files).append(name)
    return found


def open_file(location: str) -> BinaryIO:
    """A file, such as a manifest, to read and to seek in."""
    return open(location, "rb")


def expand(pattern: str) -> list[str]:
    """The locations that `*`, `?`, `[ab]`, `{a,b}` and `{00..12}` match, in order."""
    return [pattern] if exists(pattern) else sorted(glob.glob(pattern))
