"""Images that are stored with their columns: WebDataset shards, Parquet files and Arrow tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dctvision.base.console import counted, notice
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.sources.archive import Archive, Listing
from dctvision.sources.archives import listings_of
from dctvision.sources.cells import Cells, Coded, coded, joined
from dctvision.sources.kinds import has_image_suffix, is_hidden
from dctvision.sources.locations import absolute, join, name_of, parent
from dctvision.sources.paths import Paths, PathsBuilder
from dctvision.sources.shards import find_shards

_ARROW_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Records:
    paths: Paths
    columns: dict[str, Cells]
    """By the names that the files use, as in `label`, or WebDataset's `cls` and `txt`."""
    shards: Cells
    """Each row's file, from the folder that was asked for down, as in `data/train-001.parquet`."""


def read_records(location: str | Sequence[str]) -> Records | None:
    """The records of a shard, or of a folder, pattern or list of them; None for anything else."""
    root, archives, strays = find_shards(location)
    builder, has_records, passed_over = _Builder(), False, []
    for archive, listing in zip(archives, listings_of(archives), strict=True):
        records = listing.records()
        if faults := (records or {}).get("faults"):
            raise InputError(f"{archive.location}/{faults[0]}")
        if records is None and not archive.is_folder:
            passed_over.append(archive.location)
            continue
        images = _locations(archive, listing, records)
        if records and not has_records:
            is_shard = len(archives) > 1 and re.search(r"\d", name_of(archive.location))
            has_records = bool(is_shard) or not _is_class_folders(archive, images, records)
        builder.add(archive.location[len(root.rstrip("/")) + 1 :], images, **_columns(records))
    if not has_records:
        return None
    if passed_over:
        empty = counted(len(passed_over), "file")
        notice(f"Leaving out {empty} without images, such as {passed_over[0]}.")
    if strays:
        notice(f"Leaving out {counted(strays, 'loose image')} beside the shards in {root}.")
    return builder.finish({archive.location: archive.stored.stat.version for archive in archives})


def hugging_face_records(dataset: Any) -> Records:
    """The records of a `datasets.Dataset`, or of a `DatasetDict`, whose keys become `shards`.

    The images stay where the data set has them, which is usually a memory-mapped file.
    """
    from dctvision.sources import arrow

    builder = _Builder()
    parts = dataset if isinstance(dataset, dict) else {getattr(dataset, "split", None): dataset}
    for split, part in parts.items():
        schema = part.features.arrow_schema
        sample = part.with_format("arrow")[: arrow.SAMPLE_ROWS]
        names = [n for n in arrow.image_columns(schema) if arrow.holds_images(n, sample[n])]
        if not names:
            raise InputError(
                f"The data set has no column of images, only {', '.join(schema.names)}."
            )
        images, columns, classes = [], dict[str, list[str]](), arrow.declared_classes(schema)
        texts = arrow.text_columns(schema)
        for table in part.with_format("arrow").iter(_ARROW_ROWS):
            found = arrow.images_of(table[names[0]])
            images += [absolute(each) if isinstance(each, str) else each for each in found]
            for key, cells in arrow.as_texts(table.select(texts), classes).items():
                columns.setdefault(key, []).extend(cells)
        whole = {key: coded(cells) for key, cells in columns.items() if len(cells) == len(images)}
        builder.add(str(split or ""), images, whole, classes)
    return builder.finish({})


def _locations(archive: Archive, listing: Listing, records: dict[str, Any] | None) -> list[str]:
    prefix = f"{archive.location}/"
    if not records:  # Such as a test split without labels.
        return [prefix + n for n in listing.names() if has_image_suffix(n) and not is_hidden(n)]
    if "count" in records:
        images = [f"{prefix}{row}" for row in range(records["count"])]
        for row, path in records["links"]:
            images[row] = join(parent(archive.location), path)
        return images
    names = listing.names()
    return [prefix + names[member] for member in records["members"]]


def _columns(records: dict[str, Any] | None) -> dict[str, Any]:
    return {key: (records or {}).get(key, {}) for key in ("columns", "classes")}


def _is_class_folders(archive: Archive, images: list[str], records: dict[str, Any]) -> bool:
    """A tar of folders may have a caption or a box beside each image, and still be just that."""
    has_labels = not {"cls", "label"}.isdisjoint(records["columns"])
    return archive.is_folder and not has_labels and len({i.rpartition("/")[0] for i in images}) > 1


class _Builder:
    """Joins shards, whose columns may differ."""

    def __init__(self) -> None:
        self._paths, self._shards, self._counts = PathsBuilder(), list[str](), list[int]()
        self._parts: dict[str, dict[int, tuple[list[str], Array]]] = {}
        self._declared: dict[str, dict[str, None]] = {}

    def add(
        self,
        shard: str,
        images: list[Any],
        columns: dict[str, Coded],
        classes: dict[str, list[str]],
    ) -> None:
        for key, (texts, codes) in columns.items():
            numbers = np.arange(len(texts)) if codes is None else np.array(codes, np.int32)
            self._parts.setdefault(key, {})[len(self._shards)] = texts, numbers
            self._declared.setdefault(key, {}).update(dict.fromkeys(classes.get(key, ())))
        self._paths.extend(images)
        self._shards.append(shard)
        self._counts.append(len(images))

    def finish(self, versions: dict[str, str]) -> Records:
        shards = np.arange(len(self._shards), dtype=np.int32).repeat(self._counts)
        columns = {key: self._cells(key) for key in self._parts}
        return Records(self._paths.finish(versions), columns, Cells(shards, self._shards))

    def _cells(self, key: str) -> Cells:
        parts = [
            self._parts[key].get(shard) or ([""] * bool(count), np.zeros(count, np.int32))
            for shard, count in enumerate(self._counts)
        ]
        return joined(parts, list(self._declared[key]))
