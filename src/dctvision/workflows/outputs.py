"""How every command claims its `--out` before writing there.

We replace and delete only what we wrote, never an input, and only once the replacement is whole.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.base.folders import LOCK, delete_files, delete_tree, locked, move_in
from dctvision.base.ranks import is_first_rank
from dctvision.data.dataset import Dataset
from dctvision.sources.kinds import SIGNATURE_BYTES, has_image_signature
from dctvision.workflows.output_kinds import KINDS, MOVING, STAGED, Kind, begins_as_ours

Inputs = Sequence[Dataset | StrPath | None]
_PARTIAL = ".[0-9]*.partial.*"  # What `replacing` leaves behind if it is killed.


def check_one_of(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("Pass --resume or --overwrite, not both.")


def _is_no_image(file: Path) -> bool:
    with file.open("rb") as opened:
        return not has_image_signature(opened.read(SIGNATURE_BYTES))


def claim_file(
    out: StrPath,
    overwrite: bool,
    inputs: Inputs,
    suffix: str = "",
    may_replace: Callable[[Path], bool] = _is_no_image,
) -> Path:
    """Refuse an output file that may not be written. The caller then writes it with `replacing`.

    Args:
        suffix: What the file's name must end in.
        may_replace: Whether `overwrite` applies to the file that is there now.
    """
    file = Path(out)
    if not file.name.lower().endswith(suffix):
        raise InputError(f"--out is {str(out)!r}; its name should end in {suffix}.")
    if file.is_dir():
        raise InputError(f"{file} is a folder, and --out should name a file.")
    _refuse_inputs([file] if file.exists() else [], inputs)
    for kind in KINDS:
        if kind.is_in(file.parent) and file.name in (kind.sign, *kind.files):
            raise InputError(f"{file} belongs to {kind.name}. Choose another --out.")
    if file.exists() and not (file.is_file() and may_replace(file)):
        raise InputError(
            f"{file} already exists, and dctvision did not write it. Choose another --out."
        )
    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists. Choose another --out, or pass --overwrite.")
    return file


@contextmanager
def claim_folder(
    out: StrPath,
    kind: Kind,
    overwrite: bool,
    inputs: Inputs = (),
    *,
    resume: Mapping[str, Any] | None = None,
) -> Iterator[Path]:
    """Keep other jobs out of `out`, and yield the folder to write into.

    What is written there replaces the earlier output when the block ends without an error. If
    the block fails, the earlier output stays whole. Only the first rank claims, and may write.

    Args:
        resume: The settings of a job to go on with. If there is such an output already, or an
            unfinished replacement, yield its folder. Of both, yield the one nearer to them.
    """
    folder = Path(out)
    if not is_first_rank():
        yield folder
        return
    with locked(folder):
        staged = folder / STAGED
        delete_files([file for each in (folder, staged) for file in each.glob(_PARTIAL)], folder)
        move_in(folder / MOVING, last=kind.sign)
        begun = _begun(folder, kind, resume) if resume is not None else None
        if begun == folder:
            yield folder
            return
        if begun is None:
            check_folder(folder, kind, overwrite, inputs)
            delete_tree(staged)
            if kind.resumable and not kind.is_in(folder):
                yield folder
                return
            staged.mkdir()
        try:
            yield staged
            delete_files(kind.written(folder), folder)
            staged.rename(folder / MOVING)
            move_in(folder / MOVING, last=kind.sign)
        finally:
            if not (kind.resumable and kind.is_in(staged)):
                delete_tree(staged)


def _begun(folder: Path, kind: Kind, asked: Mapping[str, Any]) -> Path | None:
    """The folder of the job to resume, or None if no job was begun here."""
    staged = folder / STAGED
    if not (places := [each for each in (staged, folder) if kind.is_in(each)]):
        return None
    _refuse_strangers(folder, kind)
    nearest = min(places, key=lambda each: kind.differences(each, asked))
    if nearest == staged and folder in places:
        notice(
            f"Going on with the --overwrite that was begun in {staged}. To keep what {folder} holds"
            " now, stop this and delete that folder."
        )
    return nearest


def abandon(folder: Path) -> None:
    """Give up a replacement that cannot be finished, so that the old output is the only one."""
    if folder.name == STAGED and is_first_rank():
        delete_tree(folder)


def final_place(folder: Path) -> Path:
    """Where what is written into a claimed folder will end up."""
    return Path(*(part for part in folder.parts if part != STAGED))


def check_folder(folder: Path, kind: Kind, overwrite: bool, inputs: Inputs = ()) -> None:
    """Refuse a folder that a new output may not be written into."""
    _refuse_inputs(kind.written(folder) or kind.taken_names(folder), inputs)
    if holder := next((each for each in (kind, *KINDS) if each.is_in(folder)), None):
        if holder != kind:
            raise InputError(
                f"{folder} holds {holder.name}, not {kind.name}. Choose another --out."
            )
        if not overwrite:
            advice = "--resume, --overwrite" if kind.resumable else "--overwrite"
            raise InputError(f"{folder} already holds {kind.name}. Pass {advice} or another --out.")
    _refuse_strangers(folder, kind)
    if not overwrite and folder.is_dir() and set(os.listdir(folder)) - {LOCK, STAGED}:
        raise InputError(
            f"{folder} already exists. Choose another --out, or pass --overwrite to write beside"
            " the files that it holds."
        )


def _refuse_strangers(folder: Path, kind: Kind) -> None:
    """Refuse a folder in which someone else's file has a name that this kind needs."""
    is_ours = kind.is_in(folder)
    for file in kind.taken_names(folder):
        if not (is_ours and begins_as_ours(file)):
            raise InputError(
                f"{file} already exists, and is not part of {kind.name} that dctvision wrote."
                " Move it, or choose another --out."
            )


def _refuse_inputs(files: list[Path], inputs: Inputs) -> None:
    for file in files:
        if any(each is not None and _reads(each, file) for each in inputs):
            raise InputError(f"{file} is an input, so it cannot be replaced. Choose another --out.")


def _reads(source: Dataset | StrPath, file: Path) -> bool:
    if isinstance(source, Dataset):
        return source.reads(file)
    source = os.path.expanduser(source)
    return os.path.exists(source) and file.exists() and file.samefile(source)
