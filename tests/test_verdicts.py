"""What verdicts claim, on simulated results whose true effects are known."""

import csv
import functools
import io
import re

import numpy as np
import pytest

import dctvision as dv
from dctvision.data.table import Column
from dctvision.report.paper import as_csv, as_latex
from dctvision.report.text import comparison_text, scores_text
from dctvision.scores.comparison import TrialResult, summarize_study
from dctvision.scores.slices import Facet, find_slices
from dctvision.settings.splitting import SplitSettings
from dctvision.training.inference import Outputs
from dctvision.workflows.scoring import scores_of, with_units

CLASSES, CONTEXTS = ["ant", "bee", "cat"], ["day", "dusk", "night"]
BIASED = {c: {k: 5 + 95 * (i == j) for j, k in enumerate(CONTEXTS)} for i, c in enumerate(CLASSES)}
ORIGIN = {"format": 1, "model": "m", "pretrained": True, "frozen": True, "setting": "General"}
NO_CLAIM = re.compile(
    r"[\d.]+% of|Its lowest score|That is not clearly above chance|There are too few images"
)


@functools.cache
def unlabelled(count):
    return dv.Dataset([f"/images/{number}.jpg" for number in range(count)])


def simulate(rng, sizes, accuracy, contexts=CONTEXTS):
    """Answers for (class, context) groups of these sizes, each right with its own probability."""
    sizes = np.broadcast_to(sizes, (3, 3))
    labels, places = np.divmod(np.repeat(np.arange(9), sizes.ravel()), 3)
    chances = np.broadcast_to(accuracy, (3, 3))[labels, places]
    wrong = (labels + rng.integers(1, 3, len(labels))) % 3
    data = unlabelled(len(labels)).with_column("label", Column(labels, CLASSES))
    data = data.with_column("context", contexts and Column(places, contexts))
    return Outputs(data, np.where(rng.random(len(labels)) < chances, labels, wrong), chances)


def metrics_of(test, val=None, trained=BIASED, inferred=False):
    metrics = ORIGIN | {"job": "train", "inferred_contexts": inferred, "skipped": {}}
    metrics |= {"train": {"count": 330, "groups": trained}}
    if val:
        metrics["val"] = scores_of(val, trained)
    return metrics | {"test": scores_of(test, trained, metrics.get("val"))}


def verdict(*arguments, **options):
    return scores_text(metrics_of(*arguments, **options))[1]


def by_familiarity(familiar, other):
    return np.where(np.eye(3, dtype=bool), familiar, other)


HARD_AND_EASY = np.array([[0.4], [0.7], [0.97]])
UNEVEN = np.array([[60, 3, 3], [10, 20, 10], [40, 40, 3]])  # The hard class is mostly familiar.
NO_EFFECT = {
    "noise": (20, 1 / 3, ""),
    "18 images": (2, 0.8, ""),
    "few familiar images": (by_familiarity(1, 60), 0.97, ""),
    "a good model": (60, 0.85, "|It holds up"),
    "uneven classes": (UNEVEN, HARD_AND_EASY, "|It holds up|The class (ant|bee) is a hard one"),
    "reversed": (
        UNEVEN,
        HARD_AND_EASY[::-1],
        "|It holds up|The class (cat|bee) is a hard",
    ),
}


@pytest.mark.parametrize(("sizes", "accuracy", "true"), NO_EFFECT.values(), ids=NO_EFFECT)
def test_with_no_effect_at_most_5_percent_of_results_make_a_claim(sizes, accuracy, true):
    rng, claims = np.random.default_rng(0), 0
    for _ in range(200):
        outputs = simulate(rng, sizes, accuracy)
        labels = outputs.data.labels
        facets = [Facet(rng.integers(kinds, size=len(labels)), []) for kinds in (3, 10)]
        claims += bool(find_slices(labels, outputs.predicted == labels, facets)) or not all(
            re.match(NO_CLAIM.pattern + true, line) for line in verdict(outputs)
        )
    assert claims <= 10


