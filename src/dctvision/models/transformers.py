"""The transformers of "RGB no more": timm's blocks behind the paper's embeddings."""

from typing import Any

import timm
import torch
from timm.layers import PatchDropout
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from dctvision.base.errors import InputError, unknown
from dctvision.dct.tiles import TILE_PX
from dctvision.models.embeddings import EMBEDDINGS, Rgb, as_sequence
from dctvision.models.encoder import Encoder
from dctvision.models.savings import allow_other_sizes, window_step_px
from dctvision.models.sizes import Size, check_size, is_smaller, sides_of

SWIN, SWIN_DROP_PATH = "swinv2_tiny_window8_256", 0.2
HEAD_SIZE = 64
_SWIN_WIDTH, _SWIN_PATCH = 96, 4
_RELEASED_EPSILON = 1e-5  # The authors' layer norms have PyTorch's; timm's have 1e-6.


def make_embedding(kind: str, width: int, patch: int, subblock: bool) -> Any:
    if patch not in (4, 8, 16):
        raise InputError(f"patch is {patch}; it must be 4, 8 or 16.")
    if kind == "rgb":
        return Rgb(width, patch)
    if kind not in EMBEDDINGS:
        raise unknown("embedding", kind, EMBEDDINGS)
    return EMBEDDINGS[kind](width, patch, subblock)


def vit_arguments(width: int) -> dict[str, Any]:
    """The plain ViT of Beyer et al.: no class token, and a mean after the last norm."""
    shape = {"embed_dim": width, "depth": 12, "num_heads": width // HEAD_SIZE}
    pooling = {"class_token": False, "global_pool": "avg", "fc_norm": False}
    return shape | pooling | {"norm_layer": "layernorm"}


class PlainVit(Encoder):
    """The paper's ViT, for any size. Attention is scaled by head size, not by its width.

    Args:
        released: Follow the authors' code in the details that their released weights need.
    """

    drops_patches = True

    def __init__(
        self,
        width: int,
        embedding: str = "grouped",
        patch: int = 16,
        subblock: bool = True,
        released: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.embedding = width, make_embedding(embedding, width, patch, subblock)
        self.size_step_px = 2 * TILE_PX if embedding == "concatenated" else TILE_PX
        vit = VisionTransformer(num_classes=0, weight_init="reset", **vit_arguments(width))
        self.patch_drop = PatchDropout(0, num_prefix_tokens=0)
        self.blocks, self.norm = vit.blocks, vit.norm
        for layer in self.modules():
            if released and isinstance(layer, nn.LayerNorm):
                layer.eps = _RELEASED_EPSILON

    def forward(self, images: Tensor) -> Tensor:
        # Under autocast the tokens come in half precision. The sum that the blocks add to must not.
        tokens = self.embedding(images).to(self.norm.weight.dtype)
        tokens = self.patch_drop(as_sequence(tokens) if tokens.ndim == 4 else tokens)
        return self.norm(self.blocks(tokens)).mean(1)

    def keep_patches(self, share: float) -> None:
        self.patch_drop.prob = 1 - share

    def prefers_pixels(self, device: torch.device) -> bool:
        return self.embedding.prefers_pixels(device)


class Swin(Encoder):
    """SwinV2-T. The arguments mean what they do for `PlainVit`."""

    def __init__(
        self, size: Size, embedding: str = "grouped", subblock: bool = True, released: bool = False
    ) -> None:
        super().__init__()
        if embedding == "concatenated":
            raise InputError("Swin needs a grid of tokens. The concatenated embedding gives none.")
        swin = timm.create_model(SWIN, num_classes=0, img_size=size, drop_path_rate=SWIN_DROP_PATH)
        grid = make_embedding(embedding, _SWIN_WIDTH, _SWIN_PATCH, subblock)
        if released:
            grid.cut_luma.interleave()
            grid.cut_chroma.interleave()
        self.patch_embed: Any = nn.Sequential(grid, swin.patch_embed.norm)
        self.layers, self.norm = swin.layers, swin.norm
        self.size, self.size_step_px = size, window_step_px(swin)
        self.train()

    def train(self, mode: bool = True) -> "Swin":
        allow_other_sizes(self.layers, mode)
        return super().train(mode)

    def forward(self, images: Tensor) -> Tensor:
        if not (self.training and is_smaller(sides_of(images), self.size)):
            check_size(sides_of(images), self.size)
        return self.norm(self.layers(self.patch_embed(images))).mean((1, 2))

    def prefers_pixels(self, device: torch.device) -> bool:
        return self.patch_embed[0].prefers_pixels(device)
