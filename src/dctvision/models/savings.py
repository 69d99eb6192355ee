"""How timm's models can do less work: on a random share of patches, or on smaller pictures."""

from typing import Any

from timm.layers import Format, PatchDropout, PatchDropoutWithIndices, PatchEmbed
from timm.models.eva import Eva
from timm.models.resnet import ResNet
from timm.models.swin_transformer import SwinTransformer, SwinTransformerBlock
from timm.models.swin_transformer_v2 import SwinTransformerV2, SwinTransformerV2Block
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from dctvision.dct.tiles import TILE_PX

_STRIDE_PX = 32  # What a CNN divides a picture's side by. Many cannot round on the way.
_LEAST_PX = 96  # Inception's unpadded convolutions leave nothing of a side under 75.


def drops_patches(model: nn.Module) -> bool:
    """Others tie their attention to a full grid, by windows or by a table of relative positions."""
    return isinstance(model, VisionTransformer | Eva)


def keep_patches(model: Any, share: float) -> None:
    # EVA picks its rotary position codes by the indices of the patches that are kept.
    kind = PatchDropoutWithIndices if isinstance(model, Eva) else PatchDropout
    model.patch_drop = kind(1 - share, model.num_prefix_tokens).train(model.training)


def smaller_sizes(model: Any) -> tuple[int, int]:
    """What the sides of smaller pictures must be multiples of, or 0; and the shortest side."""
    embedding, config = getattr(model, "patch_embed", None), model.pretrained_cfg
    if isinstance(model, SwinTransformer | SwinTransformerV2):
        return window_step_px(model), _STRIDE_PX
    if drops_patches(model) and isinstance(embedding, PatchEmbed):
        if getattr(model, "rope", None) is not None and not model.dynamic_img_size:
            return 0, 0  # Its rotary codes were computed once, for one grid.
        patch = embedding.patch_size[0]
        return (patch if TILE_PX % patch else TILE_PX), _STRIDE_PX
    if config.get("fixed_input_size"):
        return 0, 0
    if type(model) is ResNet and "min_input_size" not in config:
        return TILE_PX, _STRIDE_PX
    return _STRIDE_PX, max(config.get("min_input_size", [0])[-1], _LEAST_PX)


def window_step_px(swin: Any) -> int:
    """The side of a window in Swin's last stage but one, which does most of the work.

    Multiples of it fill whole windows up to there. Only the last stage has to pad.
    """
    patch, window = swin.patch_embed.patch_size[0], swin.layers[0].blocks[0].window_size[0]
    return int(patch * window * 2 ** (len(swin.layers) - 2))


def allow_other_sizes(model: nn.Module, allow: bool) -> None:
    """Switch timm's own handling of other sizes on or off. No parameter changes.

    A ViT then resamples its position codes, and a Swin masks its windows afresh for each batch.
    """
    for part in model.modules():
        if isinstance(part, SwinTransformerBlock | SwinTransformerV2Block):
            part.dynamic_mask = allow
        elif isinstance(part, PatchEmbed):
            part.strict_img_size = not allow
    if isinstance(model, VisionTransformer | Eva):
        model.dynamic_img_size, model.patch_embed.flatten = allow, not allow
        model.patch_embed.output_fmt = Format.NHWC if allow else Format.NCHW
