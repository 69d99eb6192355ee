"""Properties of every split, on tables that need no files."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import dctvision as dv
from dctvision.data.table import Column
from dctvision.settings.comparison import CompareSettings
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.assignment import TEST, TRAIN, UNUSED, VAL, assign_splits

NICO = [
    line.split(": ")
    for line in (Path(__file__).parent / "fixtures/nico.txt").read_text().splitlines()[1:]
]


def table(cells):
    rows = [(label, context, n) for (label, context), size in cells.items() for n in range(size)]
    data = dv.Dataset([f"/images/{label}/{context}/{n}.jpg" for label, context, n in rows])
    labels, contexts, _ = zip(*rows, strict=True)
    return data.with_column("label", Column.of(labels)).with_column("context", Column.of(contexts))


def grid(counts):
    return table({(f"c{c}", f"k{k}"): size for (c, k), size in np.ndenumerate(counts)})


def counts_of(data, **options):
    splits = assign_splits(data, SplitSettings.load(**options))
    return [data.subset(splits == side).counts() for side in (TRAIN, VAL, TEST)]


COUNTS = arrays(int, st.tuples(st.integers(2, 5), st.integers(2, 4)), elements=st.integers(40, 120))
SEEDS = st.integers(0, 1000)


@given(COUNTS, st.integers(2, 9), st.sampled_from([0.2, 1, 3]), SEEDS)
def test_proportional_splits_meet_their_ratios(counts, ratio, test_ratio, seed):
    options = {"train_ratio": ratio, "test_ratio": test_ratio, "seed": seed}
    train, val, test = counts_of(grid(counts), bias="proportional", **options)
    for row, dominant in enumerate(train.argmax(1)):
        for side, wanted in ((train, ratio), (test, test_ratio)):
            (others,) = set(np.delete(side[row], dominant))
            assert side[row, dominant] / others == pytest.approx(wanted)
        assert val[row].argmax() == dominant or val[row, dominant] == val[row].max()
    assert np.ptp(np.bincount(train.argmax(1), minlength=counts.shape[1])) <= 1


BIASES = st.sampled_from(
    [
        {},
        {"hold_out": "k0"},
        *({"bias": b} for b in ("minimum", "proportional", "compositional", "adversarial")),
    ]
)


@given(COUNTS, BIASES, SEEDS)
def test_splits_keep_copies_together_and_ignore_the_order_of_rows(counts, bias, seed):
    data, rng = grid(counts), np.random.default_rng(seed)
    clusters, settings = (
        rng.integers(0, 4 * len(data), len(data)),
        SplitSettings.load(**bias, seed=seed),
    )
    splits, order = assign_splits(data, settings, clusters), rng.permutation(len(data))
    sides = [set(clusters[splits == side]) for side in (TRAIN, VAL, TEST)]
    assert len(set.union(*sides)) == sum(map(len, sides)) and sides[0] and sides[1]
    assert (assign_splits(data.subset(order), settings, clusters[order]) == splits[order]).all()
    assert (assign_splits(data, settings.but(seed=seed + 1), clusters) != splits).any()


def test_a_seed_means_the_same_split_everywhere():
    splits = assign_splits(grid(np.full((3, 3), 30)), SplitSettings.load(bias="proportional"))
    assert zlib.crc32(splits.tobytes()) == 3829951955


def test_a_file_listed_twice_stays_on_one_side():
    data = grid(np.full((2, 2), 20))
    splits = assign_splits(
        data.subset(np.tile(np.arange(80), 2)), SplitSettings.load(bias="minimum")
    )
    assert (splits[:80] == splits[80:]).all() and UNUSED not in splits


@given(COUNTS, st.integers(1, 3), SEEDS)
def test_compositional_splits_test_on_unseen_contexts(counts, seen, seed):
    assume(seen < counts.shape[1])
    train, val, test = counts_of(grid(counts), bias="compositional", train_contexts=seen, seed=seed)
    assert ((train > 0).sum(1) == seen).all() and (test > 0).all() and not val[train == 0].any()
    train, _, test = counts_of(
        grid(counts), bias="compositional", train_contexts=seen, train_ratio=1
    )
    assert ((train > 0) != (test > 0)).all()


@given(COUNTS, SEEDS)
def test_adversarial_splits_mislead(counts, seed):
    train, _, test = counts_of(grid(counts), bias="adversarial", seed=seed)
    assert ((test > 0).sum(1) == 1).all() and not train[test > 0].any() and train.any(0).all()
    train, _, test = counts_of(grid(counts), bias="adversarial", target="c0", seed=seed)
    (confounder,) = np.flatnonzero(train[0] == 0)
    assert train[1:, confounder].all() and test[0, confounder] and not test[1:, confounder].any()


@given(COUNTS, st.integers(40, 44))
def test_the_training_size_can_be_fixed(counts, size):
    for ratio in (1, 2, 5):
        assert (
            counts_of(grid(counts), bias="proportional", train_ratio=ratio, train_size=size)[
                0
            ].sum()
            == size
        )


@pytest.mark.parametrize(
    "options",
    [
        {"bias": "proportional", "train_ratio": 500},
        {"bias": "proportional", "test_ratio": "1:500"},
        {"bias": "proportional", "train_size": 9999},
        {"bias": "minimum", "test_size": 9999},
        {"bias": "compositional", "train_contexts": 3},
        {"bias": "adversarial", "confounders": 3},
        {"bias": "adversarial", "confounders": 3, "target": "c1"},
    ],
)
def test_the_nearest_feasible_setting_is_feasible(options):
    data = grid(np.array([[50, 60, 70], [80, 45, 60], [55, 65, 90]]))
    with pytest.raises(dv.InputError, match="nearest feasible") as refusal:
        counts_of(data, **options)
    flag, value = re.search(r"setting is --(\S+) (\S+)\.$", str(refusal.value)).groups()
    assert counts_of(data, **options | {flag.replace("-", "_"): value})[2].any()


@pytest.mark.parametrize("experiment", [1, 2, 3, 4])
def test_the_papers_experiments_fit_nico(experiment):
    classes = NICO[:10] if experiment < 3 else NICO[10:]
    cells = {
        (label, cell.rpartition(" ")[0]): int(cell.split()[-1])
        for label, row in classes
        for cell in row.split(", ")
    }
    assert sum(cells.values()) == (12_811 if experiment < 3 else 11_403)
    data, recipe = table(cells), CompareSettings.load(f"nico-exp{experiment}")
    sweep = [{recipe.sweep: value} for value in recipe.values] or [
        {"train_size": 8000, "test_size": 2000}
    ]
    for change in sweep:
        train, _, test = counts_of(data, **SplitSettings.part_of(recipe).chosen() | change)
        assert train.any(1).all() and test.any(1).all() and train.sum() > 1500
        if experiment == 1:
            assert (train.sum(), test.sum()) == (8000, 2000)
        if experiment == 4:
            assert ((train > 0).sum(1) == 7).all() and not test[train > 0].any()
