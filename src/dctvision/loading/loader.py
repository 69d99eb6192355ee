"""The loader: threads that fill batches of tiles, a little ahead of their use."""

import math
import os
import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.dct.tiles import TILE_SHAPE, tile_grid
from dctvision.loading.batches import BaseLoader, Batch, Plan, Substitutes
from dctvision.loading.index_cache import IndexCache
from dctvision.loading.worker import Job, Worker
from dctvision.transforms.crop import Crop
from dctvision.transforms.policy import PolicyLike, make_policy

_MOST_DEFAULT_THREADS = 16
_BATCHES_AHEAD = 2


def default_threads() -> int:
    """This process's share of the cores."""
    cores = numba.config.NUMBA_DEFAULT_NUM_THREADS // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return int(min(max(cores, 1), _MOST_DEFAULT_THREADS))


class Loader(BaseLoader):
    """Yields `(images, labels)`: int16 tiles (N, rows, cols, 6, 8, 8), and int64 class numbers.

    Each pass is a new epoch. A sample depends only on the seed, the epoch and its position, so
    neither threads nor ranks change it. Every batch is the caller's to keep or change.

    Args:
        data: The images. If they have splits, `train=True` draws from the training split only.
        batch_size: Per rank.
        size: In pixels, multiples of 16: one side, or (height, width).
        train: Shuffle, crop and flip at random, and replace files that fail.
        augment: A policy's name, a list of operations, or a `Policy`.
        crop: How pictures are framed.
        threads: By default one per core, up to 16.
        index: Keep and use seek indexes. They are of no use to a single pass.
        seed: Of the order and of all augmentation.
        device: Where batches go.
        sampler: Row numbers to draw, in place of the loader's own order.
        drop_last: Leave out a last batch that is not full.
        shard: Under `torch.distributed`, give each rank its own part of every epoch.
        with_rows: Yield `(images, labels, rows)`, with each image's row in `data`.
        skip_errors: In evaluation, leave out files that fail, rather than raise `ImageError`.
        transform: A function of your own, applied to each batch of images on the device.
        failures: A dict to note unreadable files in. Loaders that share one name each file once.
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
        index: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(data, batch_size, train=train, **options)
        self.threads = default_threads() if threads is None else threads
        if self.threads < 1:
            raise InputError(f"threads is {threads}; it must be at least 1.")
        self.grid, self.crop, self.policy = tile_grid(size), crop or Crop(), make_policy(augment)
        self.index = index
        self._memory = _BatchMemory((batch_size, *self.grid, *TILE_SHAPE))

    def _make(
        self, plans: Iterator[Plan], substitutes: Substitutes
    ) -> Generator[Batch, None, None]:
        crew, owner = _Crew(self, substitutes), os.getpid()
        try:
            waiting = deque(crew.start(plan) for plan in islice(plans, _BATCHES_AHEAD))
            while waiting:
                if os.getpid() != owner:
                    raise RuntimeError("A pass cannot go on in a forked process; start a new one.")
                for task in waiting[0][1]:
                    task.result()
                waiting.extend(crew.start(plan) for plan in islice(plans, 1))
                yield waiting.popleft()[0]
        finally:
            if os.getpid() == owner:
                crew.stop()


class _Crew:
    """The threads of one pass."""

    def __init__(self, loader: Loader, substitutes: Substitutes) -> None:
        self._loader, self._substitutes, self._paths = loader, substitutes, loader.dataset.paths
        self._recipe = loader.crop.record(loader.train), loader.policy.table(), loader.policy.draws
        self._index = IndexCache(self._paths.root) if loader.index else None
        self._local = threading.local()
        self._recent: deque[Array] = deque(maxlen=_BATCHES_AHEAD + 1)
        self._pool = ThreadPoolExecutor(loader.threads, "dctvision")
        Worker.prepare()

    def start(self, plan: Plan) -> tuple[Batch, list[Future[None]]]:
        images = self._loader._memory.take(len(plan.rows), self._loader.device.type == "cuda")
        batch, next_slot = Batch(images, plan.rows, []), np.zeros(1, np.int64)
        spans = self._paths.spans[plan.rows]
        job = Job(self._paths.names, spans, plan.keys, next_slot, images.numpy(), *self._recipe)
        self._recent.append(next_slot)
        helpers = range(min(self._loader.threads, len(plan.rows)))
        return batch, [self._pool.submit(self._work, job, batch) for _ in helpers]

    def stop(self) -> None:
        for next_slot in self._recent:
            next_slot[0] = self._loader.batch_size
        self._pool.shutdown(cancel_futures=True)
        if self._index:
            self._index.flush()

    def _work(self, job: Job, batch: Batch) -> None:
        if not hasattr(self._local, "worker"):
            self._local.worker = Worker()
        worker = self._local.worker
        while (slot := worker.fill(job, self._index)) >= 0:
            file_bytes, batch.rows[slot] = self._substitutes.read(
                lambda row: worker.open(self._paths[row]),
                batch.rows[slot],
                job.keys[slot],
                batch.errors,
            )
            if file_bytes is not None:
                worker.fill_slowly(job, slot, file_bytes)


class _BatchMemory:
    """Reuses the memory of batches that the caller has let go of, to save faulting in new pages."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._free: deque[Tensor] = deque(maxlen=_BATCHES_AHEAD + 2)

    def take(self, count: int, pinned: bool) -> Tensor:
        shape = (count, *self._shape[1:])
        if pinned:  # PyTorch keeps a pool of pinned memory, and knows when a copy is done.
            return torch.empty(shape, dtype=torch.int16, pin_memory=True)
        try:
            memory = self._free.pop()
        except IndexError:
            memory = torch.empty(math.prod(self._shape), dtype=torch.int16)
        lent = memory[: math.prod(shape)].view(shape).numpy()
        weakref.finalize(lent, self._free.append, memory).atexit = False
        return torch.from_numpy(lent)
