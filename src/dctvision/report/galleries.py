"""The pictures that a report shows, each with its class and the model's answer."""

from collections.abc import Iterable

import numpy as np

from dctvision.common.arrays import Array
from dctvision.report.pictures import Card, cards
from dctvision.scores.results import Group, Slice
from dctvision.training.inference import Outputs

_MOST_MISTAKES, _MOST_IN_ROW = 20, 10


def confident_mistakes(outputs: Outputs) -> list[Card]:
    """The surest mistakes, with each pair of label and answer shown once before any repeats."""
    is_wrong = outputs.predicted != outputs.data.labels
    wrong = _surest_first(outputs, is_wrong)[: 10 * _MOST_MISTAKES]
    pairs = np.stack([outputs.data.labels[wrong], outputs.predicted[wrong]], 1)
    repeats = np.tril((pairs[:, None] == pairs).all(2), -1).sum(1)
    return _cards(outputs, wrong[np.sort(repeats.argsort(kind="stable")[:_MOST_MISTAKES])])


def of_group(outputs: Outputs, group: Group) -> list[Card]:
    data = outputs.data
    is_member = data.labels == data.classes.index(group["label"])
    if group["context"]:
        is_member &= data.contexts == data.context_names.index(group["context"])
    return _cards(outputs, _surest_first(outputs, is_member)[:_MOST_IN_ROW])


def of_slices(outputs: Outputs, slices: list[Slice]) -> list[list[Card]]:
    wanted = {path for each in slices for path in each["examples"]}
    rows = {
        path: row for row, path in enumerate(outputs.data.paths if slices else ()) if path in wanted
    }
    return [_cards(outputs, [rows[path] for path in each["examples"]]) for each in slices]


def _surest_first(outputs: Outputs, mask: Array) -> Array:
    """The scored rows of the mask, with the mistakes before the rest."""
    rows = np.flatnonzero(mask & (outputs.predicted >= 0))
    is_right = outputs.predicted[rows] == outputs.data.labels[rows]
    return rows[np.lexsort((-outputs.confidence[rows], is_right))]


def _cards(outputs: Outputs, rows: Iterable[int]) -> list[Card]:
    captions = [(row, _caption(outputs, row)) for row in map(int, rows)]
    return cards(outputs.data, captions, outputs.crop)


def _caption(outputs: Outputs, row: int) -> list[str]:
    data, said, confidence = outputs.data, outputs.predicted[row], outputs.confidence[row]
    context = [f"in {data.context_names[data.contexts[row]]}"] if data.context_names else []
    sure = "" if np.isnan(confidence) else f" {confidence:.0%}"
    mark = "✓" if said == data.labels[row] else "✗"
    return [data.classes[data.labels[row]], *context, f"{mark}{sure} {data.classes[said]}"]
