"""What every encoder says about itself, so that training can make each image cheaper."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    """From images to features. This base class changes nothing, and allows no savings."""

    drops_patches = False
    """Whether it can be trained on a share of its patches."""
    picks_patches = False
    """Whether that share is chosen by attention, part of the way through, rather than at random."""
    size_step_px = 0
    """It can be trained on smaller pictures whose sides are multiples of this; 0 if on none."""
    least_px = 32
    """The shortest side that such a picture may have."""

    def forward(self, images: Tensor, /) -> Tensor:
        return images

    def keep_patches(self, share: float) -> None:
        """Set the share of each image's patches that training sees, if it `drops_patches`."""

    def prefers_pixels(self, device: torch.device) -> bool:
        return False

    def stages(self) -> list[list[nn.Parameter]]:
        """The parameters, layer by layer from the input to the output."""
        return [stage for layer in _layers(self) if (stage := list(layer.parameters()))]


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        yield from _layers(child) if isinstance(child, nn.Sequential | nn.ModuleList) else [child]
