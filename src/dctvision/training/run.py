"""A run's folder. It holds JSON, CSV and safetensors, so opening one executes nothing."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from torch import Tensor

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, read_json, replacing, write_json
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.identity import DIGEST, as_hex, digests
from dctvision.models.classifier import Classifier
from dctvision.models.opening import open_model
from dctvision.models.registry import create_model
from dctvision.models.timm_models import CONFIG
from dctvision.settings.framing import FramingSettings, ViewSettings
from dctvision.settings.training import ArchitectureSettings, TrainSettings
from dctvision.training.framing import crop_of

FORMAT = 1
SETTINGS, MANIFEST, METRICS, REPORT = "settings.json", "manifest.csv", "metrics.json", "report.html"
WEIGHTS, RESUME = "weights.safetensors", "resume.safetensors"
EVALUATIONS, TENSORBOARD = "evaluations", "tensorboard"
_RECORDS = ("blueprint", "fingerprints", "relative_root", "splitting")  # 0.1.0 wrote none.


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: TrainSettings
    classes: list[str]
    source: str
    """The data that it was started on."""
    relative_root: str | None = None
    """The way from the run to the folder that has its images. It holds after both have moved."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Of the content of the `data` as it came, of its `split`, and of any `target_images`."""
    blueprint: dict[str, Any] = field(default_factory=dict)
    """Builds the network again, with no file or download."""
    splitting: Mapping[str, Any] | None = None
    """What was kept together or left out in splitting."""
    held: Dataset | None = None
    """The manifest's rows with their bytes, if the images are only in memory."""

    @staticmethod
    def open(folder: StrPath) -> "Run":
        file = Path(folder, SETTINGS)
        if not file.is_file():
            raise InputError(f"{folder} is not a run: it has no {SETTINGS}.")
        saved = read_json(file)
        try:
            check_format(file, saved["format"])
            settings = TrainSettings.load(**saved["settings"])
            records = {key: saved[key] for key in _RECORDS if key in saved}
            return Run(Path(folder), settings, saved["classes"], saved["data"], **records)
        except (KeyError, TypeError) as error:
            raise InputError(f"{file}: the file is damaged, or not a run's ({error}).") from None

    def save(self, data: Dataset) -> "Run":
        """Write the settings and the manifest, and return the run as it will open from now on.

        The settings come first, because they show that the folder's files are ours.
        """
        with replacing(self.folder / MANIFEST) as manifest:
            data.save(manifest, sha256=as_hex(digests(data)))
            versions = {name: metadata.version(name) for name in ("dctvision", "torch", "timm")}
            saved = {"format": FORMAT, "versions": versions, "data": self.source}
            saved |= {"manifest_sha256": _sha256(manifest), "classes": self.classes}
            saved |= {key: getattr(self, key) for key in _RECORDS}
            write_json(self.folder / SETTINGS, saved | {"settings": self.settings.model_dump()})
        return replace(Run.open(self.folder), held=data if data.paths.held else None)

    def data(self) -> Dataset:
        """The images and their splits."""
        return self._listed() if self.held is None else self.held

    def digests(self) -> Array:
        """Which image each row of `data()` held when the run began. Empty if it was unreadable.

        Some runs of 0.1.0 did not record this, and their images are read as they are now.
        """
        data = self._listed()
        if "sha256" not in data.column_names:
            return digests(data)
        return np.array([bytes.fromhex(text) for text in data.column("sha256")], DIGEST)

    def _listed(self) -> Dataset:
        return Dataset(self.folder / MANIFEST, classes=self.classes)

    def is_finished(self) -> bool:
        return all((self.folder / name).exists() for name in (WEIGHTS, METRICS, REPORT))

    def save_model(self, model: Classifier) -> None:
        save_tensors(self.folder / WEIGHTS, model.state_dict(), {"classes": self.classes})

    def untrained_model(self) -> Classifier:
        """The network that the saved weights fit."""
        if self.blueprint:
            model = create_model(**self.blueprint, num_classes=len(self.classes))
        else:
            model = build_model(self.settings, self.classes, pretrained=False, trim_edges=True)
        framing = {*ViewSettings.model_fields, "block_crop"}
        model.framing = self.settings.model_dump(include=framing, exclude_none=True)
        model.classes, model.crop = self.classes, crop_of(self.settings)
        return model

    def load_model(self) -> Classifier:
        file = self.folder / WEIGHTS
        if not file.exists():
            raise InputError(f"{self.folder} has no weights yet. Finish it with `train --resume`.")
        model = self.untrained_model()
        try:
            model.load_state_dict(load_tensors(file)[0])
        except RuntimeError:
            raise InputError(f"{file} does not fit the model in {SETTINGS}.") from None
        return model.eval()


def is_run(model: StrPath) -> bool:
    """Whether a model's name is to be taken as a run. Any other folder but an export is."""
    folder = Path(model)
    return (folder / SETTINGS).is_file() or (folder.is_dir() and not (folder / CONFIG).is_file())


def load_model(model: StrPath) -> Classifier:
    """A trained model on the CPU and in evaluation mode, with `classes`, `size` and `crop`.

    Args:
        model: A run, any of timm's names, a timm export, or a checkpoint of "RGB no more".
    """
    if is_run(model):
        return Run.open(model).load_model()
    opened = open_model(model)
    opened.crop = crop_of(FramingSettings.load(**opened.framing))
    return opened


def build_model(
    settings: ArchitectureSettings, classes: list[str], pretrained: bool, trim_edges: bool = False
) -> Classifier:
    options = settings.model_dump(include={"embedding", "subblock", "patch"}, exclude_none=True)
    options |= {"size": settings.size, "neck": settings.neck, "trim_edges": trim_edges}
    model = create_model(settings.model, pretrained, len(classes), new_head=True, **options)
    model.classes = classes
    return model


def check_format(file: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{file} is in format {version}, and we read up to {FORMAT}. Upgrade dctvision."
        )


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


def _sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
