"""Every model takes both tiles and RGB. These give it the form that it works on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dctvision.dct.pixels import from_rgb, to_rgb
from dctvision.dct.tiles import is_tiles


def as_tiles(images: Tensor) -> Tensor:
    return images if is_tiles(images) else from_rgb(images, torch.float32)


def normalize(images: Tensor, mean: Tensor, std: Tensor, clamp: bool = True) -> Tensor:
    """`(pixels - mean) / std` in the type of `mean`, from tiles, uint8 RGB or RGB in [0, 1]."""
    if is_tiles(images):
        images = to_rgb(images, clamp)
    elif not images.is_floating_point():
        images = images / 255
    return (images.to(mean.dtype) - mean).div_(std)


class NormalizedRgb(nn.Module):
    """`normalize` as a layer."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float] = (0.5,), std: Sequence[float] = (0.5,)) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values).float().view(-1, 1, 1), False)

    def forward(self, images: Tensor) -> Tensor:
        return normalize(images, self.mean, self.std)
