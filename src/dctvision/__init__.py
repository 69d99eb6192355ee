"""Train image classifiers straight from JPEG coefficients, and test them across contexts."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dctvision.base.errors import ImageError as ImageError

# Names are imported on first use, so that `dctvision --help` does not wait for PyTorch.
_EXPORTS = {
    "base.errors": ["ImageError", "InputError"],
    "data.dataset": ["Dataset"],
    "data.loader": ["Loader"],
    "data.worker": ["load_image"],
    "dct.pixels": ["from_rgb", "to_rgb"],
    "jpeg.reader": ["Jpeg", "read_jpeg"],
    "transforms.crop": ["Crop"],
    "transforms.policy": ["Policy"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dctvision' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dctvision.{_HOMES[name]}"), name)
