"""What each method does to a head, on features with a planted shortcut, and through `train`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUICK, TINY
from scipy.special import softmax
from shortcut_data import WIDTH, Planted
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import cross_entropy

import dctvision as dv
from dctvision.data.table import Column
from dctvision.settings.methods import (
    METHOD_NAMES,
    SOLVED_METHODS,
    MethodSettings,
    options_of,
    own_options,
)
from dctvision.settings.training import TrainSettings
from dctvision.training.methods import METHODS, resolve_method
from dctvision.training.methods.xrm import cross_mistakes

OPTIONS = sorted(MethodSettings.model_fields.keys() - {"method"})
OLD_RUN = Path(__file__).parent / "fixtures/run-format-1"


@pytest.fixture(scope="module")
def planted(data):
    return Planted(data, 800)


@pytest.fixture(scope="module")
def erm(planted):
    return planted.fit("erm")


def peer_chances(planted, rows, weights, penalty):
    features = planted.features[rows].astype(float)
    inverse = 1 / (penalty * weights.sum() * features.var(0).mean())
    peer = LogisticRegression(C=2 * inverse, tol=1e-9, max_iter=999)  # It has one logit, not two.
    return peer.fit(features, planted.labels[rows], weights).predict_proba(planted.features)


@pytest.mark.parametrize("name", ["erm", "balanced", "dfr"])
def test_weighted_heads_are_scikit_learns(planted, name):
    fit = planted.fit(name)
    rows = planted.rows_of(fit.method.held_out if name == "dfr" else planted.data)
    groups = planted.data.groups[rows]
    weights = np.ones(len(rows)) if name == "erm" else 1 / np.bincount(groups)[groups]
    expected = peer_chances(planted, rows, weights, fit.method.account["penalty"])
    np.testing.assert_allclose(softmax(fit.logits(planted.features), 1), expected, atol=0.01)


@pytest.mark.parametrize(("name", "share"), [("dfr", 0.3), ("afr", 0.2)])
def test_refits_use_images_that_the_model_never_trained_on(planted, name, share):
    method = METHODS[name](TrainSettings(), planted.data)
    trained, held = planted.rows_of(method.data), planted.rows_of(method.held_out)
    assert sorted([*trained, *held]) == list(range(800))
    assert len(held) == pytest.approx(share * 800, abs=4)


def slope(planted, fit, loss_of, penalty, start=0):
    """The largest entry of an objective's gradient at a head, which is 0 at its minimum."""
    weight, bias = (each.detach().clone().requires_grad_() for each in fit.head.parameters())
    loss = loss_of(torch.tensor(planted.features) @ weight.T + bias)
    (loss + penalty / 2 * (weight - start).square().sum()).backward()
    return float(weight.grad.abs().max())


@pytest.mark.parametrize(("name", "power"), [("logit-adjust", 1), ("rebalance", 0.5)])
def test_an_adjusted_head_minimises_the_adjusted_loss(planted, erm, name, power):
    fit, sizes = planted.fit(name), planted.data.counts()
    priors = torch.tensor(power * np.log(sizes + 1).T[planted.contexts])
    weights = torch.tensor(sizes[planted.labels, planted.contexts] ** (power - 1.0))
    penalty = fit.method.account["penalty"] * planted.features.var(0).mean()

    def loss_of(logits):
        losses = cross_entropy(logits + priors, torch.tensor(planted.labels), reduction="none")
        return (losses * weights).sum() / weights.sum()

    assert slope(planted, fit, loss_of, penalty) < 1e-3 < slope(planted, erm, loss_of, penalty) / 10


def test_afr_minimises_the_papers_objective(planted):
    first, fit = planted.fit("afr", finish=False), planted.fit("afr", afr_gamma=3, afr_penalty=0.5)
    rows = planted.rows_of(fit.method.held_out)
    labels = planted.labels[rows]
    sure = softmax(first.logits(planted.features[rows]), 1)[np.arange(len(rows)), labels]
    weights = torch.tensor(np.exp(-3 * sure) / np.bincount(labels)[labels])

    def loss_of(logits):
        losses = cross_entropy(logits[rows], torch.tensor(labels), reduction="none")
        return (losses * weights).sum() / weights.sum()

    rest = loss_of, 0.5 * planted.features[rows].var(0).mean(), first.head.weight.detach()
    assert slope(planted, fit, *rest) < 2e-3 < slope(planted, first, *rest) / 10


def test_solved_groupdro_lowers_the_worst_groups_loss(data):
    planted = Planted(data, 800, blur=2.5)  # One context is harder, so balancing is not enough.

    def worst_loss(name, **options):
        logits = torch.tensor(planted.fit(name, **options).logits(planted.features))
        losses = cross_entropy(logits, torch.tensor(planted.labels), reduction="none").numpy()
        return max(losses[planted.data.groups == group].mean() for group in range(4))

    assert worst_loss("groupdro") < 0.95 * worst_loss("balanced")
    assert worst_loss("groupdro", groupdro_step=0) == pytest.approx(worst_loss("balanced"), 0.01)


def test_xrm_finds_the_images_that_go_against_the_shortcut(planted):
    points = np.c_[planted.features - planted.features.mean(0), np.ones(800)].astype(np.float32)
    found, against = cross_mistakes(points, planted.labels, 0), planted.labels != planted.contexts
    assert found[against].mean() > 0.9 and found[~against].mean() < 0.02


