"""What every loader shares: the order of an epoch, ranks, resuming, and files that fail."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from dctvision.base.console import warn
from dctvision.base.errors import ImageError, InputError
from dctvision.base.ranks import rank_and_world
from dctvision.common.arrays import Array
from dctvision.common.devices import as_device, to_device
from dctvision.common.seeds import random_keys
from dctvision.data.dataset import Dataset
from dctvision.loading.sampling import WeightedSampler, draw_rows

_T = TypeVar("_T")
_ORDER, _SAMPLE = range(2)  # Independent streams of random numbers.
_MOST_FAILED_SHARE, _HANDFUL = 0.01, 5
_MOST_SUBSTITUTES = 100


class Draw(NamedTuple):
    """One batch to make: a row of the data set and a random key for each slot."""

    rows: Array
    keys: Array


class Batch(NamedTuple):
    images: Any  # A tensor, or a list with one for each view.
    rows: Array  # -1 where a slot stayed empty.
    errors: list[ImageError]


@dataclass(frozen=True)
class Substitutes:
    """The rows that may replace an image that cannot be read. There are none in evaluation."""

    rows: Array

    def read(
        self, read: Callable[[int], _T], row: int, key: int, errors: list[ImageError]
    ) -> tuple[_T | None, int]:
        """Return `read(row)` and `row`. If it fails, try substitutes, which `key` chooses."""
        for attempt in range(_MOST_SUBSTITUTES):
            try:
                return read(row), row
            except ImageError as error:
                errors.append(error.with_traceback(None))
            if not len(self.rows):
                return None, -1
            row = int(self.rows[int(random_keys(np.array(attempt), int(key))) % len(self.rows)])
        raise errors[-1]


def sample_keys(positions: Array, seed: int, epoch: int) -> Array:
    """The source of all random draws for the samples at these positions of an epoch."""
    return random_keys(positions, seed, _SAMPLE, epoch)


class BaseLoader:
    """Turns a data set into batches. A subclass makes the images of each `Draw`."""

    def __init__(
        self,
        data: Dataset,
        batch_size: int = 64,
        *,
        train: bool = False,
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
        if batch_size < 1:
            raise InputError(f"batch_size is {batch_size}; it must be at least 1.")
        self.dataset, self.batch_size, self.train, self.seed = data, batch_size, train, seed
        self.device = as_device(device)
        self.sampler, self.drop_last, self.shard = sampler, drop_last, shard
        self.with_rows, self.skip_errors, self.transform = with_rows, skip_errors, transform
        self.failures: dict[str, str] = {} if failures is None else failures
        """The path of every file that could not be read, and the reason."""
        self._failed_here: set[str] = set()
        self._rows = data.rows_of("train") if train and data.has_splits else np.arange(len(data))
        if not len(self._rows):
            raise InputError(f"{data.name} has no images{' to train on' if train else ''}.")
        self._next = self._reached = (0, 0)  # (epoch, position)
        self._source = data.source
        self._drawn: dict[int, Array] = {}  # The next pass's order, if `len` has needed it.

    def __len__(self) -> int:
        """The number of batches that a whole pass gives this rank."""
        size = len(self._rows if self.sampler is None else self.sampler)  # type: ignore[arg-type]
        if self.sampler is not None and len(self._rows) < len(self.dataset):
            self._drawn = {self._next[0]: self._order(self._next[0])}
            size = len(self._drawn[self._next[0]])
        starts = self._starts(size, 0)
        return len(starts) - (bool(starts) and not len(self._positions(starts[-1], size)))

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A position restored within that epoch is kept."""
        if epoch != self._next[0]:
            self._next = self._reached = (epoch, 0)

    def state_dict(self) -> dict[str, int]:
        """The point after the last batch that was handed out. It is the same on every rank."""
        return {"epoch": self._reached[0], "position": self._reached[1]}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Start the next pass at the point that `state_dict` gave."""
        self._next = self._reached = (state["epoch"], state["position"])

    def __iter__(self) -> Generator[tuple[Any, ...], None, None]:
        # Frameworks make iterators that they never use, so only a first batch starts an epoch.
        (epoch, position), self._next = self._next, (self._next[0] + 1, 0)
        order, self._drawn = self._order(epoch), {}
        starts = self._starts(len(order), position)
        draws = (self._draw(order, epoch, start) for start in starts)
        substitutes = Substitutes(order if self.train else order[:0])
        with (
            self._reading(order, starts),
            closing(self._make((draw for draw in draws if len(draw.rows)), substitutes)) as batches,
        ):
            for end, batch in zip(count(position + starts.step, starts.step), batches):
                self._reached = (epoch, end) if end in starts else (epoch + 1, 0)
                self._note(batch.errors)
                if (batch.rows >= 0).any():
                    yield self._deliver(batch)
        self._reached = (epoch + 1, 0)

    def _make(
        self, draws: Iterator[Draw], substitutes: Substitutes
    ) -> Generator[Batch, None, None]:
        raise NotImplementedError

    def _reading(self, order: Array, starts: range) -> AbstractContextManager[None]:
        """A loader of images tells its source here which rows it will ask for."""
        return nullcontext()

    def _own_rows(self, order: Array, starts: range) -> Array:
        """The rows that this rank reads in a pass, in order."""
        if self._share()[1] == 1:
            return order[starts.start :]
        positions = [self._positions(start, len(order)) for start in starts]
        return order[np.concatenate(positions) % len(order)] if positions else order[:0]

    def _order(self, epoch: int) -> Array:
        if self.sampler is None:
            return (
                self._source.shuffled(self._rows, self.seed, _ORDER, epoch)
                if self.train
                else self._rows
            )
        if epoch in self._drawn:
            return self._drawn[epoch]
        order = draw_rows(self.sampler, epoch, self._rows, len(self.dataset))
        if self._source.windowed and isinstance(self.sampler, WeightedSampler):
            return self._source.shuffled(order, self.seed, _ORDER, epoch)
        return order

    def _share(self) -> tuple[int, int]:
        """This rank's number, and how many ranks the loader divides an epoch among."""
        is_sharded_already = hasattr(self.sampler, "num_replicas")
        return rank_and_world() if self.shard and not is_sharded_already else (0, 1)

    def _starts(self, size: int, position: int) -> range:
        """Where in the epoch's order each global batch, one batch for every rank, starts."""
        step = self.batch_size * self._share()[1]
        return range(position, size - step + 1 if self.drop_last else size, step)

    def _positions(self, start: int, size: int) -> Array:
        """This rank's part of a global batch, as positions in the epoch's order.

        In training, the last batch is padded, so that all ranks take the same number of steps.
        """
        rank, world = self._share()
        total = min(self.batch_size * world, size - start)
        each = -(-total // world)
        if self.train and self._source.windowed:  # Its order gives each rank its own shards.
            return start + np.arange(rank, each * world, world)
        end = (rank + 1) * each if self.train else min((rank + 1) * each, total)
        return start + np.arange(rank * each, end)

    def _draw(self, order: Array, epoch: int, start: int) -> Draw:
        positions = self._positions(start, len(order))
        rows = order[positions % len(order)]
        positions = positions * getattr(self.sampler, "num_replicas", 1)
        positions += getattr(self.sampler, "rank", 0)
        return Draw(rows, sample_keys(positions, self.seed, epoch))

    def _note(self, errors: list[ImageError]) -> None:
        for error in sorted(errors, key=str):
            if not (self.train or self.skip_errors):
                raise error
            self._failed_here.add(error.path)
            if error.path not in self.failures:
                self.failures[error.path] = error.reason
                warn(f"Skipping {error}")
        if errors and self.train:
            check_failures(len(self._failed_here), len(self._rows))

    def _deliver(self, batch: Batch) -> tuple[Any, ...]:
        is_filled = batch.rows >= 0
        rows = batch.rows[is_filled]

        def finish(images: Tensor) -> Tensor:
            images = images if is_filled.all() else images[torch.from_numpy(is_filled)]
            images = to_device(images, self.device)
            return self.transform(images) if self.transform else images

        has_views = isinstance(batch.images, list)
        images = list(map(finish, batch.images)) if has_views else finish(batch.images)
        pair = images, self._targets(rows)
        return (*pair, torch.from_numpy(rows)) if self.with_rows else pair

    def _targets(self, rows: Array) -> Any:
        return to_device(torch.from_numpy(self.dataset.labels[rows].astype(np.int64)), self.device)


def check_failures(failed: int, total: int) -> None:
    """Refuse to train on data of which too much is unreadable."""
    if failed > max(_HANDFUL, _MOST_FAILED_SHARE * total):
        raise InputError(
            f"At least {failed} of {total:,} images cannot be read, which is over"
            f" {_MOST_FAILED_SHARE:.0%}. `dctvision audit` lists them all."
        )
