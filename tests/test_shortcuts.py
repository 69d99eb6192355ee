"""Inferring contexts, and the default that decides whether to trust them."""

import numpy as np
import pytest
import torch
from helpers import TINY
from hypothesis import given
from hypothesis import strategies as st
from shortcut_data import Planted
from sklearn.metrics import adjusted_rand_score

import dctvision as dv
from dctvision.checks.discovery import discover_contexts, fit_additive
from dctvision.data.table import Column
from dctvision.settings.training import TrainSettings
from dctvision.training.methods import METHODS, auto, corrections
from dctvision.training.methods.base import ForwardPass


@pytest.mark.parametrize("bias", [0, 0.85])
def test_discovered_contexts_line_up_across_classes(bias):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=600)
    contexts = np.where(rng.random(600) < bias, labels % 3, rng.integers(3, size=600))
    features = 1.5 * rng.normal(size=(4, 40))[labels] + rng.normal(size=(3, 40))[contexts]
    found = discover_contexts(features + rng.normal(size=(600, 40)) / 2, labels, 3)
    assert adjusted_rand_score(contexts, found.codes) > 0.95
    assert found.names == [f"inferred: cluster {number}" for number in (1, 2, 3)]
    assert (np.diff(np.bincount(found.codes)) <= 0).all()


def test_the_additive_fit_is_least_squares():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(200, 5)).astype(np.float32), rng.integers(3, size=200)
    model = fit_additive(points, labels, 3, 4, 0)
    codes = model.assign(points, labels)
    design = np.c_[np.eye(3)[labels], np.eye(4)[codes]]
    expected = design @ np.linalg.lstsq(design, points)[0]
    found = model.class_vectors[labels] + model.context_vectors[codes]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert model.error == pytest.approx(np.square(points - expected).sum(), 1e-3)


@given(st.integers(0, 999))
def test_held_out_rows_cannot_change_the_contexts_of_training_rows(seed):
    rng, rows = np.random.default_rng(seed), np.arange(30)
    features, labels = rng.normal(size=(50, 4)), rng.integers(3, size=50)
    first = discover_contexts(features, labels, 3, 0, rows)
    features[30:], labels[30:] = 9 * rng.normal(size=(20, 4)), rng.integers(4, size=20)
    second = discover_contexts(features, labels, 3, 0, rows)
    assert first.values()[rows].tolist() == second.values()[rows].tolist()


def test_the_command_fits_on_the_training_split(data, tmp_path):
    splits = np.where(np.arange(len(data)) % 8 < 3, 0, 2)

    def contexts_of(name, source):
        dv.infer_contexts(source, tmp_path / name, **TINY, clusters=5)
        return dv.Dataset(tmp_path / name, split="train").column("context").tolist()

    alone = contexts_of("alone.csv", data.subset(splits == 0))
    assert contexts_of("both.csv", data.with_splits(splits)) == alone
    with pytest.raises(dv.InputError, match="learnt from training images"):
        contexts_of("none.csv", data.with_splits(np.full(len(data), 2)))
    with pytest.raises(dv.InputError, match="--clusters does nothing"):
        dv.infer_contexts(data, tmp_path / "h.csv", source="headers", clusters=4)
    with pytest.raises(dv.InputError, match="--context does nothing"):
        dv.infer_contexts(data, tmp_path / "h.csv", context="none")


def test_a_shortcut_is_corrected_and_told_of(data):
    planted = Planted(data, 1000)
    fit, erm = planted.fit("auto"), planted.fit("erm")
    assert 1 - fit.worst_group() < (1 - erm.worst_group()) / 2
    account = fit.method.account
    assert account["corrected_for"] == "contexts"
    assert f"{account['corrected_accuracy']:.1%} with the correction" in account["sentences"][0]


@pytest.mark.parametrize("wrong", [0, 0.1])
@pytest.mark.parametrize("seed", range(4))
def test_without_a_shortcut_the_head_is_erms(data, wrong, seed):
    planted = Planted(data, 600, bias=0.5, core=3 if wrong else 1.2, wrong=wrong, seed=seed)
    fit = planted.fit("auto")
    assert torch.equal(fit.head.weight, planted.fit("erm").head.weight)
    assert "left them alone" in fit.method.account["sentences"][0]


def test_a_rare_class_is_learnt(data):
    planted = Planted(data, 412, bias=0.5, core=0.9, share=12 / 412)
    fit = planted.fit("auto")
    assert planted.fit("erm").worst_group() < 0.25 and fit.worst_group() > 0.5
    assert "'cat' has 400 training images and 'dog' has 12" in fit.method.account["sentences"][0]


def test_in_the_loop_weights_and_offsets_each_undo_half_of_an_imbalance(data):
    method = METHODS["auto"](TrainSettings(), Planted(data, 101, share=1 / 101).data)
    assert method.sample_weights()[:2] == pytest.approx([10, 1])
    batch = ForwardPass(None, torch.zeros(1, 2), torch.tensor([1]), None, None)
    assert method(batch) == pytest.approx(np.log(11))
    assert (
        METHODS["auto"](TrainSettings(), Planted(data, 100, share=0.25).data).sample_weights()
        is None
    )


def test_in_the_loop_images_against_the_shortcut_cost_most(data):
    planted = Planted(data, 1000)
    method, against = planted.fit("auto").method, planted.labels != planted.contexts

    def loss_of(mask):
        rows = torch.tensor(np.flatnonzero(mask))
        logits, labels = torch.zeros(len(rows), 2), torch.tensor(planted.labels[mask])
        return method(ForwardPass(None, logits, labels, None, None, rows))

    assert loss_of(against) > 2 and loss_of(~against) < 0.15


def test_easy_data_leans_on_its_unusual_images(data):
    planted = Planted(data, 600, bias=1, core=4)
    method = planted.fit("auto").method
    margins = (planted.features[:, :2] - 3).sum(1) * (2 * planted.labels - 1)
    weights = method.sample_weights()
    assert method.account["corrected_for"] == "unusual images"
    assert np.corrcoef(np.log(weights), margins)[0, 1] < -0.9
    np.testing.assert_allclose(np.bincount(planted.labels, weights), 300)


@pytest.mark.parametrize(("bias", "asked"), [(0.5, [500]), (0.92, [500, 1500])])
def test_large_data_is_read_whole_only_to_be_corrected(data, monkeypatch, bias, asked):
    monkeypatch.setattr(auto, "_MOST_IMAGES", 500)
    monkeypatch.setattr(corrections, "_MOST_OFFSETS", 2000)
    planted, sizes = Planted(data, 1500, bias), []

    def features_of(wanted):  # Every seventh image is unreadable.
        sizes.append(len(wanted))
        return planted.features_of(wanted.subset(planted.rows_of(wanted) % 7 > 0))

    method, head = METHODS["auto"](TrainSettings(freeze=True), planted.data), torch.nn.Linear(24, 2)
    method.prepare(features_of)
    assert sizes == asked
    method.solve(head, features_of)
    assert planted.fit("erm")._replace(head=head).worst_group() > 0.75


def test_train_uses_auto_without_contexts(data, tmp_path):
    rows = np.flatnonzero((data.labels < 2) | (np.arange(len(data)) % 8 == 0))
    source = data.subset(rows).with_column("context", Column(np.zeros(len(rows), int), ["all"]))
    metrics = dv.train(source, tmp_path, **TINY, freeze=True)
    sentences = metrics["method_account"]["sentences"]
    assert metrics["method"] == "auto" and len(sentences) == 2
    assert "made up for the sizes of the classes" in (tmp_path / "report.html").read_text()
