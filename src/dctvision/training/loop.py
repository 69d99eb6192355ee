"""The one training loop."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from dctvision.base.console import progress
from dctvision.base.ranks import rank_and_world, world_size
from dctvision.common.seeds import random_keys
from dctvision.data.dataset import Dataset
from dctvision.training.acceleration import compiling, plain_attention
from dctvision.training.batch_norms import batch_norms, check_batch_norms
from dctvision.training.batch_stream import BatchStream
from dctvision.training.checkpoint import Checkpoint, TrainingState
from dctvision.training.divergence import check_finite, check_loss
from dctvision.training.feeding import Feeder
from dctvision.training.interruption import StopRequest, stop_requests
from dctvision.training.machine import sum_over_ranks
from dctvision.training.methods.base import Method
from dctvision.training.pace import Forecast, Speedometer, describe_speed
from dctvision.training.schedule import Schedule
from dctvision.training.stages import stages_of
from dctvision.training.step import Stepper, TrainingBatch
from dctvision.training.validation import Validator

_AVERAGE_FROM = 0.25  # Of all steps.
OnEpoch = Callable[[dict[str, Any], int], None]
"""Takes an epoch's record, and the number of epochs."""


class TrainingLoop:
    """Trains `feeder.network`, from any checkpoint, and leaves it with the chosen weights."""

    def __init__(
        self,
        feeder: Feeder,
        method: Method,
        val: Dataset | None,
        unlabelled: Dataset | None,
        averages: bool,
        checkpoint: Path,
    ) -> None:
        settings, self._model = method.settings, feeder.network
        self._feeder, self._machine, self._settings = feeder, feeder.machine, settings
        self._used = [each for each in (method.data, val, unlabelled) if each is not None]
        stages = stages_of(settings, self._model)
        self._schedule = schedule = Schedule.of(settings, len(method.data), world_size(), stages)
        check_batch_norms(self._model, settings, schedule.batch_size // world_size())
        how = compiling(settings, self._machine, schedule)
        self._stepper = Stepper(self._model, method, settings, self._machine, how)
        self._checkpoint = Checkpoint(checkpoint, self._stepper, feeder.failures)
        self._state = self._checkpoint.load()
        self._batches = BatchStream(feeder, method, unlabelled, schedule)
        self._validator = Validator(feeder, val, schedule, self._state)
        self._average_from = self._start_of_average() if averages else None
        self._forecast = Forecast(schedule, self._state.step, settings.pretrained is True)

    def run(self, on_epoch: OnEpoch, forecasts: bool = False) -> TrainingState:
        state, schedule = self._state, self._schedule
        with stop_requests() as stop, progress("Training", schedule.steps, state.step) as advance:
            for epoch in range(len(state.history), schedule.epochs):
                speed = self._train(epoch, stop, advance, forecasts)
                if stop.is_anywhere() or (record := self._review(epoch, stop)) is None:
                    break
                state.history.append(record | speed.reading())
                on_epoch(state.history[-1], schedule.epochs)
                if epoch + 1 < schedule.epochs:
                    self._checkpoint.save_if_due(state, ends_epoch=True)
            self._checkpoint.save(state)
            stop.is_anywhere()  # No rank leaves before the first has saved.
        self._model.requires_grad_()
        self._keep_chosen_weights()
        return state

    def _train(
        self, epoch: int, stop: StopRequest, advance: Callable[..., None], forecasts: bool
    ) -> Speedometer:
        state, speed = self._state, Speedometer()
        with closing(self._steps(epoch, speed)) as steps:
            for batch in steps:
                self._step(batch)
                speed.count(self._schedule.batch_size)
                advance(1, describe_speed(**speed.reading()))
                if forecasts:
                    self._forecast.reach(state.step)
                if stop.is_anywhere():
                    break
                self._checkpoint.save_if_due(state, ends_epoch=False)
        return speed

    def _steps(self, epoch: int, speed: Speedometer) -> Generator[TrainingBatch, None, None]:
        """The epoch's remaining batches, with the model set up for the stage of each."""
        with plain_attention(self._model, self._machine):
            for stage, steps in self._schedule.spans(
                self._state.step, self._schedule.end_of(epoch)
            ):
                self._stepper.enter(stage)
                with closing(self._batches.starting_at(steps.start, stage)) as batches:
                    for _ in steps:
                        with speed.waiting():
                            batch = next(batches)
                        yield batch

    def _step(self, batch: TrainingBatch) -> None:
        state, rank = self._state, rank_and_world()[0]
        # Dropout, mixing and dropped patches follow from the step, so no state need be saved.
        self._machine.seed(int(random_keys(np.array(state.step), self._settings.seed, rank)))
        figures = self._stepper.step(batch, self._schedule.rate(state.step))
        if state.step == 0:
            state.first_loss = float(sum_over_ranks(figures["loss"].clone())) / world_size()
        if self._machine.dtype == torch.float16:  # A step that overflows is skipped, not fatal.
            figures = {name: value.nan_to_num(0, 0, 0) for name, value in figures.items()}
        state.step += 1
        state.sums = {name: state.sums.get(name, 0) + value for name, value in figures.items()}
        self._update_average()

    def _start_of_average(self) -> int:
        """Batch norm's statistics of small pictures must not be mixed with those of whole ones."""
        *cheap, _ = self._schedule.stages
        share = cheap[-1].until if cheap and batch_norms(self._model) else _AVERAGE_FROM
        return int(share * self._schedule.steps)

    def _update_average(self) -> None:
        """The mean of every step's weights, from `_average_from` on."""
        if self._average_from is not None and (count := self._state.step - self._average_from) > 0:
            average, weights = self._state.average, self._model.state_dict()
            moving = [name for name in average if weights[name].is_floating_point()]
            average |= {name: weights[name].clone() for name in weights.keys() - moving}
            if moving:
                torch._foreach_lerp_(
                    [average[n] for n in moving], [weights[n] for n in moving], 1 / count
                )

    def _weights(self) -> Mapping[str, Tensor]:
        return self._state.average or self._model.state_dict()

    def _review(self, epoch: int, stop: StopRequest) -> dict[str, Any] | None:
        """Check and validate the weights, and return the epoch's record, or None if cut short."""
        state, weights = self._state, self._weights()
        if world_size() > 1:  # Batch norms drift apart between steps.
            for name, _ in self._model.named_buffers():
                if name in weights:
                    distributed.broadcast(weights[name], 0)
        check_finite(weights)
        sums = {name: sum_over_ranks(value.clone()) for name, value in sorted(state.sums.items())}
        check_finite(sums, "the loss is")
        is_candidate = self._average_from is None or bool(state.average)
        scores = self._validator.review(epoch, weights, stop) if is_candidate else {}
        if scores is None:
            return None
        self._feeder.check_readable(*self._used)
        steps = (state.step - epoch * self._schedule.steps_per_epoch) * world_size()
        state.sums = {}
        means = {name: float(value) / steps for name, value in sums.items()}
        return {"epoch": epoch + 1, "step": state.step, **means, **scores}

    def _keep_chosen_weights(self) -> None:
        state = self._state
        if not self._validator.prefers_earlier(self._weights()):
            state.best_epoch, state.best = len(state.history), dict(self._weights())
        self._model.load_state_dict(state.best)
        loss = state.history[state.best_epoch - 1]["loss"]
        check_loss(loss, state.first_loss, len(self._used[0].classes))
        if self._validator.is_absent:  # Then nothing has tried the weights since the last step.
            with closing(self._batches.starting_at(0, self._schedule.stages[-1])) as batches:
                images = next(batches).images[: self._settings.micro_batch]
            with torch.no_grad(), self._machine.autocast():
                check_finite({"logits": self._model.eval()(images)}, "the model's outputs are")
