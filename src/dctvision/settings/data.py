"""How data is read."""

from dctvision.settings.base import Settings


class DataSettings(Settings):
    layout: str | None = None
    """What a folder's levels are: class/context or context/class."""
    context: str | None = None
    """The manifest's column to use as the context, or `none` to ignore contexts."""
