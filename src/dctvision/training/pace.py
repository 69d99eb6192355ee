"""How fast training goes, and how long it will take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from dctvision.base.console import notice
from dctvision.training.schedule import Schedule

_WARM_UP_STEPS, _SAMPLE_SECONDS = 3, 3.0  # The first steps compile, and fill caches.
_MINUTE, _HOUR = 60, 3600


def describe_speed(images_per_second: float, waiting: float) -> str:
    return f"{images_per_second:,.0f} images/s, {waiting:.0%} waiting for data"


class Speedometer:
    """Of one epoch's steps."""

    def __init__(self) -> None:
        self._started, self._images = time.perf_counter(), 0
        self._seconds, self._waited = 1e-9, 0.0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._waited += time.perf_counter() - started

    def count(self, images: int) -> None:
        self._images += images
        self._seconds = time.perf_counter() - self._started

    def reading(self) -> dict[str, float]:
        seconds = self._seconds
        return {"images_per_second": self._images / seconds, "waiting": self._waited / seconds}


class Forecast:
    """Says once, a few seconds in, how long the remaining steps will take."""

    def __init__(self, schedule: Schedule, step: int, could_freeze: bool) -> None:
        self._schedule, self._could_freeze = schedule, could_freeze
        self._first, self._started, self._is_said = step + _WARM_UP_STEPS, 0.0, False

    def reach(self, step: int) -> None:
        """Note that `step` steps are done."""
        if step <= self._first:
            self._started = time.perf_counter()
        elif not self._is_said and (spent := time.perf_counter() - self._started) > _SAMPLE_SECONDS:
            cost, self._is_said = self._schedule.cost, True
            self._say(spent * cost(step, self._schedule.steps) / cost(self._first, step))

    def _say(self, seconds: float) -> None:
        if seconds >= _MINUTE:
            notice(f"Training will take about {_in_words(seconds)}.")
        if seconds >= 1.5 * _HOUR and self._could_freeze:
            notice("--freeze would be far quicker: it trains the head alone, after a single pass.")


def _in_words(seconds: float) -> str:
    for unit, name in ((24 * _HOUR, "days"), (_HOUR, "hours"), (_MINUTE, "minutes")):
        if seconds >= 1.5 * unit:
            return f"{seconds / unit:.0f} {name}"
    return "a minute"
