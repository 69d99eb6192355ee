"""The folders that commands write, and how to recognise each kind and its files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dctvision.base.errors import InputError
from dctvision.base.files import read_json

STAGED = ".dctvision-replacement"  # Where a new output is written, inside the old one's folder.
MOVING = ".dctvision-moving"  # The same folder, once the old output has been deleted.
# Users may give these names to files of their own, so ours are known by their first line.
_BEGINNINGS = {
    "predictions.csv": rb"path,split,label,predicted,confidence",
    "labels.csv": rb"path,label,suggested,score",
    "table.csv": rb"method,.* half-width",
}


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
    """A pattern for subfolders that may hold another kind, which is deleted along with this."""
    settings_key: str | None = None
    """For a job that can be resumed, the key under which `sign` holds its settings."""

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
        return any(self.is_in(each) for each in (folder, folder / STAGED, folder / MOVING))

    def taken_names(self, folder: Path) -> list[Path]:
        """The files that have this kind's names, whoever wrote them. `sign` comes last."""
        return [file for pattern in (*self.files, self.sign) for file in folder.glob(pattern)]

    def written(self, folder: Path) -> list[Path]:
        """The files that we wrote, in an order in which they can be deleted."""
        if not self.is_in(folder):
            return []
        inner = []
        if self.nested:
            pattern, kind = self.nested
            inner = [file for each in folder.glob(pattern) for file in kind.written(each)]
        return inner + [file for file in self.taken_names(folder) if begins_as_ours(file)]


def begins_as_ours(file: Path) -> bool:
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
KINDS = (RUN, COMPARISON, EVALUATION, AUDIT, EXPORT)
