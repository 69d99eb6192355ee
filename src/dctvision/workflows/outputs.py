"""How every command takes possession of its `--out`.

We replace and delete only what we wrote, never an input, and only once the replacement is whole.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, read_json
from dctvision.base.ranks import is_first_rank
from dctvision.data.dataset import Dataset

Inputs = Sequence[Dataset | StrPath | None]
_PARTIAL = ".[0-9]*.partial.*"  # What `replacing` leaves behind if it is killed.
_LOCK = ".dctvision-lock"
_STAGED = ".dctvision-replacement"  # Where a replacement grows, beside what it will replace.
_MOVING = ".dctvision-moving"  # The same folder, once the old output has gone.


@dataclass(frozen=True)
class Kind:
    """What one command writes into its folder."""

    name: str
    sign: str
    """A JSON file that only this command writes with all of `keys`. It shows the folder is ours."""
    keys: tuple[str, ...]
    files: tuple[str, ...]
    """The names or patterns of the other files."""
    nested: tuple[str, "Kind"] | None = None
    """A pattern for folders inside that may hold another kind, and that go when this one goes."""
    resumable: bool = False

    def is_in(self, folder: Path) -> bool:
        try:
            return all(key in read_json(folder / self.sign) for key in self.keys)
        except (OSError, InputError, TypeError):
            return False

    def can_resume(self, folder: Path) -> bool:
        return any(self.is_in(each) for each in (folder, folder / _STAGED, folder / _MOVING))

    def taken_names(self, folder: Path) -> list[Path]:
        """The files that have this kind's names, whoever wrote them. The sign is last."""
        return [file for pattern in (*self.files, self.sign) for file in folder.glob(pattern)]

    def written(self, folder: Path) -> list[Path]:
        """The files that we wrote, in an order in which they can be deleted."""
        if not self.is_in(folder):
            return []
        inner = []
        if self.nested:
            pattern, kind = self.nested
            inner = [file for each in folder.glob(pattern) for file in kind.written(each)]
        return inner + self.taken_names(folder)


_RESULTS = ("report.html", "predictions.csv")
EVALUATION = Kind("an evaluation", "metrics.json", ("format", "out", "test"), _RESULTS)
RUN = Kind(
    "a run",
    "settings.json",
    ("format", "versions", "settings"),
    (
        *("metrics.json", *_RESULTS, "weights.safetensors", "resume.safetensors"),
        *("manifest.csv", "tensorboard/events.out.tfevents.*"),
    ),
    ("evaluations/*", EVALUATION),
    resumable=True,
)
COMPARISON = Kind(
    "a comparison",
    "comparison.json",
    ("format", "plan"),
    ("metrics.json", "report.html", "table.csv", "table.tex"),
    ("trials/**/seed-*", RUN),
    resumable=True,
)
AUDIT = Kind(
    "an audit", "audit.json", ("format", "alarms"), ("report.html", "labels.csv", "cleaned.csv")
)
EXPORT = Kind(
    "an exported model", "config.json", ("label_names", "exif_transpose"), ("model.safetensors",)
)
_KINDS = (RUN, COMPARISON, EVALUATION, AUDIT, EXPORT)


def check_one_of(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("Pass --resume or --overwrite, not both.")


def claim_file(out: StrPath, overwrite: bool, inputs: Inputs = ()) -> Path:
    """Refuse an output file that may not be written. Then write it through `replacing`."""
    file = Path(out)
    if file.is_dir():
        raise InputError(f"{file} is a folder, and --out should name a file.")
    _refuse_inputs([file] if file.exists() else [], inputs)
    for kind in _KINDS:
        if kind.is_in(file.parent) and file.name in (kind.sign, *kind.files):
            raise InputError(f"{file} belongs to {kind.name}. Choose another --out.")
    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists. Choose another --out, or pass --overwrite.")
    return file


@contextmanager
def claim_folder(
    out: StrPath, kind: Kind, overwrite: bool, inputs: Inputs = (), *, resume: bool = False
) -> Iterator[Path]:
    """Keep other jobs out of `out`, and yield the folder to write into.

    What is written there replaces the earlier output when the block ends without an error. If
    the block fails, the earlier output stays whole. Only the first rank claims, and may write.

    Args:
        resume: If there is such an output already, or an unfinished replacement, yield its folder.
    """
    folder = Path(out)
    if not is_first_rank():
        yield folder
        return
    with locked(folder):
        staged = folder / _STAGED
        _delete([file for each in (folder, staged) for file in each.glob(_PARTIAL)], folder)
        _move_in(folder, kind)
        if resume and kind.is_in(folder) and not kind.is_in(staged):
            yield folder
            return
        if not (resume and kind.is_in(staged)):
            check_folder(folder, kind, overwrite, inputs)
            _delete_tree(staged)
            if kind.resumable and not kind.is_in(folder):
                yield folder
                return
            staged.mkdir()
        try:
            yield staged
            _delete(kind.written(folder), folder)
            staged.rename(folder / _MOVING)
            _move_in(folder, kind)
        finally:
            if not (kind.resumable and kind.is_in(staged)):
                _delete_tree(staged)


def final_place(folder: Path) -> Path:
    """Where what is written into a claimed folder will end up."""
    return Path(*(part for part in folder.parts if part != _STAGED))


def check_folder(folder: Path, kind: Kind, overwrite: bool, inputs: Inputs = ()) -> None:
    """Refuse a folder that a new output may not be written into."""
    _refuse_inputs(kind.written(folder) or kind.taken_names(folder), inputs)
    if kind.is_in(folder):
        if not overwrite:
            advice = "--resume, --overwrite" if kind.resumable else "--overwrite"
            raise InputError(f"{folder} already holds {kind.name}. Pass {advice} or another --out.")
    elif other := next((each for each in _KINDS if each.is_in(folder)), None):
        raise InputError(f"{folder} holds {other.name}, not {kind.name}. Choose another --out.")
    elif taken := kind.taken_names(folder):
        raise InputError(
            f"{taken[0]} already exists, and is not part of {kind.name} that dctvision wrote."
            " Choose another --out."
        )
    elif not overwrite and folder.is_dir() and set(os.listdir(folder)) - {_LOCK, _STAGED}:
        raise InputError(
            f"{folder} already exists. Choose another --out, or pass --overwrite to write beside"
            " the files that it holds."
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


@contextmanager
def locked(folder: Path, file: str = "") -> Iterator[None]:
    """Keep other jobs from a folder, or from one file in it. A new folder goes if left empty."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, where --out needs a folder.")
    name = folder / f"{_LOCK}{file and '.'}{file}"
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


def _move_in(folder: Path, kind: Kind) -> None:
    """Move a whole replacement into place. If a job is killed here, the next one finishes it."""
    moving = folder / _MOVING
    files = [file for file in moving.rglob("*") if file.is_file()]
    for file in sorted(files, key=lambda file: file == moving / kind.sign):
        target = folder / file.relative_to(moving)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    _delete_tree(moving)


def _delete(files: list[Path], folder: Path) -> None:
    """Also delete the folders below `folder` that this leaves empty."""
    for file in files:
        file.unlink()
        with suppress(OSError):
            for parent in file.relative_to(folder).parents[:-1]:
                (folder / parent).rmdir()


def _delete_tree(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
