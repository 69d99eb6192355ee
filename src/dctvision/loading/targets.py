"""What a loader yields beside its images, when that is not the label."""

from collections.abc import Sequence
from typing import Any

import torch

from dctvision.common.arrays import Array
from dctvision.common.devices import to_device
from dctvision.data.dataset import Dataset
from dctvision.data.targets import Target, read_target


class Targets:
    """Columns of numbers make one tensor. Other columns together make a dict, by their names."""

    def __init__(self, data: Dataset, columns: str | Sequence[str]) -> None:
        listed = [] if isinstance(columns, str) else columns
        self._several = {column: read_target(data, column) for column in listed}
        is_one = all(each.kind == "number" for each in self._several.values())
        self._one = read_target(data, columns) if is_one else None

    @property
    def names(self) -> Any:
        return self._one.names if self._one else {k: v.names for k, v in self._several.items()}

    def __call__(self, rows: Array, device: torch.device) -> Any:
        if self._one:
            return _batch(self._one, rows, device)
        return {column: _batch(each, rows, device) for column, each in self._several.items()}


def _batch(target: Target, rows: Array, device: torch.device) -> Any:
    values = target[rows]
    return values.tolist() if target.kind == "text" else to_device(torch.from_numpy(values), device)
