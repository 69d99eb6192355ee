"""Classifiers from timm's names: its own, `hf-hub:REPOSITORY` and `local-dir:FOLDER`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import timm
import torch
from timm.models._hub import load_model_config_from_hf, load_model_config_from_path
from torch import nn

from dctvision.base.errors import InputError
from dctvision.dct.tiles import TILE_PX
from dctvision.models.class_names import published_classes
from dctvision.models.classifier import Classifier
from dctvision.models.sizes import Size, as_size, sides
from dctvision.models.timm_encoder import TimmEncoder

HUB, LOCAL, CONFIG = ("hf-hub:", "hf_hub:"), "local-dir:", "config.json"
CROP_MODES = {"crop": "center", "stretch": "squash", "pad": "border"}
"""timm's word for each of our fits."""
_FITS = {mode: fit for fit, mode in CROP_MODES.items()}
_NEEDED_TO_REBUILD = ("mean", "std", "fixed_input_size", "min_input_size", "license")


def from_timm(
    name: str,
    pretrained: bool,
    num_classes: int | None,
    size: Size | None,
    neck: int,
    new_head: bool,
    trim_edges: bool = False,
    pretrained_cfg_overlay: dict[str, Any] | None = None,
    **arguments: Any,
) -> Classifier:
    """Build a classifier. It keeps the published head if `num_classes` is None or fits it."""
    with _explained(name, pretrained):
        config, architecture, saved = _describe(name)
        config, arguments = config | (pretrained_cfg_overlay or {}), saved | arguments
        if size and (config.get("fixed_input_size") or "img_size" in arguments):
            arguments["img_size"] = size
        backbone = timm.create_model(
            name, pretrained, pretrained_cfg_overlay=pretrained_cfg_overlay, **arguments
        )
    own_size = as_size(*sides(arguments.get("img_size") or config["input_size"][1:]))
    encoder = TimmEncoder(backbone, size or own_size, arguments, trim_edges)
    if size and size != encoder.size and any(side % TILE_PX for side in sides(size)):
        raise InputError(f"size is {size}; it must be a multiple of 16 or of the model's patch.")
    if pretrained and num_classes in (None, backbone.num_classes) and not (neck or new_head):
        model = _with_published_head(encoder)
        model.classes, model.aliases = published_classes(config, backbone.num_classes)
    else:
        model = _with_new_head(encoder, num_classes, neck)
    fit = _FITS[config.get("crop_mode", "center")]
    model.framing = {"center_crop": min(config.get("crop_pct", 0.875), 1), "fit": fit}
    overlay = {key: config[key] for key in _NEEDED_TO_REBUILD if key in config}
    model.blueprint = {"name": architecture, "size": encoder.size, "neck": neck, **arguments}
    model.blueprint |= {"trim_edges": trim_edges, "pretrained_cfg_overlay": overlay}
    return model


def _describe(name: str) -> tuple[dict[str, Any], str, dict[str, Any]]:
    """How its weights were trained, its name in timm's registry, and the arguments to add."""
    place = name.partition(":")[2]
    if not place:
        return timm.get_pretrained_cfg(name).to_dict(), name, {}
    read = load_model_config_from_path if name.startswith(LOCAL) else load_model_config_from_hf
    config, architecture, arguments = read(place)
    config = timm.models.PretrainedCfg(**config).to_dict()
    return config, architecture, {k: v for k, v in arguments.items() if k != "num_classes"}


@contextmanager
def _explained(name: str, pretrained: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client raises many types.
        cause = str(error).strip().partition("\n")[0]
        downloads = pretrained and not name.startswith(LOCAL)
        advice = " Check the connection, or pass --no-pretrained." if downloads else ""
        raise InputError(f"Cannot load {name}: {cause}{advice}") from error


def _with_new_head(encoder: TimmEncoder, num_classes: int | None, neck: int) -> Classifier:
    backbone = encoder.backbone
    width = getattr(backbone, "head_hidden_size", backbone.num_features)
    num_classes = backbone.num_classes if num_classes is None else num_classes
    backbone.reset_classifier(0)
    return Classifier(encoder, width, num_classes, encoder.size, neck)


def _with_published_head(encoder: TimmEncoder) -> Classifier:
    """Move the last linear layer out of the backbone, if it alone gives the logits.

    Nothing else may go with it, as it would with timm's `reset_classifier`: some heads begin with
    a batch norm. Any other head, such as a pair, stays where it is, and the features are logits.
    """
    backbone = encoder.backbone
    if not backbone.num_classes:
        return _with_new_head(encoder, 0, 0)
    head = backbone.get_classifier()
    if not (isinstance(head, nn.Linear) and _gives_the_logits(head, encoder)):
        return Classifier(encoder, backbone.num_classes, 0, encoder.size)
    place = next(name for name, layer in backbone.named_modules() if layer is head)
    backbone.set_submodule(place, nn.Identity())
    model = Classifier(encoder, head.in_features, 0, encoder.size)
    model.head = head
    return model


@torch.no_grad()
def _gives_the_logits(head: nn.Linear, encoder: TimmEncoder) -> bool:
    """Whether the model returns the very tensor that `head` does. One batch is run to see."""
    outputs = []
    with head.register_forward_hook(lambda _, __, output: outputs.append(output)):
        logits = encoder.eval()(head.weight.new_zeros(1, 3, *sides(encoder.size)))
    encoder.train()
    return len(outputs) == 1 and outputs[0] is logits
