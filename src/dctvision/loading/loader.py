"""The loader: threads that fill batches, a little ahead of their use."""

import math
import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset, with_optional_labels
from dctvision.dct.tiles import Size
from dctvision.jpeg.reader import Bytes
from dctvision.loading.batches import BaseLoader, Batch, Draw, Substitutes
from dctvision.loading.decoding import Output
from dctvision.loading.index_cache import IndexCache
from dctvision.loading.stand_ins import StandIns
from dctvision.loading.targets import Targets
from dctvision.loading.threads import addresses_of, choose_threads, share_out
from dctvision.loading.worker import Job, Slots, Worker
from dctvision.native.hashing import checksums_of
from dctvision.sources.source import Source
from dctvision.transforms.crop import Crop
from dctvision.transforms.plan import Planner, View, choose_views
from dctvision.transforms.policy import PolicyLike

_BATCHES_AHEAD = 2


class Loader(BaseLoader):
    """Yields `(images, labels)`: a batch of tiles or pixels, and int64 class numbers.

    Each pass is a new epoch. A sample depends only on the seed, the epoch and its position, so
    neither threads nor ranks change it. Every batch is the caller's to keep or change.

    Args:
        data: A `Dataset`, or anything that makes one. If it has splits, `train=True` draws from
            the training split only.
        batch_size: The number of images in a batch, for each rank.
        size: In pixels: one side, or (height, width). By default 224. Tiles need multiples of 16.
        train: Shuffle, crop and flip at random, and replace files that fail.
        augment: A policy's name, a list of operations, or a `Policy`.
        crop: How pictures are framed.
        threads: How many threads decode. By default one per core, up to 16.
        output: "tiles" gives int16 (N, rows, cols, 6, 8, 8), and "rgb" uint8 (N, 3, height, width).
        views: Several crops of each picture, in place of `size`, `crop` and `augment`. `images` is
            then a list, with one batch for each view.
        target: A column, or several, to yield in place of the label. Numbers come as a tensor,
            several labels in a cell as a row of 0 and 1, and text as a list of strings.
        index: Use and keep what makes later passes quicker: seek indexes, and small copies of large
            photos. Turn it off for a single pass.
        seed: Decides the order, the crops and all augmentation.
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
        data: Dataset | Any,
        batch_size: int = 64,
        size: Size | None = None,
        train: bool = False,
        augment: PolicyLike = None,
        threads: int | None = None,
        *,
        crop: Crop | None = None,
        output: Output = "tiles",
        views: Sequence[View] | None = None,
        target: str | Sequence[str] | None = None,
        index: bool = True,
        seed: int = 0,
        device: str | int | torch.device | None = None,
        sampler: Iterable[int] | None = None,
        drop_last: bool = False,
        shard: bool = True,
        with_rows: bool = False,
        skip_errors: bool = False,
        transform: Callable[[Tensor], Tensor] | None = None,
        failures: dict[str, str] | None = None,
    ) -> None:
        self._planner = Planner(choose_views(views, size, crop, augment), train, output)
        self.threads, self.index, self._has_views = choose_threads(threads), index, bool(views)
        if not isinstance(data, Dataset):
            data = (
                Dataset(data) if target is None else with_optional_labels(data, needs_splits=True)
            )
        super().__init__(
            data,
            batch_size,
            train=train,
            seed=seed,
            device=device,
            sampler=sampler,
            drop_last=drop_last,
            shard=shard,
            with_rows=with_rows,
            skip_errors=skip_errors,
            transform=transform,
            failures=failures,
        )
        shapes, dtype = self._planner.shapes, self._planner.dtype
        self._memories = [_BatchMemory(batch_size, each, dtype) for each in shapes]
        self._target = None if target is None else Targets(self.dataset, target)

    @property
    def target_names(self) -> Any:
        """What the numbers of a target stand for: its classes, labels or columns."""
        return self._target.names if self._target else self.dataset.classes

    def _targets(self, rows: Array) -> Any:
        return self._target(rows, self.device) if self._target else super()._targets(rows)

    def _reading(self, order: Array, starts: range) -> AbstractContextManager[None]:
        return self._source.reading(self._own_rows(order, starts))

    def _make(
        self, draws: Iterator[Draw], substitutes: Substitutes
    ) -> Generator[Batch, None, None]:
        job, root = Job(self._planner), self.dataset.paths.root
        if self.index:
            job.index = IndexCache(root)
            job.stand_ins = StandIns(root, self.train, self._planner.levels)
        threads, owner = _Threads(self.threads, job, self._source, substitutes), os.getpid()

        def start(draw: Draw) -> tuple[Batch, list[Future[None]]]:
            is_pinned = self.device.type == "cuda"
            views = [memory.take(len(draw.rows), is_pinned) for memory in self._memories]
            batch = Batch(views if self._has_views else views[0], draw.rows, [])
            return batch, threads.start(batch, draw.keys, addresses_of(views))

        try:
            waiting = deque(map(start, islice(draws, _BATCHES_AHEAD)))
            while waiting:
                if os.getpid() != owner:
                    raise RuntimeError("A pass cannot go on in a forked process; start a new one.")
                for task in waiting[0][1]:
                    task.result()
                waiting.extend(map(start, islice(draws, 1)))
                yield waiting.popleft()[0]
        finally:
            threads.stop()


class _Threads:
    """The threads of one pass. Each takes a part of a batch, from its bytes to its images."""

    def __init__(self, count: int, job: Job, source: Source, substitutes: Substitutes) -> None:
        self._count, self._job, self._source, self._substitutes = count, job, source, substitutes
        self._pool = ThreadPoolExecutor(count, "dctvision")
        # A pass that is still open at exit is stopped while Python can still write files.
        self.stop = weakref.finalize(self, _stop, self._pool, job, os.getpid())

    def start(self, batch: Batch, keys: Array, outputs: Array) -> list[Future[None]]:
        slots = Slots(self._locations(batch.rows), keys, outputs)
        parts = share_out(len(keys), self._count)
        return [self._pool.submit(self._fill, batch, slots, *part) for part in parts]

    def _locations(self, rows: Array) -> Array:
        paths = self._source.paths
        return checksums_of(paths.names, paths.spans[rows]).view(np.int64)

    def _fill(self, batch: Batch, slots: Slots, start: int, end: int) -> None:
        extents = self._source.fetch(batch.rows[start:end])
        left = Worker.of_this_thread().fill(self._job, slots.between(start, end), extents)
        for number, held in left:
            at = start + number
            batch.rows[at] = self._fill_one(slots.between(at, at + 1), batch.rows[at], held, batch)

    def _fill_one(self, slot: Slots, row: int, held: Bytes | None, batch: Batch) -> int:
        """Fill a slot that the kernel could not. Return its row, its substitute's row, or -1."""

        def attempt(row: int) -> None:
            nonlocal held
            data, held = held or self._source.read(row), None
            own = slot._replace(locations=self._locations(np.array([row])))
            Worker.of_this_thread().fill_one(self._job, own, self._source.paths[row], data)

        return self._substitutes.read(attempt, row, slot.keys[0], batch.errors)[1]


