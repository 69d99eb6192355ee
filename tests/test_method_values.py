"""Balancing and the methods' losses, against loops and hand calculations."""

import contextlib
import itertools
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dctvision.settings.training import TrainSettings
from dctvision.training.methods import METHODS
from dctvision.training.methods.balancing import Balance, solve
from dctvision.training.methods.base import ForwardPass
from dctvision.training.methods.coral import moment_gap


def looped_loss(features, weights, alpha):
    total = alpha * weights @ weights
    for j in range(features.shape[1]):
        treated = (features[:, j] > 0).double()
        if 0 < treated.sum() < len(treated):
            others = features[:, [k for k in range(features.shape[1]) if k != j]]
            means = [
                others.T @ (weights * side) / (weights @ side) for side in (treated, 1 - treated)
            ]
            total = total + (means[0] - means[1]).square().sum()
    return total


@given(
    st.integers(1, 13), st.integers(1, 6), st.sampled_from([0, 1, 1e4, 5e5]), st.integers(0, 999)
)
def test_balancing_equals_a_loop_and_never_raises_the_loss(samples, width, alpha, seed):
    rng = np.random.default_rng(seed)
    features = torch.tensor(rng.normal(rng.normal(size=width), size=(samples, width)))
    weights = torch.tensor(rng.dirichlet(np.ones(samples)), requires_grad=True)
    expected, balance = looped_loss(features, weights, alpha), Balance(features, alpha)
    loss, gradient, _ = balance(weights.detach())
    torch.testing.assert_close(loss, expected.detach())
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, weights)[0])
    solutions = [solve(balance, rounds=rounds).weights for rounds in range(8)]
    losses = [looped_loss(features, each, alpha) for each in solutions]
    assert all(after <= before + 1e-9 for before, after in itertools.pairwise(losses))
    assert solutions[-1].min() > 0 and solutions[-1].sum() == pytest.approx(1)


def test_the_worked_example():
    balance = Balance(torch.tensor([[1, 1], [1, 1], [1, -1], [-1, 1], [-1, -1], [-1, -1.0]]), 0)
    loss, gradient, _ = balance(torch.ones(6) / 6)
    assert loss == pytest.approx(8 / 9)
    np.testing.assert_allclose(gradient, 32 / 9 * np.array([1, 1, -2, -2, 1, 1]), 1e-5)
    np.testing.assert_allclose(solve(balance).weights, np.array([1, 1, 2, 2, 1, 1]) / 8, atol=1e-4)


def test_balancing_never_reads_a_value_on_the_host():
    """Meta tensors have no values, so any such read would raise."""
    with mock.patch("torch.autocast", lambda *_, **__: contextlib.nullcontext()):
        assert solve(Balance(torch.empty(128, 50, device="meta"), 1e4)).weights.shape == (128,)


@pytest.fixture
def biased(data):
    """Cats: 8 by day and 2 at night. Dogs: 3 at night. Eels: 1 by day."""
    return data.subset([*range(8), 16, 17, 48, 49, 50, 64])


def seen(logits, labels, contexts):
    features = torch.zeros(len(labels), 2)
    return ForwardPass(
        features, torch.tensor(logits), torch.tensor(labels), torch.tensor(contexts), features[:0]
    )


def test_balanced_weights(biased):
    weights = METHODS["balanced"](TrainSettings(), biased).sample_weights()
    np.testing.assert_allclose(np.bincount(biased.groups, weights), [0.5, 0.5, 0, 1, 1])


def test_logit_adjustment_by_hand(biased):
    loss = METHODS["logit-adjust"](TrainSettings(adjustment=1), biased)(
        seen([[0.0, 0, 0]], [1], [0])
    )
    assert loss == pytest.approx(-np.log(1 / (9 + 1 + 2)))


def test_rebalancing_by_hand(biased):
    method = METHODS["rebalance"](TrainSettings(), biased)
    drawn = np.bincount(biased.groups, method.sample_weights())
    np.testing.assert_allclose(drawn, np.sqrt([8, 2, 0, 3, 1]))
    assert method(seen([[0.0, 0, 0]], [1], [0])) == pytest.approx(np.log(3 + 1 + np.sqrt(2)))


def test_groupdro_by_hand(biased):
    """Day cats are drawn a sixth of the time, night dogs a third; there are four groups."""
    method = METHODS["groupdro"](TrainSettings(groupdro_step=1), biased)
    batch = seen(np.log([[0.5, 0.3, 0.2], [0.6, 0.1, 0.3]]).tolist(), [0, 1], [0, 1])
    assert method(batch) == pytest.approx((6 * np.log(2) + 3 * np.log(10)) / 4 / 2)
    method.end_step()  # The groups' weights go from 1, 1, 1, 1 to 2, 1, 10, 1.
    assert method(batch) == pytest.approx((2 * 6 * np.log(2) + 10 * 3 * np.log(10)) / 14 / 2)
    assert list(method.state_dict()) == ["log_weights"]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 99))
def test_groupdro_does_not_depend_on_micro_batches(data, sizes, seed):
    rng, settings = np.random.default_rng(seed), TrainSettings(groupdro_step=1)
    whole, parted = (METHODS["groupdro"](settings, data) for _ in range(2))
    for _ in range(3):
        parts = [(rng.normal(size=(n, 3)), *rng.integers([[3], [2]], size=(2, n))) for n in sizes]
        losses = [float(parted(seen(*(each.tolist() for each in part)))) for part in parts]
        loss = whole(seen(*(np.concatenate(each).tolist() for each in zip(*parts, strict=True))))
        assert loss == pytest.approx(np.average(losses, weights=sizes), 1e-4)
        whole.end_step()
        parted.end_step()


def test_coral_equals_a_loop_over_pairs():
    features, sets = np.random.default_rng(0).normal(size=(16, 4)), np.array([0, 1, 2] * 5 + [3])
    moments = [(features[sets == k].mean(0), np.cov(features[sets == k].T)) for k in range(3)]
    gaps = [
        np.mean((a[0] - b[0]) ** 2) + np.mean((a[1] - b[1]) ** 2)
        for a, b in itertools.combinations(moments, 2)
    ]
    members = torch.tensor(sets == np.arange(5)[:, None]).float()
    assert moment_gap(torch.tensor(features).float(), members) == pytest.approx(np.mean(gaps), 1e-5)


def test_corals_loss_aligns_contexts_within_classes(data):
    """Only the contexts' means differ, by 2 in one of two features. Classes do not count."""
    features = torch.tensor([[1.0, 0], [-1, 0], [1, 50], [-1, 50]])
    labels, contexts = torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])
    batch = ForwardPass(features, torch.zeros(4, 3), labels, contexts, features[:0])
    loss = METHODS["coral"](TrainSettings(coral_weight=3), data)(batch)
    assert loss == pytest.approx(np.log(3) + 3 * 2**2 / 2)


def test_cnbbs_loss_weighs_images_as_in_the_worked_example(data):
    features = torch.tensor([[1, 1], [1, 1], [1, -1], [-1, 1], [-1, -1], [-1, -1.0]])
    losses, labels = torch.arange(1, 7.0) ** 2 / 9, torch.zeros(6, dtype=torch.int64)
    logits = torch.stack([-losses, (1 - (-losses).exp()).log()], 1)
    method = METHODS["cnbb"](TrainSettings(cnbb_alpha=0, cnbb_lambda=0.5), data)
    loss = method(ForwardPass(features, logits, labels, labels, features[:0]))
    assert loss == pytest.approx((1 + 4 + 2 * 9 + 2 * 16 + 25 + 36) / 9 / 8 - 0.5, abs=1e-3)
