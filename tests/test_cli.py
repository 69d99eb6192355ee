"""The commands, as a user meets them."""

import csv
import io
import json
import shutil

import pytest
from helpers import TINY, flags, python, save
from PIL import Image

import dctvision as dv
from dctvision.cli.main import main

COMMANDS = (
    "demo train eval predict embed export preview split contexts audit compare bench"
).split()


def call(capsys, *arguments):
    status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(capsys, command):
    assert f"dctvision {command}" in call(capsys, command, "--help")[1].partition("Example")[2]


def test_help_loads_nothing_heavy():
    script = "import sys, dctvision.cli.main as m; m.main(['train', '-h']); print(*sys.modules)"
    assert not {"torch", "numpy", "numba"} & set(python("-c", script).stdout.split())


def test_mistakes_are_found_before_pytorch_is_imported(tree, run, tmp_path):
    layout = "--layout class/context"
    mistakes = [
        f"train {tree} --layout clas/context",
        f"train {tree}",
        f"train {tree} {layout} --method best",
        f"train {tree} {layout} --freeze --flip 0.5",
        f"train {tree} {layout} --hold-out noon",
        f"compare {tree} {layout} --sweep speed --values 1",
        f"compare {tree} {layout} --methods best",
    ]
    calls = [[*each.split(), "--out", str(tmp_path / "out")] for each in mistakes]
    calls.append(["train", str(tree), *layout.split(), "--out", str(run)])
    script = f"import sys, dctvision.cli.main as m; print(*map(m.main, {calls}), *sys.modules)"
    printed = python("-c", script).stdout.split()
    assert printed[: len(calls)] == ["1"] * len(calls)
    assert not {"torch", "timm", "numba"} & set(printed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing", "missing does not exist"),
        ("train empty", "no images"),
        ("train tree", "--layout"),
        ("train tree/cat --model vit_tinny", "vit_tiny"),
        ("train tree/cat --epochs 0", "--epochs"),
        ("train tree/cat --epochs many", "--epochs"),
        ("train tree/cat --size 100", "multiple of 16"),
        ("train tree/cat --device tpu9", "--device"),
        ("train tree/cat --frieze", "--frieze"),
        ("train tree/cat --settings nothing", "nothing"),
        ("train tree/cat --method best", "groupdro"),
        ("split tree/cat --train-ratio 5:0", "5:1"),
        ("eval empty tree", "not a run"),
        ("export empty", "not a run"),
    ],
)
def test_mistakes_get_one_line(capsys, tree, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir(), (tmp_path / "tree").symlink_to(tree)
    status, out, err = call(capsys, *arguments.split(), "--out", "out.csv")
    assert status != 0 and out == "" and len(err.splitlines()) == 1 and message in err


def test_flags_override_a_settings_file(capsys, tree, tmp_path):
    file = save(
        tmp_path / "s.toml", b'\xef\xbb\xbfepochs = 5\nbatch-size = 8\nlayout = "class/context"\n'
    )
    arguments = [
        "train",
        tree,
        "--settings",
        file,
        "--epochs",
        1,
        *flags(TINY),
        "--out",
        tmp_path / "r",
    ]
    status, out, err = call(capsys, *arguments, "--augment", "hflip@0.5", "blur")
    saved = json.loads((tmp_path / "r/settings.json").read_text())["settings"]
    assert (status, saved["epochs"], saved["batch_size"], saved["augment"]) == (
        0,
        1,
        8,
        ["hflip@0.5", "blur"],
    )
    assert "classified correctly" in out and "report.html" in err.splitlines()[-1]


def test_predict_names_bad_files_and_does_the_rest(capsys, run, tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tree / "dog/day/0.jpg", "=cmd.jpg"), save(tmp_path / "bad.jpg", b"no")
    status, out, err = call(capsys, "predict", run, "bad.jpg", "=cmd.jpg", "gone.jpg", tree / "eel")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (status, len(rows), rows[0]["path"], rows[0]["label"]) == (1, 33, "./=cmd.jpg", "dog")
    assert "bad.jpg: not an image" in err and "gone.jpg: No such file" in err


def test_split_prints_counts_and_ratios(capsys, tree, tmp_path):
    options = [
        "--layout",
        "class/context",
        "--bias",
        "proportional",
        "--train-ratio",
        "4:1",
        "--test-ratio",
        "1:2",
    ]
    status, out, _ = call(capsys, "split", tree, *options, "--out", tmp_path / "s.csv")
    assert status == 0 and "4:1" in out and "1:2" in out
    assert sorted(dv.Dataset(tmp_path / "s.csv", split="train").counts()[0]) == [2, 8]
    assert "already exists" in call(capsys, "split", tree, *options, "--out", tmp_path / "s.csv")[2]


def test_preview(capsys, tree, tmp_path):
    for name, option, rows in (("a.png", "--count=9", 2), ("b.png", "--operations", 9)):
        call(capsys, "preview", tree / "cat", "--size=32", option, "--out", tmp_path / name)
        assert Image.open(tmp_path / name).size == (6 + 8 * 38, 6 + rows * 58)


def test_bench(capsys, tree, tmp_path):
    options = "--size 32 --seconds 0.05 --batch-size 4 --threads 1".split()
    status, out, _ = call(capsys, "bench", tree / "cat", *options, "--out", tmp_path / "b.json")
    assert status == 0 and "limits training" in out and "jpeg_ti" in out
    for figures in json.loads((tmp_path / "b.json").read_text())["pipelines"].values():
        assert sum(isinstance(value, float) and value > 0 for value in figures.values()) == 9


def test_the_demo_tells_its_story(capsys, tmp_path):
    assert call(capsys, "demo", "--out", tmp_path)[0] == 0
    erm, ours = (
        json.loads((f / "metrics.json").read_text())["test"] for f in (tmp_path / "erm", tmp_path)
    )
    assert ours["accuracy"] > 0.85
    assert ours["unfamiliar"]["accuracy"] > erm["unfamiliar"]["accuracy"]


def test_every_public_name_loads_by_itself():
    assert "rotate" in python("-c", "import dctvision as dv; print(dv.ops.rotate)").stdout
    assert all(getattr(dv, name) for name in dv.__all__)
