"""The convolutional baselines of both papers."""

import math
from itertools import pairwise

import numpy as np
import timm
import torch
from timm.models.resnet import Bottleneck, downsample_conv
from torch import Tensor, nn
from torch.nn import functional

from dctvision.dct.matrices import CHROMA_DCT, dct_matrix
from dctvision.dct.tiles import TILE_PX, to_planes
from dctvision.models.encoder import Encoder
from dctvision.models.inputs import NormalizedRgb, as_tiles
from dctvision.models.sizes import Size, sides

RESNET_WIDTH, NICO_WIDTH = 2048, 512
# For each vertical frequency, how many horizontal ones are kept: of luma, and of each chroma plane.
_KEPT = {24: ([4, 4, 4, 4], [2, 2]), 64: ([7, 7, 6, 6, 6, 6, 6], [3, 3, 2, 2])}


def _stage(inputs: int, inner: int, stride: int, kernels: list[int]) -> list[nn.Module]:
    """Bottlenecks with these kernel sizes. The first has a projection shortcut."""
    blocks = [Bottleneck(inputs, inner, stride, downsample_conv(inputs, 4 * inner, 1, stride))]
    blocks += [Bottleneck(4 * inner, inner) for _ in kernels[1:]]
    for block, kernel in zip(blocks, kernels, strict=True):
        if kernel != 3:
            pad = nn.ZeroPad2d((0, kernel - 1, 0, kernel - 1))
            block.conv2 = nn.Sequential(pad, nn.Conv2d(inner, inner, kernel, bias=False))
        block.zero_init_last()
    return blocks


class DeconvolutionRfa(Encoder):
    """Gueguen et al. (2018): a ResNet-50 whose input channels are the 64 frequencies of a block."""

    size_step_px = TILE_PX

    def __init__(self) -> None:
        super().__init__()
        self.upsample = nn.ConvTranspose2d(128, 128, 2, 2, groups=2)
        self.layers = nn.Sequential(
            nn.BatchNorm2d(192),
            *_stage(192, 256, 1, [1, 2, 3]),
            *_stage(1024, 128, 1, [3] * 4),
            *_stage(512, 256, 2, [3] * 6),
            *_stage(1024, 512, 2, [3] * 3),
        )

    def forward(self, images: Tensor) -> Tensor:
        luma, chroma = to_planes(as_tiles(images).to(self.upsample.weight.dtype) / 128)
        chroma = self.upsample(chroma.flatten(-2).movedim(-1, 2).flatten(1, 2))
        return self.layers(torch.cat([luma.flatten(-2).movedim(-1, 1), chroma], 1)).mean((2, 3))


class ChannelSubset(Encoder):
    """Xu et al. (2020): a ResNet-50 without its stem, on low frequencies at twice the size."""

    size_step_px, least_px = TILE_PX, 64
    select: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        luma, chroma = (
            [8 * u + v for u, count in enumerate(counts) for v in range(count)]
            for counts in _KEPT[channels]
        )
        # Along one axis, from a tile's chroma to the two full-resolution blocks that it covers.
        halves = 2 * (np.kron(np.eye(2), dct_matrix(8)) @ CHROMA_DCT.T).reshape(2, 8, 8)
        select = np.zeros((channels, 2, 2, 6, 64))
        for corner, (y, x) in enumerate(np.ndindex(2, 2)):
            select[range(len(luma)), y, x, corner, luma] = 1
            for plane, rows in enumerate(np.arange(len(luma), channels).reshape(2, -1)):
                select[rows, y, x, 4 + plane] = np.kron(halves[y], halves[x])[chroma]
        matrix = torch.tensor(select.reshape(4 * channels, -1), dtype=torch.float32)
        self.register_buffer("select", matrix, persistent=False)
        resnet = timm.create_model("resnet50", num_classes=0)
        self.layers = nn.Sequential(
            nn.BatchNorm2d(channels, affine=False),
            *_stage(channels, 64, 1, [3] * 3),
            *(resnet.layer2, resnet.layer3, resnet.layer4),
        )

    def forward(self, images: Tensor) -> Tensor:
        tiles = as_tiles(images).flatten(-3).to(self.select.dtype)
        maps = functional.pixel_shuffle(functional.linear(tiles, self.select).movedim(-1, 1), 2)
        return self.layers(maps).mean((2, 3))


class NicoConvNet(nn.Sequential, Encoder):
    """NICO's ConvNet up to its 512-wide layer. The classifier adds the 50-wide tanh layer."""

    def __init__(self, size: Size, batch_norm: bool) -> None:
        layers: list[nn.Module] = [NormalizedRgb()]
        for inputs, outputs in pairwise([3, 64, 128, 256, 512, 1024]):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)
            norm = nn.BatchNorm2d(outputs) if batch_norm else nn.Identity()
            layers += [convolution, norm, nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
        flat = 1024 * math.prod(-(-side // 32) for side in sides(size))
        super().__init__(*layers, nn.Flatten(), nn.Linear(flat, NICO_WIDTH), nn.ReLU())

    def prefers_pixels(self, device: torch.device) -> bool:
        return True
