"""How many steps a run has, how each is divided, and its learning rate."""

import math
from dataclasses import dataclass

from dctvision.base.errors import InputError
from dctvision.settings.training import TrainSettings


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    """Over all ranks. The last, partial batch of an epoch is left out."""
    micro_batch: int
    micro_steps: int
    """Forward passes on each rank for one step."""
    steps_per_epoch: int
    steps: int
    warmup_steps: int

    @staticmethod
    def of(settings: TrainSettings, images: int, ranks: int) -> "Schedule":
        assert settings.batch_size and settings.epochs
        if settings.batch_size % ranks:
            raise InputError(
                f"--batch-size {settings.batch_size} does not divide among {ranks} ranks."
            )
        each = min(settings.batch_size, images) // ranks
        if each == 0:
            raise InputError(f"{images} training images are too few for {ranks} ranks.")
        micro = next(
            n for n in range(min(settings.micro_batch or each, each), 0, -1) if each % n == 0
        )
        per_epoch = images // (each * ranks)
        steps = min(settings.epochs * per_epoch, settings.max_steps or 2**62)
        warmup = round(settings.warmup if settings.warmup >= 1 else settings.warmup * steps)
        return Schedule(each * ranks, micro, each // micro, per_epoch, steps, warmup)

    @property
    def epochs(self) -> int:
        return -(-self.steps // self.steps_per_epoch)

    def end_of(self, epoch: int) -> int:
        return min((epoch + 1) * self.steps_per_epoch, self.steps)

    def rate(self, step: int) -> float:
        """As a share of the peak: a linear rise, then half a cosine."""
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        done = (step - self.warmup_steps) / (self.steps - self.warmup_steps)
        return (1 + math.cos(math.pi * done)) / 2
