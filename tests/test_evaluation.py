"""Scoring runs, other people's models and files of predictions."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, encode, make_tree, save
from PIL import Image, ImageOps

import dctvision as dv
from dctvision.report.text import scores_text
from dctvision.training.run import Run

LAYOUT = {"layout": "class/context"}


def read_csv(file):
    with open(file, newline="") as text:
        return list(csv.DictReader(text))


def write_csv(file, header, rows):
    with open(file, "w", newline="") as text:
        csv.writer(text).writerows([header.split(","), *rows])
    return file


def verdict(metrics):
    return scores_text(metrics)[1]


def test_predict_eval_and_train_agree(run, tmp_path):
    test = dv.Dataset(run / "manifest.csv", split="test")
    answers = dv.predict(run, test.paths)
    right = [each.label == test.classes[n] for each, n in zip(answers, test.labels, strict=True)]
    trained = json.loads((run / "metrics.json").read_text())["test"]["accuracy"]
    metrics = dv.evaluate(run, run / "manifest.csv", tmp_path)
    assert metrics["test"]["accuracy"] == trained == sum(right) / len(right) > 0.8
    lines = read_csv(tmp_path / "predictions.csv")
    assert list(lines[0]) == ["path", "split", "label", "predicted", "confidence", "context"]
    for line, answer, label in zip(lines, answers, test.labels, strict=True):
        expected = [answer.path, "test", test.classes[label], answer.label]
        assert list(line.values())[:4] == expected
        assert float(line["confidence"]) == pytest.approx(answer.confidence, abs=2e-4)


def test_a_run_keeps_its_calibration(run):
    metrics = json.loads((run / "metrics.json").read_text())
    val = dv.Dataset(run / "manifest.csv", split="val")
    confidence = np.mean([each.confidence for each in dv.predict(run, val.paths)])
    assert confidence == pytest.approx(metrics["val"]["calibration"]["confidence"], abs=1e-4)
    softened = (metrics["val"]["accuracy"] * len(val) + 1) / (len(val) + 2)
    assert confidence == pytest.approx(softened, abs=0.06) and metrics["temperature"] != 1


def test_seen_images_are_known_wherever_they_are(run, tree, tmp_path):
    own = dv.Dataset(run / "manifest.csv")
    train, val = len(own.rows_of("train")), len(own.rows_of("val"))
    moved = shutil.copytree(tree, tmp_path / "moved")
    for file in list(moved.rglob("*.jpg")):
        file.rename(file.with_name(f"renamed-{file.name}"))
    metrics = dv.evaluate(run, moved, tmp_path / "all", **LAYOUT)
    assert (metrics["trained_on"], metrics["validated_on"]) == (train, val)
    assert (metrics["test"]["count"], metrics["unseen"]["count"]) == (96, 96 - train - val)
    assert f"of {96 - train - val} unseen images" in verdict(metrics)[0]
    splits = [line["split"] for line in read_csv(tmp_path / "all/predictions.csv")]
    assert (splits.count("train"), splits.count("val")) == (train, val)
    seen = verdict(dv.evaluate(run, own, tmp_path / "train", split="train"))
    assert seen[0].startswith("None of these images is new") and len(seen) == 2


def test_seen_pictures_are_known_when_they_are_saved_again(run, tree, tmp_path):
    own = dv.Dataset(run / "manifest.csv")
    for file in tree.glob("*/*/*.jpg"):
        image = Image.open(file).resize((96, 72))
        again = encode(ImageOps.mirror(image) if int(file.stem) % 2 else image, "PNG")
        save(tmp_path / "again" / file.relative_to(tree).with_suffix(".png"), again)
    metrics = dv.evaluate(run, tmp_path / "again", tmp_path / "out", **LAYOUT)
    seen = metrics["trained_on"], metrics["validated_on"]
    assert seen == (len(own.rows_of("train")), len(own.rows_of("val")))


def test_eval_replaces_only_an_evaluation(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    before = (copy / "metrics.json").read_bytes()
    with pytest.raises(dv.InputError, match="holds a run"):
        dv.evaluate(copy, run / "manifest.csv", copy, overwrite=True)
    assert (copy / "metrics.json").read_bytes() == before
    first, second = (dv.evaluate(copy, run / "manifest.csv")["out"] for _ in range(2))
    assert first == second and Path(first).parent == copy / "evaluations"
    answers = Path(first, "predictions.csv")
    with pytest.raises(dv.InputError, match="is an input"):
        dv.evaluate(None, run / "manifest.csv", first, overwrite=True, predictions=answers)


def test_outputs_that_are_not_finite_are_refused(run, tree, tmp_path):
    copy = Run.open(shutil.copytree(run, tmp_path / "run"))
    model = copy.load_model()
    with torch.no_grad():
        model.head.weight.fill_(3e38)  # Finite weights whose products are not.
    copy.save_model(model)
    with pytest.raises(dv.InputError, match=r"output for .*0\.jpg is not a finite"):
        dv.predict(copy.folder, tree / "cat/day/0.jpg")
    with pytest.raises(dv.InputError, match="not a finite"):
        dv.evaluate(copy.folder, tree, tmp_path / "out", **LAYOUT)
    assert not (tmp_path / "out").exists()


def test_a_held_out_context_is_set_against_validation(tree, tmp_path):
    options = TINY | LAYOUT | {"freeze": True, "method": "erm"}
    metrics = dv.train(tree, tmp_path, **options, hold_out="night")
    gap = metrics["test"]["shift"]
    assert gap["uses_validation"] and gap["between"] == "contexts"
    for side, split in [("reference", "val"), ("subject", "test")]:
        assert gap[side] == {key: metrics[split][key] for key in gap[side]}


def test_an_export_scores_as_its_run_does(run, tmp_path):
    dv.export(run, tmp_path / "exported")
    test = dv.Dataset(run / "manifest.csv", split="test")
    some = test.subset(test.labels > 0)
    ours, theirs = (
        dv.evaluate(model, some, tmp_path / name)["test"]
        for name, model in [("ours", run), ("theirs", tmp_path / "exported")]
    )
    assert theirs["classes"] == ours["classes"] and theirs["groups"] == ours["groups"]
    confidence = ours["calibration"]["confidence"]
    assert theirs["calibration"]["confidence"] == pytest.approx(confidence, abs=0.01)
    strangers = make_tree(tmp_path / "strangers", 1, ["cat", "yak"], ["day"])
    with pytest.raises(dv.InputError, match=r"'yak', which .* does not know"):
        dv.evaluate(tmp_path / "exported", strangers, tmp_path / "out", **LAYOUT)


SPELLINGS = {
    "absolute": lambda path, tree: path,
    "below the data": lambda path, tree: str(Path(path).relative_to(tree)),
    "no suffix": lambda path, tree: str(Path(path).relative_to(tree).with_suffix("")),
    "another machine": lambda path, tree: f"D:/sets/{Path(path).relative_to(tree)}".replace(
        "/", "\\"
    ),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_file_of_predictions_is_scored(data, tree, tmp_path, spell):
    said = [data.classes[label] for label in data.labels]
    said[:5] = ["dog", "dog", "dog", "yak", "CAT"]
    rows = [(spell(path, tree), name, 0.75) for path, name in zip(data.paths, said, strict=True)]
    file = write_csv(tmp_path / "answers.csv", "path,predicted,confidence", rows[-2::-1])
    metrics = dv.evaluate(data=data, out=tmp_path / "out", predictions=file)
    scores = metrics["test"]
    assert (scores["accuracy"], scores["unscored"]) == (91 / 95, 1)
    assert [tuple(each.values()) for each in scores["confusions"]] == [
        ("cat", "dog", 3),
        ("cat", "yak", 1),
    ]
    assert scores["calibration"]["confidence"] == 0.75
    assert list(metrics["skipped"]) == [data.paths[95]]
    assert "no answer for 1 more" in verdict(metrics)[-1]


def test_answers_are_read_as_we_write_them_and_strangers_are_named(tmp_path, capsys):
    classes = ["+ve", "-ve", "not_sure"]
    data = dv.Dataset(make_tree(tmp_path / "data", 2, classes), layout="class/context")
    said = [["+ve", "-ve", "Not sure"][label] for label in data.labels]
    with (file := tmp_path / "answers.csv").open("w") as text:
        csv.writer(text).writerows(
            [["path", "predicted"], *zip(data.paths, ["maybe", *said[1:]], strict=True)]
        )
    for out in ("first", "second"):
        metrics = dv.evaluate(None, data, tmp_path / out, predictions=file)
        assert metrics["test"]["accuracy"] == 11 / 12
        assert "1 of the answers, such as 'maybe', name no class" in capsys.readouterr().err
        file = tmp_path / out / "predictions.csv"


def test_the_likeliest_of_several_predictions_counts(data, tmp_path):
    rows = [
        (path, name, 0.8 if name == data.classes[label] else 0.1)
        for path, label in zip(data.paths, data.labels, strict=True)
        for name in data.classes
    ]
    file = write_csv(tmp_path / "top.csv", "path,label,confidence", rows)
    assert dv.evaluate(None, data, tmp_path / "out", predictions=file)["test"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("header", "rows", "problem"),
    [
        ("path,label,guess", [("cat/day/0.jpg", "cat", "dog")], "needs the columns"),
        ("path,predicted", [], "has no predictions"),
        ("path,predicted", [("other.jpg", "cat")], "names none of the images"),
        ("path,predicted", [("0.jpg", "cat")], "could be .* or "),
        ("path,predicted", [("cat/day/0.jpg", "2")], "none of its answers is a class"),
        ("path,predicted", [("cat/day/0.jpg", name) for name in ("cat", "dog")], "row 3"),
        ("path,predicted,confidence", [("cat/day/0.jpg", "cat", "nan")], "row 2.*from 0 to 1"),
        ("path,predicted,confidence", [("cat/day/0.jpg", "cat", "93")], "row 2.*from 0 to 1"),
    ],
)
def test_bad_predictions_are_refused(data, tmp_path, header, rows, problem):
    file = write_csv(tmp_path / "answers.csv", header, rows)
    with pytest.raises(dv.InputError, match=f"answers.csv.*{problem}"):
        dv.evaluate(None, data, tmp_path / "out", predictions=file)


def test_eval_takes_a_model_or_predictions(run, data):
    for model, file in [(None, None), (run, run / "manifest.csv")]:
        with pytest.raises(dv.InputError, match="a model and the data, or --predictions"):
            dv.evaluate(model, data, predictions=file)
