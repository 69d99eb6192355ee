"""Reading the checkpoints that the authors of "RGB no more" released."""

import math
import pickle
import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.models.class_names import Names, imagenet_classes, published_classes
from dctvision.models.classifier import Classifier
from dctvision.models.devkit_order import DEVKIT_ORDER
from dctvision.models.timm_models import LOCAL
from dctvision.models.transformers import HEAD_SIZE, SWIN, SWIN_DROP_PATH

Weights = dict[str, Tensor]

_VIT_SIZES = {192: "ti", 384: "s"}
# From the start of the authors' name for a layer to the start of ours.
_VIT_NAMES = {
    r"patchembed\.projection\.0": "encoder.embedding.proj",
    r"encoder\.(\d+)\.\d\.fn\.eb_lrnorm": r"encoder.blocks.\1.norm",
    r"encoder\.(\d+)\.0\.fn\.eb_mha\.qkv": r"encoder.blocks.\1.attn.qkv",
    r"encoder\.(\d+)\.0\.fn\.eb_mha\.projection": r"encoder.blocks.\1.attn.proj",
    r"encoder\.(\d+)\.1\.fn\.eb_ffb\.0": r"encoder.blocks.\1.mlp.fc1",
    r"encoder\.(\d+)\.1\.fn\.eb_ffb\.3": r"encoder.blocks.\1.mlp.fc2",
    r"classhead\.ch_lrnorm": "encoder.norm",
    r"classhead\.ch_linear1": "neck.0",
    r"classhead\.ch_linear2": "head",
}
_SWIN_EMBEDDING_NAMES = {
    r"patch_embed\.projection\.0": "patch_embed.0.proj",
    r"patch_embed\.norm": "patch_embed.1",
}
_SWIN_BUFFERS = ("relative_coords_table", "relative_position_index", "attn_mask")


@dataclass(frozen=True)
class Checkpoint:
    file: str
    blueprint: dict[str, Any]
    """The arguments of `create_model` for its network."""
    weights: Weights
    """By the names that a `Classifier` gives them."""
    framing: dict[str, Any]

    @property
    def names(self) -> Names:
        count = len(self.weights["head.weight"])
        if count != len(DEVKIT_ORDER):  # Someone has trained the authors' code on other classes.
            return published_classes({}, count)
        return imagenet_classes("imagenet-1k", DEVKIT_ORDER)

    def load_into(self, model: Classifier, neck: bool, head: bool) -> None:
        """Load the encoder, and the neck and head if asked. Every weight of those must fit."""
        parts = ("encoder.", *["neck."] * neck, *["head."] * head)
        unasked = tuple({"neck.", "head."} - set(parts))
        ours = {name: value for name, value in model.state_dict().items() if name.startswith(parts)}
        theirs = {
            name: value for name, value in self.weights.items() if not name.startswith(unasked)
        }
        for name in sorted(ours.keys() | theirs.keys()):
            if name not in ours or name not in theirs or ours[name].shape != theirs[name].shape:
                raise _unknown_layout(self.file, f"{name} is missing, surplus or of another shape")
        model.load_state_dict(theirs, strict=False)


def is_checkpoint(name: str) -> bool:
    return name.lower().endswith((".pth", ".ckpt", ".pt")) and not name.startswith(LOCAL)


def read_checkpoint(file: str) -> Checkpoint:
    """Tell which of the paper's models a file holds by its weights, whatever it is called."""
    weights = _read_tensors(file)
    if {"patchembed.projection.0.weight", "classhead.ch_linear2.weight"} <= weights.keys():
        return _vit(file, weights)
    if {"layers.0.blocks.0.attn.logit_scale", "head.weight"} <= weights.keys():
        return _swin(file, weights)
    raise _unknown_layout(file, "it holds neither their ViT nor their Swin")


def _read_tensors(file: str) -> Weights:
    """With `weights_only`, PyTorch builds tensors and plain containers, and calls nothing else."""
    try:
        with open(file, "rb") as opened:
            saved = torch.load(opened, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{file} is damaged, or holds more than weights. Loading the rest could run code."
        ) from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    except Exception as error:  # A damaged pickle can raise any type.
        raise InputError(f"{file}: the file is damaged, or not PyTorch's.") from error
    saved = saved.get("model_state_dict", saved) if isinstance(saved, dict) else saved
    if not isinstance(saved, dict):
        raise _unknown_layout(file, "it holds no state dict")
    return {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}


def _vit(file: str, weights: Weights) -> Checkpoint:
    weights = {_renamed(name, _VIT_NAMES): value for name, value in weights.items()}
    projection = weights["encoder.embedding.proj.weight"]
    width, reads_rgb = len(projection), projection.ndim == 4
    if width not in _VIT_SIZES:
        raise _unknown_layout(file, f"its ViT is {width} wide")
    for name, value in weights.items():
        if ".qkv." in name and len(value) == 3 * width:
            weights[name] = _as_usual_attention(value, width)
    name = f"{'rgb' if reads_rgb else 'jpeg'}_{_VIT_SIZES[width]}"
    # The authors stretched every file to a square before they took its coefficients.
    framing = {"fit": "crop" if reads_rgb else "stretch", "center_crop": 0.875}
    return Checkpoint(file, {"name": name, "released": True}, weights, framing)


def _as_usual_attention(qkv: Tensor, width: int) -> Tensor:
    """Their rows go q, k, v, q, k, v..., and they divide by √width, not by √(head size)."""
    query, key, value = qkv.float().unflatten(0, (width, 3)).unbind(1)
    return torch.cat([query * math.sqrt(HEAD_SIZE / width), key, value])


def _swin(file: str, weights: Weights) -> Checkpoint:
    blueprint: dict[str, Any] = {"name": "jpeg_swinv2_t", "released": True}
    prefix, embedding_names = "encoder.", _SWIN_EMBEDDING_NAMES
    if "patch_embed.proj.weight" in weights:  # On RGB it is timm's model, so it exports as one.
        scaling = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
        blueprint = {
            "name": SWIN,
            "drop_path_rate": SWIN_DROP_PATH,
            "pretrained_cfg_overlay": scaling,
        }
        prefix, embedding_names = "encoder.backbone.", {}
    # Their stages end by downsampling, and timm's begin by it.
    names = embedding_names | {rf"layers\.{n}\.down": f"layers.{n + 1}.down" for n in range(3)}
    weights = {
        name if name.startswith("head.") else prefix + _renamed(name, names): value
        for name, value in weights.items()
        if not name.endswith(_SWIN_BUFFERS)
    }
    return Checkpoint(file, blueprint, weights, {"fit": "stretch", "center_crop": 1.0})


def _renamed(name: str, starts: dict[str, str]) -> str:
    for pattern, replacement in starts.items():
        if start := re.match(pattern, name):
            return start.expand(replacement) + name[start.end() :]
    return name


def _unknown_layout(file: str, cause: str) -> InputError:
    return InputError(f'{file} is not a checkpoint that "RGB no more" released: {cause}.')
