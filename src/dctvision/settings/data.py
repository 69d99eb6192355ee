"""How data is read."""

from typing import ClassVar

from dctvision.settings.base import Settings


class DataSettings(Settings):
    heading: ClassVar[str] = "Data"

    layout: str | None = None
    """How folders name the classes: class/context, context/class, leaf (each image's own folder
    is its class) or prefix (each file's name starts with its class)."""
    label: str | None = None
    """The column that holds the labels, if it has none of the usual names."""
    context: str | None = None
    """The column that holds each image's context, such as its site, or `none` to ignore
    contexts."""
    images: str | None = None
    """The folder that holds a manifest's images, if they cannot be found beside it."""
