"""Neighbours, wrong labels and outliers, on features whose truth is known."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from dctvision.checks.labels import NEIGHBOURS, rank_labels
from dctvision.checks.neighbours import directions, nearest
from dctvision.checks.outliers import find_outliers


def blobs(count, classes, distance, seed=0, width=24):
    rng = np.random.default_rng(seed)
    labels, means = rng.integers(0, classes, count), distance * rng.normal(size=(classes, width))
    return (means[labels] + rng.normal(size=(count, width))).astype(np.float32), labels, means


def flipped(labels, share, seed=0):
    rng, classes = np.random.default_rng(seed), labels.max() + 1
    is_wrong = rng.random(len(labels)) < share
    return (labels + is_wrong * rng.integers(1, classes, len(labels))) % classes, is_wrong


def rank(features, labels, pictures=None):
    points = directions(features)
    return rank_labels(points, labels, nearest(points, NEIGHBOURS), pictures)


@pytest.mark.parametrize(("count", "least_recall"), [(1500, 0.999), (9000, 0.9)])
def test_neighbours_agree_with_scikit_learn(count, least_recall):
    points = directions(blobs(count, 40, 1.5)[0])
    found, truth = (
        nearest(points, 5, trees=4),
        NearestNeighbors(n_neighbors=5).fit(points).kneighbors()[1],
    )
    assert (found.rows[:, :, None] == truth[:, None]).any(1).mean() >= least_recall
    assert np.allclose(
        found.similarity, np.einsum("nd,nkd->nk", points, points[found.rows]), atol=1e-5
    )
    assert np.diff(np.sort(np.column_stack([np.arange(count), found.rows]))).all()


@pytest.mark.parametrize("classes", [2, 12])
def test_scores_are_close_to_those_of_bayes_rule_with_the_true_model(classes):
    features, labels, means = blobs(3000, classes, 0.6)
    given, is_wrong = flipped(labels, 0.05)
    chances = np.stack([multivariate_normal(mean).pdf(features) for mean in means], 1)
    own = chances[np.arange(3000), given] / chances.sum(1)
    truth = 1 / (1 + 0.95 * own / (0.05 * (1 - own).clip(1e-15) / (classes - 1)))
    found = rank(features, given)
    assert roc_auc_score(is_wrong, found.scores) >= roc_auc_score(is_wrong, truth) - 0.005
    assert np.abs(found.scores - truth).mean() < 0.015 and found.alarm
    assert found.wrong_share == pytest.approx(0.05, abs=0.015)
    assert (found.suggested == labels)[is_wrong].mean() > 0.8


@pytest.mark.parametrize("count", [40, 200, 1000])
@pytest.mark.parametrize("distance", [0, 0.2, 0.5, 3])
def test_clean_labels_raise_no_alarm_however_hard_they_are(count, distance):
    alarms = [rank(*blobs(count, 2 + seed % 3, distance, seed)[:2]).alarm for seed in range(10)]
    assert not any(alarms)


def test_copies_do_not_vouch_for_each_other_and_a_lone_class_is_not_blamed():
    features, labels, _ = blobs(300, 3, 1.0)
    labels[0], labels[1] = (labels[0] + 1) % 3, 3
    rows = np.append(np.arange(300), [0] * 6)
    found = rank(features[rows], labels[rows], rows)
    assert (found.is_suspect == (rows == 0)).all() and found.suggested[1] == 3


def test_mistakes_among_common_classes_do_not_condemn_a_rare_one():
    for seed in range(5):
        features, labels, _ = blobs(2500, 5, 0.6, seed)
        rows = np.append(np.flatnonzero(labels == 4)[:12], np.flatnonzero(labels < 4))
        found = rank(features[rows], np.append([4] * 12, flipped(labels[rows[12:]], 0.1, seed)[0]))
        assert found.alarm and found.is_suspect[:12].sum() <= 1


def test_outliers_are_found_even_when_they_resemble_each_other():
    features, rng = blobs(400, 4, 2.0, width=64)[0], np.random.default_rng(1)
    assert not find_outliers(features).is_far_out.any()
    features[:12] = 3 * rng.normal(size=64) + rng.normal(size=(12, 64))
    assert (find_outliers(features).is_far_out == (np.arange(400) < 12)).all()
    all_alike = 30 + features
    assert not find_outliers(all_alike).is_far_out.any()
