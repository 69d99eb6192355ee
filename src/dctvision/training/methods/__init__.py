"""Ways to train that lean less on context."""

from dctvision.base.errors import InputError
from dctvision.data.dataset import Dataset
from dctvision.models.registry import own_neck
from dctvision.settings.methods import check_options, default_method, parse_method
from dctvision.settings.training import TrainSettings
from dctvision.training.methods import auto, causal, coral, groups, refits, xrm  # noqa: F401
from dctvision.training.methods.base import METHODS, Method

NECK = 50  # The width of the tanh layer, as in the NICO paper.


def find_method(name: str | None) -> type[Method]:
    """The class of a method such as `balanced` or `balanced+average`. It must have been chosen."""
    assert name
    return METHODS[parse_method(name)[0]]


def resolve_method(chosen: TrainSettings, data: Dataset) -> TrainSettings:
    """Fill in the method and the neck, and refuse options that do not go with them."""
    mixes = bool(chosen.mixup or chosen.cutmix)
    name = chosen.method or default_method(len(data.context_names), mixes)
    method = find_method(name)
    check_options(chosen, [name])
    if mixes and method.needs_groups:
        raise InputError(f"{name} needs each image's group, which mixup and CutMix blur.")
    neck = chosen.neck
    if neck is None:
        neck = own_neck(chosen.model) or NECK * method.needs_neck(chosen)
    if method.needs_neck(chosen) and not neck:
        raise InputError(f"{name} needs a tanh layer. Leave out --neck 0.")
    return chosen.but(method=name, neck=neck)
