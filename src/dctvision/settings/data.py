"""How data is read."""

from typing import ClassVar

from dctvision.settings.base import Settings


class DataSettings(Settings):
    heading: ClassVar[str] = "Data"

    layout: str | None = None
    """What a folder's levels are: class/context, context/class, leaf for each image's own folder,
    or prefix for the start of its name."""
    label: str | None = None
    """The column that holds the labels, if it has none of the usual names."""
    context: str | None = None
    """The column to use as the context, or `none` to ignore contexts."""
    images: str | None = None
    """The folder that holds a manifest's images, if they cannot be found beside it."""
