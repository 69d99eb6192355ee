"""What a run's folder promises, and comparisons of runs."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import QUICK, TINY, make_tree, save

import dctvision as dv
from dctvision.settings.base import recipe_names
from dctvision.training import run as run_module
from dctvision.training.step import Stepper


@pytest.fixture(scope="module")
def ten_contexts(tmp_path_factory):
    return make_tree(tmp_path_factory.mktemp("ten"), 20, "ab", [f"k{n}" for n in range(10)])


@pytest.mark.parametrize("recipe", [name for name in recipe_names() if name.startswith("nico-")])
def test_every_nico_recipe_runs(ten_contexts, tmp_path, recipe):
    small = {"size": 16, "batch_size": 4, "max_steps": 1, "seeds": 1}
    if recipe != "nico-exp1":  # Once is enough for the paper's own network.
        small |= {"model": "test_vit", "pretrained": False, "methods": ["erm"]}
    if "pacs" in recipe:
        small |= {"layout": "class/context", "train_size": 40, "test_size": 40}
    summary = dv.compare(ten_contexts, tmp_path, recipe, **small)
    assert len({row["train_size"] for row in summary["results"]}) == 1
    assert all(row["ni"]["mean"] > 0 for row in summary["results"])
    shutil.rmtree(tmp_path)


def test_a_run_is_never_replaced_unasked(run, tree, tmp_path):
    before = (run / "weights.safetensors").read_bytes()
    with pytest.raises(dv.InputError, match="already holds"):
        dv.train(tree, run, **QUICK)
    with pytest.raises(dv.InputError, match="--epochs 15, not 3"):
        dv.train(tree, run, resume=True, epochs=3)
    with pytest.raises(dv.InputError, match="no model"):
        dv.train(tree, run, overwrite=True, **QUICK | {"model": "typo"})
    assert (run / "weights.safetensors").read_bytes() == before
    save(tmp_path / "manifest.csv", b"mine")
    with pytest.raises(dv.InputError, match="already exists"):
        dv.train(tree, tmp_path, resume=True, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "groupdro", "mixup": 0.2}, "each image's group"),
        ({"method": "crlr"}, "--freeze"),
        ({"method": "coral", "context": "none"}, "contexts"),
        ({"freeze": True, "augment": "light"}, "cannot augment"),
        ({"epochs": 0}, "--epochs is 0"),
        ({"epoch": 3}, "epochs"),
        ({"train_ratio": 5}, "--bias proportional"),
        ({"embedding": "separate"}, "no option"),
    ],
)
def test_bad_settings_leave_nothing_behind(tree, tmp_path, options, message):
    with pytest.raises(dv.InputError, match=message):
        dv.train(tree, tmp_path / "run", **QUICK | options)
    assert not (tmp_path / "run").exists()


def test_the_first_format_still_opens(tmp_path):
    folder = Path(
        shutil.copytree(Path(__file__).parent / "fixtures/run-format-1", tmp_path / "run")
    )
    saved = json.loads((folder / "metrics.json").read_text())
    assert dv.evaluate(folder, folder / "manifest.csv")["test"]["groups"] == saved["test"]["groups"]
    assert dv.train(None, folder, resume=True)["history"] == saved["history"]
    settings = json.loads((folder / "settings.json").read_text())
    (folder / "settings.json").write_text(json.dumps(settings | {"format": 2}))
    with pytest.raises(dv.InputError, match="Upgrade"):
        dv.load_model(folder)


def test_compare_pairs_seeds_and_resumes(tree, tmp_path, monkeypatch):
    options = QUICK | {
        "freeze": True,
        "bias": "proportional",
        "sweep": "train-ratio",
        "values": [1, 3],
    }
    first = dv.compare(tree, tmp_path, methods=["cnbb"], seeds=2, **options)
    erm, cnbb = first["results"][2:]
    gains = [
        a - b for a, b in zip(cnbb["accuracy"]["values"], erm["accuracy"]["values"], strict=True)
    ]
    assert cnbb["accuracy_gain"]["values"] == gains
    trials = [tmp_path / "trials/train_ratio=3" / method / "seed-1" for method in ("erm", "cnbb")]
    assert len({(trial / "manifest.csv").read_text() for trial in trials}) == 1
    assert {
        json.loads((trial / "settings.json").read_text())["settings"]["neck"] for trial in trials
    } == {50}
    monkeypatch.setattr(Stepper, "step", None)
    assert dv.compare(tree, tmp_path, methods=["cnbb"], seeds=2, **options) == first
    with pytest.raises(dv.InputError, match="another epochs"):
        dv.compare(tree, tmp_path, methods=["cnbb"], seeds=2, **options | {"epochs": 4})


def test_a_run_with_nothing_held_out_and_no_resume_state(tree, tmp_path, monkeypatch):
    metrics = dv.train(tree / "cat", tmp_path, **TINY, epochs=1, val_share=0)
    assert "val" not in metrics and "no score" in (tmp_path / "report.html").read_text()
    (tmp_path / "resume.safetensors").unlink()
    monkeypatch.setattr(Stepper, "step", None)
    assert dv.train(None, tmp_path, resume=True)["history"] == metrics["history"]


def test_the_model_is_built_once(tree, tmp_path, monkeypatch):
    built, create = [], run_module.create_model
    monkeypatch.setattr(
        run_module, "create_model", lambda *a, **k: built.append(a) or create(*a, **k)
    )
    dv.train(tree, tmp_path, **QUICK | {"epochs": 1})
    assert len(built) == 1


def test_each_context_is_left_out_in_turn(tree, tmp_path):
    uneven = shutil.copytree(tree, tmp_path / "data")
    for number in range(6):
        (uneven / f"cat/night/{number}.jpg").unlink()
    shutil.copy(uneven / "dog/night/0.jpg", uneven / "dog/night/copy.jpg")
    options = TINY | {"layout": "class/context", "freeze": True, "seeds": 1, "sweep": "hold-out"}
    rows = dv.compare(uneven, tmp_path / "a", **options)["results"]
    assert [(row["value"], row["method"], row["count"]) for row in rows] == [
        (context, method, count)
        for context, count in (("day", 48), ("night", 43))
        for method in ("erm", "rebalance")
    ]
    assert rows[0]["train_size"] < rows[2]["train_size"]
    assert "night" in (tmp_path / "a/table.tex").read_text()
    rows = dv.compare(uneven, tmp_path / "b", same_train_size=True, methods="erm", **options)
    assert len({row["train_size"] for row in rows["results"]}) == 1


def test_a_sweep_of_the_context_reads_the_data_anew(data, tmp_path):
    data.save(tmp_path / "all.csv", site=["abc"[row % 3] for row in range(len(data))])
    options = TINY | {"freeze": True, "seeds": 1, "methods": "erm", "sweep": "context"}
    summary = dv.compare(
        tmp_path / "all.csv", tmp_path / "a", values=["context", "site"], **options
    )
    assert [len(row["groups"]) for row in summary["results"]] == [6, 9]
