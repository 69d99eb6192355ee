"""Classifying images with a finished run, or with a published model."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from typing import Any, NamedTuple

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.data.dataset import Dataset
from dctvision.settings.inference import PredictSettings
from dctvision.sources import files
from dctvision.sources.kinds import has_image_suffix
from dctvision.sources.locations import real, shown
from dctvision.training.feeding import Feeder
from dctvision.training.machine import Machine
from dctvision.workflows.models import feeder_for
from dctvision.workflows.streaming import Block, in_blocks

Image = StrPath | bytes
Images = Image | Dataset | Iterable[Image | Dataset]
_TABLES = (".csv", ".tsv", ".parquet")


class Prediction(NamedTuple):
    """One answer of `predict`, as the named tuple (path, label, confidence, error)."""

    path: str
    """The image, named as it was given."""
    label: str | None
    """The class, or None if the file could not be read."""
    confidence: float
    """The probability that the model gives that class."""
    error: str | None = None
    """Why the file could not be read."""


class _Part(NamedTuple):
    data: Dataset
    name: Callable[[int], str]
    """A row's path, starting as the user typed it."""


def predict(run: StrPath, paths: Images, **options: Any) -> list[Prediction]:
    """Classify images, in the order given. Options are those of `PredictSettings`.

    With `top_k`, each image that can be read has that many predictions, the likeliest first.

    Args:
        run: A run, or any other model that `load_model` opens.
        paths: Files, the bytes of files, or anything that `Dataset` takes; one, or a list.
    """
    return [each for block in predict_in_blocks(run, paths, **options) for each in block]


def predict_in_blocks(
    run: StrPath, paths: Images, *, quiet: bool = False, **options: Any
) -> Iterator[list[Prediction]]:
    """Like `predict`, but yield lists of predictions as they are made."""
    chosen = PredictSettings.load(**options)
    with Machine(chosen.device).joined():
        feeder, parts = feeder_for(run, chosen), list(_parts(paths))
        if not feeder.model.classes:
            raise InputError(f"{run} has no classes. `dctvision embed` gives its features.")
        if not parts:
            raise InputError("Name the images to classify.")
        total = sum(len(part.data) for part in parts)
        with nullcontext(lambda _: None) if quiet else progress("Predicting", total) as advance:
            for part in parts:
                for block in in_blocks(feeder, part.data, lambda each: each.top(chosen.top_k)):
                    yield list(_predictions(feeder, part, block))
                    advance(len(block.span))


def _predictions(feeder: Feeder, part: _Part, block: Block) -> Iterator[Prediction]:
    model = feeder.model
    tops = zip(*(each.tolist() for each in block.values), strict=True)
    answers = dict(zip(block.rows.tolist(), tops, strict=True))
    for row in block.span:
        if row not in answers:
            yield Prediction(part.name(row), None, 0.0, feeder.failures[part.data.paths[row]])
            continue
        for number, confidence in zip(*answers[row], strict=True):
            aliases = model.aliases[number] if model.aliases else ()
            yield Prediction(part.name(row), (*aliases, model.classes[number])[0], confidence)


def _parts(paths: Any) -> Iterator[_Part]:
    """Turn `paths` into data sets. Single images that follow each other share one."""
    is_one = isinstance(paths, str | os.PathLike | bytes | bytearray | memoryview | Dataset)
    is_list = not is_one and not any(
        hasattr(paths, sign) for sign in ("column_names", "columns", "samples")
    )
    items = enumerate(paths if is_list else [paths])
    for is_single, group in groupby(items, lambda item: _is_single(item[1], is_list)):
        if is_single:
            places, images = zip(*group, strict=True)
            yield _Part(Dataset(images), list(map(_name_of, places, images)).__getitem__)
        else:
            yield from (_collection(source) for _, source in group)


def _is_single(source: object, is_in_list: bool) -> bool:
    """Whether `source` is one image, rather than a collection of them.

    A missing path is reported as one unreadable image if its name is an image's, or if it is one
    of a list and does not end in a slash. Otherwise it is taken for a folder, which is an error.
    """
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, bytes | bytearray | memoryview)
    location = real(source)
    if os.path.isdir(location) or files.is_pattern(location) or location.lower().endswith(_TABLES):
        return False
    if has_image_suffix(location):
        return True
    if files.is_folder(location) or os.fspath(source).endswith(("/", os.sep)):
        return False
    return is_in_list or files.is_file(location)


def _name_of(place: int, image: Image) -> str:
    return shown(image) if isinstance(image, str | os.PathLike) else f"memory://{place}"


def _collection(source: Any) -> _Part:
    """Open a folder or other collection. No labels are needed, so any layout will do."""
    if not isinstance(source, str | os.PathLike):
        data = source if isinstance(source, Dataset) else Dataset(source)
        return _Part(data, data.paths.__getitem__)
    root, typed = f"{real(source).rstrip('/')}/", f"{shown(source).rstrip('/')}/"
    data = Dataset(source, "none")

    def name(row: int) -> str:
        path = data.paths[row]
        return typed + path.removeprefix(root) if path.startswith(root) else path

    return _Part(data, name)
