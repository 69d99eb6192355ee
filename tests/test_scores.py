"""Scores, intervals, calibration and NI, against hand calculations and other libraries."""

import numpy as np
import pytest
import sklearn.metrics
import torch
from scipy import stats

import dctvision as dv
from dctvision.report.layouts import confusion_matrix
from dctvision.scores.accuracy import score
from dctvision.scores.calibration import fit_temperature, measure_calibration
from dctvision.scores.intervals import exact_limits, measure_gap


def test_ni_by_hand():
    # The first feature has means 1 and 5 and variance 20/3; the second is dead; the third is still.
    train, test = [[0, 7, 1], [2, 7, -1]], [[4, 7, 1], [6, 7 + 1e-9, -1]]
    assert dv.non_iid_index(train, torch.tensor(test)) == pytest.approx(4 / np.sqrt(20 / 3))
    assert np.isnan(dv.non_iid_index(train, np.empty((0, 3))))


def test_ni_sits_at_its_floor_until_there_is_a_shift():
    rng, labels = np.random.default_rng(0), np.arange(3000) % 30
    features, names = (
        rng.normal(size=(3000, 20)) @ rng.normal(size=(20, 50)),
        list(map(str, range(30))),
    )
    train, test = (features[:2400], labels[:2400]), (features[2400:], labels[2400:])
    shift = dv.measure_shift(train, test, names)
    assert shift["floor"] == pytest.approx(np.sqrt(50 * (1 / 80 + 1 / 20)))
    assert shift["ni"] == pytest.approx(shift["floor"], rel=0.1) and shift["p_value"] > 0.01
    assert dv.measure_shift(train, (test[0] + 1, test[1]), names)["p_value"] == 0.001


def test_scores_by_hand(data):
    predicted = data.labels.copy()
    predicted[:4], predicted[16:18], predicted[-1] = 2, 1, -1
    scores = score(data, predicted)
    assert (scores["accuracy"], scores["unscored"]) == (89 / 95, 1)
    assert (scores["worst_group_accuracy"], scores["worst_class_accuracy"]) == (12 / 16, 26 / 32)
    assert scores["mean_group_accuracy"] == pytest.approx((12 / 16 + 14 / 16 + 4) / 6)
    assert scores["interval"] == pytest.approx(
        stats.binomtest(89, 95).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("seed", range(5))
def test_classes_and_confusions_match_scikit_learn(data, seed):
    rng = np.random.default_rng(seed)
    predicted = np.where(rng.random(96) < 0.5, data.labels, rng.integers(3, size=96))
    predicted[predicted == seed] = 2  # For some seeds, a class is never predicted.
    scores = score(data, predicted)
    *theirs, _ = sklearn.metrics.precision_recall_fscore_support(
        data.labels, predicted, zero_division=0
    )
    for key, expected in zip(["precision", "recall", "f1"], theirs, strict=True):
        assert [each[key] or 0 for each in scores["classes"].values()] == pytest.approx(expected)
    matrix = sklearn.metrics.confusion_matrix(data.labels, predicted)
    assert list(confusion_matrix(scores).rows.values()) == matrix.tolist()
    kappa = (scores["accuracy"] - scores["chance"]) / (1 - scores["chance"])
    assert kappa == pytest.approx(sklearn.metrics.cohen_kappa_score(data.labels, predicted))


@pytest.mark.parametrize("right", [0, 3, 20])
def test_exact_limits_match_scipy(right):
    expected = stats.binomtest(right, 20).proportion_ci(0.99)
    assert exact_limits(right / 20, 20) == pytest.approx(tuple(expected))


def test_a_gap_is_taken_class_for_class():
    # Both sides score 90% on one class and 50% on the other, in opposite mixes.
    gap = measure_gap(np.array([[900, 1000], [50, 100]]), np.array([[90, 100], [500, 1000]]))
    assert gap["reference"]["accuracy"] - gap["subject"]["accuracy"] > 0.3
    assert gap["drop"] == pytest.approx(0) and gap["interval"][0] < 0 < gap["interval"][1]


@pytest.mark.parametrize("sizes", [(3, 200), (10, 10), (100, 40)])
def test_a_gaps_interval_covers_the_true_drop(sizes):
    rng, chances, missed = np.random.default_rng(0), np.array([0.99, 0.9, 0.6]), 0
    counts = np.outer(sizes, [1, 2, 1])
    for _ in range(500):
        right = rng.binomial(counts, [chances, chances - 0.2])
        low, high = measure_gap(*np.dstack([right, counts]))["interval"]
        missed += not low <= 0.2 <= high
    assert missed <= 5


@pytest.mark.parametrize("temperature", [0.1, 1, 4])
def test_the_temperature_that_made_logits_wrong_is_found(temperature):
    generator = torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(20_000, 10, generator=generator)
    labels = logits.softmax(1).multinomial(1, generator=generator)[:, 0]
    assert fit_temperature(temperature * logits, labels) == pytest.approx(temperature, rel=0.05)


def test_eight_right_answers_do_not_make_certainty():
    logits, labels = 50 * torch.eye(2).repeat(4, 1), torch.arange(8) % 2
    confidence = (logits / fit_temperature(logits, labels)).softmax(1).amax(1)
    assert confidence.tolist() == pytest.approx([9 / 10] * 8, abs=1e-3)


def test_calibration_error_by_hand():
    confidence, is_right = np.array([0.55, 0.55, 0.9, 1, 0.95]), np.array([1, 1, 1, 0, 1], bool)
    calibration = measure_calibration(confidence, is_right)
    assert calibration["error"] == pytest.approx((2 * 0.45 + 3 * (0.95 - 2 / 3)) / 5)
    assert [each["count"] for each in calibration["bins"]] == [2, 3]
