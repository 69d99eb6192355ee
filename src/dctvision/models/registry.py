"""Models by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import timm
from torch import nn

from dctvision.base.errors import InputError, unknown
from dctvision.dct.tiles import tile_grid
from dctvision.models.classifier import Classifier
from dctvision.models.convnets import (
    NICO_WIDTH,
    RESNET_WIDTH,
    ChannelSubset,
    DeconvolutionRfa,
    nico_convnet,
)
from dctvision.models.timm_models import from_timm
from dctvision.models.transformers import SWIN, PlainVit, swin


class _Design(NamedTuple):
    build: Callable[..., nn.Module]  # From the size and the options, the encoder.
    width: int
    size: int
    neck: int = 0
    options: tuple[str, ...] = ()
    published: str | None = None  # The timm model to fold, when pretrained weights are asked for.


def _vit(width: int, **fixed: Any) -> _Design:
    options = ("patch",) if fixed else ("embedding", "patch", "subblock")
    return _Design(
        lambda _, **chosen: PlainVit(width, **fixed, **chosen), width, 224, width, options
    )


OWN_MODELS = {
    "jpeg_ti": _vit(192),
    "jpeg_s": _vit(384),
    "rgb_ti": _vit(192, embedding="rgb"),
    "rgb_s": _vit(384, embedding="rgb"),
    "jpeg_swinv2_t": _Design(swin, 768, 256, options=("embedding", "subblock"), published=SWIN),
    "rgb_swinv2_t": _Design(lambda size: swin(size, "rgb"), 768, 256, published=SWIN),
    "dct_resnet50_rfa": _Design(lambda _: DeconvolutionRfa(), RESNET_WIDTH, 224),
    "dct_resnet50_24": _Design(lambda _: ChannelSubset(24), RESNET_WIDTH, 448),
    "dct_resnet50_64": _Design(lambda _: ChannelSubset(64), RESNET_WIDTH, 448),
    "nico_convnet": _Design(lambda size: nico_convnet(size, False), NICO_WIDTH, 64, 50),
    "nico_convnet_bn": _Design(lambda size: nico_convnet(size, True), NICO_WIDTH, 64, 50),
}


def own_neck(name: str) -> int:
    """The width of the tanh layer that a model has as published, or 0."""
    return OWN_MODELS[name].neck if name in OWN_MODELS else 0


def resolve_name(name: str, pretrained: bool) -> str:
    """The name that will mean the same model later: timm's get their tag."""
    if design := OWN_MODELS.get(name):
        if not pretrained:
            return name
        if design.published is None:
            raise InputError(f"{name} has no pretrained weights. Try a timm model, such as a ViT.")
        name = design.published
    if ":" in name:  # timm's `hf-hub:` and `local-dir:`.
        return name
    try:
        tag = timm.get_pretrained_cfg(name, allow_unregistered=False).tag
    except RuntimeError:
        raise unknown("model", name, [*OWN_MODELS, *timm.list_pretrained()]) from None
    return f"{name}.{tag}" if tag and "." not in name else name


def create_model(
    name: str,
    pretrained: bool = False,
    num_classes: int | None = None,
    *,
    size: int | None = None,
    neck: int | None = None,
    new_head: bool = False,
    **options: Any,
) -> Classifier:
    """Build a classifier that takes the loader's batches.

    Args:
        name: One of ours, such as `jpeg_ti`, or any of timm's.
        pretrained: Load timm's published weights.
        num_classes: By default as published, with the published head. With 0, outputs are features.
        size: The side of the input in pixels, if not the model's usual one.
        neck: The width of a tanh layer before the head; 0 for none. By default as published.
        new_head: Never keep the published head, even if it has `num_classes` outputs.
        options: For the paper's transformers `embedding`, `subblock` and `patch`. For timm's
            models, whatever `timm.create_model` takes.
    """
    name = resolve_name(name, pretrained)
    if size is not None:
        tile_grid(size)
    design = OWN_MODELS.get(name)
    allowed = design.options if design else set(options) - {"embedding", "subblock", "patch"}
    if strangers := sorted(set(options) - set(allowed)):
        raise InputError(f"{name} has no option {strangers[0]!r}.")
    if design is None:
        return from_timm(name, pretrained, num_classes, size, neck or 0, new_head, **options)
    size, neck = size or design.size, design.neck if neck is None else neck
    num_classes = 1000 if num_classes is None else num_classes
    return Classifier(design.build(size, **options), design.width, num_classes, size, neck)
