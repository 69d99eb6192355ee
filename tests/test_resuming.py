"""Runs and comparisons know their data by content, wherever and however it is stored."""

import shutil
from pathlib import Path

import pytest
from helpers import TINY, picture, save

import dctvision as dv
from dctvision.training.run import Run
from dctvision.training.step import Stepper

SHORT = TINY | {"epochs": 1, "batch_size": 16, "flip": 0.5}
FROZEN = TINY | {"freeze": True, "seeds": 1, "methods": ["balanced"]}


@pytest.fixture
def home(tree, tmp_path):
    for name in ("cat", "dog"):
        shutil.copytree(tree / name / "day", tmp_path / "home/data" / name)
    dv.Dataset(tmp_path / "home/data").save(tmp_path / "home/all.csv")
    return tmp_path / "home"


def interrupted(job, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Stepper, "step", lambda *_, **__: 1 / 0)
        job(*arguments, **options)


def weights(run):
    return {name: value.tolist() for name, value in dv.load_model(run).state_dict().items()}


def relabel(home):
    rows = (home / "all.csv").read_text()
    (home / "all.csv").write_text(rows.replace("cat/3.jpg,cat", "cat/3.jpg,dog"))


def repaint(home):
    save(home / "data/cat/3.jpg", picture())


def add_row(home):
    save(home / "data/cat/new.jpg", picture())
    with (home / "all.csv").open("a") as file:
        file.write("data/cat/new.jpg,cat\n")


@pytest.mark.parametrize("change", [relabel, repaint, add_row])
def test_changed_data_is_refused(home, change):
    interrupted(dv.train, home / "all.csv", home / "run", **SHORT)
    dv.compare(home / "all.csv", home / "study", **FROZEN)
    change(home)
    with pytest.raises(dv.InputError, match="has changed"):
        dv.train(home / "all.csv", home / "run", resume=True)
    with pytest.raises(dv.InputError, match="other data"):
        dv.compare(home / "all.csv", home / "study", resume=True, **FROZEN)
    if change is repaint:
        with pytest.raises(dv.InputError, match=r"cat/3\.jpg has changed"):
            dv.train(None, home / "run", resume=True)


def test_an_edited_split_is_refused(home):
    interrupted(dv.train, home / "data", home / "run", **SHORT)
    manifest = home / "run/manifest.csv"
    manifest.write_text(manifest.read_text().replace(",val,", ",train,", 1))
    with pytest.raises(dv.InputError, match="was edited"):
        dv.train(None, home / "run", resume=True)


@pytest.mark.parametrize("named", [None, "data", "all.csv"])
def test_a_run_and_its_data_may_move(home, named):
    dv.train(home / "data", home.parent / "unbroken", **SHORT)
    interrupted(dv.train, home / "data", home / "runs/a", **SHORT)
    moved = home.rename(home.parent / "elsewhere")
    dv.train(named and moved / named, moved / "runs/a", resume=True)
    assert weights(moved / "runs/a") == weights(home.parent / "unbroken")
    assert all(Path(path).exists() for path in Run.open(moved / "runs/a").data().paths)


def test_data_that_moved_alone_must_be_named(home):
    interrupted(dv.train, home / "data", home / "run", **SHORT)
    interrupted(dv.compare, home / "data", home / "study", seeds=1, methods=["erm"], **SHORT)
    (home / "data").rename(home / "renamed")
    with pytest.raises(dv.InputError, match="If the data has moved"):
        dv.train(None, home / "run", resume=True)
    assert dv.train(home / "renamed", home / "run", resume=True)["history"]
    assert dv.compare(home / "renamed", home / "study", seeds=1, methods=["erm"], **SHORT)[
        "results"
    ]


def test_a_method_that_needs_a_neck_cannot_join_trials_without_one(home):
    first = dv.compare(home / "data", home / "study", **FROZEN)
    with pytest.raises(dv.InputError, match="tanh layer"):
        dv.compare(home / "data", home / "study", resume=True, **FROZEN | {"methods": ["cnbb"]})
    assert dv.compare(home / "data", home / "study", **FROZEN) == first
    more = dv.compare(home / "data", home / "study", resume=True, **FROZEN | {"seeds": 2})
    assert more["seeds"] == [0, 1]
