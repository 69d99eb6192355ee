"""How many steps a run has, the stage that each belongs to, and its learning rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from dctvision.base.errors import InputError
from dctvision.settings.training import TrainSettings
from dctvision.training.stages import Stage

_BATCH_SIZE = 16  # Of progressive fine-tuning, on the usual amount of data.
_USUAL_IMAGES = (800, 4000)
# A batch doubles, up to a limit, while a run has more than so many steps. 20,000 steps of 512 are
# what Kolesnikov et al. (2020) give their largest tasks.
_GROWTH = ((2_000, 32), (20_000, 512))
_PER_RANK = (4, 64)  # Enough for batch norm, and few enough for a small GPU's memory.


def with_length(
    settings: TrainSettings, images: int, ranks: int, usual_epochs: int
) -> TrainSettings:
    """Fill in the epochs and the batch size, where they are left to the size of the data.

    Few images need more epochs to make enough steps, and many need fewer.
    """
    few, many = _USUAL_IMAGES
    factor = min(math.sqrt(few / images), 2) if images < few else min((many / images) ** 0.15, 1)
    epochs, batch_size = max(round(usual_epochs * factor), 1), _BATCH_SIZE
    for most_steps, limit in _GROWTH:
        while epochs * images / batch_size > most_steps and batch_size < limit:
            batch_size *= 2
    each = min(max(-(-batch_size // ranks), _PER_RANK[0]), _PER_RANK[1])
    return settings.filled(epochs=epochs, batch_size=each * ranks)


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    """Over all ranks. The last, partial batch of an epoch is left out."""
    steps_per_epoch: int
    steps: int
    warmup_steps: int
    falls_straight: bool
    """Whether the rate falls in a line, which leaves more of it to the last stage than a cosine."""
    stages: tuple[Stage, ...]

    @staticmethod
    def of(
        settings: TrainSettings, images: int, ranks: int, stages: tuple[Stage, ...] = (Stage(),)
    ) -> "Schedule":
        assert settings.batch_size and settings.epochs
        if settings.batch_size % ranks:
            raise InputError(
                f"--batch-size {settings.batch_size} does not divide among {ranks} ranks."
            )
        batch_size = min(settings.batch_size, images) // ranks * ranks
        if batch_size == 0:
            raise InputError(f"{images} training images are too few for {ranks} ranks.")
        per_epoch = images // batch_size
        steps = min(settings.epochs * per_epoch, settings.max_steps or 2**62)
        warmup = round(settings.warmup if settings.warmup >= 1 else settings.warmup * steps)
        return Schedule(batch_size, per_epoch, steps, warmup, settings.is_progressive, stages)

    @property
    def epochs(self) -> int:
        return -(-self.steps // self.steps_per_epoch)

    def end_of(self, epoch: int) -> int:
        return min((epoch + 1) * self.steps_per_epoch, self.steps)

    def spans(self, start: int, end: int) -> Iterator[tuple[Stage, range]]:
        """The steps from `start` up to `end`, by stage. A run's last step is of its last stage."""
        for stage in self.stages:
            if steps := range(start, min(int(stage.until * self.steps), end)):
                yield stage, steps
                start = steps.stop

    def cost(self, start: int, end: int) -> float:
        """The work of those steps, counted in whole pictures."""
        return self.batch_size * sum(s.cost * len(steps) for s, steps in self.spans(start, end))

    def rate(self, step: int) -> float:
        """As a share of the peak: a linear rise, then a line or half a cosine down to zero."""
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        done = (step - self.warmup_steps) / (self.steps - self.warmup_steps)
        return 1 - done if self.falls_straight else (1 + math.cos(math.pi * done)) / 2
