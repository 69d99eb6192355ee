"""Running a model over a data set, once per image, on any number of ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.batches import BaseLoader
from dctvision.models.classifier import Classifier
from dctvision.scores.accuracy import score
from dctvision.scores.intervals import design_effect
from dctvision.scores.results import Scores
from dctvision.splits.likeness import first_alike, joined
from dctvision.training.machine import Machine, gather, merge_over_ranks
from dctvision.transforms.crop import Crop


class NotFiniteError(InputError):
    """A model's output is NaN or infinite."""


class Answers(NamedTuple):
    """What a model makes of one batch, in float32 on its device."""

    rows: Array
    embeddings: Tensor
    """The encoder's output."""
    features: Tensor
    """The head's input, which is the same unless the model has a neck."""
    logits: Tensor

    def top(self, count: int) -> tuple[Array, Array]:
        """(image, count): the likeliest classes, and their probabilities. The first wins a tie."""
        if count == 1:
            classes = self.logits.argmax(1, keepdim=True)
        else:
            classes = self.logits.argsort(dim=1, descending=True, stable=True)[:, :count]
        return classes.cpu().numpy(), self.logits.softmax(1).gather(1, classes).cpu().numpy()


class Kept(NamedTuple):
    """A vector for each of some rows, which are in order."""

    rows: Array
    vectors: Array


_NONE_KEPT = Kept(np.empty(0, np.int64), np.empty((0, 0), np.float32))


@dataclass(frozen=True)
class Outputs:
    data: Dataset
    predicted: Array
    """For each row a class number, or -1 if the image could not be read."""
    confidence: Array
    """NaN where it is not known."""
    kept_features: Kept = _NONE_KEPT
    kept_embeddings: Kept = _NONE_KEPT
    crop: Crop | None = None
    """How the pictures were framed, for a report to show them so."""
    unit_columns: tuple[str, ...] = ()
    """Images that agree in any of these columns of `data` are not independent."""

    @property
    def features(self) -> Array:
        """The head's inputs, for `feature_rows`."""
        return self.kept_features.vectors

    @property
    def feature_rows(self) -> Array:
        return self.kept_features.rows

    def require_answers(self) -> None:
        if (self.predicted < 0).all():
            raise InputError(f"None of the {len(self.data):,} images to score could be read.")

    def score(self) -> Scores:
        self.require_answers()
        rows = np.flatnonzero(self.predicted >= 0)
        if (units := self.units(rows)) is None:
            return score(self.data, self.predicted)
        effect = design_effect(units, (self.predicted == self.data.labels)[rows])
        scores, columns = score(self.data, self.predicted, effect), list(self.unit_columns)
        scores["units"] = {"columns": columns, "count": len(set(units)), "design_effect": effect}
        return scores

    def units(self, rows: Array) -> Array | None:
        """A number for each of the rows, which a unit shares. None if each stands alone."""
        if not self.unit_columns:
            return None
        cells = (np.strings.strip(self.data.column(name)[rows]) for name in self.unit_columns)
        alone = np.arange(len(rows))
        units = joined(*(np.where(each == "", alone, first_alike(each)) for each in cells))
        return units if units.max() + 1 < len(rows) else None

    def labelled_features(self) -> tuple[Array, Array]:
        return self.features, self.data.labels[self.feature_rows]

    def subset(self, mask: Array) -> "Outputs":
        place, data = np.cumsum(mask) - 1, self.data.subset(mask)
        features, embeddings = (
            Kept(place[rows[mask[rows]]], vectors[mask[rows]])
            for rows, vectors in (self.kept_features, self.kept_embeddings)
        )
        answers = self.predicted[mask], self.confidence[mask]
        return Outputs(data, *answers, features, embeddings, self.crop, self.unit_columns)


@torch.no_grad()
def stream(model: Classifier, loader: BaseLoader, machine: Machine) -> Iterator[Answers]:
    """This rank's batches, as they are done. The loader must yield row numbers."""
    model.eval()
    for images, _, rows in loader:
        with machine.autocast():
            embeddings = model.encoder(images)
            features = model.neck(embeddings)
        logits = model.head(features.float())  # In 16 bits, logits tie and confidence is coarse.
        if not (is_finite := logits.isfinite().all(1).cpu()).all():
            raise NotFiniteError(
                f"The model's output for {loader.dataset.paths[int(rows[~is_finite][0])]} is not"
                " a finite number. If its training diverged, train it again with a lower --lr."
            )
        yield Answers(rows.numpy(), embeddings.float(), features.float(), logits)


def infer(
    model: Classifier,
    loader: BaseLoader,
    machine: Machine,
    keep_features: Array | bool = False,
    give_up: Callable[[], bool] = lambda: False,
    *,
    keep_embeddings: Array | bool = False,
) -> Outputs:
    """Every row's answer, on every rank. Each `keep_` argument is a mask of rows."""
    data = loader.dataset
    masks = [np.broadcast_to(m, len(data)) for m in (keep_features, keep_embeddings)]
    parts = _on_all_ranks(_parts(model, loader, machine, masks, give_up))
    merge_over_ranks(loader.failures)
    predicted, confidence = np.full(len(data), -1), np.zeros(len(data), np.float32)
    if not parts:
        return Outputs(data, predicted, confidence)
    rows, classes, probabilities, *vectors = map(np.concatenate, zip(*parts, strict=True))
    predicted[rows], confidence[rows] = classes[:, 0], probabilities[:, 0]
    features, embeddings = map(_in_order, (rows[mask[rows]] for mask in masks), vectors)
    return Outputs(data, predicted, confidence, features, embeddings)


def _parts(
    model: Classifier,
    loader: BaseLoader,
    machine: Machine,
    masks: list[Array],
    give_up: Callable[[], bool],
) -> Iterator[list[Array]]:
    with progress("Scoring", len(loader)) as advance:
        for batch in stream(model, loader, machine):
            wanted = zip((batch.features, batch.embeddings), masks, strict=True)
            kept = [each[np.flatnonzero(mask[batch.rows])].cpu().numpy() for each, mask in wanted]
            yield [batch.rows, *batch.top(1), *kept]
            advance()
            if give_up():
                break


def _on_all_ranks(parts: Iterator[list[Array]]) -> list[list[Array]]:
    """If one rank's outputs are not finite, all ranks stop, and none is left waiting."""
    try:
        ours, problem = list(parts), ""
    except NotFiniteError as error:
        ours, problem = [], str(error)
    shares, problems = zip(*gather((ours, problem)), strict=True)
    if any(problems):
        raise NotFiniteError(max(problems))
    return [part for share in shares for part in share]


def _in_order(rows: Array, vectors: Array) -> Kept:
    order = np.argsort(rows)
    return Kept(rows[order], vectors[order])
