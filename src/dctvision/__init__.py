"""Train image classifiers straight from JPEG coefficients, and test them across contexts."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so that `--help` does not wait for PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
