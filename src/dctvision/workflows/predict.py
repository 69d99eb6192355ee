"""Classifying images with a finished run."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.data.dataset import Dataset
from dctvision.settings.training import MachineSettings
from dctvision.sources.listing import image_folders
from dctvision.training.inference import infer
from dctvision.training.run import Run
from dctvision.workflows.models import trained_feeder


class Prediction(NamedTuple):
    path: str
    label: str | None
    """None if the file could not be read."""
    confidence: float
    error: str | None = None


def predict(run: StrPath, paths: StrPath | Iterable[StrPath], **options: Any) -> list[Prediction]:
    """Classify files, the images under folders, and those in manifests, in that order.

    Options are those of `MachineSettings`.
    """
    opened = Run.open(run)
    sources = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [file for source in sources for file in _expand(os.fspath(source))]
    data, feeder = Dataset(files), trained_feeder(opened, MachineSettings.load(**options))
    outputs = infer(feeder.model, feeder.images(data, index=False), feeder.machine)
    return [
        Prediction(file, opened.classes[number], confidence)
        if number >= 0
        else Prediction(file, None, 0.0, feeder.failures[path])
        for file, path, number, confidence in zip(
            files, data.paths, outputs.predicted.tolist(), outputs.confidence.tolist(), strict=True
        )
    ]


def _expand(source: str) -> list[str]:
    """Paths come out starting as the user typed them."""
    if source.lower().endswith(".csv"):
        return list(Dataset(source).paths)
    if not os.path.isdir(source):
        return [source]
    found = [(parts, os.path.basename(p)) for parts, paths in image_folders(source) for p in paths]
    if not found:
        raise InputError(f"There are no images in {source}.")
    return [os.path.join(source, *parts, name) for parts, name in found]
