"""Every model takes both tiles and RGB. These give it the form that it works on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dctvision.dct.pixels import from_rgb, to_rgb
from dctvision.dct.tiles import is_tiles


def as_tiles(images: Tensor) -> Tensor:
    return images if is_tiles(images) else from_rgb(images, torch.float32)


class NormalizedRgb(nn.Module):
    """`(pixels - mean) / std`, from tiles or RGB."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float] = (0.5,), std: Sequence[float] = (0.5,)) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if is_tiles(images):
            images = to_rgb(images)
        elif not images.is_floating_point():
            images = images / 255
        return (images.to(self.mean.dtype) - self.mean).div_(self.std)
