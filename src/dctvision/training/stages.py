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
    patches: float = 1
    strength: float = 1


_FINE_TUNING = (_Wish(0.45, 128 / 224), _Wish(0.85, 176 / 224, 0.7), _Wish(1, 1))
# EfficientTrain++ (Wang et al., 2024) spends a fifth of its compute at each of 96, 192 and 224
# pixels, and two fifths at 160. The strength of augmentation rises with the compute spent.
_FROM_SCRATCH = (
    _Wish(0.46, 96 / 224, strength=0.1),
    _Wish(0.80, 160 / 224, strength=0.4),
    _Wish(0.91, 192 / 224, strength=0.7),
    _Wish(1, 1),
)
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
    cost: float = 1
    """About how much work an image is, if a whole picture is 1."""


def stages_of(settings: TrainSettings, model: Classifier) -> tuple[Stage, ...]:
    """A model that can take nothing cheaper than whole pictures has one stage."""
    if not settings.is_progressive:
        return (Stage(),)
    wishes = _FINE_TUNING if settings.pretrained else _FROM_SCRATCH
    stages = tuple(_fit(wish, settings, model) for wish in wishes)
    return stages if any(stage.cost < 1 for stage in stages) else (Stage(),)


def _fit(wish: _Wish, settings: TrainSettings, model: Classifier) -> Stage:
    """What a model cannot save by dropping patches, it saves by size, and the other way round."""
    pixels = settings.input_form == "pixels"
    whole = sides(model.scaled_size(1, pixels))
    least = (_LEAST_PRETRAINED_PX if settings.pretrained else _LEAST_PX) / min(whole)
    cost = max(wish.scale**2 * wish.patches, least**2)
    scale = max(wish.scale, least) if model.drops_patches else math.sqrt(cost)
    size = model.scaled_size(scale, pixels)
    area = math.prod(sides(size)) / math.prod(whole)
    drops = model.drops_patches and (wish.patches < 1 or not model.resizes)
    patches = min(round(cost / area, 2), 1) if drops else 1
    return Stage(wish.until, size, patches, wish.strength, area * patches)
