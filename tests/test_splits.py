"""Properties of every split, on tables that need no files."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import dctvision as dv
from dctvision.data.table import Column, Table, Texts
from dctvision.settings.comparison import CompareSettings
from dctvision.settings.data import DataSettings
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.assignment import assign_splits
from dctvision.splits.likeness import Likeness
from dctvision.splits.summary import TEST, TRAIN, UNUSED, VAL, empty_summary
from dctvision.workflows.design import Design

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


def with_columns(data, **columns):
    extras = {name: Texts.of(Column.of(list(map(str, values)))) for name, values in columns.items()}
    return data._with_table(Table(data.paths, data.table.columns, extras))


def copies(pictures, scenes=None):
    return Likeness(
        np.zeros(len(pictures), np.uint64), pictures, pictures if scenes is None else scenes
    )


def are_apart(numbers, splits):
    sides = [set(numbers[splits == side]) for side in (TRAIN, VAL, TEST)]
    return len(set.union(*sides)) == sum(map(len, sides))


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


ALL_BIASES = [
    {},
    {"hold_out": "k0"},
    *({"bias": b} for b in ("minimum", "proportional", "compositional", "adversarial")),
]
BIASES = st.sampled_from(ALL_BIASES)


@given(COUNTS, BIASES, SEEDS)
def test_splits_keep_copies_together_and_ignore_the_order_of_rows(counts, bias, seed):
    data, rng = grid(counts), np.random.default_rng(seed)
    likeness = copies(rng.integers(0, 4 * len(data), len(data)))
    settings = SplitSettings.load(**bias, seed=seed)
    splits, order = assign_splits(data, settings, likeness), rng.permutation(len(data))
    assert are_apart(likeness.pictures, splits) and TRAIN in splits and VAL in splits
    assert (
        assign_splits(data.subset(order), settings, likeness.take(order)) == splits[order]
    ).all()
    assert (assign_splits(data, settings.but(seed=seed + 1), likeness) != splits).any()


@given(COUNTS, BIASES, SEEDS, st.sampled_from(["group", "class", "nothing"]))
def test_patients_stay_on_one_side_under_every_bias(counts, bias, seed, within):
    data, rng = grid(counts), np.random.default_rng(seed)
    scope = {"group": data.groups, "class": data.labels, "nothing": 0}[within]
    patients = 100 * scope + rng.integers(0, 20, len(data))
    data, settings = with_columns(data, PatientID=patients), SplitSettings.load(**bias, seed=seed)
    likeness = copies(rng.integers(0, 20 * len(data), len(data)))
    splits, order = assign_splits(data, settings, likeness), rng.permutation(len(data))
    assert are_apart(patients, splits) and are_apart(likeness.pictures, splits)
    assert (
        assign_splits(data.subset(order), settings, likeness.take(order)) == splits[order]
    ).all()
    free = assign_splits(data, settings.but(keep_together="none"), likeness)
    assert not are_apart(patients, free)
    for side in (TRAIN, VAL, TEST):
        ours, theirs = (data.subset(each == side).counts() for each in (splits, free))
        assert (ours.any(1) == theirs.any(1)).all()
        assert side == VAL or not ours[theirs == 0].any()
        assert within != "group" or ours.sum() >= 0.6 * theirs.sum()


@given(COUNTS, SEEDS)
def test_units_keep_ratios_and_sizes_exact(counts, seed):
    data = grid(counts)
    data = with_columns(data, video=np.random.default_rng(seed).integers(0, 60, len(data)))
    options = {"keep_together": "video", "seed": seed}
    train, _, test = counts_of(data, bias="proportional", train_ratio=3, **options)
    assert (train.max(1) == 3 * train.min(1)).all() and (test.max(1) == test.min(1)).all()
    train, _, test = counts_of(data, bias="minimum", train_size=50, test_size=33, **options)
    assert (train.sum(), test.sum()) == (50, 33)


@pytest.mark.parametrize("seed", range(8))
def test_the_largest_unit_trains_and_a_class_of_two_units_is_validated(seed):
    sites = ["huge"] * 80 + list(range(4)) * 5 + ["a"] * 70 + ["b"] * 30
    data = with_columns(grid(np.full((2, 1), 100)), site=sites)
    splits = assign_splits(data, SplitSettings.load(keep_together="site", seed=seed))
    assert (splits[:80] == TRAIN).all() and (splits[80:100] == VAL).sum() == 15
    assert (splits[100:170] == TRAIN).all() and (splits[170:] == VAL).all()


def test_units_that_cannot_be_honoured_are_named():
    data = grid(np.full((2, 1), 20))
    with pytest.raises(dv.InputError, match=r"each subject must stay.*too few.*none"):
        counts_of(with_columns(data, subject=["me"] * 40))
    summary, lonely = empty_summary(), with_columns(data, subject=["me"] * 20 + [""] * 20)
    splits = assign_splits(lonely, SplitSettings(), summary=summary)
    assert (splits[:20] == TRAIN).all() and (splits[20:] == VAL).sum() == 3
    assert "'c0' has too few values of subject" in summary["notes"][-1]
    faces = with_columns(data, subject=data.labels)
    assert counts_of(faces)[1].tolist() == [[3], [3]]


def test_small_scenes_stay_together_and_large_ones_do_not():
    data, rows = grid(np.full((2, 1), 200)), np.arange(400)
    scenes = np.where(rows < 200, rows // 10, 999)
    splits = assign_splits(data, SplitSettings(), copies(rows, scenes))
    assert are_apart(scenes[:200], splits[:200])
    assert data.subset(splits == VAL).counts().tolist() == [[30], [30]]


def supplied(*names):
    data = grid(np.full((2, 3), 40))
    return data.with_column("split", Column.of([names[row % len(names)] for row in range(240)]))


@given(SEEDS)
def test_supplied_splits_lose_exactly_their_leaks(seed):
    rng, names = np.random.default_rng(seed), ["train", "train", "val", "test"]
    patients, pictures = rng.integers(0, 400, (2, 240))
    data, summary = with_columns(supplied(*names), patient=patients), empty_summary()
    splits = assign_splits(data, SplitSettings(), copies(pictures), summary)
    sides = np.tile([TRAIN, TRAIN, VAL, TEST], 60)
    related = (patients[:, None] == patients) | (pictures[:, None] == pictures)
    leaks = (related & (sides[:, None] < sides)).any(1)
    assert (splits == np.where(leaks, UNUSED, sides)).all()
    assert summary["left_out"] == {
        "train": sum(leaks[sides == TRAIN]),
        "val": sum(leaks[sides == VAL]),
    }


def test_a_val_split_that_repeats_the_test_is_replaced_and_such_a_train_split_is_refused():
    data, rows = supplied("train", "val", "test"), np.arange(240)
    splits = assign_splits(data, SplitSettings(), copies(rows - (rows % 3 == 2)))
    assert (splits[1::3] == UNUSED).all() and (splits[::3] == VAL).sum() == 12
    with pytest.raises(dv.InputError, match=r"nothing left to train on.*--bias minimum"):
        assign_splits(data, SplitSettings(), copies(rows // 3))


OPTIONS = {
    "train_ratio": 2,
    "test_ratio": 2,
    "train_contexts": 1,
    "test_contexts": 1,
    "confounders": 2,
    "target": "c0",
    "train_size": 30,
    "test_size": 12,
    "test_share": 0.45,
    "val_share": 0.4,
    "val_like": "test",
    "keep_together": "site",
}


@pytest.mark.parametrize(
    "names", [(), ("train", "val"), ("train", "test"), ("train", "val", "test")]
)
@pytest.mark.parametrize("bias", ALL_BIASES)
def test_every_option_acts_or_is_refused(names, bias):
    own = SplitSettings.model_fields.keys() - DataSettings.model_fields.keys()
    assert own == {*OPTIONS, "bias", "hold_out", "seed", "find_duplicates"}
    data = supplied(*names) if names else grid(np.full((2, 3), 40))
    data = with_columns(data, site=np.arange(240) * 7 % 163)
    plain = assign_splits(data, SplitSettings.load(**bias))
    for option, value in OPTIONS.items():
        with suppress(dv.InputError):
            assert (
                assign_splits(data, SplitSettings.load(**bias, **{option: value})) != plain
            ).any(), option


def test_a_test_share_needs_no_bias_and_leaves_a_supplied_val_alone():
    sizes = [each.sum() for each in counts_of(grid(np.full((2, 1), 100)), test_share=0.4)]
    assert sizes == [102, 18, 80]
    splits = assign_splits(supplied("train", "val"), SplitSettings.load(test_share=0.25))
    assert (splits[1::2] == VAL).all() and np.bincount(splits[::2]).tolist() == [90, 0, 30]


def test_a_seed_means_the_same_split_everywhere():
    splits = assign_splits(grid(np.full((3, 3), 30)), SplitSettings.load(bias="proportional"))
    assert zlib.crc32(splits.tobytes()) == 3721742387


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


def test_a_column_that_is_kept_together_goes_by_its_own_name():
    """A resumed run looks the column up by this name, to see whether it has changed."""
    data, summary = (
        with_columns(grid(np.full((2, 1), 20)), site=list(range(20)) * 2),
        empty_summary(),
    )
    assign_splits(data, SplitSettings.load(keep_together="Site"), summary=summary)
    assert summary["kept_together"] == ["site"]


@pytest.mark.parametrize("mixing", [{"mixup": 0.2}, {"sweep": "cutmix", "values": [0, 1]}])
def test_a_comparison_that_mixes_images_defaults_to_a_method_that_can(mixing):
    design = Design(grid(np.full((2, 2), 20)), CompareSettings.load(**mixing), [])
    assert design.methods == ["erm", "balanced"]


def test_a_comparison_can_do_without_a_test_set():
    design = Design(grid(np.full((2, 2), 20)), CompareSettings.load(test_share=0), [])
    splits = assign_splits(design.sources[""], design.settings(design.trials()[0]))
    assert set(splits) == {TRAIN, VAL}
