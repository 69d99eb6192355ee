"""Accuracy and NI, against hand calculations."""

import numpy as np
import pytest
import torch
from scipy import stats

import dctvision as dv
from dctvision.scores.accuracy import score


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
