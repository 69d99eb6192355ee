"""The patch embeddings of "RGB no more", for patches of 4, 8 and 16 pixels."""

import numpy as np
import torch
from timm.layers import PatchEmbed
from torch import Tensor, nn
from torch.nn import functional

from dctvision.base.errors import InputError
from dctvision.dct.algebra import cut_blocks, join_blocks
from dctvision.dct.matrices import merge_matrix
from dctvision.dct.tiles import TILE_PX, is_tiles, to_planes
from dctvision.models.folding import ConvertedLinear, FoldedPatchEmbed
from dctvision.models.inputs import NormalizedRgb, as_tiles

_HALF_RANGE = 1020
# The paper scales coefficients 8 times further down than pixels. With PyTorch's initial weights the
# position code then drowns the picture, and a short run learns nothing.
_INITIAL_GAIN = 8
_MIX_GAIN = 4  # Makes up for what a GELU and a second layer take off.


def _first_layer(inputs: int, width: int, conversion: Tensor | None = None) -> nn.Linear:
    layer = ConvertedLinear(inputs, width, conversion)
    layer.weight.data *= _INITIAL_GAIN
    return layer


class _Cutter(nn.Module):
    """Cuts a plane of blocks into flattened patches of `side` x `side` coefficients.

    A patch of 16 comes block after block, as in a tile, and `conversion` says what the paper
    makes of that; layers fold it in. Smaller patches are split here, which is cheaper than folding.
    """

    split: Tensor | None

    def __init__(self, side: int, subblock: bool) -> None:
        super().__init__()
        self.side = side
        matrix = merge_matrix(max(side // 8, 8 // side), min(side, 8))
        both_axes = torch.tensor(np.kron(matrix, matrix), dtype=torch.float32)
        self.register_buffer("split", both_axes if subblock and side < 8 else None, False)
        self.conversion = torch.eye(side**2)
        if side == TILE_PX:
            by_rows = join_blocks(torch.arange(side**2).view(2, 2, 8, 8)).flatten()
            self.conversion = (both_axes if subblock else self.conversion) @ torch.eye(256)[by_rows]

    def interleave(self) -> None:
        """Deal a split block's coefficients out to its patches in turn, as the authors' code does.

        A patch then mixes the frequencies of the whole block, and no longer describes its own
        pixels. Their released Swin was trained so.
        """
        if self.split is not None:
            order = torch.arange(8).view(self.side, -1).T.flatten()
            self.split = self.split[:, (8 * order[:, None] + order).flatten()]

    def forward(self, plane: Tensor) -> Tensor:
        if self.side == TILE_PX:
            return plane.unflatten(-3, (-1, 2)).unflatten(-5, (-1, 2)).transpose(-5, -4).flatten(-4)
        if self.split is not None:
            plane = (plane.flatten(-2) @ self.split).unflatten(-1, (8, 8))
        return cut_blocks(join_blocks(plane), self.side).flatten(-2)


class _Embedding(nn.Module):
    """From images to a grid of tokens, (N, rows, cols, width)."""

    offset: Tensor

    def __init__(self, patch: int, chroma_side: int, subblock: bool) -> None:
        super().__init__()
        self.patch = patch
        self.cut_luma, self.cut_chroma = _Cutter(patch, subblock), _Cutter(chroma_side, subblock)
        self.register_buffer("offset", torch.tensor([4 / _HALF_RANGE]), persistent=False)

    def normalize(self, images: Tensor) -> Tensor:
        tiles = as_tiles(images)
        return torch.add(self.offset, tiles, alpha=1 / _HALF_RANGE).to(self.offset.dtype)

    def patches(self, images: Tensor) -> Tensor:
        """(N, rows, cols, 1.5 patch²): each patch's luma, Cb and Cr."""
        tiles = self.normalize(images)
        if self.patch == TILE_PX:
            return tiles.flatten(-3)
        luma, chroma = to_planes(tiles)
        return torch.cat([self.cut_luma(luma), *self.cut_chroma(chroma).unbind(1)], -1)

    def prefers_pixels(self, device: torch.device) -> bool:
        return False

    def luma_layer(self, width: int, more_inputs: int = 0) -> nn.Linear:
        conversion = torch.block_diag(self.cut_luma.conversion, torch.eye(more_inputs))
        return _first_layer(len(conversion), width, conversion if self.patch == TILE_PX else None)


class Grouped(_Embedding):
    """One linear map from all of a patch's coefficients."""

    def __init__(self, width: int, patch: int, subblock: bool) -> None:
        super().__init__(patch, patch // 2, subblock)
        self.proj = self.luma_layer(width, patch**2 // 2)

    def forward(self, images: Tensor) -> Tensor:
        return self.proj(self.patches(images))


class Separate(_Embedding):
    """A map for each block, or with conversion one for luma and one for chroma; then a mix."""

    def __init__(self, width: int, patch: int, subblock: bool) -> None:
        super().__init__(patch, patch // 2, subblock)
        sixth, inputs, self.residual = width // 6, patch**2 // 4, subblock
        if subblock:
            parts = [self.luma_layer(4 * sixth), _first_layer(2 * inputs, 2 * sixth)]
        else:
            parts = [_first_layer(inputs, sixth) for _ in range(6)]
        self.sizes = [part.in_features for part in parts]
        self.parts, self.mix = nn.ModuleList(parts), nn.Linear(6 * sixth, width)
        self.mix.weight.data *= _MIX_GAIN

    def forward(self, images: Tensor) -> Tensor:
        pieces = zip(self.parts, self.patches(images).split(self.sizes, -1), strict=True)
        joined = functional.gelu(torch.cat([part(piece) for part, piece in pieces], -1))
        return joined + self.mix(joined) if self.residual else self.mix(joined)


class Concatenated(_Embedding):
    """Tokens of their own for Y, Cb and Cr, as one sequence with positions added.

    Unlike the paper's, chroma tokens carry a learned mark of their plane, and the position of
    their centre on luma's grid.
    """

    def __init__(self, width: int, patch: int, subblock: bool) -> None:
        super().__init__(patch, patch, subblock)
        self.luma, self.chroma = self.luma_layer(width), self.luma_layer(width)
        self.planes = nn.Parameter(0.2 * torch.randn(2, 1, 1, width))

    def forward(self, images: Tensor) -> Tensor:
        luma, chroma = to_planes(self.normalize(images))
        if self.patch == TILE_PX and any(side % 2 for side in chroma.shape[2:4]):
            raise InputError("The concatenated embedding needs a size that is a multiple of 32.")
        luma, chroma = self.luma(self.cut_luma(luma)), self.chroma(self.cut_chroma(chroma))
        luma, chroma = luma.to(self.planes.dtype), chroma + self.planes
        return torch.cat([as_sequence(luma), as_sequence(chroma, 2)], 1)


class Rgb(FoldedPatchEmbed):
    """The usual embedding of pixels, which the paper compares its own with."""

    def __init__(self, width: int, patch: int) -> None:
        super().__init__(PatchEmbed(None, patch, 3, width, output_fmt="NHWC"), NormalizedRgb())

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images if is_tiles(images) else self.normalized(images))


def positions(rows: int, cols: int, like: Tensor, step: int = 1) -> Tensor:
    """The fixed sine-cosine code of tokens that span `step` patches: (rows, cols, width)."""
    rates = 10000 ** -torch.linspace(0, 1, like.shape[-1] // 4, device=like.device)
    y, x = (step * torch.arange(n, device=like.device) + (step - 1) / 2 for n in (rows, cols))
    y, x = (axis[..., None] * rates for axis in torch.meshgrid(y, x, indexing="ij"))
    return torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], -1).to(like.dtype)


def as_sequence(grid: Tensor, step: int = 1) -> Tensor:
    return (grid + positions(grid.shape[-3], grid.shape[-2], grid, step)).flatten(1, -2)


EMBEDDINGS = {"grouped": Grouped, "separate": Separate, "concatenated": Concatenated}
