"""The batches of a run's steps. Each follows from its step's number alone."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import torch

from dctvision.base.ranks import world_size
from dctvision.common.devices import to_device
from dctvision.data.dataset import Dataset
from dctvision.loading.batches import BaseLoader
from dctvision.loading.sampling import WeightedSampler
from dctvision.training.feeding import Feeder
from dctvision.training.methods.base import Method
from dctvision.training.schedule import Schedule
from dctvision.training.stages import Stage
from dctvision.training.step import TrainingBatch


class BatchStream:
    def __init__(
        self, feeder: Feeder, method: Method, unlabelled: Dataset | None, schedule: Schedule
    ) -> None:
        self._feeder, self._schedule = feeder, schedule
        self._data = method.data
        count, seed, weights = len(method.data), method.settings.seed, method.sample_weights()
        sampler = None if weights is None else WeightedSampler(weights, count, seed)
        self._sources = [(method.data, sampler)]
        if unlabelled is not None:
            sampler = WeightedSampler(np.ones(len(unlabelled)), count, seed + 1)
            self._sources.append((unlabelled, sampler))
        self._loaders: dict[Stage, list[BaseLoader]] = {}

    def starting_at(self, step: int, stage: Stage) -> Generator[TrainingBatch, None, None]:
        """This rank's batches from `step` to the end of its epoch, as `stage` shows them."""
        epoch, done = divmod(step, self._schedule.steps_per_epoch)
        if stage not in self._loaders:
            self._loaders = {stage: [self._loader(stage, *source) for source in self._sources]}
        with ExitStack() as stack:
            passes = []
            for loader in self._loaders[stage]:
                position = done * self._schedule.batch_size
                loader.load_state_dict({"epoch": epoch, "position": position})
                passes.append(stack.enter_context(closing(iter(loader))))
            for (images, labels, rows), *others in zip(*passes, strict=False):
                contexts = torch.from_numpy(self._data.contexts[rows.numpy()].astype(np.int64))
                contexts, rows = (
                    to_device(x, self._feeder.machine.device) for x in (contexts, rows)
                )
                yield TrainingBatch(images, labels, contexts, rows, *[each[0] for each in others])

    def _loader(self, stage: Stage, data: Dataset, sampler: WeightedSampler | None) -> BaseLoader:
        options: dict[str, Any] = {"train": True, "sampler": sampler}
        if stage.size:
            options |= {"size": stage.size, "strength": stage.strength}
        return self._feeder.inputs(data, self._schedule.batch_size // world_size(), **options)
