"""Finding a data set's images among paths that another program wrote."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.sources.locations import is_url, with_slashes
from dctvision.sources.paths import Paths

_AMBIGUOUS = -2
_COMPARED = 10  # So many matches have their bytes compared, if the typed paths still exist.


def match_paths(typed: Sequence[str], paths: Paths, file: Path) -> Array:
    """For each of `paths`, its place among the paths `typed` in `file`, or -1 if absent.

    A typed path may start at the file's folder or at the working directory. It may also be any
    ending of an image's path, with or without the suffix. If nothing matches in those ways, the
    data is taken to have moved, and each typed path need only end as an image's does.
    """
    tidied = [path.replace("\\", "/").removeprefix("./") for path in typed]
    for match in (_by_location, _by_ending, _after_moving):
        if ((places := match(tidied, paths, file)) >= 0).any():
            break
    return places


def _by_location(typed: Sequence[str], paths: Paths, file: Path) -> Array:
    index = {
        path if is_url(path) else with_slashes(os.path.normpath(os.path.join(folder, path))): place
        for folder in (os.getcwd(), file.parent.resolve())
        for place, path in enumerate(typed)
    }
    return np.array([index.get(path, -1) for path in paths])


def _endings(path: str) -> Iterator[str]:
    """Yield the path, and then what is left as each leading folder is taken off."""
    while path:
        yield path
        path = path.partition("/")[2]


def _by_ending(typed: Sequence[str], paths: Paths, file: Path) -> Array:
    index, owners, places = {path: at for at, path in enumerate(typed)}, dict[int, str](), []
    for path in paths:
        endings = (each for whole in (path, os.path.splitext(path)[0]) for each in _endings(whole))
        places.append(place := next((index[each] for each in endings if each in index), -1))
        if place >= 0 and owners.setdefault(place, path) != path:
            raise InputError(
                f"{file}: {typed[place]} could be {owners[place]} or {path}. Give more of its path."
            )
    return np.array(places)


def _after_moving(typed: Sequence[str], paths: Paths, file: Path) -> Array:
    """Each image's path below the data's folder must be the ending of one typed path."""
    index: dict[str, int] = {}
    for place, path in enumerate(typed):
        for ending in _endings(path):
            index[ending] = _AMBIGUOUS if ending in index else place
    start = len(os.fsdecode(paths.root).rstrip("/")) + 1
    found = [
        next(index[each] for each in _endings(path) if each in index)
        if path[start:] in index
        else -1
        for path in paths
    ]
    if _AMBIGUOUS in found:
        raise InputError(f"{file}: several of its paths could be {paths[found.index(_AMBIGUOUS)]}.")
    matches = ((path, place) for path, place in zip(paths, found, strict=True) if place >= 0)
    for path, place in islice(matches, _COMPARED):
        if all(map(os.path.isfile, (path, typed[place]))) and not filecmp.cmp(path, typed[place]):
            raise InputError(f"{file} is about other images: {typed[place]} is not {path}.")
    return np.array(found)
