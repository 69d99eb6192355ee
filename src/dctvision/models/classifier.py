"""The shape that every model has: an encoder, an optional tanh layer, and a linear head."""

from typing import Any

import torch
from torch import Tensor, nn

from dctvision.base.errors import InputError
from dctvision.models.encoder import Encoder
from dctvision.models.sizes import Size, as_size, in_whole_tiles, sides
from dctvision.transforms.crop import Crop

_MOST_STEM_CONVOLUTIONS = 3  # A transformer may begin with so many.


class Classifier(nn.Module):
    """The module that `create_model` and `load_model` return. Calling it gives logits.

    It takes tiles (int16 or float), or RGB (N, 3, height, width) as uint8 or in [0, 1].

    Args:
        encoder: From images to (N, `width`).
        size: The size of the pictures that it is meant for, in pixels.
        neck: The width of the tanh layer, or 0 for none.
    """

    def __init__(
        self, encoder: Encoder, width: int, num_classes: int, size: Size, neck: int = 0
    ) -> None:
        super().__init__()
        self.encoder, self.width = encoder, width
        self.neck = nn.Sequential(nn.Linear(width, neck), nn.Tanh()) if neck else nn.Identity()
        self.head = nn.Linear(neck or width, num_classes) if num_classes else nn.Identity()
        self.pixel_size = size
        """The size to ask a loader of pixels for."""
        self.size = in_whole_tiles(size)
        """The size to ask a loader of tiles for: `pixel_size`, rounded up to a multiple of 16."""
        self.classes: list[str] = []
        """The names of the outputs, if the head is a trained one."""
        self.aliases: list[list[str]] = []
        """For each class of a published head, its other names. The most readable comes first."""
        self.framing: dict[str, Any] = {}
        """The settings that frame a picture as the published model expects, such as `fit`."""
        self.crop = Crop()
        """The `Crop` to give a loader of your own, for this model. `load_model` sets it."""
        self.blueprint: dict[str, Any] = {}
        """Arguments for `create_model` that build this network again, with no file or download."""

    def features(self, images: Tensor) -> Tensor:
        """The vector for each image that the head turns into logits."""
        return self.neck(self.encoder(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def top(self) -> "Classifier":
        """The same neck and head, as a model that takes the encoder's output."""
        top = Classifier(Encoder(), self.width, 0, self.pixel_size)
        top.neck, top.head = self.neck, self.head
        return top

    @property
    def drops_patches(self) -> bool:
        """Whether `keep_patches` can be used."""
        return self.encoder.drops_patches

    def keep_patches(self, share: float) -> None:
        """In training mode, work on only this share of each image's patches.

        A ViT with a class token shows all patches to the first quarter of its blocks, and then
        keeps those that the token attends to most. Other models draw them at random.
        """
        if not 0 < share <= 1:
            raise InputError(f"The share of patches is {share}; it must be above 0 and at most 1.")
        if self.drops_patches:
            self.encoder.keep_patches(share)
        elif share < 1:
            raise InputError("This model cannot drop patches. Plain vision transformers can.")

    @property
    def resizes(self) -> bool:
        """Whether it can be trained on pictures that are smaller than its own size."""
        return self.scaled_size(0) != self.size

    def scaled_size(self, scale: float, pixels: bool = False) -> Size:
        """The size nearest to `scale` times its own that it can be trained on.

        Args:
            pixels: Give the size for a loader of pixels, not of tiles.
        """
        size, step = self.pixel_size, self.encoder.size_step_px
        if step and scale < 1:
            least = -(-self.encoder.least_px // step)
            steps = [max(round(scale * side / step), least) for side in sides(size)]
            size = as_size(*map(min, sides(size), [step * count for count in steps]))
        return size if pixels else in_whole_tiles(size)

    def prefers_pixels(self, device: torch.device | str) -> bool:
        """Whether uint8 pixels at `pixel_size` are quicker on `device` than tiles at `size`."""
        return self.encoder.prefers_pixels(torch.device(device))

    @property
    def convolutional(self) -> bool:
        """Whether it has enough convolutions to gain from the channels-last memory format."""
        return sum(isinstance(each, nn.Conv2d) for each in self.modules()) > _MOST_STEM_CONVOLUTIONS

    def stages(self) -> list[list[nn.Parameter]]:
        """The encoder's parameters, layer by layer from the input to the output."""
        return self.encoder.stages()
