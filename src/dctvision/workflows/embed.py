"""A vector of features for each image, written to disk as it is computed."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dctvision.base.console import notice, progress
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.base.ranks import is_first_rank
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset, with_optional_labels
from dctvision.settings.base import flag
from dctvision.settings.data import DataSettings
from dctvision.settings.framing import ViewSettings
from dctvision.settings.inference import EmbedSettings
from dctvision.settings.training import ModelSettings
from dctvision.training.feeding import Feeder
from dctvision.training.framing import crop_of
from dctvision.training.machine import Machine, on_first_rank
from dctvision.training.run import Run, is_run
from dctvision.training.survey import choose_view
from dctvision.workflows.common import Data, open_data
from dctvision.workflows.embedding_files import EmbeddingFiles, check_readable
from dctvision.workflows.models import fixed_extractor, trained_feeder
from dctvision.workflows.outputs import check_one_of
from dctvision.workflows.streaming import in_blocks


def embed(
    data: Data,
    out: StrPath | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Array:
    """Each image's features, as float32 (image, width). An unreadable image has a row of NaN.

    They are what a new head would see. Options are those of `EmbedSettings`.

    Args:
        out: A `.npy` file to write, which the result then maps. A manifest of the rows goes beside
            it. If the work is interrupted, the same call goes on where it stopped.
        resume: Also accept a finished `out`, if it has these images and this model.
    """
    chosen = EmbedSettings.load(**options)
    check_one_of(resume, overwrite)
    if out is None and (resume or overwrite):
        raise InputError("--resume and --overwrite need --out.")
    source = _open(data, chosen)
    with Machine(chosen.device).joined(), ExitStack() as held:
        if out is None:
            whole = np.concatenate(list(_vectors(_feeder(chosen, source), source, 0)))
            check_readable(~np.isnan(whole[:, 0]), source)
            return whole
        files = EmbeddingFiles(Path(out), source)
        if is_first_rank():
            held.enter_context(files.claimed(overwrite or resume))
        feeder = _feeder(chosen, source)
        done = on_first_rank(
            lambda: files.begin(_identity(feeder, source), feeder.model.width, resume)
        )
        if done is not None:
            for vectors in _vectors(feeder, source, done):
                if is_first_rank():
                    files.append(vectors)
            on_first_rank(files.finish)
    return np.load(out, mmap_mode="r")


def _open(data: Data, chosen: EmbedSettings) -> Dataset:
    """Features need no labels, but any that can be found go into the manifest."""
    if DataSettings.part_of(chosen).given_names():
        return open_data(data, chosen)
    return with_optional_labels(data, needs_splits=False)


def _feeder(chosen: EmbedSettings, data: Dataset) -> Feeder:
    """A run frames pictures as it did in training. For other models, the data decides."""
    if is_run(chosen.model):
        own = {*ViewSettings.model_fields, *ModelSettings.model_fields} - {"model"}
        if fixed := sorted(chosen.given_names() & own):
            raise InputError(f"{chosen.model} is a run, which has its own {flag(fixed[0])}.")
        return trained_feeder(Run.open(chosen.model), chosen)
    feeder = fixed_extractor(chosen)
    choice = on_first_rank(lambda: choose_view(feeder.settings, feeder.settings.chosen(), data))
    notice(" ".join(choice.sentences))
    return Feeder(feeder.model, feeder.settings.but(**choice.settings), feeder.machine)


def _vectors(feeder: Feeder, data: Dataset, done: int) -> Iterator[Array]:
    """The rows from `done` on, in order and a few at a time."""
    if done == len(data):
        return
    rest = data.subset(np.arange(done, len(data)))
    with progress("Computing features", len(data), done) as advance:
        for span, rows, values in in_blocks(feeder, rest, lambda x: [x.embeddings.cpu().numpy()]):
            vectors = np.full((len(span), feeder.model.width), np.nan, np.float32)
            if values:
                vectors[rows - span.start] = values[0]
            yield vectors
            advance(len(span))


def _identity(feeder: Feeder, data: Dataset) -> str:
    """A hash of the weights, the framing, the precision, and the images in their order."""
    settings, digest = feeder.settings, hashlib.sha256(data.source.stamps().tobytes())
    for value in feeder.model.encoder.state_dict().values():
        digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    view = (feeder.model.pixel_size, crop_of(settings), settings.pipeline, settings.input_form)
    digest.update(repr((view, feeder.machine.dtype)).encode())
    return digest.hexdigest()[:16]