@pytest.mark.parametrize("name", sorted(SOLVED_METHODS - {"erm", "crlr"}))
def test_the_worst_group_gains(planted, erm, name):
    assert planted.fit(name).worst_group() > erm.worst_group() + 0.15


@pytest.mark.parametrize("name", ["auto", "xrm", "afr"])
def test_context_labels_are_never_read(planted, name):
    hidden = planted.fit(name, planted.data.with_column("context", None))
    assert torch.equal(hidden.head.weight, planted.fit(name).head.weight)
    assert not hidden.method.validation(planted.data).context_names


def test_crlr_is_lasso_once_its_weights_must_be_even(data):
    planted = Planted(data, 300, bias=0.5, core=0.6)
    scores = (planted.features - planted.features.mean(0)) / planted.features.std(0)
    peer = LogisticRegression(C=1 / 0.3, l1_ratio=1, solver="saga", tol=1e-7, max_iter=9999)
    expected = peer.fit(scores.astype(float), planted.labels).predict_proba(scores)

    def gap(**options):
        chances = softmax(planted.fit("crlr", **options).logits(planted.features), 1)
        return np.abs(chances - expected).max()

    assert gap(cnbb_alpha=1e10) < 0.01 < gap() / 3


@pytest.fixture(scope="module")
def trained(tree, tmp_path_factory):
    """The head that `train` gives on a biased split, through the loop or solved."""

    def train(**options):
        out, split = tmp_path_factory.mktemp("run"), {"bias": "proportional", "train_ratio": 3}
        chosen = TINY | split | {"layout": "class/context", "freeze": True} | options
        metrics = dv.train(tree, out, **chosen)
        assert metrics["test"]["accuracy"] > 0.7
        return dv.load_model(out).head.weight.detach() * metrics["temperature"], metrics

    return train


@pytest.fixture(scope="module")
def looped_erm(trained):
    return trained(method="erm", neck=8, epochs=20, batch_size=8)[0]


@pytest.mark.parametrize("name", [n for n in METHOD_NAMES if n not in ("erm", "auto")])
def test_the_loop_runs_each_method(trained, looped_erm, name):
    weight, metrics = trained(method=name, neck=8, epochs=20, batch_size=8)
    assert len(metrics["history"]) == 20 and (weight - looped_erm).abs().max() > 1e-3


def test_a_frozen_head_is_solved_unless_the_loop_is_asked_for(trained):
    _, metrics = trained(method="erm")
    assert metrics["history"] == [] and metrics["method_account"]["penalty"] > 0
    assert len(trained(method="erm", lr=0.01, epochs=9, batch_size=8)[1]["history"]) == 9


def test_every_method_and_option_is_listed():
    assert sorted(METHODS) == sorted(METHOD_NAMES)
    assert sorted(set().union(*map(options_of, METHOD_NAMES))) == OPTIONS


@pytest.mark.parametrize("option", OPTIONS)
def test_an_option_is_refused_for_other_methods(data, option):
    for name in METHOD_NAMES:
        chosen = TrainSettings(method=name, **{option: "0.5"})
        if option in options_of(name):
            assert own_options(chosen) == chosen and resolve_method(chosen, data).method == name
        else:
            assert own_options(chosen).chosen() == {"method": name}
            with pytest.raises(dv.InputError, match=f"--{option.replace('_', '-')} needs --method"):
                resolve_method(chosen, data)


def test_an_option_is_refused_for_the_default_method(tree, tmp_path):
    with pytest.raises(dv.InputError, match="--dfr-share needs --method dfr"):
        dv.train(tree, tmp_path, **QUICK, dfr_share=0.5)
    assert not list(tmp_path.iterdir())


def test_an_old_run_opens_with_another_methods_option(tmp_path):
    run = shutil.copytree(OLD_RUN, tmp_path / "run")
    saved = json.loads((run / "settings.json").read_text())
    saved["settings"]["cnbb_alpha"] = 7
    (run / "settings.json").write_text(json.dumps(saved))
    assert dv.load_model(run).classes == ["cat", "dog", "eel"]


@pytest.mark.parametrize("name", ["erm", "auto", "rebalance"])
def test_the_penalty_is_chosen_on_other_patients(data, name):
    """Each patient has ten like images and a random label, which a head could only memorise."""
    planted, patients = Planted(data, 200), np.arange(200) // 10
    planted.features = np.random.default_rng(0).normal(size=(20, WIDTH)).astype("f4")[patients]
    column = Column(patients, [str(number) for number in range(20)])
    known = planted.data.with_column("context", None).with_column("patient", column)
    by_patient, by_image = (
        planted.fit(name, known, keep_together=columns).method.account["penalty"]
        for columns in ([], ["none"])
    )
    assert by_patient >= 30 * by_image


def test_a_class_of_one_patient_is_still_cross_validated(data):
    patients = Column(np.array([0, 0, 1, 1, 2, 2, 2]), ["a", "b", "c"])
    labels = Column(np.array([0, 0, 0, 0, 1, 1, 1]), ["cat", "dog"])
    few = data.subset(np.arange(7)).with_column("label", labels).with_column("patient", patients)
    units = METHODS["erm"](TrainSettings(), few).units(np.arange(7))
    assert np.unique(units, return_counts=True)[1].tolist() == [2, 2, 1, 1, 1]
