"""Wrapping a model in a `Feeder`, which makes the loaders that suit it."""

from typing import TypeVar

from dctvision.base.files import StrPath
from dctvision.models.classifier import Classifier
from dctvision.models.opening import open_model
from dctvision.models.registry import OWN_MODELS, published_framing, resolve_name
from dctvision.settings.base import Settings
from dctvision.settings.training import InferenceSettings, MachineSettings
from dctvision.training.feeding import Feeder
from dctvision.training.machine import Machine
from dctvision.training.run import Run, build_model, is_run

_S = TypeVar("_S", bound=InferenceSettings)


def resolve_model(settings: _S) -> _S:
    """Pin the model's name, and fill in the defaults that depend on it."""
    pretrained = settings.pretrained
    if pretrained is None:
        pretrained = settings.model not in OWN_MODELS
    return settings.but(model=resolve_name(settings.model, pretrained)).with_defaults(pretrained)


def fixed_extractor(chosen: Settings) -> Feeder:
    """A feeder whose `encode` gives the features of a model that has not seen the data."""
    settings = resolve_model(InferenceSettings.part_of(chosen).but(freeze=True))
    with Machine("cpu").seeded(settings.seed):
        model = build_model(settings, [], bool(settings.pretrained))
    settings = settings.but(**published_framing(settings.model) | settings.chosen())
    return _feeder(model, _with_form(settings, model))


def trained_feeder(run: Run, chosen: MachineSettings) -> Feeder:
    """A feeder for a run's model, with the run's framing and, by default, its precision."""
    changes = {"device": None, "threads": None} | _machine(chosen)
    return _feeder(run.load_model(), run.settings.but(**changes))


def feeder_for(model: StrPath, chosen: MachineSettings) -> Feeder:
    """A feeder for a run, or for any model that was published with a head."""
    if is_run(model):
        return trained_feeder(Run.open(model), chosen)
    opened = open_model(model)
    settings = InferenceSettings.load(**opened.framing | _machine(chosen))
    return _feeder(opened, _with_form(settings, opened))


def _with_form(settings: InferenceSettings, model: Classifier) -> InferenceSettings:
    """Feed the model tiles or pixels, whichever is quicker."""
    is_free = settings.pipeline == "dct" and not settings.block_crop
    wants_pixels = is_free and model.prefers_pixels(Machine(settings.device).device)
    return settings.but(input_form="pixels") if wants_pixels else settings


def _machine(chosen: MachineSettings) -> dict[str, object]:
    return chosen.model_dump(include={"device", "threads", "precision"}, exclude_none=True)


def _feeder(model: Classifier, settings: InferenceSettings) -> Feeder:
    machine = Machine(settings.device, settings.precision)
    return Feeder(machine.place(model), settings, machine)
