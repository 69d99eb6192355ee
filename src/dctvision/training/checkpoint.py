"""Everything that a resumed run needs, in one file that is replaced atomically."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.base.ranks import is_first_rank
from dctvision.training.run import load_tensors, save_tensors
from dctvision.training.step import Stepper

_LEAST_SECONDS = 2.0
_STEP_PATIENCE, _EPOCH_PATIENCE = 200, 20  # Between saves, as multiples of what one takes.


@dataclass
class Progress:
    """How far a run has come. Batches and random numbers follow from `step` alone."""

    step: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    """An entry for each finished epoch."""
    best_epoch: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)
    average: dict[str, Tensor] = field(default_factory=dict)
    sums: dict[str, Tensor] = field(default_factory=dict)
    """Of this epoch's losses and statistics."""


class Checkpoint:
    def __init__(self, file: Path, stepper: Stepper, failures: dict[str, str]) -> None:
        self._file, self._stepper, self._failures = file, stepper, failures
        self._saved_at, self._cost = time.monotonic(), 0.0

    def load(self) -> Progress:
        if not self._file.exists():
            return Progress()
        flat, notes = load_tensors(self._file)
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in flat.items():
            part, _, name = key.partition("/")
            tensors[part][name] = tensor
        self._stepper.restore(tensors, notes["scaler"])
        self._failures.update(notes["failures"])
        device = next(self._stepper.model.parameters()).device
        average, sums = (
            {k: v.to(device) for k, v in tensors[p].items()} for p in ("average", "sums")
        )
        return Progress(
            notes["step"], notes["history"], notes["best_epoch"], tensors["best"], average, sums
        )

    def save(self, progress: Progress) -> None:
        if not is_first_rank():
            return
        started = time.monotonic()
        tensors, scaler = self._stepper.state()
        check_finite(tensors["model"])
        tensors |= {"best": progress.best, "average": progress.average, "sums": progress.sums}
        flat = {f"{part}/{name}": v for part, named in tensors.items() for name, v in named.items()}
        notes = {
            "step": progress.step,
            "history": progress.history,
            "best_epoch": progress.best_epoch,
        }
        save_tensors(self._file, flat, notes | {"scaler": scaler, "failures": self._failures})
        self._saved_at = time.monotonic()
        self._cost = self._saved_at - started

    def save_if_due(self, progress: Progress, ends_epoch: bool) -> None:
        """Save as often as costs 0.5% of the time, or at the ends of epochs 5%."""
        patience = _EPOCH_PATIENCE if ends_epoch else _STEP_PATIENCE
        if time.monotonic() - self._saved_at > max(patience * self._cost, _LEAST_SECONDS):
            self.save(progress)


def check_finite(weights: dict[str, Tensor]) -> None:
    if not torch.stack([value.isfinite().all() for value in weights.values()]).all():
        raise InputError("Training has diverged: some weights are not finite. Lower --lr.")
