"""Finding the images that a manifest names loosely: by id, or relative to some other folder."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from dctvision.base.errors import InputError
from dctvision.data.labels import whole
from dctvision.data.split_names import split_in, words
from dctvision.data.table import tidy
from dctvision.data.tree import Tree, list_tree
from dctvision.data.typed_paths import plain, resolve, resolve_all
from dctvision.sources.files import is_file
from dctvision.sources.locations import is_url, join, parent
from dctvision.sources.paths import Paths, PathsBuilder

_PROBES = 16
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_LIST_WORDS = frozenset(
    "annotation annotations meta metadata label labels split splits list lists csv csvs manifest"
    " manifests folds".split()
)
_BESIDE_LIST_WORDS = frozenset("data file files image mixed corrected official".split())
_DERIVED = frozenset(
    "mask masks label labels annotation annotations segmentation segmentations trimaps gt depth"
    " thumb thumbs thumbnail thumbnails".split()
)


class _Place(NamedTuple):
    """Where a manifest's images may be. A cell then names the file `folder/cell + suffix`."""

    folder: str
    suffix: str


class Wanted(NamedTuple):
    """A manifest's rows. The split and the label, which may be empty, help to tell places apart."""

    cells: Sequence[str]
    splits: Sequence[str]
    labels: Sequence[str]


def as_typed(folder: str, cells: Sequence[str]) -> Paths | None:
    """The paths, if they lead to files from this folder. URLs are taken on trust."""
    if any(is_url(cell.strip()) or is_file(resolve(folder, cell)) for cell in _probes(cells)):
        return resolve_all(folder, cells)
    return None


def without_prefix(folder: str, cells: Sequence[str]) -> Paths | None:
    """The paths, if they work without a shared start such as `/kaggle/input/`."""
    shared = os.path.commonprefix([min(cells), max(cells)])  # noqa: RUF071
    for slash in re.finditer(r"[/\\]+", shared):
        probes = [cell[slash.end() :] for cell in _probes(cells)]
        if 2 * sum(is_file(resolve(folder, cell)) for cell in probes) > len(probes):
            return resolve_all(folder, [cell[slash.end() :] or "." for cell in cells])
    return None


def _probes(cells: Sequence[str]) -> Sequence[str]:
    return cells[:: max(len(cells) // _PROBES, 1)]


def _relative(cell: str) -> str:
    return tidy(plain(cell)).removeprefix("./")


class Finder:
    """Searches the images below a folder, which it lists once, and only if it must."""

    def __init__(self, root: str, tree: Tree | None = None) -> None:
        self.root, self.tree = root, tree

    def search(self, manifest: str, wanted: Wanted) -> Paths | None:
        """Find each row's image, or return None if no more than half of the rows have one.

        A row without an image gets the path at which it should have been.
        """
        probes = [_relative(cell) for cell in _probes(wanted.cells)]
        if _ABSOLUTE.match(probes[0]) or not any(self._places(cell, "") for cell in probes):
            return None
        cells = [_relative(cell) for cell in wanted.cells]
        found = [self._places(*row) for row in zip(cells, wanted.labels, strict=True)]
        if 2 * sum(map(bool, found)) <= len(found):
            return None
        options = Counter(zip(wanted.splits, (tuple(each) for each in found), strict=True))
        chosen = dict(self._choose(manifest, options))
        usual = Counter(filter(None, chosen.values())).most_common(1)[0][0]
        paths = [
            each[place] if (place := chosen[split, tuple(each)]) else _missing(usual, cell)
            for cell, split, each in zip(cells, wanted.splits, found, strict=True)
        ]
        return PathsBuilder().extend(paths).finish()

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in (self.tree or list_tree(self.root)).paths:
            name = path[path.rfind("/") + 1 :]
            paths[_key(tidy(name.rpartition(".")[0] or name))].append(path)
        return dict(paths)

    def _places(self, cell: str, label: str) -> dict[_Place, str]:
        """The images that a cell could mean. One in its label's folder beats the others."""
        name, places = cell[cell.rfind("/") + 1 :], {}
        for stem in (name.rpartition(".")[0], name):
            for path in self._by_stem.get(_key(stem), ()):
                folder, is_inside, suffix = tidy(path).rpartition(f"/{cell}")
                if is_inside and (not suffix or stem == name):
                    places[_Place(folder, suffix)] = path
        if not places and whole(cell).isdigit():
            for path in self._by_stem.get(_key(whole(cell)), ()):
                places[_Place(path.rpartition("/")[0], posixpath.splitext(path)[1])] = path
        if len(places) > 1 and label:
            return {p: path for p, path in places.items() if label in self._parts(p)} or places
        return places

    def _choose(
        self, manifest: str, options: Counter[tuple[str, tuple[_Place, ...]]]
    ) -> Iterator[tuple[tuple[str, tuple[_Place, ...]], _Place | None]]:
        """For each split and set of possible places, yield the place to use.

        A place that loses to a better one for any row is used for no row of that split. Otherwise
        `test/7.jpg` would be taken for a missing `train/7.jpg`.
        """
        losers = set()
        for split, places in options:
            ranked = sorted(places, key=lambda place: (self._rank(place, split), len(place.folder)))
            losers |= {(split, place) for place in ranked[1:]}
            for rival in ranked[1:]:
                is_tied = self._rank(rival, split) == self._rank(ranked[0], split)
                if is_tied and not self._is_copy(rival, ranked[0]):
                    first, second = (f"{p.folder}/*{p.suffix}" for p in (ranked[0], rival))
                    raise InputError(
                        f"{manifest} could mean {first} or {second}. Say which folder with"
                        " --images, or give whole paths."
                    )
        for split, places in options:
            yield (split, places), next((p for p in places if (split, p) not in losers), None)

    def _rank(self, place: _Place, split: str) -> tuple[bool, int]:
        """Lower is better. Masks come last, and the row's own split comes first.

        After the row's own split come folders of no split, then training's, and then any other.
        """
        parts = self._parts(place)
        is_derived = any(_DERIVED.intersection(words(part)) for part in parts)
        found = next(filter(None, map(split_in, parts)), "")
        return is_derived, [split or "train", "", "train", found].index(found)

    def _is_copy(self, first: _Place, second: _Place) -> bool:
        """Whether one place only repeats the other's names, as `train/train` does `train`."""
        names = [{part.lower() for part in self._parts(place)} for place in (first, second)]
        return first.suffix == second.suffix and names[0] == names[1]

    def _parts(self, place: _Place) -> list[str]:
        return place.folder[len(self.root) :].split("/")


def _key(stem: str) -> str:
    """A spreadsheet turns the id `00007` into `7`, and pandas may turn that into `7.0`."""
    return stem.lstrip("0") or "0" if stem.isdigit() else stem


def _missing(place: _Place, cell: str) -> str:
    return join(place.folder, cell + place.suffix)


def nearby(folder: str) -> list[str]:
    """Where a manifest's images may be: below it, or beside a folder such as `annotations`."""
    return [folder, parent(folder)] if is_for_lists(folder.rpartition("/")[2]) else [folder]


def is_for_lists(name: str) -> bool:
    """Whether a folder's name, such as `annotations`, says that it holds manifests."""
    said = set(words(name)) - _BESIDE_LIST_WORDS
    return bool(said) and said <= _LIST_WORDS
