"""What splitting did to the data, for the console and the report."""

from typing import TypedDict

TRAIN, VAL, TEST, UNUSED = 0, 1, 2, -1


class SplitSummary(TypedDict):
    kept_together: list[str]
    """The columns whose values each stay on one side."""
    left_out: dict[str, int]
    """How many images of the supplied `train` and `val` splits were left out as leaks."""
    notes: list[str]
    """Whatever a reader of the scores should know about the split, in whole sentences."""


def empty_summary() -> SplitSummary:
    return {"kept_together": [], "left_out": {"train": 0, "val": 0}, "notes": []}


def some_classes(names: list[str]) -> str:
    """Begin a sentence about these classes, up to and including "has" or "have"."""
    if len(names) == 1:
        return f"The class {names[0]!r} has"
    return f"{len(names):,} classes, such as {names[0]!r}, have"
