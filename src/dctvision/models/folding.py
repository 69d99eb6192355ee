"""Folding fixed linear maps into trainable weights.

The parameters stay as their authors defined them, so optimisers and checkpoints see nothing new.
"""

from collections.abc import Callable
from typing import Any

import torch
from timm.layers import PatchEmbed, nchw_to
from torch import Tensor, nn
from torch.nn import functional

from dctvision.dct.tiles import TILE_PX, TILE_SHAPE, TILE_SIZE, is_tiles
from dctvision.models.inputs import NormalizedRgb, normalize
from dctvision.models.sizes import check_size, sides_of

_SCALE = 128  # Tiles are divided by this, which keeps folded weights within float16's range.


class FoldCache:
    """Caches `fold(weight)` for inference on a CPU. A GPU folds faster than it could check."""

    def __init__(self) -> None:
        self._known: tuple[Tensor, Tensor] | None = None

    def __call__(self, fold: Callable[[Tensor], Tensor], weight: Tensor) -> Tensor:
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined]
        with torch.autocast(weight.device.type, enabled=False):
            if is_traced or torch.is_grad_enabled() or not weight.is_cpu:
                return fold(weight)
            known = self._known
            # Comparing values notices even a write through `.data`, which no counter does.
            if known is None or known[0].dtype != weight.dtype or not torch.equal(known[0], weight):
                known = self._known = weight.clone(), fold(weight)
            return known[1]


class ConvertedLinear(nn.Linear):
    """A linear layer on `conversion @ input`, at the cost of one on `input`."""

    conversion: Tensor | None

    def __init__(self, inputs: int, outputs: int, conversion: Tensor | None = None) -> None:
        super().__init__(inputs, outputs)
        self.register_buffer("conversion", conversion, persistent=False)
        self._cache = FoldCache()

    def forward(self, input: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if (conversion := self.conversion) is not None:
            weight = self._cache(lambda weight: weight @ conversion, weight)
        return functional.linear(input, weight, self.bias)


class FoldedPatchEmbed(PatchEmbed):
    """A version of timm's patch embedding that also takes tiles, without making pixels.

    Inverse DCT, chroma upsampling, colour conversion and normalisation are affine, so together
    with the convolution they are one matrix per tile. Only the clipping of pixels is lost.
    """

    basis: Tensor | None
    grey: Tensor

    def __init__(self, original: PatchEmbed, normalized: NormalizedRgb) -> None:
        self.__dict__ |= vars(original)  # It takes the original's place, and its parameters.
        self.normalized = normalized.to(self.proj.weight)
        self._find_basis()

    def _find_basis(self) -> None:
        """Record which normalised pixels, patch by patch, each coefficient of a tile stands for."""
        self._cache = FoldCache()
        self.register_buffer("basis", None, persistent=False)
        if not fits_tiles(self):
            return
        units = torch.cat([torch.zeros(1, TILE_SIZE), _SCALE * torch.eye(TILE_SIZE)])
        mean, std = (each.float().cpu() for each in (self.normalized.mean, self.normalized.std))
        pixels = normalize(units.view(-1, 1, 1, *TILE_SHAPE), mean, std, clamp=False)
        side = self.patch_size[0]
        patches = functional.unfold(pixels, side, stride=side)  # (unit, pixel, patch of the tile)
        self.basis = (patches[1:] - patches[0]).permute(2, 1, 0).contiguous().to(self.proj.weight)
        self.register_buffer("grey", patches[0, :, 0].to(self.proj.weight, copy=True), False)

    def set_input_size(self, img_size: Any = None, patch_size: Any = None) -> None:
        super().set_input_size(img_size, patch_size)
        self._find_basis()

    def forward(self, images: Tensor) -> Tensor:
        """Takes tiles, or normalised pixels as timm's does."""
        if not is_tiles(images):
            return super().forward(images)
        if self.basis is None:
            return super().forward(self.normalized(images))
        if self.strict_img_size and self.img_size:
            check_size(sides_of(images), self.img_size)
        tokens = self.project(images)
        if self.flatten:
            return self.norm(tokens.flatten(1, 2))
        return self.norm(nchw_to(tokens.permute(0, 3, 1, 2), self.output_fmt))

    def project(self, tiles: Tensor) -> Tensor:
        """(N, patch rows, patch cols, width)."""
        basis = self.basis
        assert basis is not None
        weight, per_side = self.proj.weight.flatten(1), TILE_PX // self.patch_size[0]
        folded = self._cache(lambda weight: (weight @ basis).flatten(0, 1), weight)
        bias = functional.linear(self.grey, weight, self.proj.bias).repeat(per_side**2)
        tokens = functional.linear((tiles.flatten(-3) / _SCALE).to(weight.dtype), folded, bias)
        tokens = tokens.unflatten(-1, (per_side, per_side, -1)).transpose(2, 3)
        return tokens.flatten(3, 4).flatten(1, 2)

    def prefers_pixels(self, device: torch.device) -> bool:
        """Each token is computed from a whole tile, which wastes a CPU's time on small patches."""
        return self.basis is None or (device.type == "cpu" and self.patch_size[0] < TILE_PX)


def fits_tiles(embedding: PatchEmbed) -> bool:
    """Whether each tile holds a whole number of its patches."""
    height, width = embedding.patch_size
    return bool(height == width and TILE_PX % height == 0)
