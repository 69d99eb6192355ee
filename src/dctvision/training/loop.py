"""The one training loop."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from dctvision.base.console import progress as progress_bar
from dctvision.base.ranks import rank_and_world, world_size
from dctvision.common.devices import to_device
from dctvision.common.seeds import random_keys
from dctvision.data.dataset import Dataset
from dctvision.loading.sampling import WeightedSampler
from dctvision.training.checkpoint import Checkpoint, Progress, check_finite
from dctvision.training.feeding import Feeder
from dctvision.training.inference import infer
from dctvision.training.interruption import StopRequest, stop_requests
from dctvision.training.machine import merge_over_ranks, sum_over_ranks
from dctvision.training.methods.base import Method
from dctvision.training.schedule import Schedule
from dctvision.training.step import MicroBatch, Stepper

SELECTION_RULE = "highest mean validation accuracy over groups; the later epoch on a tie"
_AVERAGE_FROM = 0.25  # Of all steps.
OnEpoch = Callable[[dict[str, Any], int], None]


def describe_speed(images_per_second: float, waiting: float) -> str:
    return f"{images_per_second:,.0f} images/s, {waiting:.0%} waiting for data"


class TrainingLoop:
    """Trains `feeder.network`, from its checkpoint if there is one, and leaves the best weights."""

    def __init__(
        self,
        feeder: Feeder,
        method: Method,
        val: Dataset | None,
        unlabelled: Dataset | None,
        averages: bool,
        checkpoint: Path,
    ) -> None:
        self._feeder, self._machine, self._settings = feeder, feeder.machine, feeder.settings
        self._data, self._averages, seed = method.data, averages, feeder.settings.seed
        self._schedule = Schedule.of(self._settings, len(self._data), world_size())
        size, weights = self._schedule.micro_batch, method.sample_weights()
        sampler = None if weights is None else WeightedSampler(weights, len(self._data), seed)
        self._model = feeder.network
        self._stepper = Stepper(self._model, method, self._settings, self._machine)
        self._checkpoint = Checkpoint(checkpoint, self._stepper, feeder.failures)
        self._progress = self._checkpoint.load()
        self._loaders = [feeder.inputs(self._data, size, train=True, sampler=sampler)]
        if unlabelled is not None:
            sampler = WeightedSampler(np.ones(len(unlabelled)), len(self._data), seed + 1)
            self._loaders.append(feeder.inputs(unlabelled, size, train=True, sampler=sampler))
        self._val = None if val is None else feeder.inputs(val)
        self._images, self._seconds, self._waited = 0, 0.0, 0.0

    def run(self, on_epoch: OnEpoch) -> Progress:
        progress, schedule = self._progress, self._schedule
        with (
            stop_requests() as stop,
            progress_bar("Training", schedule.steps, progress.step) as advance,
        ):
            for epoch in range(len(progress.history), schedule.epochs):
                self._train(epoch, stop, advance)
                if stop.is_anywhere() or (entry := self._review(epoch, stop)) is None:
                    break
                on_epoch(entry, schedule.epochs)
                if epoch + 1 < schedule.epochs:
                    self._checkpoint.save_if_due(progress, ends_epoch=True)
            self._checkpoint.save(progress)
            stop.is_anywhere()  # No rank leaves before the first has saved.
        self._model.load_state_dict(progress.best)
        return progress

    def _train(self, epoch: int, stop: StopRequest, advance: Callable[..., None]) -> None:
        progress, schedule, rank = self._progress, self._schedule, rank_and_world()[0]
        self._images, self._seconds, self._waited, started = 0, 1e-9, 0.0, time.perf_counter()
        steps = range(progress.step, schedule.end_of(epoch))
        seeds = random_keys(np.array(steps), self._settings.seed, rank).tolist()
        with closing(self._batches(epoch)) as batches:
            for step, seed in zip(steps, seeds, strict=True):
                self._machine.seed(seed)  # For dropout and mixing, so that no state need be saved.
                count = schedule.micro_steps
                figures = self._stepper.step(islice(batches, count), count, schedule.rate(step))
                progress.step += 1
                progress.sums = {k: progress.sums.get(k, 0) + v for k, v in figures.items()}
                self._update_average()
                self._images += schedule.batch_size
                self._seconds = time.perf_counter() - started
                speed, waiting = self._images / self._seconds, self._waited / self._seconds
                advance(1, describe_speed(speed, waiting))
                if stop.is_anywhere():
                    break
                self._checkpoint.save_if_due(progress, ends_epoch=False)

    def _batches(self, epoch: int) -> Generator[MicroBatch, None, None]:
        done = self._progress.step - epoch * self._schedule.steps_per_epoch
        with ExitStack() as stack:
            passes: list[Iterator[tuple[Tensor, ...]]] = []
            for loader in self._loaders:
                loader.load_state_dict(
                    {"epoch": epoch, "position": done * self._schedule.batch_size}
                )
                passes.append(stack.enter_context(closing(iter(loader))))
            while True:
                started = time.perf_counter()
                (images, labels, rows), *unlabelled = map(next, passes)
                self._waited += time.perf_counter() - started
                contexts = torch.from_numpy(self._data.contexts[rows.numpy()].astype(np.int64))
                contexts = to_device(contexts, self._machine.device)
                yield MicroBatch(images, labels, contexts, unlabelled[0][0] if unlabelled else None)

    def _update_average(self) -> None:
        """The mean of every step's weights, after the first quarter of training."""
        count = self._progress.step - int(_AVERAGE_FROM * self._schedule.steps)
        if self._averages and count > 0:
            for name, value in self._model.state_dict().items():
                if count == 1 or not value.is_floating_point():
                    self._progress.average[name] = value.clone()
                else:
                    self._progress.average[name].lerp_(value, 1 / count)

    def _review(self, epoch: int, stop: StopRequest) -> dict[str, Any] | None:
        """Validate, keep the weights if they are the best, and record the epoch."""
        progress = self._progress
        weights = progress.average or self._model.state_dict()
        if world_size() > 1:  # Batch norms drift apart between steps.
            for name, _ in self._model.named_buffers():
                if name in weights:
                    distributed.broadcast(weights[name], 0)
        check_finite(weights)
        scores = self._validate(stop)
        if scores is None:
            return None
        steps = (progress.step - epoch * self._schedule.steps_per_epoch) * world_size()
        entry = {
            name: float(sum_over_ranks(v)) / steps for name, v in sorted(progress.sums.items())
        }
        entry = {"epoch": epoch + 1, "step": progress.step, **entry, **scores}
        entry |= {
            "images_per_second": self._images / self._seconds,
            "waiting": self._waited / self._seconds,
        }
        progress.history.append(entry)
        progress.sums, key = {}, "val_mean_group_accuracy"
        if entry.get(key, 0) >= progress.history[progress.best_epoch - 1].get(key, 0):
            progress.best_epoch = epoch + 1
            progress.best = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        merge_over_ranks(self._feeder.failures)
        return entry

    def _validate(self, stop: StopRequest) -> dict[str, float] | None:
        """None if it was cut short. With averaging, only averaged weights are candidates."""
        average = self._progress.average
        if self._val is None or (self._averages and not average):
            return {}
        current = {k: v.clone() for k, v in self._model.state_dict().items()} if average else {}
        self._model.load_state_dict(average, strict=False)
        outputs = infer(self._model, self._val, self._machine, give_up=stop.is_here)
        self._model.load_state_dict(current, strict=False)
        if stop.is_anywhere():
            return None
        scores = outputs.score()
        return {f"val_{key}": scores[key] for key in ("accuracy", "mean_group_accuracy")}
