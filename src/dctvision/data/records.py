"""Labels, splits and columns from WebDataset shards, Parquet files and Hugging Face data sets."""

from dataclasses import replace

import numpy as np

from dctvision.base.console import notice
from dctvision.data.choices import Choices
from dctvision.data.roles import assign_roles
from dctvision.data.sheet import Sheet
from dctvision.data.split_names import split_called, split_in, words
from dctvision.data.table import Column, Table, bare, some
from dctvision.sources.records import Cells, Records

_MOST_OTHER_SETS = 3  # With more names than this, shards are named after classes: `test_tube.tar`.


def records_table(name: str, records: Records, choices: Choices) -> Table:
    choices.refuse(f"{name} holds its own images and columns", "layout", "images")
    columns = {
        f"original_{title}" if _only_shares_a_name(title, cells, choices) else title: Column(
            cells.codes, cells.texts
        )
        for title, cells in records.columns.items()
    }
    declared = frozenset(title for title, cells in records.columns.items() if cells.declared)
    sheet = Sheet(name, columns, np.arange(len(records.paths)), declared)
    sheet = _with_splits(sheet, Column(records.shards.codes, records.shards.texts))
    roles = assign_roles(sheet, choices, allow_gaps=True)
    is_whole = len(roles.sheet) == len(records.paths)
    table = roles.table(records.paths if is_whole else records.paths.take(roles.sheet.rows))
    is_one_split = "split" in table.columns and len(table.columns["split"].names) == 1
    # Whoever passes the shards of one split means all of them, as with one split's folder.
    return table.with_column("split", None) if is_one_split and not choices.split else table


def _only_shares_a_name(title: str, cells: Cells, choices: Choices) -> bool:
    """Shards cannot be edited, so a `split` or `context` that is not ours must not stop them."""
    if bare(title) == "split":
        return not all(map(split_called, cells.texts)) and not set(cells.texts) <= {"0", "1", "2"}
    return bare(title) == "context" and "" in cells.texts and choices.context != title


def _with_splits(sheet: Sheet, shards: Column) -> Sheet:
    """The shards' names give the splits, unless they give only one and a column says more."""
    splits = [_split_of(shard) for shard in shards.names]
    others = [shard for shard, split in zip(shards.names, splits, strict=True) if not split]
    is_by_class = len({tuple(words(shard)) for shard in others}) > _MOST_OTHER_SETS
    titles = sheet.titled(["split"])
    if not any(splits) or is_by_class or (titles and len(set(splits)) == 1):
        return sheet
    default = "" if "train" in splits else "train"
    column = Column.of([split or default for split in splits], shards.codes)
    columns = {f"original_{t}" if t in titles else t: c for t, c in sheet.columns.items()}
    sheet = replace(sheet, columns=columns | {"split": column})
    if "" not in column.names:
        return sheet
    notice(f"Leaving out the shards of {sheet.name} that are in no split: {some(others, 3)}")
    return sheet.take(column.codes != column.names.index(""))


def _split_of(shard: str) -> str:
    return next(filter(None, map(split_in, reversed(shard.split("/")))), "")
