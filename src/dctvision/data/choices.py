"""What the caller says about how data should be read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dctvision.base.errors import InputError

NONE = "none"


@dataclass(frozen=True)
class Choices:
    """The arguments of `Dataset`."""

    layout: str | None = None
    label: str | None = None
    context: str | None = None
    images: str | None = None
    split: str | None = None
    classes: Sequence[str] = ()

    def column(self, role: str) -> str | None:
        """The column that was named as the `label` or the `context`."""
        name: str | None = getattr(self, role)
        return None if name == NONE else name

    def ignores(self, role: str) -> bool:
        return self.layout == NONE or (role != "split" and getattr(self, role) == NONE)

    def beyond(self, earlier: "Choices") -> "Choices":
        """These choices, without those that the data was already read with in `earlier`."""
        same = [o for o in ("layout", "label", "images") if getattr(self, o) == getattr(earlier, o)]
        return replace(self, **dict.fromkeys(same))  # type: ignore[arg-type]

    def check_layout(self, what: str, roles: Collection[str]) -> None:
        """Refuse a layout for a manifest, unless its columns have the roles that it names.

        A recipe may set a layout, and must still work on a manifest of the same data.
        """
        levels = set((self.layout or "").lower().split("/"))
        has_contexts = "context" in roles or self.ignores("context")
        if not (
            "class" in levels and "label" in roles and (has_contexts or "context" not in levels)
        ):
            self.refuse(what, "layout")

    def refuse(self, what: str, *options: str) -> None:
        """Refuse those of these options that were given, as they cannot act on `what`."""
        purposes = {
            "layout": "describes folders",
            "label": "names a manifest's column",
            "context": "names a manifest's column",
            "images": "says where a manifest's images are",
        }
        for option in options:
            value = getattr(self, option)
            if value not in (None, NONE) and (option, value) != ("context", "context"):
                raise InputError(f"--{option} {purposes[option]}, and {what}.")
