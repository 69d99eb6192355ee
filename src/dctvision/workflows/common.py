"""What all jobs share. It imports no PyTorch, so that jobs which need none start quickly."""

from collections.abc import Iterable
from typing import Any

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.data.dataset import Dataset
from dctvision.data.table import INFERRED
from dctvision.settings.data import DataSettings

Data = StrPath | Dataset | Iterable[Any]
Result = dict[str, Any]


def open_data(data: Data, settings: DataSettings) -> Dataset:
    """Open data as the settings say. Given a `Dataset`, they act on it too, or are refused."""
    return Dataset(
        data,
        settings.layout,
        label=settings.label,
        context=settings.context,
        images=settings.images,
    )


def has_inferred_contexts(data: Dataset) -> bool:
    return any(name.startswith(INFERRED) for name in data.context_names)


def none_readable(data: Dataset) -> InputError:
    return InputError(f"None of the images in {data.name} could be read.")
