"""Runs and comparisons know their data by content, wherever and however it is stored."""

import shutil
from pathlib import Path

import pytest
from helpers import TINY, flags, picture, save
from packing import hugging_face, write_parquet, write_webdataset, write_zip
from pageless import blank_pages  # noqa: F401
from servers import Imitation, environment

import dctvision as dv
from dctvision.cli.main import main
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


PACKERS = {
    "zip": lambda loose, to: write_zip(loose, to / "all.zip"),
    "shards": lambda loose, to: f"{write_webdataset(loose, to)}/shard-*.tar",
    "parquet": write_parquet,
    "memory": lambda loose, _: hugging_face(loose),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_every_source_trains_resumes_compares_and_predicts(home, kind):
    packed = PACKERS[kind](home / "data", home / "packed")
    interrupted(dv.train, packed, home / "run", **SHORT)
    assert dv.train(packed if kind == "memory" else None, home / "run", resume=True)["history"]
    ours, loose = (dv.predict(home / "run", each) for each in (packed, home / "data"))
    assert [each.confidence for each in ours] == pytest.approx([each.confidence for each in loose])
    ours, loose = (
        dv.compare(each, home / name, **FROZEN)["results"][0]["accuracy"]
        for each, name in ((packed, "a"), (home / "data", "b"))
    )
    assert ours == loose


def test_a_signed_url_works_and_is_never_written_down(home, monkeypatch, capsys):
    write_zip(home / "data", home / "site/all.zip")
    server = Imitation(home / "site")
    for name, value in environment(server.url, home).items():
        monkeypatch.setenv(name, value)
    url, options = f"{server.location('http')}/all.zip?Signature=hush", flags(SHORT)
    try:
        interrupted(main, ["train", url, "--out", str(home / "run"), *options])
        assert main(["train", url, "--out", str(home / "run"), "--resume"]) == 0
        assert main(["predict", str(home / "run"), url]) == 0
        assert main(["embed", url, "--model", str(home / "run"), "--out", f"{home}/run/f.npy"]) == 0
        assert main(["train", url, url, "--out", str(home / "other")]) == 2
    finally:
        server.shutdown()
        server.server_close()
    assert "hush" not in "".join(capsys.readouterr())
    assert not [file for file in (home / "run").iterdir() if b"hush" in file.read_bytes()]
