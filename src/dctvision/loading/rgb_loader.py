"""The paper's two baselines: the usual RGB pipeline, and the same followed by a DCT."""

import random
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from dctvision.base.errors import ImageError
from dctvision.data.dataset import Dataset
from dctvision.dct.pixels import from_rgb
from dctvision.dct.tiles import TILE_PX, tile_grid
from dctvision.jpeg.fallback import decode_with_pillow
from dctvision.jpeg.reader import read_source
from dctvision.loading.batches import BaseLoader, Batch, Plan, Substitutes
from dctvision.loading.loader import default_threads
from dctvision.sources.paths import Paths
from dctvision.transforms.crop import Crop, center_box
from dctvision.transforms.policy import Policy, PolicyLike, make_policy
from dctvision.transforms.rgb import augment_picture


@dataclass(frozen=True)
class PictureTransform:
    """torchvision's crop and flip on a Pillow image, then a policy."""

    size: tuple[int, int]
    train: bool
    crop: Crop
    policy: Policy

    def __call__(self, picture: Image.Image, key: int) -> Tensor:
        rng, crop = random.Random(key), self.crop
        if self.train:
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(key)
                picture = v2.RandomResizedCrop(self.size, crop.area, crop.ratio)(picture)
            if rng.random() < crop.flip:
                picture = v2.functional.horizontal_flip(picture)
        else:
            left, top, w, h = center_box(crop, *picture.size, *self.size[::-1])
            box = (left, top, left + w, top + h)
            picture = picture.resize(self.size[::-1], Image.Resampling.BILINEAR, box)
        return v2.functional.pil_to_tensor(augment_picture(picture, self.policy, rng))


class RgbLoader(BaseLoader):
    """Like `Loader`, but through Pillow and torchvision, in a `DataLoader`'s processes.

    Batches are uint8 (N, 3, height, width), or tiles if `encode` is set.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int = 64,
        size: int | tuple[int, int] = 224,
        train: bool = False,
        augment: PolicyLike = None,
        threads: int | None = None,
        *,
        crop: Crop | None = None,
        encode: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(data, batch_size, train=train, **options)
        rows, cols = tile_grid(size)
        size = (TILE_PX * rows, TILE_PX * cols)
        self.pictures = PictureTransform(size, train, crop or Crop(), make_policy(augment))
        self.workers, self.encode = default_threads() if threads is None else threads, encode

    def _make(
        self, plans: Iterator[Plan], substitutes: Substitutes
    ) -> Generator[Batch, None, None]:
        maker = _BatchMaker(self.dataset.paths, self.pictures, substitutes, self.encode)
        yield from DataLoader(
            maker,
            batch_size=None,
            sampler=plans,
            num_workers=self.workers,
            collate_fn=Batch._make,
            pin_memory=self.device.type == "cuda",
            generator=torch.Generator(),  # Otherwise each pass would move the global one on.
        )


@dataclass(frozen=True)
class _BatchMaker(torch.utils.data.Dataset):
    paths: Paths
    transform: PictureTransform
    substitutes: Substitutes
    encode: bool

    def __getitem__(self, plan: Plan) -> Batch:
        errors: list[ImageError] = []
        images, rows = torch.zeros(len(plan.rows), 3, *self.transform.size, dtype=torch.uint8), []
        for slot, (row, key) in enumerate(zip(plan.rows.tolist(), plan.keys.tolist(), strict=True)):
            picture, row = self.substitutes.read(self._open, row, key, errors)
            rows.append(row)
            if picture is not None:
                images[slot] = self.transform(picture, key)
        return Batch(from_rgb(images) if self.encode else images, np.array(rows), errors)

    def _open(self, row: int) -> Image.Image:
        return decode_with_pillow(*read_source(self.paths[row]))