@pytest.mark.parametrize(("patients", "accuracy"), [(4, 0.5), (12, 0.5), (30, 0.8)])
@pytest.mark.parametrize("agreement", [1, 0.6])
def test_a_patients_images_are_not_counted_as_independent(patients, accuracy, agreement):
    rng, claims, missed = np.random.default_rng(0), 0, 0
    units = np.repeat(np.arange(patients), 10)
    columns = {"path": unlabelled(len(units)).column("path"), "patient": units, "label": units % 2}
    data = dv.Dataset({name: each.tolist() for name, each in columns.items()})
    for _ in range(200):
        shares = rng.random(len(units)) < agreement
        is_right = np.where(shares, rng.random(patients)[units], rng.random(len(units))) < accuracy
        outputs = Outputs(data, data.labels ^ ~is_right, np.full(len(units), accuracy))
        metrics = metrics_of(with_units(outputs, SplitSettings()), trained={})
        *lines, _ = scores_text(metrics)[1]
        claims += not all(map(NO_CLAIM.match, lines))
        missed += not metrics["test"]["interval"][0] <= accuracy <= metrics["test"]["interval"][1]
    assert f"fall into {patients} sets of the same patient" in scores_text(metrics)[1][-1]
    assert claims <= 10 and missed <= 30  # With 4 patients, both extremes together come 1 in 8.


@pytest.mark.parametrize(
    ("sizes", "familiar", "other", "finding"),
    [
        (50, 0.95, 0.6, "It leans on context"),
        (50, 1, 0, "It leans on context"),  # Overall, that is chance.
        (300, 0.97, 0.97, "It holds up when the context changes"),
        (50, 0.6, 0.95, "It does worse where it had more to learn from"),
        (2, 0.7, 1, "There are too few images"),
        (2, 1, 1, "There are too few images"),
    ],
)
def test_each_effect_is_named_with_its_counts_and_interval(sizes, familiar, other, finding):
    lines = verdict(simulate(np.random.default_rng(0), sizes, by_familiarity(familiar, other)))
    [line] = (line for line in lines if line.startswith(finding))
    assert f"of {3 * sizes} in" in line and f"of {6 * sizes:,} in" in line
    assert all("interval" in line for line in lines if "chance" not in line)


@pytest.mark.parametrize("accuracy", [0, 1 / 3])
def test_a_model_at_or_below_chance_does_not_hold_up(accuracy):
    _, finding = verdict(simulate(np.random.default_rng(0), 2000, accuracy))
    assert finding.startswith("That is not clearly above chance")


def test_always_giving_the_commonest_class_is_chance():
    outputs = simulate(np.random.default_rng(0), [[900], [50], [50]], 1)
    outputs.predicted[:] = 0
    headline, finding = verdict(outputs)
    assert headline.startswith("90.0%") and finding.endswith("above chance, which is 90.0%.")


@pytest.mark.parametrize(
    "is_tested", [np.tile([False, False, True], (3, 1)), np.eye(3, dtype=bool)], ids=["held", "adv"]
)
def test_validation_is_the_familiar_side_of_unseen_contexts(is_tested):
    trained = {
        label: {context: 50 for context, tested in zip(CONTEXTS, row, strict=True) if not tested}
        for label, row in zip(CLASSES, is_tested, strict=True)
    }
    rng, accuracy = np.random.default_rng(0), np.where(is_tested, 0.55, 0.95)
    test, val = simulate(rng, 80 * is_tested, accuracy), simulate(rng, 15 * ~is_tested, accuracy)
    finding = verdict(test, val, trained)[1]
    assert re.match(r"It leans on context: \S+ of 90 .*validation.* of 240 in the others", finding)


def test_without_contexts_a_drop_from_validation_is_told():
    rng, trained = np.random.default_rng(0), {label: {"": 100} for label in CLASSES}
    val, shifted, alike = (simulate(rng, 20, accuracy, None) for accuracy in (0.95, 0.6, 0.95))
    assert verdict(shifted, val, trained)[1].startswith("It does worse here than on its validation")
    assert all(map(NO_CLAIM.match, verdict(alike, val, trained)))


