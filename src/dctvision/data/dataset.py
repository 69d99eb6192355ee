"""A data set: images with their labels, contexts and splits."""

import copy
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from dctvision.base.errors import InputError, unknown
from dctvision.base.files import StrPath
from dctvision.common.arrays import Array
from dctvision.data.folders import UNLABELLED, read_folder
from dctvision.data.manifest import read_manifest, write_manifest
from dctvision.data.nico_lists import find_lists, read_lists
from dctvision.data.table import SPLIT_NAMES, SPLITS, Column, Table, texts
from dctvision.sources.listing import image_folders
from dctvision.sources.paths import Paths, PathsBuilder
from dctvision.sources.source import Source

_MOST_GROUPS = 10_000_000


class Dataset:
    """Paths and labels. It opens no image; a `Loader` does.

    Args:
        source: A folder, a manifest, or a list of files and folders, which have no labels.
        layout: What a folder's levels are, as in `class/context` or `context/class`.
        split: Keep only `train`, `val` or `test`.
        classes: Number the labels by this list, such as a model's. By default they are sorted.
        context: The manifest's column to use as the context, or `none` to ignore contexts.
    """

    def __init__(
        self,
        source: StrPath | Iterable[StrPath],
        layout: str | None = None,
        *,
        split: str | None = None,
        classes: Sequence[str] | None = None,
        context: str | None = None,
    ) -> None:
        if isinstance(source, str | os.PathLike):
            self.name = os.fspath(source)
            self.table = _read(Path(source).expanduser(), layout, context)
        else:
            self.name, self.table = "the list of images", _read_paths(source)
        if not len(self):
            raise InputError(f"There are no images in {self.name}.")
        if split is not None:
            self.table = self.split(split).table
        if classes is not None:
            self.table = self.with_classes(classes).table

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self):,} images, {len(self.classes)} classes>"

    @property
    def paths(self) -> Paths:
        return self.table.paths

    @property
    def source(self) -> Source:
        """What reads these rows' bytes."""
        return Source(self.paths)

    @property
    def classes(self) -> list[str]:
        return self._column("label", -1).names

    @property
    def labels(self) -> Array:
        """Each row's place in `classes`, or -1 if the images have no labels."""
        return self._column("label", -1).codes

    @property
    def context_names(self) -> list[str]:
        return self._column("context", 0).names

    @property
    def contexts(self) -> Array:
        """Each row's place in `context_names`, or 0 if the images have no contexts."""
        return self._column("context", 0).codes

    @property
    def grid(self) -> tuple[int, int]:
        """The numbers of classes and of contexts, counting at least one context."""
        classes, contexts = len(self.classes), max(len(self.context_names), 1)
        if classes * contexts > _MOST_GROUPS:
            raise InputError(
                f"{self.name} has {classes:,} classes in {contexts:,} contexts, which is over the"
                f" limit of {_MOST_GROUPS:,} groups. Choose another --context, or none."
            )
        return classes, contexts

    @property
    def groups(self) -> Array:
        """Each row's class and context as one number: its place in the flattened `grid`."""
        return self.labels.astype(np.int64) * self.grid[1] + self.contexts

    def counts(self) -> Array:
        """(class, context): the size of each group."""
        return np.bincount(self.groups, minlength=int(np.prod(self.grid))).reshape(self.grid)

    @property
    def has_splits(self) -> bool:
        return "split" in self.table.columns

    @property
    def column_names(self) -> list[str]:
        """`path`, those of `label`, `context` and `split` that there are, and every other."""
        return ["path", *self.table.columns, *self.table.extras]

    def column(self, name: str) -> Array:
        """A column as an array with a string for each row. The name's case does not matter."""
        names = self.column_names
        name = name if name in names else {n.lower(): n for n in names}.get(name.lower(), name)
        if name not in names:
            raise unknown(f"column in {self.name}", name, names)
        if column := self.table.columns.get(name):
            return texts(column.names)[column.codes]
        return texts(list(self.paths)) if name == "path" else self.table.extras[name]

    def rows_of(self, split: str) -> Array:
        """The rows of a split. Without splits, every row is for training."""
        if (name := SPLIT_NAMES.get(split.lower())) is None:
            raise unknown("split", split, SPLITS)
        column = self.table.columns.get("split", Column(np.zeros(len(self), int), ["train"]))
        return np.flatnonzero(column.renamed([name]).codes == 0)

    def split(self, name: str) -> Self:
        """One split, with classes and contexts numbered as they are here."""
        rows = self.rows_of(name)
        if not len(rows):
            raise InputError(f"{self.name} has no {name} split.")
        return self.subset(rows).with_column("split", None)

    def subset(self, rows: Array | Sequence[int]) -> Self:
        return self._with_table(self.table.take(np.asarray(rows)))

    def with_column(self, key: str, column: Column | None) -> Self:
        columns = {k: c for k, c in (self.table.columns | {key: column}).items() if c is not None}
        return self._with_table(Table(self.paths, columns, self.table.extras))

    def with_splits(self, splits: Array) -> Self:
        """Assign each row by its place in (train, val, test). Rows of -1 are left out."""
        return self.with_column("split", Column(splits, SPLITS)).subset(splits >= 0)

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Number the labels by name, as in `classes`."""
        labels = self.require_labels().table.columns["label"]
        if strangers := sorted(set(labels.used()) - set(classes)):
            known = ", ".join(classes[:10]) + ", ..." * (len(classes) > 10)
            raise InputError(
                f"{self.name} has the class {strangers[0]!r}, which is not among {known}."
            )
        return self.with_column("label", labels.renamed(list(classes)))

    def require_labels(self) -> Self:
        if not self.classes:
            raise InputError(
                f"{self.name} has no labels. Give each class a folder, or pass a manifest: a CSV"
                " file with the columns path,label."
            )
        return self

    def save(self, file: StrPath, **extra_columns: Iterable[str]) -> None:
        """Write a manifest with every column. `extra_columns` add to them, or replace them."""
        write_manifest(self.table, Path(file), extra_columns)

    def _column(self, key: str, missing: int) -> Column:
        return self.table.columns.get(key) or Column(np.broadcast_to(missing, len(self)), [])

    def _with_table(self, table: Table) -> Self:
        other = copy.copy(self)
        other.table = table
        return other


def _read(source: Path, layout: str | None, context: str | None) -> Table:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    column = None if context == UNLABELLED else context
    if _is_waterbirds(source):
        source = source / "metadata.csv"
    if source.is_file() and source.suffix.lower() != ".txt":
        table = read_manifest(source, column)
    elif column not in (None, "context"):
        raise InputError(f"--context names a manifest's column, and {source} is not a manifest.")
    elif lists := [source] if source.is_file() else find_lists(source):
        table = read_lists(lists)
    else:
        table = read_folder(source, layout)
    if context == UNLABELLED:
        table.columns.pop("context", None)
    return table


def _is_waterbirds(folder: Path) -> bool:
    """Its folders are species; its labels are in its metadata."""
    metadata = folder / "metadata.csv"
    if not metadata.is_file():
        return False
    with metadata.open("rb") as file:
        return b"img_filename" in file.readline(1000)


def _read_paths(sources: Iterable[StrPath]) -> Table:
    paths: list[str] = []
    for source in map(str, sources):
        if "\0" in source:
            raise InputError(f"{source!r} is not a path.")
        if os.path.isdir(source):
            paths += [path for _, images in image_folders(source) for path in images]
        else:
            paths.append(os.path.abspath(source))
    return Table(PathsBuilder().extend(paths).finish())
