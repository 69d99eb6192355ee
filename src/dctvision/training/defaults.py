"""The defaults that depend on the model and on the amount of data."""

import statistics
from typing import NamedTuple

from dctvision.base.errors import InputError
from dctvision.base.ranks import world_size
from dctvision.models.classifier import Classifier
from dctvision.settings.base import flag
from dctvision.settings.training import TrainSettings
from dctvision.training.batch_norms import check_batch_norms
from dctvision.training.machine import Machine
from dctvision.training.schedule import Schedule, with_length
from dctvision.training.stages import picks_patches


class _Recipe(NamedTuple):
    """How to fine-tune progressively on a few thousand images."""

    epochs: int
    head_rate: float
    """As a multiple of `--lr`, or of the usual rate."""
    first_rate: float
    """Of the first layer, as a share of the last layer's, however deep the model."""


_RATE, _USUAL_WEIGHT = 2e-4, 0.05  # The rate suits transformers whose weights are of this size.
_PICKING, _SHRINKING = _Recipe(6, 5, 0.95**12), _Recipe(9, 10, 0.85**12)
_LEAST_MIXED_PARAMETERS = 1_000_000  # On a CPU, smaller models spend on casts what bf16 saves.


def settle(settings: TrainSettings, model: Classifier, images: int) -> TrainSettings:
    """Fill in the last defaults of a new run, and refuse what its model cannot be trained with.

    Args:
        images: How many there are to train on.
    """
    settings = _with_feeding(settings, model)
    if settings.freeze:
        _check_frozen(settings)
    if settings.solves_head:
        return settings
    if settings.is_progressive and settings.pretrained:
        settings = _with_recipe(settings, model, images)
    each = Schedule.of(settings, images, world_size()).batch_size // world_size()
    check_batch_norms(model, settings, each)
    return settings


def _with_recipe(settings: TrainSettings, model: Classifier, images: int) -> TrainSettings:
    recipe = _PICKING if picks_patches(settings, model) else _SHRINKING
    decay = round(recipe.first_rate ** (1 / max(len(model.stages()) - 1, 1)), 3)
    settings = settings.filled(head_lr=recipe.head_rate * (settings.lr or _RATE))
    settings = settings.filled(lr=_rate_for(model), layer_decay=decay)
    return with_length(settings, images, world_size(), recipe.epochs)


def _rate_for(model: Classifier) -> float:
    """AdamW's steps do not shrink with the weights, so small ones, like DINOv2's, need less."""
    matrices = [each.detach() for each in model.encoder.parameters() if each.ndim == 2]
    if model.convolutional or not matrices:
        return _RATE
    size = statistics.median(float(each.square().mean().sqrt()) for each in matrices)
    return float(f"{_RATE * min(size / _USUAL_WEIGHT, 1) ** 2:.0e}")


def _with_feeding(settings: TrainSettings, model: Classifier) -> TrainSettings:
    if settings.input_form and settings.pipeline != "dct":
        raise InputError("--input-form needs --pipeline dct.")
    if settings.input_form == "pixels" and settings.block_crop:
        raise InputError("--block-crop makes tiles, so it cannot go with --input-form pixels.")
    if sum(each.numel() for each in model.parameters()) >= _LEAST_MIXED_PARAMETERS:
        settings = settings.filled(precision="mixed")
    if settings.pipeline == "dct":
        pixels = model.prefers_pixels(Machine(settings.device).device) and not settings.block_crop
        settings = settings.filled(input_form="pixels" if pixels else "tiles")
    return settings


def _check_frozen(settings: TrainSettings) -> None:
    for name, is_given in (
        ("schedule", settings.is_progressive),
        ("layer_decay", settings.layer_decay is not None),
    ):
        if is_given:
            value = getattr(settings, name)
            raise InputError(f"{flag(name)} {value} acts on the encoder, which --freeze fixes.")
