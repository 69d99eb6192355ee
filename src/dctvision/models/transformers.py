"""The transformers of "RGB no more": timm's blocks behind the paper's embeddings."""

from typing import Any

import timm
from timm.layers import PatchEmbed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from dctvision.base.errors import InputError, unknown
from dctvision.models.embeddings import EMBEDDINGS, as_sequence
from dctvision.models.folding import FoldedPatchEmbed
from dctvision.models.inputs import NormalizedRgb

SWIN = "swinv2_tiny_window8_256"
_HEAD_SIZE = 64
_SWIN_WIDTH, _SWIN_PATCH = 96, 4


def make_embedding(kind: str, width: int, patch: int, subblock: bool) -> nn.Module:
    if patch not in (4, 8, 16):
        raise InputError(f"patch is {patch}; it must be 4, 8 or 16.")
    if kind == "rgb":
        original = PatchEmbed(None, patch, 3, width, output_fmt="NHWC")
        return FoldedPatchEmbed(original, NormalizedRgb())
    if kind not in EMBEDDINGS:
        raise unknown("embedding", kind, EMBEDDINGS)
    return EMBEDDINGS[kind](width, patch, subblock)


def vit_arguments(width: int) -> dict[str, Any]:
    """The plain ViT of Beyer et al.: no class token, and a mean after the last norm."""
    shape = {"embed_dim": width, "depth": 12, "num_heads": width // _HEAD_SIZE}
    pooling = {"class_token": False, "global_pool": "avg", "fc_norm": False}
    return shape | pooling | {"norm_layer": "layernorm"}


class PlainVit(nn.Module):
    """Works at any size. Attention is scaled by head size, as usual, not by the paper's width."""

    def __init__(
        self, width: int, embedding: str = "grouped", patch: int = 16, subblock: bool = True
    ) -> None:
        super().__init__()
        self.width, self.embedding = width, make_embedding(embedding, width, patch, subblock)
        vit = VisionTransformer(num_classes=0, weight_init="reset", **vit_arguments(width))
        self.blocks, self.norm = vit.blocks, vit.norm

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.embedding(images)
        return self.norm(self.blocks(as_sequence(tokens) if tokens.ndim == 4 else tokens)).mean(1)


def swin(size: int, embedding: str = "grouped", subblock: bool = True) -> nn.Module:
    if embedding == "concatenated":
        raise InputError("Swin needs a grid of tokens, which the concatenated embedding is not.")
    model = timm.create_model(SWIN, num_classes=0, img_size=size, drop_path_rate=0.2)
    grid = make_embedding(embedding, _SWIN_WIDTH, _SWIN_PATCH, subblock)
    model.patch_embed = nn.Sequential(grid, model.patch_embed.norm)
    return model
