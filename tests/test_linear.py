"""The convex head, against scikit-learn and autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from dctvision.common import linear, penalty
from dctvision.common.linear import Basis, Problem


def blobs(count, width=12, classes=4, apart=0.7, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    features = apart * rng.normal(size=(classes, width))[labels] + rng.normal(size=(count, width))
    return (features * rng.uniform(0.5, 3, width) + 5).astype(np.float32), labels


def problem_of(features, labels):
    return Problem.of(Basis.of(features).points(features), labels, labels.max() + 1)


@pytest.mark.parametrize("strength", [1, 0.03, 1e-3])
def test_the_head_is_scikit_learns(strength):
    features, labels = blobs(300)
    weights = np.random.default_rng(1).uniform(0.2, 3, 300)
    solution = replace(problem_of(features, labels), weights=weights).solve(strength, tolerance=0)
    weight, bias = Basis.of(features).head(solution)
    inverse = 1 / (strength * weights.sum() * features.var(0).mean())
    peer = LogisticRegression(C=inverse, tol=1e-9, max_iter=9999)
    expected = peer.fit(features.astype(float), labels, weights).predict_proba(features)
    np.testing.assert_allclose(softmax(features @ weight.T + bias, 1), expected, atol=3e-3)


@given(st.integers(1, 30), st.integers(1, 40), st.integers(2, 5), st.integers(0, 999))
def test_the_gradient_vanishes_with_offsets_and_empty_classes(count, width, classes, seed):
    rng = np.random.default_rng(seed)
    features, labels = rng.normal(size=(count, width)), rng.integers(classes, size=count)
    offsets, contexts = rng.normal(size=(3, classes)), rng.integers(3, size=count)
    points = Basis.of(features).points(features)
    problem = Problem(points, labels, np.ones(count), offsets, contexts)
    solution = torch.tensor(problem.solve(0.1, tolerance=0), requires_grad=True)
    logits = torch.tensor(points) @ solution.T + torch.tensor(offsets[contexts])
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(labels))
    (loss + 0.05 * solution[:, :-1].square().sum()).backward()
    assert solution.grad.abs().max() < 5e-3


def test_threads_and_chunks_do_not_change_the_head(monkeypatch):
    problem = problem_of(*blobs(2000))
    whole = problem.solve(0.01, tolerance=0)
    monkeypatch.setattr(linear, "_CHUNK", 1024)
    with threadpool_limits(1):
        one = problem.solve(0.01, tolerance=0)
    with threadpool_limits(3):
        np.testing.assert_array_equal(problem.solve(0.01, tolerance=0), one)
    np.testing.assert_allclose(one, whole, atol=5e-3)


def test_held_out_logits_know_nothing_of_their_own_labels():
    features, labels = blobs(120, width=200, apart=0)
    problem = problem_of(features, labels)
    assert ((problem.points @ problem.solve(0.01).T).argmax(1) == labels).all()
    assert (penalty.Folds(problem).logits(0.01).argmax(1) == labels).mean() < 0.4


def test_the_chosen_penalty_is_about_the_best_on_new_images():
    rng = np.random.default_rng(0)
    labels = np.arange(6000) % 2
    features = rng.normal(size=(6000, 60)) + 6 * rng.normal(size=(6000, 8)) @ np.eye(8, 60)
    features += labels[:, None] * np.r_[np.full(8, 3), np.full(8, 0.8), np.zeros(44)]
    whole = problem_of(features, labels)
    problem, rest = whole.take(slice(200)), whole.take(slice(200, None))

    def accuracy(solution):
        return ((rest.points @ solution.T).argmax(1) == rest.labels).mean()

    fixed = [accuracy(problem.solve(each)) for each in penalty.PENALTIES]
    chosen = accuracy(penalty.solve_tuned(problem, problem.weights)[0])
    assert chosen > max(fixed) - 0.01 and chosen > max(fixed[0], fixed[-1]) + 0.02


def test_many_classes_are_tuned_on_some_and_fitted_on_all(monkeypatch):
    monkeypatch.setattr(penalty, "_MOST_LOGITS", 1000)
    monkeypatch.setattr(penalty, "_FEWEST_CLASSES", 5)
    problem = problem_of(*blobs(600, classes=30, apart=3))
    rows, smaller = penalty.with_fewer_classes(problem, 0)
    assert smaller.classes == 7 and len(rows) == 140
    assert len(set(zip(smaller.labels, problem.labels[rows], strict=True))) == 7
    solution, _ = penalty.solve_tuned(problem, problem.weights)
    assert ((problem.points @ solution.T).argmax(1) == problem.labels).mean() > 0.99