def _stop(pool: ThreadPoolExecutor, job: Job, owner: int) -> None:
    if os.getpid() == owner:
        job.stopped[0] = True
        pool.shutdown(cancel_futures=True)
        if job.index:
            job.index.flush()


class _BatchMemory:
    """Reuses the memory of batches that the caller has dropped, as fresh memory is slower."""

    def __init__(self, count: int, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        self._shape, self._dtype = (count, *shape), dtype
        self._free: deque[Tensor] = deque(maxlen=_BATCHES_AHEAD + 2)

    def __reduce__(self) -> tuple[Any, ...]:
        return _BatchMemory, (self._shape[0], self._shape[1:], self._dtype)

    def take(self, count: int, pinned: bool) -> Tensor:
        shape = (count, *self._shape[1:])
        if pinned:  # PyTorch keeps a pool of pinned memory, and knows when a copy is done.
            return torch.empty(shape, dtype=self._dtype, device="cpu", pin_memory=True)
        try:
            memory = self._free.pop()
        except IndexError:
            memory = torch.empty(math.prod(self._shape), dtype=self._dtype, device="cpu")
        lent = memory[: math.prod(shape)].view(shape).numpy()
        weakref.finalize(lent, self._free.append, memory).atexit = False
        return torch.from_numpy(lent)
