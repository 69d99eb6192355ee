"""What all jobs share. It imports no PyTorch, so that jobs which need none start quickly."""

from typing import Any

from dctvision.base.files import StrPath
from dctvision.data.dataset import Dataset
from dctvision.data.table import INFERRED
from dctvision.settings.data import DataSettings

Data = StrPath | Dataset
Result = dict[str, Any]


def open_data(data: Data, settings: DataSettings) -> Dataset:
    if isinstance(data, Dataset):
        return data
    return Dataset(data, settings.layout, context=settings.context)


def has_inferred_contexts(data: Dataset) -> bool:
    return any(name.startswith(INFERRED) for name in data.context_names)
