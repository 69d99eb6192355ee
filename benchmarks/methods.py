"""Tune every method and choose the default on development data; then test on the rest.

python benchmarks/methods.py PACS OUT tune|choose|test

Tuning and choosing see only every other file of PACS.
"""

from pathlib import Path
from typing import Literal

import cyclopts
import numpy as np

import dctvision as dv
from dctvision.workflows.demo_data import draw_dataset

COMMON = {"model": "vit_tiny_patch16_224.augreg_in21k_ft_in1k", "freeze": True, "resume": True}
BIASED = {"bias": "proportional", "train_ratio": 20, "test_ratio": 1}
METHODS = ["erm", "cnbb", "balanced", "logit-adjust", "groupdro", "dfr", "coral", "crlr"]
METHODS += ["logit-adjust+average"]
GRIDS = [  # The methods besides ERM, a setting, and its values. All else stays at its default.
    (["logit-adjust"], "adjustment", [1, 1.5, 2, 3]),
    (["balanced", "logit-adjust"], "weight_decay", [0.05, 0.5, 3]),
    (["cnbb", "balanced", "logit-adjust"], "lr", [3e-4, 1e-3, 3e-3, 1e-2, 3e-2]),
    (["cnbb"], "cnbb_alpha", [1e3, 1e4, 1e5]),
    (["cnbb"], "cnbb_lambda", [0, 0.02, 0.2]),
    (["groupdro"], "groupdro_step", [0.001, 0.01, 0.1]),
    (["coral"], "coral_weight", [1, 10, 100]),
]


def report(title, data, out, **options):
    summary = dv.compare(data, out / title.replace(" ", "-"), **COMMON | options)
    print(f"\n{title}")
    for row in summary["results"]:
        keys = ("accuracy", "accuracy_gain", "worst_group_accuracy", "worst_group_accuracy_gain")
        cells = [f"{100 * row[k]['mean']:6.1f} ± {100 * row[k]['half_width']:4.1f}" for k in keys]
        shift = f"NI {row['ni']['mean']:.2f} (floor {row['floor']['mean']:.2f})"
        print(f"{row['value']:>8} {row['method']:22}", *cells, shift, flush=True)


def main(pacs: str, out: Path, stage: Literal["tune", "choose", "test"]):
    whole = dv.Dataset(pacs, "context/class")
    is_first = np.arange(len(whole)) % 2 == 0
    dev, rest = whole.subset(is_first), whole.subset(~is_first)
    if stage == "tune":
        tuning = BIASED | {"seeds": 5, "seed": 100}
        for methods, key, values in GRIDS:
            report(key, dev, out, **tuning, methods=methods, sweep=key, values=values)
    elif stage == "choose":
        if not (out / "drawn").exists():
            draw_dataset(out / "drawn", 100)
        drawn = dv.Dataset(out / "drawn", "class/context")
        for title, data, split in [
            ("dev at 20", dev, BIASED),
            ("dev at 5", dev, BIASED | {"train_ratio": 5}),
            ("dev compositional", dev, {"bias": "compositional"}),
            ("drawn at 20", drawn, BIASED | {"size": 96}),
        ]:
            split = split | {"seeds": 3, "seed": 200}
            strengths = {"methods": ["logit-adjust"], "sweep": "adjustment", "values": [1, 1.5, 2]}
            report(title, data, out, **split, methods=METHODS)
            report(f"{title} adjustment", data, out, **split, **strengths)
    else:
        report("all at 20", whole, out, methods=METHODS, seeds=5, **BIASED)
        report(
            "untouched half at 20", rest, out, methods=["cnbb", "logit-adjust"], seeds=5, **BIASED
        )
        report("all unbiased", whole, out, methods=["logit-adjust"], seeds=5, bias="minimum")
        ratios = {"sweep": "train_ratio", "values": [1, 2, 5, 20], "methods": ["erm"], "seeds": 3}
        report("NI against ratio", whole, out, **BIASED, **ratios)


if __name__ == "__main__":
    cyclopts.run(main)