def test_inferred_clusters_show_a_hard_slice_and_no_more():
    names = [f"inferred: {number}" for number in range(3)]
    trained = {c: dict(zip(names, sizes.values(), strict=True)) for c, sizes in BIASED.items()}
    outputs = simulate(np.random.default_rng(0), 80, by_familiarity(0.98, 0.5), names)
    text = " ".join(verdict(outputs, None, trained, inferred=True))
    assert "is a hard slice" in text and "leans" not in text and "favoured" not in text


def test_overconfidence_is_told():
    outputs = simulate(np.random.default_rng(0), 30, 0.6)
    outputs.confidence[:] = 0.9
    assert verdict(outputs)[-1].startswith("It is overconfident: its mean confidence is 90.0%")


def trial(rng, accuracy, val_accuracy=0.8, size=20):
    outputs = simulate(rng, size, accuracy)
    metrics = ORIGIN | {"inferred_contexts": False, "train": {"count": 330}}
    outcomes = dict(enumerate((outputs.predicted == outputs.data.labels).tolist()))
    val = {"mean_group_accuracy": val_accuracy}
    return TrialResult(metrics | {"val": val, "test": outputs.score()}, outcomes)


@pytest.mark.parametrize("seeds_differ", [True, False])
def test_equal_methods_seldom_beat_the_baseline(seeds_differ):
    """With a solved head and a fixed split all seeds agree, and only the images are luck."""
    rng, methods, claims = np.random.default_rng(0), ["erm", *"abcde"], 0
    for _ in range(200):
        fixed = {method: trial(rng, 0.8) for method in methods}
        trials = {
            ("", method, seed): trial(rng, 0.8) if seeds_differ and seed else fixed[method]
            for method in methods
            for seed in range(3)
        }
        headline = comparison_text(summarize_study(trials, "data", None))[1][0]
        claims += not headline.startswith("No gain over erm is beyond")
    assert claims <= 10


def test_validation_chooses_the_method_and_the_test_set_judges_it():
    rng, methods = np.random.default_rng(0), {"erm": (0.7, 0.7), "a": (0.7, 0.9), "b": (0.9, 0.8)}
    trials = {("", m, s): trial(rng, *methods[m], 60) for m in methods for s in range(4)}
    summary = summarize_study(trials, "data", None)
    headline, chosen, winner, *_ = comparison_text(summary)[1]
    assert headline == "b beats erm beyond chance." and "540 images" in winner
    assert chosen.startswith("a, which validation ranks first") and summary["comparisons"] == 4
    one_seed = summarize_study({key: t for key, t in trials.items() if not key[2]}, "data", None)
    assert comparison_text(one_seed)[1][0] == "One seed cannot tell the methods apart."


def test_leaving_each_context_out_gives_a_table_for_a_paper():
    rng, values, methods = np.random.default_rng(0), ["a_b & 5%", "=1+1"], ["erm", "dfr"]
    trials = {(v, m, s): trial(rng, 0.7) for v in values for m in methods for s in range(2)}
    summary = summarize_study(trials, "data", "hold_out")
    header, *rows = csv.reader(io.StringIO(as_csv(summary)))
    assert header[:4] == ["method", "a_b & 5%", "'=1+1", "Mean"]
    for method, row in zip(methods, rows, strict=True):
        scores = [[trials[v, method, s].scores["accuracy"] for s in range(2)] for v in values]
        expected = 100 * np.append(np.mean(scores, 1), np.mean(scores))
        assert row[0] == method and list(map(float, row[1:4])) == pytest.approx(expected, abs=0.006)
    latex = as_latex(summary)
    assert r"Method & a\_b \& 5\% & =1+1 & Mean \\" in latex
    assert f"dfr & {expected[0]:.1f} $\\pm$" in latex
    assert comparison_text(summary)[1][0].startswith("Over 2 held-out contexts, no gain")
