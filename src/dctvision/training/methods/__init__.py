"""Ways to train that lean less on context."""

from dctvision.base.errors import InputError
from dctvision.data.dataset import Dataset
from dctvision.models.registry import own_neck
from dctvision.settings.methods import DEFAULT_METHOD, check_options, parse_method
from dctvision.settings.training import TrainSettings
from dctvision.training.methods import auto, causal, coral, groups, refits, xrm  # noqa: F401
from dctvision.training.methods.base import METHODS, Method

NECK = 50  # The width of the tanh layer, as in the NICO paper.


def find_method(name: str) -> tuple[type[Method], bool]:
    """The method in a name such as `balanced+average`, and whether weights are averaged."""
    base, averages = parse_method(name)
    return METHODS[base], averages


def resolve_method(chosen: TrainSettings, data: Dataset) -> TrainSettings:
    """Fill in the method and the neck, and refuse options that do not go with them."""
    mixes = bool(chosen.mixup or chosen.cutmix)
    usual = "auto" if len(data.context_names) < 2 else "balanced" if mixes else DEFAULT_METHOD
    name = chosen.method or usual
    method, _ = find_method(name)
    check_options(chosen, [name])
    if mixes and method.needs_groups:
        raise InputError(f"{name} needs each image's group, which mixup and CutMix blur.")
    neck = chosen.neck
    if neck is None:
        neck = own_neck(chosen.model) or NECK * method.needs_neck(chosen)
    if method.needs_neck(chosen) and not neck:
        raise InputError(f"{name} needs a tanh layer. Leave out --neck 0.")
    return chosen.but(method=name, neck=neck)
