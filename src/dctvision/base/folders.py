"""Locking folders, and moving and deleting what is in them."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dctvision.base.errors import InputError

LOCK = ".dctvision-lock"


@contextmanager
def locked(folder: Path, file: str = "") -> Iterator[None]:
    """Keep other jobs from writing to a folder, or to one file in it.

    A folder that had to be created for this is removed again if it stays empty.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, where --out needs a folder.")
    name = folder / f"{LOCK}{file and '.'}{file}"
    with ExitStack() as undo:
        for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            undo.callback(_if_possible, each.rmdir)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(name).acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another job is writing to {folder / file}.") from None
        undo.enter_context(lock)
        undo.callback(_if_possible, name.unlink)
        yield


def _if_possible(action: Callable[[], None]) -> None:
    with suppress(OSError):
        action()


def move_in(moving: Path, last: str) -> None:
    """Move a folder's files up into its parent, ending with `last`. It is safe to repeat."""
    files = [file for file in moving.rglob("*") if file.is_file()]
    for file in sorted(files, key=lambda file: file == moving / last):
        target = moving.parent / file.relative_to(moving)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    delete_tree(moving)


def delete_files(files: list[Path], folder: Path) -> None:
    """Delete some files, and any folders below `folder` that this leaves empty."""
    for file in files:
        file.unlink()
        with suppress(OSError):
            for parent in file.relative_to(folder).parents[:-1]:
                (folder / parent).rmdir()


def delete_tree(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
