"""Running a model over a data set, once per image, on any number of ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.batches import BaseLoader
from dctvision.models.classifier import Classifier
from dctvision.scores.accuracy import score
from dctvision.training.machine import Machine, gather, merge_over_ranks


@dataclass(frozen=True)
class Outputs:
    data: Dataset
    predicted: Array
    """For each row a class number, or -1 if the image could not be read."""
    confidence: Array
    features: Array
    """The head's inputs, for `feature_rows`."""
    feature_rows: Array

    def score(self) -> dict[str, Any]:
        if (self.predicted < 0).all():
            raise InputError(f"None of the {len(self.data):,} images to score could be read.")
        return score(self.data, self.predicted)

    def labelled_features(self) -> tuple[Array, Array]:
        return self.features, self.data.labels[self.feature_rows]


@torch.no_grad()
def infer(
    model: Classifier,
    loader: BaseLoader,
    machine: Machine,
    keep_features: Array | bool = False,
    give_up: Callable[[], bool] = lambda: False,
) -> Outputs:
    """`keep_features` is a mask of rows. The loader must yield row numbers."""
    model.eval()
    data, parts = loader.dataset, []
    keep = np.broadcast_to(keep_features, len(data))
    with progress("Scoring", len(loader)) as advance:
        for images, _, rows in loader:
            with machine.autocast():
                features = model.features(images)
                confidence, predicted = model.head(features).float().softmax(1).max(1)
            kept = features[np.flatnonzero(keep[rows.numpy()])].float()
            parts.append([each.cpu().numpy() for each in (rows, predicted, confidence, kept)])
            advance()
            if give_up():
                break
    parts = [part for share in gather(parts) for part in share]
    merge_over_ranks(loader.failures)
    classes, confidences = np.full(len(data), -1), np.zeros(len(data), np.float32)
    if not parts:
        return Outputs(data, classes, confidences, np.empty((0, 0)), classes[:0])
    done, classes_done, confidences_done, all_kept = map(np.concatenate, zip(*parts, strict=True))
    classes[done], confidences[done] = classes_done, confidences_done
    order = np.argsort(done[keep[done]])
    return Outputs(data, classes, confidences, all_kept[order], done[keep[done]][order])
