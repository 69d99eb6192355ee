"""Turning Ctrl-C and SIGTERM into a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dctvision.base.console import notice
from dctvision.base.ranks import world_size
from dctvision.training.machine import sum_over_ranks


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0

    def is_here(self) -> bool:
        return self.signal != 0

    def is_anywhere(self) -> bool:
        """Whether any rank has been asked. All must call this together."""
        if world_size() > 1 and sum_over_ranks(torch.tensor(self.signal)):
            self.signal = self.signal or signal.SIGTERM
        return self.is_here()


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Hold signals back until the block ends. A second Ctrl-C is not held."""
    request = StopRequest()

    def note(number: int, _: object) -> None:
        if request.signal == number == signal.SIGINT and world_size() == 1:
            raise KeyboardInterrupt  # torchrun passes on a signal that ranks also get directly.
        request.signal = number

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {number: signal.signal(number, note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if request.signal:
        notice("Stopped and saved. To go on, run the same command with --resume.")
        raise (
            KeyboardInterrupt
            if request.signal == signal.SIGINT
            else SystemExit(128 + request.signal)
        )
