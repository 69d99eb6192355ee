"""Labels, splits and columns from WebDataset shards, Parquet files and Hugging Face data sets."""

import os
import re
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from dctvision.base.console import notice
from dctvision.data.choices import Choices
from dctvision.data.roles import assign_roles
from dctvision.data.sheet import Sheet
from dctvision.data.split_names import rest_of, split_called, split_in, words
from dctvision.data.table import Column, Table, bare, some
from dctvision.sources.cells import Cells
from dctvision.sources.records import Records

_MOST_OTHER_SETS = 3  # With more names than this, shards are named after classes: `test_tube.tar`.
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
_SERIAL = re.compile(r"-\d+-of-\d+[^/]*$")  # The Hub may add a hash, which differs in each shard.
_PLACE = re.compile(r"0|[1-9][0-9]{0,4}")


def records_table(name: str, records: Records, choices: Choices) -> Table:
    choices.refuse(f"{name} holds its own images and columns", "layout", "images")
    columns = {}
    for title, cells in records.columns.items():
        key = f"original_{title}" if _only_shares_a_name(title, cells, choices) else title
        columns[key] = Column(cells.codes, cells.texts)
    declared = frozenset(title for title, cells in records.columns.items() if cells.declared)
    shards = Column(records.shards.codes, records.shards.texts)
    sheet = Sheet(name, _partitions(shards) | columns, np.arange(len(records.paths)), declared)
    roles = assign_roles(_with_splits(sheet, shards), choices, allow_gaps=True)
    is_whole = len(roles.sheet) == len(records.paths)
    table = roles.table(records.paths if is_whole else records.paths.take(roles.sheet.rows))
    if "split" not in table.columns or len(table.columns["split"].names) > 1:
        return table
    table = _numbered_by_cls(table)
    # Whoever passes the shards of one split means all of them, as with one split's folder.
    return table if choices.split else table.with_column("split", None)


def _only_shares_a_name(title: str, cells: Cells, choices: Choices) -> bool:
    """Whether a column called `split` or `context` means something else than it does here.

    Shards cannot be edited, so such a column is renamed and not refused.
    """
    if bare(title) == "split":
        return not all(map(split_called, cells.texts)) and not set(cells.texts) <= {"0", "1", "2"}
    return bare(title) == "context" and "" in cells.texts and choices.context != title


def _partitions(shards: Column) -> dict[str, Column]:
    """Spark and Arrow move a column's values into the names of folders, as in `label=cat/`."""
    found = [dict(_PARTITION.findall(shard)) for shard in shards.names]
    return {
        title: Column.of([unquote(each.get(title, "")) for each in found], shards.codes)
        for title in dict.fromkeys(title for each in found for title in each)
        if title != "split"
    }


def _with_splits(sheet: Sheet, shards: Column) -> Sheet:
    """The shards' names give the splits, unless they give only one and a column says more."""
    splits, titles = _splits_of(shards.names), sheet.titled(["split"])
    if not any(splits) or (titles and len(set(splits)) == 1):
        return sheet
    default = "" if "train" in splits else "train"
    column = Column.of([split or default for split in splits], shards.codes)
    columns = {f"original_{t}" if t in titles else t: c for t, c in sheet.columns.items()}
    sheet = replace(sheet, columns=columns | {"split": column})
    if "" not in column.names:
        return sheet
    others = [shard for shard, split in zip(shards.names, splits, strict=True) if not split]
    notice(f"Leaving out the shards of {sheet.name} that are in no split: {some(others, 3)}")
    return sheet.take(column.codes != column.names.index(""))


def _splits_of(shards: list[str]) -> list[str]:
    """Each shard's split, or nothing. Shards that are named after classes have none."""
    names = [_SERIAL.sub("", shard) for shard in shards]
    shared = len(os.path.commonprefix([words(name) for name in names]))  # noqa: RUF071
    splits = [_split_of(name, shared) for name in names]
    kinds = {(rest_of(name), split) for name, split in zip(names, splits, strict=True)}
    is_paired = any((rest, "train") in kinds for rest, split in kinds if split in ("val", "test"))
    is_by_class = not is_paired and sum(not split for _, split in kinds) > _MOST_OTHER_SETS
    return [""] * len(shards) if is_by_class else splits


def _split_of(shard: str, shared: int) -> str:
    """A shard's split. The `shared` first words may mislead, as in `dev-kit-test.tar`."""
    parts = [*reversed(shard.split("/")), " ".join(words(shard)[shared:])]
    return next(filter(None, map(split_in, parts)), "")


def _numbered_by_cls(table: Table) -> Table:
    """Make each class's number its `cls`, even if this split lacks some of the classes."""
    labels, cls = table.columns.get("label"), table.extras.get("cls")
    if not (labels and cls and all(map(_PLACE.fullmatch, labels.names))):
        return table
    if set(labels.names) != set(cls.cells[np.flatnonzero(np.bincount(cls.codes))].tolist()):
        return table
    places = range(max(map(int, labels.names)) + 1)
    return table.with_column("label", labels.renamed(list(map(str, places))))
