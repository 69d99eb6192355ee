"""Steps that several jobs share."""

from typing import Any

from dctvision.base.files import StrPath
from dctvision.data.dataset import Dataset
from dctvision.data.table import INFERRED
from dctvision.models.registry import OWN_MODELS, resolve_name
from dctvision.settings.base import Settings
from dctvision.settings.data import DataSettings
from dctvision.settings.training import TrainSettings
from dctvision.training.feeding import Feeder
from dctvision.training.machine import Machine
from dctvision.training.run import build_model

Data = StrPath | Dataset
Result = dict[str, Any]


def open_data(data: Data, settings: DataSettings) -> Dataset:
    if isinstance(data, Dataset):
        return data
    return Dataset(data, settings.layout, context=settings.context)


def has_inferred_contexts(data: Dataset) -> bool:
    return any(name.startswith(INFERRED) for name in data.context_names)


def resolve_model(settings: TrainSettings) -> TrainSettings:
    """Pin the model's name, and fill in the defaults that depend on it."""
    pretrained = settings.pretrained
    if pretrained is None:
        pretrained = settings.model not in OWN_MODELS
    return settings.but(model=resolve_name(settings.model, pretrained)).with_defaults(pretrained)


def fixed_extractor(chosen: Settings) -> Feeder:
    """A feeder whose `encode` gives the features of a model that has not seen the data."""
    settings = resolve_model(TrainSettings.part_of(chosen).but(freeze=True))
    machine = Machine(settings.device)
    with machine.seeded(settings.seed):
        model = build_model(settings, [], bool(settings.pretrained))
    return Feeder(model.to(machine.device), settings, machine)
