"""What `eval` can score: a run, a model that was trained elsewhere, or a file of answers."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path

import numpy as np

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, read_json
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import Column
from dctvision.models.class_names import match_classes
from dctvision.models.classifier import Classifier
from dctvision.scores.accuracy import named_counts
from dctvision.scores.non_iid import sample_per_class
from dctvision.scores.results import Origin, Scores, Shift, Trained
from dctvision.settings.evaluation import EvalSettings
from dctvision.settings.splitting import SplitSettings
from dctvision.training.inference import Outputs
from dctvision.training.machine import on_first_rank
from dctvision.training.run import FORMAT, METRICS, Run, is_run
from dctvision.workflows.models import feeder_for, trained_feeder
from dctvision.workflows.predictions import read_predictions
from dctvision.workflows.scoring import describe_run, outputs_of, shift_of
from dctvision.workflows.seen import NEW, earlier_uses


class Subject(ABC):
    """Something that gives answers. Only a run can also say what it was trained on."""

    origin: Origin
    failures: dict[str, str]
    from_file = False

    @abstractmethod
    def answer(self, data: Dataset) -> Outputs:
        """Classify the data. The result has its rows, and a class for every possible answer."""

    def uses(self, data: Dataset) -> Array:
        """For each image, `train` or `val` if the model saw it there, or else `NEW`."""
        return np.full(len(data), NEW, object)

    def splitting(self) -> SplitSettings:
        return SplitSettings()

    def trained(self) -> Trained | None:
        return None

    def validation_scores(self) -> Scores | None:
        return None

    def shift(self, outputs: Outputs) -> Shift | None:
        return None


def open_subject(model: StrPath | None, chosen: EvalSettings) -> Subject:
    if model is None:
        return _FileSubject(Path(str(chosen.predictions)).expanduser())
    if is_run(model):
        return RunSubject(Run.open(model), chosen)
    return _ModelSubject(os.fspath(model), chosen)


class RunSubject(Subject):
    def __init__(self, run: Run, chosen: EvalSettings) -> None:
        self.run, self.origin = run, describe_run(run)
        self._feeder, self._own = trained_feeder(run, chosen), run.data()
        self.failures = self._feeder.failures

    def answer(self, data: Dataset) -> Outputs:
        data = data.with_classes(self.run.classes)
        return outputs_of(self._feeder, data, sample_per_class(data.labels))

    def uses(self, data: Dataset) -> Array:
        return on_first_rank(lambda: earlier_uses(self.run, data, self._feeder.settings.threads))

    def splitting(self) -> SplitSettings:
        return self.run.settings

    def trained(self) -> Trained:
        training = self._own.split("train")
        return {"count": len(training), "groups": named_counts(training)}

    def validation_scores(self) -> Scores | None:
        file = self.run.folder / METRICS
        return read_json(file).get("val") if file.exists() else None

    def shift(self, outputs: Outputs) -> Shift | None:
        """NI between the run's own images and these, or None if the run's images are gone."""
        train, val = self._own.split("train"), self._own.subset(self._own.rows_of("val"))
        try:
            train.source.read(0)
        except InputError:
            return None
        if self._feeder.settings.freeze or not len(val):
            return shift_of(self._feeder, train, None, outputs)
        sample = val.subset(sample_per_class(val.labels))
        return shift_of(self._feeder, train, outputs_of(self._feeder, sample, True, False), outputs)


class _ModelSubject(Subject):
    def __init__(self, name: str, chosen: EvalSettings) -> None:
        self._feeder = feeder_for(name, chosen)
        self.origin = {"format": FORMAT, "model": name, "pretrained": True, "frozen": False}
        self.failures = self._feeder.failures

    def answer(self, data: Dataset) -> Outputs:
        data = _numbered_as(self._feeder.model, self.origin["model"], data)
        return outputs_of(self._feeder, data, keep_features=False)


def _numbered_as(model: Classifier, name: str, data: Dataset) -> Dataset:
    """The data with a class for each of the model's outputs. Its own classes keep their names."""
    used = data.table.columns["label"].used()
    if not model.classes:
        raise InputError(f"{name} has no head, so it gives no answers. Train one with `train`.")
    outputs = dict(zip(used, match_classes(model, used), strict=True))
    if strangers := [label for label, output in outputs.items() if output is None]:
        raise InputError(
            f"{data.name} has the class {strangers[0]!r}, which {name} does not know. Rename it to"
            f" one of the model's, such as {_readable_names(model)[0]!r}, or train the model."
        )
    ours = {output: label for label, output in outputs.items()}
    names = [
        ours.get(output, f"{word} ({output})" if word in outputs else word)
        for output, word in enumerate(_readable_names(model))
    ]
    numbers = np.array([outputs.get(label, -1) for label in data.classes])
    return data.with_column("label", Column(numbers[data.labels], names))


def _readable_names(model: Classifier) -> list[str]:
    """Words in place of ids such as n01440764, where they tell the classes apart."""
    words = [each[0] if each else None for each in model.aliases] or [None] * len(model.classes)
    counts = Counter(words)
    return [
        w if w and counts[w] == 1 else name for w, name in zip(words, model.classes, strict=True)
    ]


class _FileSubject(Subject):
    from_file = True

    def __init__(self, file: Path) -> None:
        self._file, self.failures = file, {}
        self.origin = {"format": FORMAT, "model": str(file), "pretrained": None, "frozen": False}

    def answer(self, data: Dataset) -> Outputs:
        outputs = read_predictions(self._file, data)
        missing = data.subset(outputs.predicted < 0)
        self.failures |= dict.fromkeys(missing.paths, f"{self._file.name} has no answer for it.")
        return outputs
