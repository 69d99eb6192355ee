"""The paper's two baselines: the usual RGB pipeline, and the same followed by a DCT."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from dctvision.base.errors import ImageError
from dctvision.data.dataset import Dataset
from dctvision.dct.pixels import from_rgb
from dctvision.dct.tiles import Size
from dctvision.jpeg.other_formats import decode_with_pillow
from dctvision.loading.batches import BaseLoader, Batch, Draw, Substitutes
from dctvision.loading.threads import default_threads
from dctvision.transforms.crop import Crop
from dctvision.transforms.plan import Planner, View
from dctvision.transforms.policy import PolicyLike
from dctvision.transforms.rgb import render_picture


class PictureTransform:
    """Crops and augments as `Loader` would, but draws the result with Pillow."""

    def __init__(self, view: View, train: bool) -> None:
        self.planner = Planner([view], train, "rgb")
        self.planner.steps["rules_out"] = 0  # The paper's RGB baselines have no exclusion rule.
        self.planner(0, 1, 1)  # Loads the kernel once, before any process is forked.

    def __call__(self, picture: Image.Image, key: int) -> Tensor:
        (plan,) = self.planner(key, *picture.size)
        picture = render_picture(picture, plan, self.planner.operations)
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1)


class RgbLoader(BaseLoader):
    """Like `Loader`, but through Pillow, in a `DataLoader`'s processes.

    Batches are uint8 (N, 3, height, width), or tiles if `encode` is set.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int = 64,
        size: Size = 224,
        train: bool = False,
        augment: PolicyLike = None,
        threads: int | None = None,
        *,
        crop: Crop | None = None,
        encode: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(data, batch_size, train=train, **options)
        self.pictures = PictureTransform(View(size, crop, augment), train)
        self.workers, self.encode = default_threads() if threads is None else threads, encode

    def _make(
        self, draws: Iterator[Draw], substitutes: Substitutes
    ) -> Generator[Batch, None, None]:
        maker = _BatchMaker(self.dataset, self.pictures, substitutes, self.encode)
        yield from DataLoader(
            maker,
            batch_size=None,
            sampler=draws,
            num_workers=self.workers,
            collate_fn=Batch._make,
            pin_memory=self.device.type == "cuda",
            generator=torch.Generator(),  # Otherwise each pass would move the global one on.
        )


@dataclass(frozen=True)
class _BatchMaker(torch.utils.data.Dataset):
    data: Dataset
    """macOS and Windows pickle this for each worker, which its source's threads would prevent."""
    transform: PictureTransform
    substitutes: Substitutes
    encode: bool

    def __getitem__(self, draw: Draw) -> Batch:
        errors: list[ImageError] = []
        shape, rows = self.transform.planner.shapes[0], []
        images = torch.zeros(len(draw.rows), *shape, dtype=torch.uint8)
        for slot, (row, key) in enumerate(zip(draw.rows.tolist(), draw.keys.tolist(), strict=True)):
            picture, row = self.substitutes.read(self._open, row, key, errors)
            rows.append(row)
            if picture is not None:
                images[slot] = self.transform(picture, key)
        return Batch(from_rgb(images) if self.encode else images, np.array(rows), errors)

    def _open(self, row: int) -> Image.Image:
        return decode_with_pillow(
            self.data.paths[row], self.data.source.read(row), self.transform.planner.levels
        )
