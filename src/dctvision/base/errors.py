"""Errors that are the input's fault. The command line prints them as one line."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 20


class InputError(ValueError):
    """Data or a setting cannot be used. The message says why, and what to do."""


class ImageError(InputError):
    """One image cannot be read. Its `path` names the image, and its `reason` says why."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among those known."""
    choices = list(known)
    if len(choices) > _MOST_LISTED:
        choices = difflib.get_close_matches(str(name), choices, _MOST_LISTED // 4, cutoff=0.3)
    advice = f" Choices include: {', '.join(choices)}." if choices else ""
    return InputError(f"There is no {kind} called {name!r}.{advice}")
