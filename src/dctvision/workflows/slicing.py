"""Finding the slices for a report, which are sets of similar images on which a model fails."""

import numpy as np

from dctvision.checks.traits import trait_facets
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.scores.accuracy import effect_of, is_above_chance
from dctvision.scores.clusters import beside_class, cluster_facets, most_typical_first
from dctvision.scores.intervals import proportion
from dctvision.scores.results import Scores, Slice
from dctvision.scores.slices import LEAST_MISTAKES, MOST_SEARCHED, Found, find_slices
from dctvision.training.inference import Outputs
from dctvision.workflows.words import Describer

_EXAMPLES = 10


def to_search(count: int) -> Array:
    """A mask of the rows to look for slices in, whose embeddings must be kept."""
    return permutation(count, 0) < MOST_SEARCHED


def may_have_slices(scores: Scores) -> bool:
    mistakes = round(scores["count"] * (1 - scores["accuracy"]))
    return mistakes >= LEAST_MISTAKES and is_above_chance(scores)


def slices_of(
    outputs: Outputs, threads: int | None = None, describer: Describer | None = None
) -> list[Slice]:
    """Find and describe the slices. Without embeddings, only measured traits can form one."""
    rows, embeddings = outputs.kept_embeddings
    if not len(rows):
        rows = np.flatnonzero(to_search(len(outputs.data)) & (outputs.predicted >= 0))
    data = outputs.data.subset(rows)
    is_right = outputs.predicted[rows] == data.labels
    facets = trait_facets(data, outputs.crop, threads)
    points = beside_class(embeddings, data.labels) if len(embeddings) else None
    if points is not None:
        facets += cluster_facets(points, data.labels)
    effect = effect_of(outputs.score())

    def describe(found: Found) -> Slice:
        members = found.rows
        if points is None:
            members = members[permutation(len(members), 0)]
        else:
            members = most_typical_first(points, members)
        return {
            **found.gap,
            "whole": proportion(is_right[members].sum(), len(members), effect),
            "label": None if found.label is None else data.classes[found.label],
            "traits": found.traits,
            "words": describer.describe(data, members) if describer else [],
            "examples": [data.paths[row] for row in members[:_EXAMPLES]],
        }

    return list(map(describe, find_slices(data.labels, is_right, facets, outputs.units(rows))))
