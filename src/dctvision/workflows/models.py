"""Models made ready to be fed, from settings or from a run."""

from dctvision.models.registry import OWN_MODELS, resolve_name
from dctvision.settings.base import Settings
from dctvision.settings.training import MachineSettings, TrainSettings
from dctvision.training.feeding import Feeder
from dctvision.training.machine import Machine
from dctvision.training.run import Run, build_model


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


def trained_feeder(run: Run, chosen: MachineSettings) -> Feeder:
    settings = run.settings.but(device=chosen.device, threads=chosen.threads)
    machine = Machine(chosen.device)
    return Feeder(run.load_model().to(machine.device), settings, machine)
