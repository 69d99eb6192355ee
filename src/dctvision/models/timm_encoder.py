"""Any timm model as an encoder of tiles."""

from typing import Any

import torch
from timm.layers import PatchEmbed
from timm.models import group_parameters
from torch import Tensor, nn
from torch.nn import functional

from dctvision.dct.tiles import is_tiles
from dctvision.models import class_token, savings
from dctvision.models.conversion import fold, is_folded, normalization
from dctvision.models.encoder import Encoder
from dctvision.models.sizes import (
    Size,
    as_size,
    check_size,
    in_whole_tiles,
    is_smaller,
    sides,
    sides_of,
)


class TimmEncoder(Encoder):
    """A timm model, without its head as a rule. Its patch embedding is folded if it can be.

    Args:
        size: The size that the backbone was built for.
        arguments: What `timm.create_model` was given.
        trim_edges: Leave out the edge that fills no whole patch, rather than resize the picture.
    """

    def __init__(
        self, backbone: Any, size: Size, arguments: dict[str, Any], trim_edges: bool = False
    ) -> None:
        super().__init__()
        self.backbone, self.arguments = backbone, arguments
        self.normalized = normalization(backbone)
        fold(backbone, self.normalized)
        embedding: Any = getattr(backbone, "patch_embed", None)
        has_patches = isinstance(embedding, PatchEmbed) and not embedding.dynamic_img_pad
        self.patch_px: tuple[int, int] = (1, 1)
        if has_patches and not trim_edges:
            self.patch_px = embedding.patch_size
        self.size = as_size(*self._in_whole_patches(sides(size)))
        takes_any = arguments.get("dynamic_img_size") or arguments.get("strict_img_size") is False
        self._has_one_size = has_patches and bool(embedding.img_size) and not takes_any
        self._is_strict = has_patches and embedding.strict_img_size
        if has_patches and self.size != size:
            embedding.set_input_size(self.size)
            arguments |= {"img_size": self.size} if "img_size" in arguments else {}
        self.drops_patches = savings.drops_patches(backbone)
        self.picks_patches = has_patches and class_token.reads_class_token(backbone)
        self._patches = 1.0
        self.size_step_px, self.least_px = savings.smaller_sizes(backbone)
        self.train()

    def train(self, mode: bool = True) -> "TimmEncoder":
        """Only training takes smaller pictures. In evaluation they are more likely a mistake."""
        if self._is_strict and self.size_step_px:
            savings.allow_other_sizes(self.backbone, mode)
        return super().train(mode)

    def forward(self, images: Tensor) -> Tensor:
        given = sides_of(images)
        wanted = self._size_to_use(given)
        if wanted != given or not (is_tiles(images) and is_folded(self.backbone)):
            images = self.normalized(images)
        if wanted != given:
            images = functional.interpolate(images, wanted, mode="bilinear", antialias=True)
        if not self.picks_patches:
            return self.backbone(images)
        return class_token.run(
            self.backbone, images, self._patches if self.backbone.training else 1
        )

    def _size_to_use(self, given: tuple[int, int]) -> tuple[int, int]:
        """Tiles come in multiples of 16 pixels, which the backbone's size need not be."""
        if given == sides(in_whole_tiles(self.size)):
            return sides(self.size)
        wanted = self._in_whole_patches(given)
        may_shrink = self.training and self.size_step_px and is_smaller(given, self.size)
        if self._has_one_size and not may_shrink and wanted != sides(self.size):
            check_size(given, self.size)
        return wanted

    def _in_whole_patches(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[0] - size[0] % self.patch_px[0], size[1] - size[1] % self.patch_px[1]

    def keep_patches(self, share: float) -> None:
        self._patches = share
        if not self.picks_patches:
            savings.keep_patches(self.backbone, share)

    def prefers_pixels(self, device: torch.device) -> bool:
        return not is_folded(self.backbone) or self.backbone.patch_embed.prefers_pixels(device)

    def stages(self) -> list[list[nn.Parameter]]:
        if not hasattr(self.backbone, "group_matcher"):
            return [list(self.backbone.parameters())]
        matcher = self.backbone.group_matcher()
        if self.picks_patches:  # Older releases of timm put these with the last layer.
            matcher["stem"] += "|reg_token|norm_pre"
        groups = group_parameters(self.backbone, matcher, return_values=True)
        return [groups[number] for number in sorted(groups)]
