"""Writing `predictions.csv`, and reading other models' answers from files like it."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import replacing
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.spreadsheets import as_text, as_typed
from dctvision.data.table import NUMBER, tidy
from dctvision.training.inference import Outputs
from dctvision.workflows.path_matching import match_paths

PREDICTIONS = "predictions.csv"
_TITLES = {  # In order of preference. If a file has `predicted`, its `label` is the truth.
    "path": ("path", "file", "filename", "file_name", "filepath", "image", "image_path", "id"),
    "predicted": ("predicted", "prediction", "pred", "predicted_label", "y_pred", "label"),
    "confidence": ("confidence", "probability", "prob", "score"),
}


class _Answer(NamedTuple):
    label: str
    confidence: float


def write_predictions(file: Path, parts: Sequence[tuple[Outputs, str | Array]]) -> None:
    """Each part is some outputs with the name of their split, or with a name for each row.

    Images without an answer are left out.
    """
    has_contexts = any(outputs.data.context_names for outputs, _ in parts)
    with (
        replacing(file) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as text,
    ):
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(
            ["path", "split", "label", "predicted", "confidence", *["context"] * has_contexts]
        )
        for outputs, split in parts:
            writer.writerows(_lines(outputs, split))


def _lines(outputs: Outputs, split: str | Array) -> Iterator[tuple[str, ...]]:
    rows = np.flatnonzero(outputs.predicted >= 0)
    data, confidences = outputs.data.subset(rows), outputs.confidence[rows].tolist()

    def names(every: list[str], codes: Array) -> Array:
        return np.array([as_text(name) for name in every], object)[codes]

    columns: list[Iterable[str]] = [
        data.paths,
        np.broadcast_to(split, len(outputs.data))[rows].tolist(),
        names(data.classes, data.labels),
        names(data.classes, outputs.predicted[rows]),
        ("" if math.isnan(each) else f"{each:.4f}" for each in confidences),
    ]
    if data.context_names:
        columns.append(names(data.context_names, data.contexts))
    return zip(*columns, strict=True)


def read_outcomes(file: Path, split: str) -> dict[str, bool]:
    """Whether each answer in a split was right, by path. The file must be one that we wrote."""
    with file.open(encoding="utf-8", errors="surrogateescape", newline="") as text:
        lines = (line for line in csv.DictReader(text) if line["split"] == split)
        return {line["path"]: line["label"] == line["predicted"] for line in lines}


def read_predictions(file: Path, data: Dataset) -> Outputs:
    """Read another model's answers. One that names no class of the data counts as wrong."""
    answers = _read_answers(file)
    places = match_paths(list(answers), data.paths, file)
    if (places < 0).all():
        raise InputError(
            f"{file} names none of the images to score, such as {data.paths[0]}. Its first path is"
            f" {next(iter(answers))}."
        )
    said, confidences = zip(*answers.values(), strict=True)
    known = {_key(name): name for name in data.classes}
    names = {label: known.get(_key(label), label) for label in dict.fromkeys(said)}
    names |= {name: name for name in data.classes if name in names}
    if not set(names.values()) & set(data.classes):
        raise InputError(
            f"{file} predicts {said[0]!r}, and none of its answers is a class of {data.name}, such"
            f" as {data.classes[0]!r}."
        )
    if strangers := [label for label in said if _key(label) not in known]:
        notice(
            f"{len(strangers):,} of the answers, such as {strangers[0]!r}, name no class of"
            f" {data.name}. They count as wrong."
        )
    data = data.with_classes(list(dict.fromkeys([*data.classes, *names.values()])))
    numbers = {name: number for number, name in enumerate(data.classes)}
    predicted = np.array([*(numbers[names[label]] for label in said), -1])
    return Outputs(data, predicted[places], np.array([*confidences, math.nan])[places])


def _key(name: str) -> str | float:
    """The form in which class names are compared, so that `1.0` is `1` and `A_b` is `a b`."""
    return float(name) if NUMBER.fullmatch(name) else name.casefold().replace("_", " ")


def _read_answers(file: Path) -> dict[str, _Answer]:
    """An image may have several rows, as from `predict --top-k`. The most confident counts."""
    answers: dict[str, _Answer] = {}
    for row, cells in _rows(file):
        path, label = cells["path"].strip(), as_typed(tidy(cells["predicted"]))
        answer = _Answer(label, _confidence(cells.get("confidence", ""), f"{file}, row {row}"))
        if not (path and label):
            continue
        earlier = answers.setdefault(path, answer)
        if earlier.label != label and math.isnan(earlier.confidence + answer.confidence):
            raise InputError(f"{file}, row {row}: {path} has another answer in an earlier row.")
        if answer.confidence > earlier.confidence:
            answers[path] = answer
    if not answers:
        raise InputError(f"{file} has no predictions.")
    return answers


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if not file.is_file():
        raise InputError(f"{file} is not a file.")
    with file.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as text:
        lines = csv.reader(text, skipinitialspace=True)
        try:
            places = _find_columns(file, [title.strip().lower() for title in next(lines, [])])
            for cells in lines:
                filled = cells + [""] * max(places.values()) + [""]
                yield lines.line_num, {key: filled[at] for key, at in places.items()}
        except csv.Error as error:
            raise InputError(f"{file}, row {lines.line_num}: {error}.") from None


def _find_columns(file: Path, header: list[str]) -> dict[str, int]:
    """Where each column is. `label` is taken as the answer only if no other column could be."""
    found = {key: [each for each in titles if each in header] for key, titles in _TITLES.items()}
    others = set(header) - {"", "rank", *(title for each in found.values() for title in each)}
    if not (found["path"] and found["predicted"]) or (found["predicted"] == ["label"] and others):
        raise InputError(f"{file} needs the columns path,predicted, and may have confidence.")
    return {key: header.index(titles[0]) for key, titles in found.items() if titles}


def _confidence(cell: str, where: str) -> float:
    if not cell.strip():
        return math.nan
    if not NUMBER.fullmatch(text := cell.strip()) or not 0 <= float(text) <= 1.0001:
        raise InputError(f"{where}: the confidence is {cell!r}; it must be from 0 to 1.")
    return min(float(text), 1)
