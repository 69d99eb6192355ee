"""How every command takes possession of its `--out`.

We replace and delete only what we wrote, never an input, and only once the replacement is whole.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, read_json
from dctvision.base.folders import LOCK, delete_files, delete_tree, locked, move_in
from dctvision.base.ranks import is_first_rank
from dctvision.data.dataset import Dataset

Inputs = Sequence[Dataset | StrPath | None]
_BEGINNINGS = {  # Users may well give these names to files of their own, inside our folders.
    "predictions.csv": rb"path,split,label,predicted,confidence",
    "labels.csv": rb"path,label,suggested,score",
    "table.csv": rb"method,.* half-width",
}
_PARTIAL = ".[0-9]*.partial.*"  # What `replacing` leaves behind if it is killed.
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
    settings_key: str | None = None
    """If a job can be resumed, where the sign has its settings."""

    @property
    def resumable(self) -> bool:
        return self.settings_key is not None

    def differences(self, folder: Path, asked: Mapping[str, Any]) -> int:
        """How many of these settings differ from those of the output in a folder."""
        saved = read_json(folder / self.sign)[self.settings_key]
        return sum(saved.get(key) != value for key, value in asked.items())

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
        return inner + [file for file in self.taken_names(folder) if _begins_as_ours(file)]


def _begins_as_ours(file: Path) -> bool:
    if file.name not in _BEGINNINGS:
        return True
    with file.open("rb") as opened:
        return re.match(_BEGINNINGS[file.name], opened.readline(1 << 16)) is not None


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
    settings_key="settings",
)
COMPARISON = Kind(
    "a comparison",
    "comparison.json",
    ("format", "plan"),
    ("metrics.json", "report.html", "table.csv", "table.tex"),
    ("trials/**/seed-*", RUN),
    settings_key="plan",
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
        staged = folder / _STAGED
        delete_files([file for each in (folder, staged) for file in each.glob(_PARTIAL)], folder)
        move_in(folder / _MOVING, last=kind.sign)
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
            staged.rename(folder / _MOVING)
            move_in(folder / _MOVING, last=kind.sign)
        finally:
            if not (kind.resumable and kind.is_in(staged)):
                delete_tree(staged)


def _begun(folder: Path, kind: Kind, asked: Mapping[str, Any]) -> Path | None:
    staged = folder / _STAGED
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
    if folder.name == _STAGED and is_first_rank():
        delete_tree(folder)


def final_place(folder: Path) -> Path:
    """Where what is written into a claimed folder will end up."""
    return Path(*(part for part in folder.parts if part != _STAGED))


def check_folder(folder: Path, kind: Kind, overwrite: bool, inputs: Inputs = ()) -> None:
    """Refuse a folder that a new output may not be written into."""
    _refuse_inputs(kind.written(folder) or kind.taken_names(folder), inputs)
    if holder := next((each for each in (kind, *_KINDS) if each.is_in(folder)), None):
        if holder != kind:
            raise InputError(
                f"{folder} holds {holder.name}, not {kind.name}. Choose another --out."
            )
        if not overwrite:
            advice = "--resume, --overwrite" if kind.resumable else "--overwrite"
            raise InputError(f"{folder} already holds {kind.name}. Pass {advice} or another --out.")
    _refuse_strangers(folder, kind)
    if not overwrite and folder.is_dir() and set(os.listdir(folder)) - {LOCK, _STAGED}:
        raise InputError(
            f"{folder} already exists. Choose another --out, or pass --overwrite to write beside"
            " the files that it holds."
        )


def _refuse_strangers(folder: Path, kind: Kind) -> None:
    is_ours = kind.is_in(folder)
    for file in kind.taken_names(folder):
        if not (is_ours and _begins_as_ours(file)):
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
