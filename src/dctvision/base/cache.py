"""The user's cache folder. Everything in it can be deleted at any time."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from dctvision.base.errors import InputError

_DEFAULT_CAP_GB = 16.0


def cache_folder(kind: str, key: bytes) -> Path:
    """Return a writable folder for `key`, private to this process if the cache is read-only."""
    root = os.environ.get("DCTVISION_CACHE") or platformdirs.user_cache_dir("dctvision")
    name = Path(kind, hashlib.sha256(key).hexdigest()[:20])
    with suppress(OSError):
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.utime(folder)  # Marks it as recently used.
            return folder
    folder = _private_root() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@functools.cache
def _private_root() -> Path:
    root, owner = tempfile.mkdtemp(prefix="dctvision-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not in a forked child.
            shutil.rmtree(root, ignore_errors=True)

    return Path(root)


def make_room(folder: Path, new_bytes: int) -> bool:
    """Evict the least recently used data until `new_bytes` more fit in `folder`; say if they do."""
    root = folder.parents[1]
    entries = [entry for kind in ("index", "vectors") for entry in root.glob(f"{kind}/*")]
    sizes = {entry: sum(file.stat().st_size for file in entry.iterdir()) for entry in entries}
    cap = _cap_bytes()
    if sizes.get(folder, 0) + new_bytes > cap:
        return False
    excess = sum(sizes.values()) + new_bytes - cap
    for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime):
        if excess > 0 and entry != folder:
            shutil.rmtree(entry, ignore_errors=True)
            excess -= sizes[entry]
    return True


def _cap_bytes() -> float:
    text = os.environ.get("DCTVISION_CACHE_GB", _DEFAULT_CAP_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"DCTVISION_CACHE_GB is {text!r}; it must be a number.") from None
