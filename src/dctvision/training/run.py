"""A run's folder. It holds JSON, CSV and safetensors, so opening one executes nothing."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from filelock import FileLock, Timeout
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, read_json, replacing, write_json
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.identity import DIGEST, digests
from dctvision.models.classifier import Classifier
from dctvision.models.registry import create_model
from dctvision.settings.training import TrainSettings
from dctvision.sources.locations import real

FORMAT = 1
SETTINGS, MANIFEST, METRICS, REPORT = "settings.json", "manifest.csv", "metrics.json", "report.html"
WEIGHTS, RESUME, LOCK = "weights.safetensors", "resume.safetensors", ".lock"
EVALUATIONS, TENSORBOARD = "evaluations", "tensorboard"


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: TrainSettings
    classes: list[str]
    source: str
    """The data that it was started on."""

    @staticmethod
    def open(folder: StrPath) -> "Run":
        file = Path(folder, SETTINGS)
        if not file.is_file():
            raise InputError(f"{folder} is not a run: it has no {SETTINGS}.")
        saved = read_json(file)
        try:
            check_format(file, saved["format"])
            settings = TrainSettings.load(**saved["settings"])
            return Run(Path(folder), settings, saved["classes"], saved["data"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{file}: the file is damaged, or not a run's ({error}).") from None

    @staticmethod
    def create(folder: Path, settings: TrainSettings, data: Dataset, **extra_columns: Any) -> "Run":
        """The settings are written last: until then, the folder is not a run."""
        for name in (EVALUATIONS, TENSORBOARD) if (folder / SETTINGS).exists() else ():
            shutil.rmtree(folder / name, ignore_errors=True)
        for name in (SETTINGS, METRICS, REPORT, WEIGHTS, RESUME):
            (folder / name).unlink(missing_ok=True)
        data.save(folder / MANIFEST, **extra_columns | {"sha256": _as_hex(digests(data))})
        saved = {
            "format": FORMAT,
            "versions": {name: metadata.version(name) for name in ("dctvision", "torch", "timm")},
            "data": real(data.name),
            "manifest_sha256": _sha256(folder / MANIFEST),
            "classes": data.classes,
            "settings": settings.model_dump(),
        }
        write_json(folder / SETTINGS, saved)
        return Run.open(folder)

    def data(self) -> Dataset:
        return Dataset(self.folder / MANIFEST, classes=self.classes)

    def digests(self) -> Array:
        """Which image each row of `data()` held when the run began. Empty if it was unreadable.

        Some runs of 0.1.0 did not record this, and their images are read as they are now.
        """
        data = self.data()
        if "sha256" not in data.column_names:
            return digests(data)
        return np.array([bytes.fromhex(text) for text in data.column("sha256")], DIGEST)

    def is_finished(self) -> bool:
        return all((self.folder / name).exists() for name in (WEIGHTS, METRICS, REPORT))

    def save_model(self, model: Classifier) -> None:
        save_tensors(self.folder / WEIGHTS, model.state_dict(), {"classes": self.classes})

    def load_model(self) -> Classifier:
        file = self.folder / WEIGHTS
        if not file.exists():
            raise InputError(f"{self.folder} has no weights yet. Finish it with `train --resume`.")
        model = build_model(self.settings, self.classes, pretrained=False)
        try:
            model.load_state_dict(load_tensors(file)[0])
        except RuntimeError:
            raise InputError(f"{file} does not fit the model in {SETTINGS}.") from None
        return model.eval()


def load_model(run: StrPath) -> Classifier:
    """A run's trained model, on the CPU and in evaluation mode, with `classes` and `size`."""
    return Run.open(run).load_model()


def build_model(settings: TrainSettings, classes: list[str], pretrained: bool) -> Classifier:
    options = settings.model_dump(include={"embedding", "subblock", "patch"}, exclude_none=True)
    shape = {"size": settings.size, "neck": settings.neck}
    model = create_model(settings.model, pretrained, len(classes), new_head=True, **shape | options)
    model.classes = classes
    return model


def check_format(file: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{file} is in format {version}, and we read up to {FORMAT}. Upgrade dctvision."
        )


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Keep other jobs out of a folder, and clear away what a killed one left half-written."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another job is writing to {folder}.") from None
    with lock:
        for partial in folder.glob(".*.partial.*"):
            partial.unlink()
        yield


def save_tensors(file: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    text = {key: json.dumps(value) for key, value in notes.items()}
    with replacing(file) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, text))


def load_tensors(file: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(file, "pt") as opened:
            notes = {key: json.loads(text) for key, text in (opened.metadata() or {}).items()}
            return {name: opened.get_tensor(name).clone() for name in opened.keys()}, notes  # noqa: SIM118
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(f"{file}: the file is damaged ({error}).") from None


def _as_hex(found: Array) -> Iterator[str]:
    """NumPy drops a digest's trailing zeros."""
    return (each.ljust(DIGEST.itemsize, b"\0").hex() if each else "" for each in found.tolist())


def _sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
