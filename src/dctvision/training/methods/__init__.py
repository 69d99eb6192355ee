"""Ways to train that lean less on context."""

from dctvision.base.errors import unknown
from dctvision.training.methods import causal, coral, dfr, groups  # noqa: F401
from dctvision.training.methods.base import METHODS, Method

_AVERAGE = "average"


def find_method(name: str) -> tuple[type[Method], bool]:
    """The method in a name such as `balanced+average`, and whether weights are averaged."""
    base, _, extra = (f"erm+{name}" if name == _AVERAGE else name).partition("+")
    if base not in METHODS or extra not in ("", _AVERAGE):
        raise unknown("method", name, [*METHODS, f"METHOD+{_AVERAGE}"])
    return METHODS[base], bool(extra)
