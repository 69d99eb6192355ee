"""Notices and progress bars. Both go to stderr, so that stdout holds only results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dctvision.base.ranks import is_first_rank

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.5  # Work that ends sooner shows no bar.
_LOG_SECONDS = 10.0  # Without a terminal, progress is a plain line this often.


def printable(text: str) -> str:
    """Escape control characters, so that a file name cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as `1 image` or `2,000 images`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(message: str) -> None:
    """Print a line from whichever rank has something to say."""
    print(printable(message), file=sys.stderr, flush=True)


def notice(message: str) -> None:
    """Print a line once per job."""
    if is_first_rank():
        warn(message)


@contextmanager
def progress(title: str, total: int | None = None, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(count=1, detail="")`, which reports work done."""
    bar: Progress | None = None
    terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if terminal else _LOG_SECONDS / 5)

    def advance(count: int = 1, detail: str = "") -> None:
        nonlocal bar, done, due
        done += count
        if time.monotonic() < due or not is_first_rank():
            return
        due = time.monotonic() + (0.1 if terminal else _LOG_SECONDS)
        if terminal:
            bar = bar or _start_bar(title, total)
            bar.update(bar.task_ids[0], completed=done, detail=detail, refresh=True)
        else:
            warn(f"{title}: {done:,}{f' of {total:,}' if total else ''}  {detail}".rstrip())

    try:
        yield advance
    finally:
        if bar:
            bar.stop()


def _start_bar(title: str, total: int | None) -> "Progress":
    from rich import progress as columns
    from rich.console import Console

    bar = columns.Progress(
        columns.TextColumn("{task.description}", markup=False),
        columns.BarColumn(bar_width=20),
        columns.MofNCompleteColumn(),
        columns.TimeRemainingColumn(),
        columns.TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(title, total=total, detail="")
    bar.start()
    return bar
