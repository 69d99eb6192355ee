"""Scoring a model on labelled images."""

import json

import dctvision as dv


def test_predict_eval_and_train_agree(run, tree, tmp_path):
    test = dv.Dataset(run / "manifest.csv", split="test")
    right = [
        each.label == test.classes[label]
        for each, label in zip(dv.predict(run, test.paths), test.labels, strict=True)
    ]
    trained = json.loads((run / "metrics.json").read_text())["test"]["accuracy"]
    assert dv.evaluate(run, run / "manifest.csv", tmp_path / "e")["test"]["accuracy"] == trained
    assert trained == sum(right) / len(right) > 0.8
    everything = dv.evaluate(run, tree, layout="class/context")
    assert (
        everything["trained_on"] + everything["unseen"]["count"]
        == 96
        > everything["unseen"]["count"]
    )
