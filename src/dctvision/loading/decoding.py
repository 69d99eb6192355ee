"""Images from bytes or files, with no data set: one image, or one batch."""

import functools
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from dctvision.base.errors import InputError
from dctvision.base.image_files import check_size
from dctvision.common.devices import as_device, to_device
from dctvision.dct.tiles import Size
from dctvision.jpeg.reader import Bytes, PathOrBytes, read_source
from dctvision.loading.batches import sample_keys
from dctvision.loading.threads import addresses_of, choose_threads, share_out
from dctvision.loading.worker import Job, Slots, Worker
from dctvision.sources.source import Extents
from dctvision.transforms.crop import Box, Crop
from dctvision.transforms.plan import Planner, View, choose_views
from dctvision.transforms.policy import PolicyLike

Output = Literal["tiles", "rgb"]


def load_image(
    source: PathOrBytes,
    size: Size = 224,
    box: Box | None = None,
    *,
    crop: Crop | None = None,
    output: Output = "tiles",
) -> Tensor:
    """One image of any format, as int16 tiles (rows, cols, 6, 8, 8) or uint8 (3, height, width).

    Args:
        source: A path, or a file's bytes.
        size: Of the result, in pixels: one side, or (height, width).
        box: (left, top, width, height) in the upright picture.
        crop: How to frame the picture if there is no `box`. By default, the centre crop.
    """
    planner, worker = Planner([View(size, crop)], False, output, box), Worker.of_this_thread()
    width, height = worker.open(*read_source(source), planner.levels)
    if box is not None:
        left, top, w, h = box
        if not (0 <= left < left + w <= width + 1e-6 and 0 <= top < top + h <= height + 1e-6):
            raise InputError(f"The box {box} does not lie in a picture of {width}x{height}.")
    images = _empty_batches(planner, 1)
    worker.draw(planner(0, width, height), planner.kernels(), addresses_of(images)[0])
    return images[0][0]


def decode(
    images: Iterable[PathOrBytes],
    size: Size | None = None,
    *,
    output: Output = "tiles",
    train: bool = False,
    augment: PolicyLike = None,
    crop: Crop | None = None,
    views: Sequence[View] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: str | int | torch.device | None = None,
) -> Any:
    """One batch from the bytes or paths of image files, or a list of batches given `views`.

    The arguments are those of `Loader`. An image that cannot be read raises `ImageError`.

    Args:
        seed: Of crops and augmentation. By default it is drawn from PyTorch's generator, so each
            call and each `DataLoader` worker gets other ones.
        threads: By default one per core, up to 16, and one in a `DataLoader`'s worker.
    """
    if isinstance(images, str | os.PathLike | Bytes):
        raise InputError("`decode` takes a list of images. Put a single one in a list.")
    planner = Planner(choose_views(views, size, crop, augment), train, output)
    target = as_device(device)
    threads = 1 if threads is None and get_worker_info() else choose_threads(threads)
    if seed is None:
        seed = int(torch.randint(2**62, ())) if train or len(planner.steps) else 0
    images = images.to_pylist() if hasattr(images, "to_pylist") else images  # An Arrow array.
    files = [_named(number, image) for number, image in enumerate(images)]
    batches = _empty_batches(planner, len(files))
    if files:
        keys = sample_keys(np.arange(len(files)), seed, 0)
        slots = Slots(np.zeros(len(files), np.int64), keys, addresses_of(batches))
        _fill(Job(planner), slots, files, threads)
    moved = [to_device(batch, target) for batch in batches]
    return moved if views is not None else moved[0]


def _empty_batches(planner: Planner, count: int) -> list[Tensor]:
    return [
        torch.empty(count, *shape, dtype=planner.dtype, device="cpu") for shape in planner.shapes
    ]


def _named(number: int, image: Any) -> tuple[str, Bytes]:
    if isinstance(image, str | os.PathLike):
        return read_source(image)
    name = f"image {number} of the list"
    content = image.numpy() if isinstance(image, Tensor) else image
    if not isinstance(content, Bytes | np.ndarray) or memoryview(content).ndim != 1:  # type: ignore[arg-type]
        raise InputError(f"{name} is a {type(image).__name__}, not a file's bytes or its path.")
    content = content if isinstance(content, bytes) else memoryview(content).tobytes()  # type: ignore[arg-type]
    check_size(name, len(content))
    return name, content


def _fill(job: Job, slots: Slots, files: list[tuple[str, Bytes]], threads: int) -> None:
    def fill_part(start: int, end: int) -> None:
        worker, part = Worker.of_this_thread(), slots.between(start, end)
        extents = Extents.in_memory([data for _, data in files[start:end]])
        for slot, _ in worker.fill(job, part, extents):
            worker.fill_one(job, part.between(slot, slot + 1), *files[start + slot])

    own, *others = share_out(len(files), threads)
    tasks = [_pool(os.getpid(), threads - 1).submit(fill_part, *part) for part in others]
    try:
        fill_part(*own)
    finally:
        wait(tasks)  # They write into memory that the caller may let go of.
    for task in tasks:
        task.result()


@functools.lru_cache(maxsize=4)
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Kept between calls, with each thread's scratch memory. A forked process needs its own."""
    return ThreadPoolExecutor(threads, "dctvision-decode")
