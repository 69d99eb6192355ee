"""The stages of a progressive schedule, in which pictures start cheap and end whole."""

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
    least_px = _LEAST_PRETRAINED_PX if settings.pretrained else _LEAST_PX
    least = least_px / min(sides(model.pixel_size))
    if not settings.is_progressive or least >= 1:
        return (Stage(),)
    wishes = _FINE_TUNING if settings.pretrained else _FROM_SCRATCH
    stages = tuple(_fit(wish, model, least, settings.input_form == "pixels") for wish in wishes)
    return stages if any(stage.cost < 1 for stage in stages) else (Stage(),)


def _fit(wish: _Wish, model: Classifier, least: float, pixels: bool) -> Stage:
    """Dropping patches costs more accuracy than shrinking, so it serves where shrinking cannot."""
    scale = max(wish.scale, least)
    size, whole = model.scaled_size(scale, pixels), sides(model.scaled_size(1, pixels))
    area = math.prod(sides(size)) / math.prod(whole)
    patches = round(scale**2, 2) if model.drops_patches and not model.resizes else 1
    fixed = round(wish.fixed * len(model.stages()))
    cost = area * patches * (1 - _BACKWARD_SHARE * wish.fixed)
    return Stage(wish.until, size, patches, wish.strength, fixed, cost)
