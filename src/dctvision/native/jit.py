"""Compiling kernels, once per installation.

A kernel is a function that Numba compiles to machine code. A `@kernel` is called only from other
kernels. An `@exported` kernel is called from Python, has a fixed signature, and is kept in the
user's cache together with every kernel that it calls.
"""

import functools
import shutil
import sys
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from numba.core.caching import UserProvidedCacheLocator
from numba.core.codegen import get_host_cpu_features

from dctvision.base.cache import cache_folder
from dctvision.base.console import notice

Record = Any  # One element of a structured array; kernels read its fields as attributes.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Wrap an argument in this, or Numba compiles the kernel again for each narrow type or constant."""
READ_ONLY_BYTES = numba.types.Array(numba.types.uint8, 1, "C", readonly=True)
_Function = TypeVar("_Function", bound=Callable[..., Any])

# `_nrt=False` turns reference counting off, which nearly halves the time to decode a file. It is
# not public API: this is its only use, and tests/test_native.py checks that it still works.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
_KERNEL_SOURCES = (
    "common/seeds.py",
    "native/*.py",
    "jpeg/*.py",
    "dct/*.py",
    "transforms/**/*.py",
    "loading/fused.py",
)


def cpu_features() -> str:
    """The LLVM features that kernels are compiled for."""
    chosen = numba.config.CPU_FEATURES
    if chosen is not None or numba.config.CPU_NAME:
        return chosen or ""
    return str(get_host_cpu_features())


def kernel(function: _Function) -> _Function:
    """Compile a function for use by other kernels."""
    return cast(_Function, numba.njit(**_INTERNAL)(function))


def small_kernel(function: _Function) -> _Function:
    """Like `kernel`, but always inlined, for the helpers of inner loops."""
    return cast(_Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def macro(function: _Function) -> _Function:
    """Like `kernel`, but pasted into its caller's code. Only a macro can return an array."""
    return cast(_Function, numba.njit(inline="always", **_INTERNAL)(function))


class _CacheLocator(UserProvidedCacheLocator):
    """Ignores a source file's path and age, so that installations of one version share kernels."""

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self._cache_path = numba.config.CACHE_DIR

    def get_source_stamp(self) -> int:
        return 0  # The folder's name already depends on every source.


class Exported:
    """A kernel that Python calls with the GIL released, or other kernels call by `address`."""

    def __init__(self, function: Callable[..., Any], signature: Any, by_address: bool) -> None:
        self._function = function
        self._signature = signature
        self._by_address = by_address
        self._compiled: Any = None
        _exported.append(self)

    def __call__(self, *arguments: Any) -> Any:
        return self.load()(*arguments)

    @property
    def address(self) -> int:
        return int(self.load().address)

    def load(self) -> Any:
        """Return the compiled function. If it is not in the cache, compile all that are missing."""
        if self._compiled is None:
            with _lock, FileLock(_folder() / "lock"):
                if self._compiled is None and not self._is_cached():
                    _compile_missing()
                if self._compiled is None:
                    self._build()
        return self._compiled

    @property
    def _home(self) -> Path:
        return _folder() / f"{self._function.__module__}.{self._function.__name__}"

    def _checksum(self) -> str:
        return str([zlib.crc32(file.read_bytes()) for file in sorted(self._home.rglob("*.nb?"))])

    def _is_cached(self) -> bool:
        """Check the cached files too, since Numba would run a damaged one as machine code."""
        seal = self._home / "checksum"
        return seal.exists() and seal.read_bytes() == self._checksum().encode()

    def _build(self, cache: bool = True) -> None:
        decorator = numba.cfunc if self._by_address else functools.partial(numba.njit, nogil=True)
        config, ours = numba.config, (str(self._home), f"{__name__}.{_CacheLocator.__name__}")
        users_choices = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = ours
        try:
            self._compiled = decorator(self._signature, cache=cache, **_OPTIONS)(self._function)
        finally:
            config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = users_choices

    def _compile(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)
        with suppress(OSError):
            self._build()
            (self._home / "checksum").write_text(self._checksum())
        if self._compiled is None:  # The disk is full.
            self._build(cache=False)


_exported: list[Exported] = []
_lock = threading.Lock()


def exported(*argument_types: Any) -> Callable[[Callable[..., Any]], Exported]:
    """Declare a kernel that Python calls, with its Numba argument types."""
    return lambda function: Exported(function, argument_types, by_address=False)


def _compile_missing() -> None:
    notice("Compiling kernels for this machine. This happens once, and takes about a minute.")
    started = time.monotonic()
    for each in _exported:
        if each._compiled is None and not each._is_cached():
            each._compile()
    notice(f"Compiled in {time.monotonic() - started:.0f} s.")


@functools.cache
def _cache_key() -> bytes:
    """Everything that the machine code depends on.

    Numba's own cache notices edits to a kernel's file, but not to the files of kernels it calls.
    """
    package = Path(__file__).parents[1]
    files = sorted(file for pattern in _KERNEL_SOURCES for file in package.glob(pattern))
    sources = [(file.name, zlib.crc32(file.read_bytes())) for file in files]
    config = numba.config
    build = (sys.version, numba.__version__, config.CPU_NAME, config.BOUNDSCHECK, cpu_features())
    return repr((sources, build)).encode()


def _folder() -> Path:
    return cache_folder("kernels", _cache_key())
