"""`predict` and `embed`: their values, their streaming, and their work on several ranks."""

import csv
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY, python, save
from pageless import blank_pages  # noqa: F401

import dctvision as dv
from dctvision.cli.main import main
from dctvision.training.machine import Machine
from dctvision.workflows import streaming
from dctvision.workflows.embedding_files import EmbeddingFiles
from dctvision.workflows.predict import predict_in_blocks

LAYOUT = {"layout": "class/context"}


@pytest.fixture(scope="module")
def expected(run, data):
    """The features and probabilities of the plain model, on the plain loader's one batch."""
    model, (tiles, _) = dv.load_model(run), next(iter(dv.Loader(data, len(data), 32)))
    with torch.no_grad():
        return model.encoder(tiles).numpy(), model(tiles).softmax(1).numpy()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streaming, "_BATCHES", 1)


def rows_of(file):
    with file.open(newline="") as text:
        return list(csv.DictReader(text))


def test_top_k_gives_the_likeliest_classes_in_order(run, data, expected, small_blocks):
    found = dv.predict(run, data, top_k=2)
    order = np.argsort(-expected[1], 1)[:, :2]
    assert [each.path for each in found] == np.repeat(list(data.paths), 2).tolist()
    assert [each.label for each in found] == [data.classes[n] for n in order.ravel()]
    confidences = np.take_along_axis(expected[1], order, 1).ravel()
    assert [each.confidence for each in found] == pytest.approx(confidences, abs=1e-4)
    assert len(dv.predict(run, data.paths[0], top_k=9)) == 3


def test_bytes_files_and_folders_keep_their_order(run, tree, monkeypatch):
    monkeypatch.chdir(tree)
    content = (tree / "eel/day/0.jpg").read_bytes()
    found = dv.predict(run, ["eel/day/0.jpg", b"no", "dog/day/", content])
    assert [each.path for each in found[:3]] == ["eel/day/0.jpg", "memory://1", "dog/day/0.jpg"]
    assert (found[1].label, found[1].error) == (None, "not an image.")
    assert found[-1].label == "eel" and found[-1].confidence == pytest.approx(found[0].confidence)
    assert [each.label for each in dv.predict(run, content)] == ["eel"]
    assert len(dv.predict(run, ".")) == 96


def test_a_missing_folder_is_not_taken_for_an_unreadable_image(run, tmp_path, capsys):
    gone = str(tmp_path / "gone")
    for paths in (gone, [b"no", f"{gone}/"]):
        with pytest.raises(dv.InputError, match="gone"):
            dv.predict(run, paths)
    assert main(["predict", str(run), gone]) == 1 and not capsys.readouterr().out
    assert dv.predict(run, [gone])[0].error and dv.predict(run, f"{gone}.jpg")[0].error


def test_predictions_come_before_the_last_image_is_seen(run, data, small_blocks, monkeypatch):
    batches, autocast = [], Machine.autocast
    monkeypatch.setattr(Machine, "autocast", lambda self: batches.append(1) or autocast(self))
    blocks = predict_in_blocks(run, data.subset(np.arange(960) % len(data)))
    assert len(next(blocks)) == 32 and len(batches) == 2
    blocks.close()


def test_a_run_is_used_in_its_own_precision(tree, tmp_path):
    dv.train(tree / "cat", tmp_path / "run", **TINY, freeze=True, precision="bf16")
    own, half, full = (
        [each.confidence for each in dv.predict(tmp_path / "run", tree / "cat", precision=name)]
        for name in (None, "bf16", "fp32")
    )
    assert own == half != full
    dv.evaluate(tmp_path / "run", tree / "cat", tmp_path / "scores")
    scored = [float(row["confidence"]) for row in rows_of(tmp_path / "scores/predictions.csv")]
    assert np.abs(np.subtract(scored, half)).max() < 1e-4 < np.abs(np.subtract(scored, full)).max()


def test_embed_gives_row_i_to_image_i(run, tree, data, expected, tmp_path, capsys):
    images = shutil.copytree(tree, tmp_path / "images")
    save(images / "cat/day/0.jpg", b"no")
    assert main(["embed", str(images), "--model", str(run), "--out", str(tmp_path / "f.npy")]) == 0
    vectors, rows = np.load(tmp_path / "f.npy"), rows_of(tmp_path / "f.csv")
    assert np.isnan(vectors[0]).all() and vectors[1:] == pytest.approx(expected[0][1:], abs=1e-4)
    assert [row["path"] for row in rows] == [p.replace(str(tree), "images") for p in data.paths]
    assert [row["readable"] for row in rows] == ["no"] + ["yes"] * 95
    assert "cat/day/0.jpg: not an image" in capsys.readouterr().err


