"""Images that are stored with their columns: WebDataset shards, Parquet files and Arrow tables."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from dctvision.common.arrays import Array
from dctvision.sources.paths import Paths


class Cells(NamedTuple):
    """A text for each row: `texts[codes[row]]`. A row without a value has the empty text."""

    codes: Array
    texts: list[str]
    """Distinct, and in no order unless `declared`."""
    declared: bool = False
    """The file declares these as its classes, in this order. An empty text may follow them."""


@dataclass(frozen=True, eq=False)
class Records:
    paths: Paths
    columns: dict[str, Cells]
    """By the names that the files use, as in `label`, or WebDataset's `cls` and `txt`."""
    shards: Cells
    """Each row's file, from the folder that was asked for down, as in `data/train-001.parquet`."""


def read_records(location: str) -> Records | None:
    """The records of a shard, a folder of shards or a pattern; None if it is none of these."""
    return None


def hugging_face_records(dataset: Any) -> Records:
    """The records of a `datasets.Dataset`, or of a `DatasetDict`, whose keys become `shards`."""
    raise NotImplementedError
