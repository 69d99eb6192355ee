"""Headings in `--help`. An option stands under the `heading` of the class that defines it."""

import inspect
from collections.abc import Iterator

from cyclopts import Group, Parameter

from dctvision.settings.base import Settings

_ORDER = ("Data", "Comparison", "Model", "Training", "Method", "Splitting")  # Others follow.


def add_headings() -> None:
    """Call this once, after the commands have been imported along with their settings."""
    groups: dict[str, Group] = {}
    for settings in set(_descendants(Settings)):
        for name, field in settings.model_fields.items():
            owner = next(each for each in settings.__mro__ if name in inspect.get_annotations(each))
            if heading := vars(owner).get("heading"):
                place = _ORDER.index(heading) if heading in _ORDER else len(_ORDER)
                group = groups.setdefault(heading, Group(heading, sort_key=(place, heading)))
                field.metadata = [*field.metadata, Parameter(group=group)]


def _descendants(parent: type[Settings]) -> Iterator[type[Settings]]:
    for child in parent.__subclasses__():
        yield child
        yield from _descendants(child)