def test_embed_goes_on_where_it_stopped(run, data, tmp_path, small_blocks, monkeypatch):
    out, append, sizes = tmp_path / "f.npy", EmbeddingFiles.append, []

    def count(self, vectors):
        sizes.append(len(vectors))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        append(self, vectors)

    monkeypatch.setattr(EmbeddingFiles, "append", count)
    with pytest.raises(KeyboardInterrupt):
        dv.embed(data, out, model=run)
    (unfinished,) = tmp_path.iterdir()
    with unfinished.open("ab") as file:
        file.write(bytes(1001))  # As a power cut may leave.
    assert np.array_equal(dv.embed(data, out, model=run), dv.embed(data, model=run))
    assert sizes == [32] * 4 and {file.name for file in tmp_path.iterdir()} == {"f.npy", "f.csv"}
    assert len(dv.embed(data, out, model=run, resume=True)) == 96 and len(sizes) == 4
    with pytest.raises(dv.InputError, match="another model"):
        dv.embed(data, out, resume=True, **TINY)
    with pytest.raises(dv.InputError, match="already exists"):
        dv.embed(data, out, model=run)


def test_embed_does_not_resume_on_other_images_or_framing(tree, tmp_path):
    images, out = shutil.copytree(tree / "cat/day", tmp_path / "images"), tmp_path / "f.npy"
    dv.embed(images, out, **TINY)
    assert len(dv.embed(images, out, resume=True, **TINY)) == 16
    for change in ({"fit": "pad"}, {"center_crop": 0.5}, {"precision": "bf16"}):
        with pytest.raises(dv.InputError, match="other images"):
            dv.embed(images, out, resume=True, **TINY | change)
    shutil.copy(tree / "dog/day/0.jpg", images / "0.jpg")
    with pytest.raises(dv.InputError, match="other images"):
        dv.embed(images, out, resume=True, **TINY)


def test_our_own_tables_in_a_folder_are_not_its_labels(run, tree, tmp_path, capsys):
    images = shutil.copytree(tree / "cat", tmp_path / "images")
    main(["predict", str(run), str(images)])
    (images / "labels.csv").write_text(capsys.readouterr().out)
    dv.embed(images / "day", images / "train.npy", model=run)
    found = dv.Dataset(images)
    assert (len(found), found.classes, found.has_splits) == (32, ["day", "night"], False)


def test_embed_needs_images_but_no_labels(run, data, expected):
    table = {"path": list(data.paths), "label": [row / 7 for row in range(len(data))]}
    assert dv.embed(table, model=run) == pytest.approx(expected[0], abs=1e-4)
    with pytest.raises(dv.InputError, match="None of the images"):
        dv.embed([b"no"], model=run)


def test_embed_keeps_the_users_csv(run, data, tmp_path):
    mine = save(tmp_path / "labels.csv", b"path,label\n")
    with pytest.raises(dv.InputError, match=r"labels\.csv already exists"):
        dv.embed(data, tmp_path / "labels.npy", model=run, overwrite=True)
    assert mine.read_bytes() == b"path,label\n"


@pytest.mark.parametrize("out", [".", "features", "features.csv"])
def test_embed_refuses_a_name_that_is_no_array(run, data, out):
    with pytest.raises(dv.InputError, match=r"should end in \.npy"):
        dv.embed(data, out, model=run)


ON_TWO_RANKS = b"""
import os, sys
import torch.distributed
from dctvision import predict
from dctvision.cli.main import main
from dctvision.training.machine import Machine

run, images, out = sys.argv[1:]
torch.distributed.init_process_group("gloo")
main(["predict", run, images])
*_, unreadable = predict(run, [f"{images}/cat/day/0.jpg", b"no"])  # It is the second rank's.
assert unreadable.error == "not an image."
batches, autocast = [], Machine.autocast
Machine.autocast = lambda self: batches.append(1) or autocast(self)
main(["embed", images, "--model", run, "--out", out + "/f.npy"])
open(f"{out}/batches-{os.environ['RANK']}", "w").write(str(len(batches)))
options = "--model test_vit --no-pretrained --size 32 --freeze --seeds 1 --sweep hold-out"
main(["compare", images, "--layout=class/context", "--out", out + "/study", *options.split()])
torch.distributed.destroy_process_group()
"""


def test_ranks_share_the_work_and_print_once(run, tree, expected, tmp_path):
    launch = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    done = python(*launch.split(), save(tmp_path / "job.py", ON_TWO_RANKS), run, tree, tmp_path)
    lines = done.stdout.splitlines()
    assert lines[0] == "path,label,confidence" and lines.count(lines[0]) == 1
    confidences = [float(line.split(",")[2]) for line in lines if line.startswith(str(tree))]
    assert confidences == pytest.approx(expected[1].max(1), abs=2e-4)
    assert np.load(tmp_path / "f.npy") == pytest.approx(expected[0], abs=1e-4)
    assert [(tmp_path / f"batches-{rank}").read_text() for rank in "01"] == ["2", "2"]
    assert (tmp_path / "study/table.csv").exists()
