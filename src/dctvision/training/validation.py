"""Scoring a run's weights as it goes, and remembering the best of them."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from dctvision.data.dataset import Dataset
from dctvision.training.checkpoint import TrainingState
from dctvision.training.feeding import Feeder
from dctvision.training.inference import Outputs, infer
from dctvision.training.interruption import StopRequest
from dctvision.training.schedule import Schedule
from dctvision.training.selection import is_better_beyond_chance

_MERIT = "val_mean_group_accuracy"
_TRAINING_PER_IMAGE = 7  # To score an image is a third of training on it, so this makes it 5%.


class Validator:
    """Keeps the best epoch so far in `state`, with which images it and the latest got right."""

    def __init__(
        self, feeder: Feeder, val: Dataset | None, schedule: Schedule, state: TrainingState
    ) -> None:
        self._feeder, self._schedule, self._state = feeder, schedule, state
        self._loader = None if val is None else feeder.inputs(val)
        self.is_absent = val is None

    def review(
        self, epoch: int, weights: Mapping[str, Tensor], stop: StopRequest
    ) -> dict[str, float] | None:
        """The scores at the end of `epoch`, if any are due. None if it was cut short."""
        if not self._is_due():
            return {}
        state, outputs = self._state, self._outputs(weights, stop.is_here)
        if stop.is_anywhere():
            return None
        scores = outputs.score()
        figures = {"val_accuracy": scores["accuracy"], _MERIT: scores["mean_group_accuracy"]}
        state.hits["last"] = _hits(outputs)
        if all(figures[_MERIT] >= record.get(_MERIT, 0) for record in state.history):
            state.best_epoch, state.hits["best"] = epoch + 1, state.hits["last"]
            state.best = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        return figures

    def prefers_earlier(self, last_weights: Mapping[str, Tensor]) -> bool:
        """Whether the best epoch beats the last beyond chance."""
        state = self._state
        if self._loader is None or state.best_epoch == len(state.history):
            return False
        for name, weights in (("best", state.best), ("last", last_weights)):
            if name not in state.hits:  # The checkpoints of 0.1.0 have none.
                state.hits[name] = _hits(self._outputs(weights))
        looks = sum(_MERIT in record for record in state.history[:-1])
        best, last = state.hits["best"].numpy(), state.hits["last"].numpy()
        return is_better_beyond_chance(best, last, self._loader.dataset.groups, looks)

    def _is_due(self) -> bool:
        """After cheap epochs, wait until the training since the last look has paid for one."""
        if self._loader is None:
            return False
        schedule, step = self._schedule, self._state.step
        looked = max((r["step"] for r in self._state.history if _MERIT in r), default=0)
        is_whole = next(schedule.spans(step - 1, step))[0] is schedule.stages[-1]
        price = _TRAINING_PER_IMAGE * len(self._loader.dataset)
        return is_whole or schedule.cost(looked, step) >= price

    def _outputs(
        self, weights: Mapping[str, Tensor], give_up: Callable[[], bool] = lambda: False
    ) -> Outputs:
        assert self._loader is not None
        model = self._feeder.network
        own = {name: value.clone() for name, value in model.state_dict().items()}
        model.load_state_dict(weights)
        outputs = infer(model, self._loader, self._feeder.machine, give_up=give_up)
        model.load_state_dict(own)
        return outputs


def _hits(outputs: Outputs) -> Tensor:
    hits = np.where(outputs.predicted < 0, -1, outputs.predicted == outputs.data.labels)
    return torch.from_numpy(hits.astype(np.int8))
