"""Folding fixed linear maps into trainable weights.

The parameters stay as their authors defined them, so optimisers and checkpoints see nothing new.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from dctvision.base.errors import InputError
from dctvision.dct.pixels import to_rgb
from dctvision.dct.tiles import TILE_PX, TILE_SHAPE, TILE_SIZE, is_tiles
from dctvision.models.inputs import NormalizedRgb

_SCALE = 128  # Tiles are divided by this, which keeps folded weights within float16's range.


class FoldCache:
    """Remembers `fold(weight)` for inference on a CPU. A GPU folds faster than it could check."""

    def __init__(self) -> None:
        self._known: tuple[Tensor, Tensor] | None = None

    def __call__(self, fold: Callable[[Tensor], Tensor], weight: Tensor) -> Tensor:
        with torch.autocast(weight.device.type, enabled=False):
            if torch.compiler.is_compiling() or torch.is_grad_enabled() or not weight.is_cpu:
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


class FoldedPatchEmbed(nn.Module):
    """timm's RGB patch embedding, applied to tiles without making pixels.

    Inverse DCT, chroma upsampling, colour conversion and normalisation are affine, so together
    with the convolution they are one matrix per tile. Only the clipping of pixels is lost.
    """

    basis: Tensor
    grey: Tensor

    def __init__(self, original: nn.Module, normalize: NormalizedRgb) -> None:
        super().__init__()
        self.proj: nn.Conv2d = original.proj  # type: ignore[assignment]
        self.norm: nn.Module = original.norm  # type: ignore[assignment]
        self.normalize, self.flatten = normalize, original.flatten
        self.img_size: tuple[int, int] = original.img_size  # type: ignore[assignment]
        self.grid_size, self.patch_size = original.grid_size, original.patch_size
        units = torch.cat([torch.zeros(1, TILE_SIZE), _SCALE * torch.eye(TILE_SIZE)])
        pixels = normalize(to_rgb(units.view(-1, 1, 1, *TILE_SHAPE), clamp=False))
        side = self.proj.kernel_size[0]
        patches = functional.unfold(pixels, side, stride=side)  # (unit, pixel, patch of the tile)
        basis = (patches[1:] - patches[0]).permute(2, 1, 0).contiguous()
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("grey", patches[0, :, 0].clone(), persistent=False)
        self._cache = FoldCache()

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.project(images)
        size = tuple(side * self.proj.kernel_size[0] for side in tokens.shape[1:3])
        if self.img_size and size != tuple(self.img_size):
            raise InputError(
                f"The model takes pictures of {self.img_size}, not {size}. Give `create_model` and"
                " the loader the same `size`."
            )
        return self.norm(tokens.flatten(1, 2) if self.flatten else tokens)

    def project(self, images: Tensor) -> Tensor:
        """(N, patch rows, patch cols, width)."""
        if not is_tiles(images):
            return self.proj(self.normalize(images)).permute(0, 2, 3, 1)
        weight, per_side = self.proj.weight.flatten(1), TILE_PX // self.proj.kernel_size[0]
        folded = self._cache(lambda weight: (weight @ self.basis).flatten(0, 1), weight)
        bias = functional.linear(self.grey, weight, self.proj.bias).repeat(per_side**2)
        tokens = functional.linear((images.flatten(-3) / _SCALE).to(weight.dtype), folded, bias)
        tokens = tokens.unflatten(-1, (per_side, per_side, -1)).transpose(2, 3)
        return tokens.flatten(3, 4).flatten(1, 2)
