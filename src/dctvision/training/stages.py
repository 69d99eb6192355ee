"""The stages of a progressive schedule, in which images start cheap and end whole."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from dctvision.models.classifier import Classifier
from dctvision.models.sizes import Size, sides
from dctvision.settings.training import TrainSettings


class _Wish(NamedTuple):
    """A stage, before it is fitted to what a model can take."""

    until: float
    scale: float
    strength: float = 1
    fixed: float = 0
    """The share of the layers, from the input on, that no longer learn."""


# Whole pictures keep the fine detail that tells similar classes apart. The first layers stay fixed
# while patches are dropped after them, since they would otherwise take half of the time.
_PICKING = (_Wish(0.88, math.sqrt(0.5), fixed=0.27), _Wish(1, 1))
_FINE_TUNING = (_Wish(1 / 3, 128 / 224), _Wish(2 / 3, 176 / 224), _Wish(1, 1, fixed=0.52))
# EfficientTrain++ (Wang et al., 2024) spends a fifth of its compute at each of 96, 192 and 224
# pixels, and two fifths at 160. The strength of augmentation rises with the compute spent.
_FROM_SCRATCH = (
    _Wish(0.46, 96 / 224, strength=0.1),
    _Wish(0.80, 160 / 224, strength=0.4),
    _Wish(0.91, 192 / 224, strength=0.7),
    _Wish(1, 1),
)
_BACKWARD_SHARE = 2 / 3  # Of a layer's work.
_LEAST_PRETRAINED_PX, _LEAST_PX = 112, 32  # Smaller pictures lose too much, and save little.


@dataclass(frozen=True)
class Stage:
    until: float = 1
    """The share of all steps after which it ends."""
    size: Size | None = None
    """Of the pictures, if not the model's own."""
    patches: float = 1
    """The share of each picture's patches that the model sees."""
    strength: float = 1
    """Of augmentation, as a share of the run's magnitude."""
    fixed_layers: int = 0
    """How many of the first layers do not learn, so that the backward pass can stop short."""
    cost: float = 1
    """About how much work an image is, if a whole picture is 1."""


def stages_of(settings: TrainSettings, model: Classifier) -> tuple[Stage, ...]:
    """A model whose pictures are small already has one stage."""
    least = _least_scale(settings, model)
    if not settings.is_progressive or least >= 1:
        return (Stage(),)
    picks = picks_patches(settings, model)
    wishes = _PICKING if picks else _FINE_TUNING if settings.pretrained else _FROM_SCRATCH
    pixels = settings.input_form == "pixels"
    stages = tuple(_fit(wish, model, least, pixels, picks) for wish in wishes)
    return stages if any(stage.cost < 1 for stage in stages) else (Stage(),)


def picks_patches(settings: TrainSettings, model: Classifier) -> bool:
    """Whether the run saves work by the model's own attention, which a new model does not have."""
    is_tuned = settings.is_progressive and bool(settings.pretrained)
    return is_tuned and model.encoder.picks_patches and _least_scale(settings, model) < 1


def glance_size(settings: TrainSettings, model: Classifier) -> Size | None:
    """The size at which a method looks at the training images before the first step."""
    if not picks_patches(settings, model):
        return stages_of(settings, model)[0].size
    scale = max(_FINE_TUNING[0].scale, _least_scale(settings, model))
    return model.scaled_size(scale, settings.input_form == "pixels")


def fix_first_layers(model: Classifier, count: int) -> None:
    """Stop so many of the encoder's first layers from learning, and let the others learn."""
    for number, layer in enumerate(model.stages()):
        for parameter in layer:
            parameter.requires_grad_(number >= count)


def _least_scale(settings: TrainSettings, model: Classifier) -> float:
    least_px = _LEAST_PRETRAINED_PX if settings.pretrained else _LEAST_PX
    return least_px / min(sides(model.pixel_size))


def _fit(wish: _Wish, model: Classifier, least: float, pixels: bool, picks: bool) -> Stage:
    """Dropping patches at random costs more accuracy than shrinking, so it is the last resort."""
    scale = max(wish.scale, least)
    drops = picks or (model.drops_patches and not model.resizes)
    size, whole = (model.scaled_size(each, pixels) for each in (1 if drops else scale, 1))
    area = math.prod(sides(size)) / math.prod(sides(whole))
    patches = round(scale**2, 2) if drops else 1
    fixed = round(wish.fixed * len(model.stages()))
    cost = area * (wish.fixed * (1 - _BACKWARD_SHARE) + (1 - wish.fixed) * patches)
    return Stage(wish.until, size, patches, wish.strength, fixed, cost)
