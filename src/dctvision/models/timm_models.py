"""Any timm model as an encoder of tiles."""

from typing import Any

import timm
from timm.layers import PatchEmbed
from timm.models import beit, cait, eva, swin_transformer, swin_transformer_v2
from timm.models.vision_transformer import VisionTransformer
from timm.models.vision_transformer_relpos import VisionTransformerRelPos
from torch import Tensor, nn
from torch.nn import functional

from dctvision.base.errors import InputError
from dctvision.dct.tiles import TILE_PX
from dctvision.models.classifier import Classifier
from dctvision.models.folding import FoldedPatchEmbed
from dctvision.models.inputs import NormalizedRgb

_ONLY_EMBEDDING_SEES_PIXELS = (
    *(VisionTransformer, VisionTransformerRelPos, beit.Beit, cait.Cait, eva.Eva),
    *(swin_transformer.SwinTransformer, swin_transformer_v2.SwinTransformerV2),
)


class TimmEncoder(nn.Module):
    """A timm model without its head. Its patch embedding is folded if it can be."""

    def __init__(self, backbone: Any, side: int, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.backbone, self.side, self.arguments = backbone, side, arguments
        config = backbone.pretrained_cfg
        normalize = NormalizedRgb(config["mean"], config["std"])
        self.normalize = None if _can_fold(backbone) else normalize
        if self.normalize is None:
            backbone.patch_embed = FoldedPatchEmbed(backbone.patch_embed, normalize)

    def forward(self, images: Tensor) -> Tensor:
        if self.normalize is not None:
            images = self.normalize(images)
            if self.side % TILE_PX:  # Loaders cannot give this size.
                images = functional.interpolate(images, self.side, mode="bilinear", antialias=True)
        return self.backbone(images)


def _can_fold(backbone: Any) -> bool:
    embedding = getattr(backbone, "patch_embed", None)
    if not isinstance(backbone, _ONLY_EMBEDDING_SEES_PIXELS) or type(embedding) is not PatchEmbed:
        return False
    height, width = backbone.patch_embed.patch_size
    return bool(height == width and TILE_PX % height == 0)


def from_timm(
    name: str,
    pretrained: bool,
    num_classes: int | None,
    size: int | None,
    neck: int,
    new_head: bool,
    **arguments: Any,
) -> Classifier:
    """With `num_classes` of None or as published, the published head is kept."""
    config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    if size and config and config.fixed_input_size:
        arguments["img_size"] = size
    try:
        backbone = timm.create_model(name, pretrained=pretrained, **arguments)
    except Exception as error:  # The hub's client raises many types.
        cause = str(error).strip().partition("\n")[0]
        advice = " Check the connection, or pass --no-pretrained." if pretrained else ""
        raise InputError(f"Cannot load {name}: {cause}{advice}") from error
    side = size or backbone.pretrained_cfg["input_size"][-1]
    width, head = (
        getattr(backbone, "head_hidden_size", backbone.num_features),
        backbone.get_classifier(),
    )
    num_classes = backbone.num_classes if num_classes is None else num_classes
    keeps_head = pretrained and num_classes == backbone.num_classes and not (neck or new_head)
    encoder = TimmEncoder(backbone, side, arguments)
    model = Classifier(encoder, width, num_classes, -(-side // TILE_PX) * TILE_PX, neck)
    if keeps_head and not isinstance(head, nn.Linear):
        model.head = nn.Identity()  # A pair of heads, or a convolution: it stays where it is.
        return model
    backbone.reset_classifier(0)
    if keeps_head:
        model.head = head
    return model
