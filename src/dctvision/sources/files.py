"""Folders and files at any location. A zip or a tar counts as the folder that it holds."""

import fnmatch
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from braceexpand import braceexpand

from dctvision.base.errors import InputError
from dctvision.sources.archives import archive_suffix
from dctvision.sources.kinds import is_hidden
from dctvision.sources.locations import SECRETS, is_url, is_web, parent, split_url
from dctvision.sources.stores import stats_of
from dctvision.sources.trees import tree_at

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_BRACES = re.compile(r"\{.*(,|\.\.).*\}")
_MOST_EXPANDED = 100_000


class Children(NamedTuple):
    """The sorted names in a folder, without hidden ones and the clutter of operating systems."""

    folders: list[str]
    files: list[str]


def is_folder(location: str) -> bool:
    return tree_at(location).is_folder(location)


def is_file(location: str) -> bool:
    return tree_at(location).is_file(location)


def exists(location: str) -> bool:
    tree = tree_at(location)
    return tree.is_file(location) or tree.is_folder(location)


def children(folder: str) -> Children:
    found = tree_at(folder).entries(folder)
    return Children(*(sorted(name for name in names if not is_hidden(name)) for names in found))


def open_file(location: str) -> BinaryIO:
    """A file, such as a manifest, to read and to seek in."""
    return tree_at(location).open(location)


def is_pattern(location: str) -> bool:
    """Whether a location has wildcards or braces, and is not the real name of a file."""
    path = _path_of(location)
    if is_url(location) and ("*" in path or _BRACES.search(path)):
        return True  # Stores are not asked, since many refuse access to an object that they lack.
    return bool(_WILDCARD.search(path) or _BRACES.search(path)) and not exists(location)


def fixed_folder(pattern: str) -> str:
    """The deepest folder that holds whatever a pattern matches."""
    folder = parent(pattern)
    return fixed_folder(folder) if folder != pattern and re.search(r"[*?\[{}]", folder) else folder


def expand(pattern: str) -> list[str]:
    """The locations that `*`, `**`, `?`, `[ab]`, `{a,b}` and `{00..12}` match, in order."""
    if not is_pattern(pattern):
        return [pattern] if exists(pattern) else []
    spelled = _spelled_out(pattern)
    if _WILDCARD.search(_path_of(pattern)):
        return list(dict.fromkeys(match for each in spelled for match in sorted(_glob(each))))
    if pattern in SECRETS:
        SECRETS.update(dict.fromkeys(spelled, SECRETS[pattern]))
    stats = stats_of(spelled)
    missing = [each for each in spelled if not stats[each] and not is_folder(each)]
    if 0 < len(missing) < len(spelled):  # Going on would train on a part of the data.
        raise InputError(f"{missing[0]} does not exist, though the pattern {pattern} names it.")
    return [] if missing else spelled


def _path_of(location: str) -> str:
    path = split_url(location)[1] if is_url(location) else location
    return path.partition("?")[0] if is_web(location) else path


def _spelled_out(pattern: str) -> list[str]:
    try:
        spelled = list(islice(braceexpand(pattern, escape=False), _MOST_EXPANDED + 1))
    except ValueError:  # The braces do not pair up.
        return [pattern]
    if len(spelled) > _MOST_EXPANDED:
        raise InputError(f"{pattern} names more than the limit of {_MOST_EXPANDED:,} files.")
    return list(dict.fromkeys(spelled))


def _glob(pattern: str) -> Iterator[str]:
    folder = fixed_folder(pattern).rstrip("/")
    return _matches(folder, pattern[len(folder) + 1 :].split("/"))


def _matches(folder: str, parts: list[str]) -> Iterator[str]:
    part, rest = parts[0], parts[1:]
    found = children(folder if "/" in folder else f"{folder}/")  # The top is `/` or `C:/`.
    if part == "**":
        yield from _matches(folder, rest or ["*"])
        for name in found.folders:
            yield from _matches(f"{folder}/{name}", parts)
        return
    archives = [name for name in found.files if archive_suffix(name) and name == part]
    for name in found.folders + (archives if rest else found.files):
        if name == part or fnmatch.fnmatchcase(name, part):
            yield from _matches(f"{folder}/{name}", rest) if rest else [f"{folder}/{name}"]
