"""Choosing what reads a list of locations."""

from dctvision.sources.paths import Paths
from dctvision.sources.source import Source


def open_source(paths: Paths) -> Source:
    """What reads these rows' bytes. Asking again for the same `paths` costs nothing."""
    return Source(paths)
