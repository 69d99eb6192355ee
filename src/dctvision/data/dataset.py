"""A data set: images with their labels, contexts and splits."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dctvision.base.errors import InputError, unknown
from dctvision.base.files import StrPath
from dctvision.common.arrays import Array
from dctvision.data.choices import NONE, Choices
from dctvision.data.labels import one_spelling
from dctvision.data.objects import read_object
from dctvision.data.reading import read_location
from dctvision.data.roles import reassigned
from dctvision.data.saving import write_manifest
from dctvision.data.split_names import split_called
from dctvision.data.table import NUMBER, SPLITS, Column, Table, some, texts
from dctvision.sources.archives import archive_suffix
from dctvision.sources.kinds import has_other_suffix
from dctvision.sources.locations import shown
from dctvision.sources.opening import open_source
from dctvision.sources.paths import Paths
from dctvision.sources.source import Source

_FEW_CLASSES = 10
_MOST_GROUPS = 10_000_000
_USUAL_ADVICE = (
    "Give each class a folder, or pass a manifest: a CSV file with the columns path,label. If the"
    " files' names start with their class, pass --layout prefix."
)


class Dataset:
    """A table of images, with their paths, labels and other columns. A `Loader` reads them.

    Args:
        source: A folder, a manifest, an archive, shards or a pattern, on a disk or at a URL. Or a
            DataFrame, a Hugging Face data set, an `ImageFolder`, or another `Dataset`. Or a list
            of files, folders and bytes, which have no labels.
        layout: What a folder's levels are, as in `class/context`, `context/class` or `leaf`.
        split: Keep only `train`, `val` or `test`.
        classes: Number the labels by this list, such as a model's. By default they are sorted.
        context: The column to use as the context, or `none` to ignore contexts.
        label: The column to use as the label, or `none` to ignore labels.
        images: The folder that holds a manifest's images.
    """

    name: str
    table: Table
    _choices: Choices

    def __init__(
        self,
        source: "StrPath | Dataset | Iterable[Any]",
        layout: str | None = None,
        *,
        split: str | None = None,
        classes: Sequence[str] | None = None,
        context: str | None = None,
        label: str | None = None,
        images: StrPath | None = None,
    ) -> None:
        folder = None if images is None else os.fspath(images)
        choices = Choices(layout, label, context, folder, split, tuple(classes or ()))
        self._choices = choices
        if isinstance(source, Dataset):
            self.name, self._choices = source.name, source._choices
            self.table = reassigned(source.name, source.table, choices.beyond(source._choices))
        elif isinstance(source, str | os.PathLike):
            self.name, self.table = shown(source), read_location(os.fspath(source), choices)
        else:
            self.name, self.table = read_object(source, choices)
        for role in filter(choices.ignores, ("label", "context", "split")):
            self.table = self.table.with_column(role, None)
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
        """Where each image is, as a sequence of absolute paths or URLs."""
        return self.table.paths

    @property
    def source(self) -> Source:
        """What reads these rows' bytes."""
        return open_source(self.paths)

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of their numbers."""
        return self._column("label", -1).names

    @property
    def labels(self) -> Array:
        """Each row's place in `classes`, or -1 if the images have no labels."""
        return self._column("label", -1).codes

    @property
    def context_names(self) -> list[str]:
        """The names of the contexts, in the order of their numbers."""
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
        """Each row's class and context as one number: its place in `counts().ravel()`."""
        return self.labels.astype(np.int64) * self.grid[1] + self.contexts

    def counts(self) -> Array:
        """(class, context): the size of each group."""
        return np.bincount(self.groups, minlength=int(np.prod(self.grid))).reshape(self.grid)

    @property
    def has_splits(self) -> bool:
        """Whether the rows are assigned to train, val and test."""
        return "split" in self.table.columns

    @property
    def column_names(self) -> list[str]:
        """All column names: `path`, any of `label`, `context` and `split`, and then the rest."""
        return ["path", *self.table.columns, *self.table.extras]

    def column(self, name: str) -> Array:
        """A column as an array with a string for each row."""
        name = self.column_called(name)
        if column := self.table.columns.get(name):
            return texts(column.names)[column.codes]
        return texts(list(self.paths)) if name == "path" else self.table.extras[name].values()

    def column_called(self, name: str) -> str:
        """A column's exact name, given one whose case may differ."""
        names = self.column_names
        name = name if name in names else {n.lower(): n for n in names}.get(name.lower(), name)
        if name not in names:
            raise unknown(f"column in {self.name}", name, names)
        return name

    def reads(self, file: Path) -> bool:
        """Whether the data came from this file: a manifest, an archive or an image."""
        if not file.is_file():
            return False
        if any(os.path.exists(each) and file.samefile(each) for each in self.table.files):
            return True
        is_other = has_other_suffix(file.name) and not archive_suffix(file.name)
        return not is_other and self.paths.holds(file)

    def rows_of(self, split: str) -> Array:
        """The rows of a split. Without splits, every row is for training."""
        if (name := split_called(split)) is None:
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
        """These rows in this order, with classes and contexts numbered as they are here."""
        return self._with_table(self.table.take(np.asarray(rows)))

    def with_column(self, key: str, column: Column | None) -> Self:
        return self._with_table(self.table.with_column(key, column))

    def with_splits(self, splits: Array) -> Self:
        """Assign each row by its place in (train, val, test). Rows of -1 are left out."""
        return self.with_column("split", Column(splits, SPLITS)).subset(splits >= 0)

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Number the labels by name, as in `classes`."""
        labels = self.require_labels().table.columns["label"]
        if not set(labels.names) <= set(classes):
            labels = replace(labels, names=one_spelling(labels.names, classes))
        if strangers := sorted(set(labels.used()) - set(classes)):
            raise InputError(
                f"{self.name} has the class {strangers[0]!r}, which is not among {some(classes)}."
            )
        return self.with_column("label", labels.renamed(list(classes)))

    def require_labels(self) -> Self:
        if not self.classes:
            raise InputError(f"{self.name} has no labels. {self.table.advice or _USUAL_ADVICE}")
        return self

    def require_classes(self) -> Self:
        """Refuse labels that look like measurements or ids, which cannot be learnt as classes."""
        names = self.require_labels().table.columns["label"].used()
        if len(names) > max(_FEW_CLASSES, len(self) / 2) and all(map(NUMBER.fullmatch, names)):
            raise InputError(
                f"The labels of {self.name} are measurements or ids ({some(names, 3)}), not"
                f" classes: {len(self):,} images have {len(names):,} values. Name another column"
                " with --label."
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


def with_optional_labels(source: Any, *, needs_splits: bool) -> Dataset:
    """Open data for a job that needs no classes, so that unusable labels are left out.

    Args:
        needs_splits: Otherwise the splits and contexts are left out with them, so that even folders
            of an unknown layout open.
    """
    source = list(source) if isinstance(source, Iterator) else source  # It may be read twice.
    try:
        return Dataset(source)
    except InputError:
        return Dataset(source, label=NONE) if needs_splits else Dataset(source, layout=NONE)
