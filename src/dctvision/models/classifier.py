"""The shape that every model has: an encoder, an optional tanh layer, and a linear head."""

from torch import Tensor, nn


class Classifier(nn.Module):
    """Takes tiles (int16 or float), or RGB (N, 3, height, width) as uint8 or in [0, 1].

    Args:
        encoder: From images to (N, `width`).
        size: The side of the pictures that it is meant for, in pixels.
        neck: The width of the tanh layer, or 0 for none.
    """

    def __init__(
        self, encoder: nn.Module, width: int, num_classes: int, size: int, neck: int = 0
    ) -> None:
        super().__init__()
        self.encoder, self.width, self.size = encoder, width, size
        self.neck = nn.Sequential(nn.Linear(width, neck), nn.Tanh()) if neck else nn.Identity()
        self.head = nn.Linear(neck or width, num_classes) if num_classes else nn.Identity()
        self.classes: list[str] = []
        """The names of the outputs, for a model that was loaded from a run."""

    def features(self, images: Tensor) -> Tensor:
        """What the head sees."""
        return self.neck(self.encoder(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def top(self) -> "Classifier":
        """The same neck and head, as a model that takes the encoder's output."""
        top = Classifier(nn.Identity(), self.width, 0, self.size)
        top.neck, top.head = self.neck, self.head
        return top
