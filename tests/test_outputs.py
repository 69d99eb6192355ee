"""We replace and delete only what we wrote, never an input, and only once the new one is whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, TINY, encode, picture, save
from pageless import blank_pages  # noqa: F401

import dctvision as dv
from dctvision.training.step import Stepper
from dctvision.workflows import outputs
from dctvision.workflows.output_kinds import AUDIT
from dctvision.workflows.outputs import claim_folder

FROZEN = QUICK | {"freeze": True, "epochs": None, "batch_size": None}


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


@pytest.fixture
def own(tree, tmp_path):
    """A user's folder, whose names collide with a run's."""
    for ours, theirs in (("cat", "evaluations"), ("dog", "tensorboard")):
        shutil.copytree(tree / ours / "day", tmp_path / "d" / theirs)
    dv.Dataset(tmp_path / "d").save(tmp_path / "d/manifest.csv")
    save(tmp_path / "d/.lock", b"mine")
    return tmp_path / "d"


@pytest.fixture
def copy(run, tmp_path):
    return Path(shutil.copytree(run, tmp_path / "run"))


@pytest.mark.parametrize("how", ["overwrite", "resume"])
@pytest.mark.parametrize("source", ["manifest.csv", "."])
def test_training_into_the_data_harms_nothing(own, source, how):
    before = contents(own)
    with pytest.raises(dv.InputError, match=r"manifest\.csv"):
        dv.train(own / source, own, **TINY, freeze=True, **{how: True})
    assert contents(own) == before


def test_class_folders_named_like_ours_outlive_an_overwrite(own):
    (own / "manifest.csv").unlink()
    before = contents(own)
    data = dv.Dataset(own)
    for _ in range(2):
        dv.train(data, own, **TINY, freeze=True, overwrite=True)
    assert before.items() <= contents(own).items()


def test_a_runs_files_are_safe_from_other_commands(copy, tree):
    before, options = contents(copy), {"layout": "class/context", "overwrite": True}
    for attempt in (
        lambda: dv.evaluate(copy, tree, copy, **options),
        lambda: dv.audit(tree, copy, **options),
        lambda: dv.split(tree, copy / "manifest.csv", **options),
        lambda: dv.compare(tree, copy, overwrite=True, **FROZEN),
        lambda: dv.export(copy, copy, overwrite=True),
        lambda: dv.embed(tree, copy / "manifest.npy", model=copy, **options),
        lambda: dv.train(copy / "manifest.csv", copy, overwrite=True, **TINY),
    ):
        with pytest.raises(dv.InputError, match="another --out"):
            attempt()
    assert contents(copy) == before


def test_an_overwrite_takes_our_old_files_and_leaves_the_users(copy, tree):
    evaluation = Path(dv.evaluate(copy, tree, layout="class/context")["out"])
    notes = [save(place / "notes.txt", b"mine") for place in (copy, evaluation)]
    dv.train(tree, copy, overwrite=True, **FROZEN)
    assert all(each.exists() for each in notes) and list(evaluation.iterdir()) == notes[1:]
    assert not (copy / "resume.safetensors").exists() and not list(copy.glob(".*"))


def test_the_old_run_stands_until_the_new_one_is_finished(copy, tree, monkeypatch):
    before = contents(copy)
    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "step", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            dv.train(tree, copy, overwrite=True, **QUICK)
    assert before.items() <= contents(copy).items()
    assert len(dv.train(None, copy, resume=True)["history"]) == QUICK["epochs"]
    assert json.loads((copy / "settings.json").read_text())["settings"]["epochs"] == QUICK["epochs"]
    assert not list(copy.glob(".*"))


def test_a_kill_during_the_exchange_is_made_good(tmp_path, monkeypatch):
    def write(text, others):
        with claim_folder(tmp_path, AUDIT, True) as folder:
            save(folder / "audit.json", json.dumps({"format": 1, "alarms": [text]}).encode())
            for name in others:
                save(folder / name, text.encode())

    write("old", others=["report.html", "cleaned.csv"])
    move_in, calls = outputs.move_in, iter([1, 0])
    monkeypatch.setattr(outputs, "move_in", lambda *a, **k: 1 / next(calls, 1) and move_in(*a, **k))
    with pytest.raises(ZeroDivisionError):
        write("new", others=["report.html"])
    with pytest.raises(dv.InputError, match="already holds"), claim_folder(tmp_path, AUDIT, False):
        pass
    assert set(contents(tmp_path)) == {"audit.json", "report.html"}
    assert (tmp_path / "report.html").read_text() == "new"


def test_one_job_at_a_time_and_no_litter(tmp_path):
    with pytest.raises(dv.InputError, match="Another job"):  # noqa: SIM117
        with (
            claim_folder(tmp_path / "a/b", AUDIT, True),
            claim_folder(tmp_path / "a/b", AUDIT, True),
        ):
            pass
    assert not list(tmp_path.iterdir())


def test_the_demo_draws_over_nobodys_pictures(tmp_path):
    save(tmp_path / "data/cat/0.jpg", b"mine")
    with pytest.raises(dv.InputError, match="did not draw"):
        dv.demo(tmp_path, overwrite=True)


@pytest.mark.parametrize("how", ["overwrite", "resume"])
def test_the_users_own_predictions_are_not_ours(copy, tree, how):
    mine = save(copy / "predictions.csv", b"path,label,confidence\n")
    with pytest.raises(dv.InputError, match=r"predictions\.csv already exists"):
        dv.train(tree, copy, **FROZEN, **{how: True})
    assert mine.read_bytes() == b"path,label,confidence\n"


def test_a_table_found_in_the_folder_is_an_input(own):
    rows = [f"{file.parent.name}/{file.name},{file.parent.name}" for file in own.glob("*/*.jpg")]
    (own / "manifest.csv").write_text("\n".join(["path,label", *rows]).replace(",e", ",x"))
    with pytest.raises(dv.InputError, match="is an input"):
        dv.split(own, own / "manifest.csv", overwrite=True)


def test_a_failed_replacement_does_not_hide_the_old_run(copy, tree, monkeypatch):
    old = json.loads((copy / "metrics.json").read_text())
    with pytest.raises(dv.InputError, match=r"diverged.*--overwrite"):
        dv.train(tree, copy, overwrite=True, **QUICK, lr=1e3)
    assert dv.train(None, copy, resume=True) == old
    monkeypatch.setattr(Stepper, "step", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dv.train(tree, copy, overwrite=True, **QUICK)
    assert dv.train(None, copy, resume=True, epochs=15) == old


@pytest.mark.parametrize(
    ("job", "name"), [("preview", "mine.png"), ("bench", "mine.jpg"), ("split", "mine.csv")]
)
def test_no_image_of_the_users_is_replaced(tree, tmp_path, job, name):
    """The image is not part of the data, so only its content can protect it."""
    content = encode(picture(), "PNG")
    mine = save(tmp_path / name, content)
    quick = {"model": "test_vit", "size": 32, "seconds": 0.001} if job == "bench" else {}
    with pytest.raises(dv.InputError, match=name):
        getattr(dv, job)(tree, mine, overwrite=True, layout="class/context", **quick)
    assert mine.read_bytes() == content


def test_an_array_of_the_users_is_not_replaced(run, tree, tmp_path):
    np.save(tmp_path / "images.npy", np.arange(3))
    with pytest.raises(dv.InputError, match="did not write it"):
        dv.embed(tree / "cat", tmp_path / "images.npy", model=run, overwrite=True)
    assert np.load(tmp_path / "images.npy").tolist() == [0, 1, 2]


def test_a_preview_replaces_an_earlier_one(tree, tmp_path):
    file = tmp_path / "sheet.png"
    sheets = [
        dv.preview(tree / "cat", file, overwrite=True, size=32, seed=seed).read_bytes()
        for seed in (0, 1)
    ]
    assert sheets[0] != sheets[1]
