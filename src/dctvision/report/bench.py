"""The figures of `bench`, as a table and in words."""

from typing import Any

from dctvision.report.tables import TextTable

Result = dict[str, Any]


def bench_table(result: Result) -> TextTable:
    titles = {
        "decode_ms": "1 Decode, ms",
        "augment_ms": "2 Augment, ms",
        "train_load_first_pass": "3 Load for training, first pass",
        "train_load": "3 Load for training, later",
        "eval_load": "3 Load for evaluation",
        "forward_backward": "4 Model, forward and backward",
        "forward": "5 Model, forward",
        "train": "6 Training pipeline",
        "eval": "7 Evaluation pipeline",
    }
    rows: list[list[Any]] = []
    for key, title in titles.items():
        ours, theirs = (figures[key] for figures in result["pipelines"].values())
        gain, style = (theirs / ours, ".2f") if key.endswith("_ms") else (ours / theirs, ",.1f")
        rows.append([title, f"{ours:{style}}", f"{theirs:{style}}", f"{gain:.2f}×"])
    title = (
        f"Images per second: {result['model']} on {result['device']}, {result['threads']} threads"
    )
    return TextTable(title, ["", *result["pipelines"], "Speed-up"], rows)


def bench_verdict(result: Result) -> list[str]:
    return [
        f"With {name}, the {figures['train_limit']} limits training, and the"
        f" {figures['eval_limit']} limits evaluation."
        for name, figures in result["pipelines"].items()
    ]
