"""The C library's functions, for kernels to call on any system."""

import ctypes
import sys
from typing import Any

from llvmlite import binding
from numba import types

IS_WINDOWS = sys.platform == "win32"
C_LIBRARY = ctypes.CDLL("ucrtbase" if IS_WINDOWS else None)


def c_function(name: str, signature: Any, on_windows: str | None = None) -> Any:
    """Make a C function callable from kernels.

    It is registered under a fixed name of ours, so that cached code finds it in every new process.
    """
    function = C_LIBRARY[on_windows or name if IS_WINDOWS else name]
    binding.add_symbol(f"dctvision_{name}", ctypes.cast(function, ctypes.c_void_p).value)
    return types.ExternalFunction(f"dctvision_{name}", signature)
