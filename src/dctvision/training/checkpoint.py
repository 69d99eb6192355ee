"""Everything that a resumed run needs, in one file that is replaced atomically."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from dctvision.base.ranks import is_first_rank
from dctvision.training.divergence import check_finite
from dctvision.training.run import load_tensors, save_tensors
from dctvision.training.step import Stepper

_LEAST_SECONDS = 2.0
_LIKELY_COST = 0.05  # Seconds for a save, until one has been timed.
_STEP_PATIENCE, _EPOCH_PATIENCE = 200, 20  # Between saves, as multiples of what one takes.
_NOTES = ("step", "first_loss", "history", "best_epoch")
_TENSORS = ("best", "hits", "average", "sums")


@dataclass
class TrainingState:
    """How far a run has come. Batches and random numbers follow from `step` alone."""

    step: int = 0
    first_loss: float = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    """A record of each finished epoch."""
    best_epoch: int = 0
    """The epoch that scored highest on validation, and at the end, the one that was chosen."""
    best: dict[str, Tensor] = field(default_factory=dict)
    """That epoch's weights."""
    hits: dict[str, Tensor] = field(default_factory=dict)
    """Which validation images the `best` and the `last` weights got right."""
    average: dict[str, Tensor] = field(default_factory=dict)
    """The mean of the weights so far, for a method that asks for it."""
    sums: dict[str, Tensor] = field(default_factory=dict)
    """Of this epoch's losses and statistics."""


class Checkpoint:
    def __init__(self, file: Path, stepper: Stepper, failures: dict[str, str]) -> None:
        self._file, self._stepper, self._failures = file, stepper, failures
        self._saved_at, self._cost = time.monotonic(), _LIKELY_COST

    def load(self) -> TrainingState:
        if not self._file.exists():
            return TrainingState()
        flat, notes = load_tensors(self._file)
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in flat.items():
            part, _, name = key.partition("/")
            tensors[part][name] = tensor
        self._stepper.restore(tensors, notes["scaler"])
        self._failures.update(notes["failures"])
        device = next(self._stepper.model.parameters()).device
        for part in ("average", "sums"):
            tensors[part] = {name: value.to(device) for name, value in tensors[part].items()}
        saved = {name: notes[name] for name in _NOTES if name in notes}
        saved |= {part: tensors[part] for part in _TENSORS}
        return TrainingState(**saved)

    def save(self, state: TrainingState) -> None:
        if not is_first_rank():
            return
        started = time.monotonic()
        tensors, scaler = self._stepper.state()
        check_finite(tensors["model"])
        tensors |= {part: getattr(state, part) for part in _TENSORS}
        flat = {f"{part}/{name}": v for part, named in tensors.items() for name, v in named.items()}
        notes = {name: getattr(state, name) for name in _NOTES}
        save_tensors(self._file, flat, notes | {"scaler": scaler, "failures": self._failures})
        self._saved_at = time.monotonic()
        self._cost = self._saved_at - started

    def save_if_due(self, state: TrainingState, ends_epoch: bool) -> None:
        """Save as often as costs 0.5% of the time, or at the ends of epochs 5%."""
        patience = _EPOCH_PATIENCE if ends_epoch else _STEP_PATIENCE
        if time.monotonic() - self._saved_at > max(patience * self._cost, _LEAST_SECONDS):
            self.save(state)
