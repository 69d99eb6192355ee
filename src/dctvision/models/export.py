"""Trained models as ordinary timm models on RGB, which need no dctvision."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from torch import Tensor, nn

from dctvision.base.errors import InputError
from dctvision.base.files import replacing, write_json
from dctvision.dct.pixels import from_rgb, to_rgb
from dctvision.dct.tiles import TILE_PX
from dctvision.models.classifier import Classifier
from dctvision.models.conversion import is_folded
from dctvision.models.embeddings import Grouped, Rgb, positions
from dctvision.models.export_notes import describe_input, describe_training
from dctvision.models.inputs import NormalizedRgb
from dctvision.models.sizes import sides
from dctvision.models.timm_encoder import TimmEncoder
from dctvision.models.timm_models import CONFIG
from dctvision.models.transformers import PlainVit, vit_arguments
from dctvision.transforms.crop import Crop

_TOLERANCE = 1e-3
_HALF = (0.5, 0.5, 0.5)


@torch.no_grad()
def export_timm(model: Classifier, crop: Crop, saw_tiles: bool, folder: Path) -> None:
    """Write a folder for `timm.create_model("local-dir:FOLDER", pretrained=True)`."""
    if not isinstance(model.neck, nn.Identity):
        raise _inexpressible("its tanh layer (a run with --neck 0 has none)")
    if not isinstance(model.encoder, TimmEncoder | PlainVit):
        raise _inexpressible("its first layers")
    convert = _from_timm_encoder if isinstance(model.encoder, TimmEncoder) else _from_plain_vit
    config, weights, embedding = convert(model)
    normalize = NormalizedRgb(config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"])
    if embedding is not None and (saw_tiles or "patch_embed.proj.weight" not in weights):
        weights |= _as_convolution(embedding, normalize)
    classes = len(model.classes)
    plain = timm.create_model(config["architecture"], num_classes=classes, **config["model_args"])
    plain.load_state_dict(weights, strict=False)
    heads = plain.get_classifier() if isinstance(model.head, nn.Linear) else ()
    for head in heads if isinstance(heads, tuple) else [heads]:
        for name, value in head.named_parameters(recurse=False):
            value.copy_(getattr(model.head, name).view_as(value))
    _check(model, nn.Sequential(normalize, plain).eval())
    config["pretrained_cfg"] |= describe_input(model.pixel_size, crop) | {"num_classes": classes}
    notes = describe_training(model, crop)
    tensors = {key: value.contiguous() for key, value in plain.state_dict().items()}
    with replacing(folder / "model.safetensors") as partial:
        partial.write_bytes(safetensors.torch.save(tensors))  # `save_file` would ignore the umask.
    write_json(folder / CONFIG, config | {"num_classes": classes} | notes)


_Parts = tuple[dict[str, Any], dict[str, Tensor], Callable[[Tensor], Tensor] | None]
"""timm's config, weights by timm's names, and the patch embedding if a patch is one tile."""


def _from_timm_encoder(model: Any) -> _Parts:
    backbone = model.encoder.backbone
    published = backbone.pretrained_cfg
    kept = ("mean", "std", "first_conv", "classifier", "fixed_input_size", "license")
    config = {
        "architecture": published["architecture"],
        "model_args": model.encoder.arguments,
        "pretrained_cfg": {key: published[key] for key in kept if key in published},
    }
    reads_tiles = is_folded(backbone) and backbone.patch_embed.patch_size[0] == TILE_PX
    return config, backbone.state_dict(), backbone.patch_embed.project if reads_tiles else None


def _from_plain_vit(model: Any) -> _Parts:
    vit, embedding = model.encoder, model.encoder.embedding
    weights = vit.state_dict()
    if isinstance(embedding, Rgb):
        patch = embedding.proj.kernel_size[0]
        weights |= embedding.state_dict(prefix="patch_embed.")
    elif isinstance(embedding, Grouped) and embedding.patch == TILE_PX:
        patch = TILE_PX
    else:
        raise _inexpressible("an embedding that is not one linear map of a patch's pixels")
    rows, cols = (side // patch for side in sides(model.size))
    weights["pos_embed"] = positions(rows, cols, vit.norm.weight).flatten(0, 1)[None]
    layers = {"first_conv": "patch_embed.proj", "classifier": "head"}
    config = {
        "architecture": "vit_tiny_patch16_224",
        "model_args": vit_arguments(vit.width) | {"img_size": model.size, "patch_size": patch},
        "pretrained_cfg": {"mean": _HALF, "std": _HALF, **layers, "fixed_input_size": True},
    }
    return config, weights, embedding if patch == TILE_PX else None


def _as_convolution(
    embed: Callable[[Tensor], Tensor], normalize: NormalizedRgb
) -> dict[str, Tensor]:
    """The convolution that equals the embedding, found by trying each pixel of a tile.

    The probes pass through `from_rgb`, so the result ignores the chroma that tiles cannot hold.
    """
    count = 3 * TILE_PX**2
    probes = torch.cat([torch.zeros(1, count), torch.eye(count)]).view(-1, 3, TILE_PX, TILE_PX)
    tokens = embed(from_rgb(probes * normalize.std + normalize.mean, torch.float32)).flatten(1)
    weight = (tokens[1:] - tokens[0]).T.reshape(-1, 3, TILE_PX, TILE_PX)
    return {"patch_embed.proj.weight": weight, "patch_embed.proj.bias": tokens[0]}


def _check(model: Classifier, exported: nn.Module) -> None:
    """Refuse an architecture that we have not carried over faithfully."""
    noise = torch.rand(1, 3, *sides(model.size), generator=torch.Generator().manual_seed(0))
    pixels = to_rgb(from_rgb(0.25 + noise / 2))
    pixels = pixels[..., : sides(model.pixel_size)[0], : sides(model.pixel_size)[1]]
    if not torch.allclose(model(pixels), exported(pixels), _TOLERANCE, _TOLERANCE):
        raise _inexpressible("its head")


def _inexpressible(what: str) -> InputError:
    return InputError(f"No timm model matches this one, because of {what}. Use --format onnx.")
