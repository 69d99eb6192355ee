"""Which store a URL belongs to. A store's libraries are imported when it is first used."""

import functools
import importlib
import os
from collections.abc import Sequence
from contextlib import suppress

from dctvision.base.errors import InputError
from dctvision.sources.locations import is_url, split_url
from dctvision.sources.storage import (
    REQUESTS_AT_ONCE,
    RefusedError,
    Stat,
    Store,
    at_once,
    local_stat,
)

_STORES = {
    "s3": "buckets.S3",
    "gs": "buckets.Google",
    "gcs": "buckets.Google",
    "az": "buckets.Azure",
    "hf": "hub.Hub",
    "http": "web.Web",
    "https": "web.Web",
}
_FEW = 4
_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_", "AZURE_", "HF_", "DCTVISION_TIMEOUT")


def store_of(url: str) -> Store:
    """Clients are shared, until the process forks or the environment names other credentials."""
    settings = tuple((key, os.environ[key]) for key in os.environ if key.startswith(_SETTINGS))
    return _connect(split_url(url)[0], os.getpid(), settings)


def stat_of(location: str) -> Stat | None:
    """A file's size and version, or None if there is none. It does not look inside archives."""
    return store_of(location).stat(location) if is_url(location) else local_stat(location)


def stats_of(locations: Sequence[str]) -> dict[str, Stat | None]:
    folders: dict[str, list[str]] = {}
    for location in locations:
        folder, _, name = location.rpartition("/")
        folders.setdefault(folder, []).append(name)
    return {
        f"{folder}/{name}": stat
        for folder, names in folders.items()
        for name, stat in zip(names, stats_in(folder, names), strict=True)
    }


def stats_in(folder: str, names: Sequence[str]) -> list[Stat | None]:
    """The stats of some files of one folder, by one listing where that takes fewer requests."""
    locations = [f"{folder}/{name}" for name in names]
    if not is_url(folder):
        return list(map(local_stat, locations))
    store = store_of(folder)
    if store.lists_stats and len(names) > _FEW:
        with suppress(RefusedError):  # The right to read objects may come without that to list.
            return list(map(store.entries(folder).files.get, names))
    return list(at_once(store.stat, locations, REQUESTS_AT_ONCE))


@functools.lru_cache(64)
def _connect(origin: str, *_: object) -> Store:
    scheme = origin.partition("://")[0]
    if scheme not in _STORES:
        known = ", ".join(f"{name}://" for name in _STORES)
        raise InputError(f"{origin}: there is no store called {scheme}://, only {known}.")
    module, _dot, name = _STORES[scheme].partition(".")
    try:
        return getattr(importlib.import_module(f"dctvision.sources.{module}"), name)(origin)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{origin}: reading from a store needs {error.name}. Install it with:"
            " pip install 'dctvision[stores]'"
        ) from None
