"""Finding coherent sets of images on which a model fails.

Candidates are made without looking at the answers: the images that share a trait or a cluster, in
all classes or in one. They are ranked on one half of the images, and tested on the other.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from dctvision.common.arrays import Array
from dctvision.common.seeds import place_in_group
from dctvision.scores.intervals import design_effect, measure_gap, tally
from dctvision.scores.results import Gap

LEAST_MISTAKES = 8  # With fewer, no slice could be both found and confirmed.
MOST_SEARCHED = 50_000  # By a report, which holds their embeddings and measures their files.
_LEAST_SIZE = 4  # In the half that ranks them.
_LEAST_DROP = 0.1
_LEAST_CLASS = 8  # A smaller class seldom has images in and outside a slice in both halves.
_MOST_SLICES, _MOST_RANKED = 4, 5  # In all, and from each facet.
_MOST_MISSES = 2  # Each test of a sound set passes 0.5% of the time, so the search errs in 1%.
_NEARLY_ALL, _MOST, _FEW = 0.85, 0.7, 0.2


class Facet(NamedTuple):
    """One way to sort images, such as by camera."""

    codes: Array
    """For each image, the number of its kind, or -1 if it has none."""
    names: Sequence[str]
    """What to call each kind. Empty for clusters."""
    is_look: bool = False
    """Whether it shows in the picture, as darkness does."""


class Found(NamedTuple):
    rows: Array
    gap: Gap
    traits: list[str]
    label: int | None


class _Candidate(NamedTuple):
    surprise: float
    codes: Array
    code: int
    is_whole_class: bool


def find_slices(
    labels: Array, is_right: Array, facets: Sequence[Facet], units: Array | None = None
) -> list[Found]:
    """The confirmed slices, the most surprising first. No image is in two.

    Images that share a number in `units` are not independent, and stay in one half. Small classes
    are taken together, as if they were one.
    """
    pooled = np.where(np.bincount(labels)[labels] < _LEAST_CLASS, labels.max() + 1, labels)
    ranks = _first_half(pooled, np.arange(len(labels)) if units is None else units)
    effect = 1 if units is None else design_effect(units, is_right)
    candidates = [each for facet in facets for each in _candidates(facet, pooled, is_right, ranks)]
    found, misses = list[Found](), 0
    tried, taken = np.zeros((2, len(labels)), bool)
    for _, codes, code, is_whole_class in sorted(candidates, key=lambda each: -each.surprise):
        inside = (codes == code) & ~taken
        if not inside.any() or tried[codes == code].mean() > _FEW:
            continue
        tried |= inside
        strata = np.zeros_like(labels) if is_whole_class else pooled
        gap = _confirm(strata, is_right, ~inside & ~taken & ~ranks, inside & ~ranks, effect)
        if gap:
            taken |= inside
            traits = _shared_traits(facets, strata, inside)
            found.append(Found(np.flatnonzero(inside), gap, traits, _main_class(labels[inside])))
        misses += gap is None
        if len(found) == _MOST_SLICES or misses == _MOST_MISSES:
            break
    return found


def _first_half(labels: Array, units: Array) -> Array:
    _, first, place = np.unique(units, return_index=True, return_inverse=True)
    return (place_in_group(labels[first], 0) % 2 == 0)[place]


def _candidates(facet: Facet, labels: Array, is_right: Array, ranks: Array) -> Iterator[_Candidate]:
    """The sets of a facet's images that have more mistakes than their classes lead one to expect.

    So a class that is merely hard is no slice. The exception is a class that has, as a whole, a
    look that most other images lack.
    """
    wrong, overall = ~is_right, np.mean(~is_right[ranks])
    mistakes, counts = tally(labels[ranks], wrong[ranks], labels.max() + 1).T
    rates = ((mistakes + overall) / (counts + 1))[labels]
    has, in_class = facet.codes >= 0, np.full(len(labels), -1)
    pairs = facet.codes[has].astype(np.int64) * len(counts) + labels[has]
    in_class[has] = np.unique(pairs, return_inverse=True)[1]
    for codes in (facet.codes, in_class):
        for surprise, code in _surprising(codes[ranks], wrong[ranks], rates[ranks]):
            yield _Candidate(surprise, codes, code, False)
    if facet.is_look:
        having, sizes = tally(labels, has, len(counts)).T
        is_odd = (having >= _NEARLY_ALL * sizes) & (2 * (has.sum() - having) < len(has) - sizes)
        codes = np.where(has & is_odd[labels], labels, -1)
        for surprise, code in _surprising(codes[ranks], wrong[ranks], overall):
            yield _Candidate(surprise, codes, code, True)


def _surprising(codes: Array, wrong: Array, rates: Array | float) -> Iterator[tuple[float, int]]:
    """The sets with the most mistakes beyond those expected, by the log likelihood ratio."""
    weights = (None, wrong, np.broadcast_to(rates, len(codes)))
    size, observed, expected = (np.bincount(codes + 1, each)[1:] for each in weights)
    ratio = rel_entr(observed, expected) + rel_entr(size - observed, size - expected)
    kept = np.flatnonzero((size >= _LEAST_SIZE) & (observed - expected > size * _LEAST_DROP))
    for code in kept[np.argsort(-ratio[kept])[:_MOST_RANKED]]:
        yield float(ratio[code]), int(code)


def _confirm(
    strata: Array, is_right: Array, outside: Array, inside: Array, effect: float
) -> Gap | None:
    rest, own = (tally(strata[m], is_right[m], strata.max() + 1) for m in (outside, inside))
    gap = measure_gap(rest, own, effect)
    return gap if gap and gap["interval"][0] > 0 and gap["drop"] >= _LEAST_DROP else None


def _shared_traits(facets: Sequence[Facet], strata: Array, inside: Array) -> list[str]:
    """The traits of most of the slice, if they are at most half as common outside it."""
    outside, traits = ~inside & np.isin(strata, strata[inside]), []
    for codes, names, _ in (facet for facet in facets if facet.names):
        shares = np.bincount(codes[inside] + 1, minlength=2)[1:] / inside.sum()
        if shares.max() >= max(_MOST, 2 * np.mean(codes[outside] == shares.argmax())):
            traits.append(names[shares.argmax()])
    return list(dict.fromkeys(traits))


def _main_class(labels: Array) -> int | None:
    counts = np.bincount(labels)
    return int(counts.argmax()) if counts.max() >= _NEARLY_ALL * len(labels) else None
