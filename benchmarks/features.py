"""Every feature on a small input and a large one, to show what is slow or grows too fast.

python benchmarks/features.py PHOTOS SCRATCH [parts|scale|commands]...
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np
import torch

import dctvision as dv
from dctvision.checks import duplicates
from dctvision.data.table import Column
from dctvision.models.transformers import make_embedding
from dctvision.settings.training import TrainSettings
from dctvision.training.machine import Machine
from dctvision.training.methods import METHODS
from dctvision.training.methods.balancing import Balance, solve
from dctvision.training.step import MicroBatch, Stepper
from dctvision.transforms.ops.registry import OPERATIONS
from dctvision.workflows.demo_data import draw_dataset

START = """
import re, sys, time, torch
peak = lambda: int(re.search(r"VmHWM:[^0-9]*([0-9]+)", open("/proc/self/status").read())[1]) / 1024
before, started = peak(), time.perf_counter()
import dctvision as dv
next(iter(dv.Loader(dv.Dataset(sys.argv[1], "class/context"), 8, train=True)))
print(f"{time.perf_counter() - started:.2f} s, {peak() - before:.0f} MB after importing torch")
"""


def timed(title, work, per=1, unit="s", repeats=1):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit]
    print(f"{title:44} {scale * min(times) / per:9.2f} {unit}", flush=True)


def parts(photos, _):
    torch.set_num_threads(1)
    data = dv.Dataset(photos, "none")
    small, large = (next(iter(dv.Loader(data, n)))[0] for n in (8, 256))
    for name, operation in OPERATIONS.items():
        amount = float(np.mean(operation.at_magnitude(0.3))) if operation.at_magnitude else None
        timed(f"{name}, an image", partial(operation, small, amount), 8, "µs", 3)
    for batch in (small, large):
        timed(f"to_rgb, an image of {len(batch)}", partial(dv.to_rgb, batch), len(batch), "µs", 3)
        for kind in ("rgb", "grouped", "separate", "concatenated"):
            embed = torch.no_grad()(make_embedding(kind, 384, 16, True))
            timed(
                f"{kind} embedding, an image of {len(batch)}",
                partial(embed, batch),
                len(batch),
                "µs",
                3,
            )
    timed(
        "balancing 128 x 50", partial(solve, Balance(torch.randn(128, 50).tanh(), 1e4)), 1, "ms", 20
    )
    rng, machine = np.random.default_rng(0), Machine("cpu")
    table = data.with_column("label", Column.of(list("abcd") * (len(data) // 4)))
    table = table.with_column("context", Column.of(list("xyz"), rng.integers(3, size=len(data))))
    settings, model = (
        TrainSettings().with_defaults(True),
        dv.create_model("jpeg_ti", False, 4, neck=50),
    )
    batch = MicroBatch(torch.randn(128, 192), torch.randint(4, (128,)), torch.randint(3, (128,)))
    for name in ("erm", "logit-adjust", "groupdro", "coral", "cnbb"):
        stepper = Stepper(model.top(), METHODS[name](settings, table), settings, machine)
        timed(f"{name}, a step of the head", partial(stepper.step, [batch], 1, 1), 1, "ms", 20)
    for count in (1000, 10_000):
        sides = [(rng.normal(size=(count, 384)), np.arange(count) % (count // 100)) for _ in "ab"]
        timed(
            f"NI, {count:,} a side",
            partial(dv.measure_shift, *sides, list(map(str, range(count // 100)))),
        )
    for count in (100_000, 1_000_000):
        prints = np.frombuffer(rng.bytes(count * duplicates._PRINT.itemsize), duplicates._PRINT)
        timed(
            f"duplicate search, {count:,}",
            duplicates.Fingerprints(prints, np.ones(count, bool)).clusters,
        )


def scale(photos, scratch):
    content = Path(dv.Dataset(photos, "none").paths[0]).read_bytes()
    for count in (1000, 100_000, 1_000_000):
        root = scratch / f"links-{count}"
        for group in range(0 if root.exists() else 40):
            folder = root / f"class{group // 4}" / f"context{group % 4}"
            folder.mkdir(parents=True)
            (folder / "0.jpg").write_bytes(content)
            for number in range(1, count // 40):
                os.link(folder / "0.jpg", folder / f"image_{number:08}.jpg")
        dv.Dataset(root, "class/context").save(manifest := root.with_suffix(".csv"))
        for source in (root, manifest):
            print(f"first batch of {source.name}: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", START, source], check=True)
        line = f"split {manifest} --bias proportional --no-find-duplicates --overwrite"
        line += f" --out {scratch}/s.csv"
        options = {"bias": "proportional", "find_duplicates": False}
        timed(
            f"split, {count:,}",
            partial(dv.split, manifest, scratch / "s.csv", overwrite=True, **options),
        )
        timed(
            f"dctvision split, {count:,}",
            partial(
                command,
                line,
            ),
        )


def command(line):
    subprocess.run(
        [sys.executable, "-m", "dctvision", *line.split()], check=True, capture_output=True
    )


def commands(_, scratch):
    for line in ("--help", "train --help"):
        timed(f"dctvision {line}", partial(command, line), repeats=5)
    for per_group in (60, 600):
        data, run = scratch / f"drawn-{per_group}", scratch / "run"
        draw_dataset(data, per_group)
        source = f"{data} --layout class/context --overwrite"
        small = "--model test_vit --no-pretrained --size 32"
        for line in [
            f"audit {source} {small} --out {scratch}/audit",
            f"split {source} --bias proportional --out {scratch}/s.csv",
            f"train {source} {small} --bias proportional --freeze --out {run}",
            f"eval {run} {source}",
            f"predict {run} {data}",
            f"contexts {source} {small} --out {scratch}/c.csv",
            f"preview {source} --out {scratch}/p.png",
        ]:
            timed(f"dctvision {line.split()[0]}, {16 * per_group:,} images", partial(command, line))
    image = next(data.rglob("*.jpg"))
    timed("dctvision predict, one image", partial(command, f"predict {run} {image}"))
    timed("dv.predict, one image", partial(dv.predict, run, image), repeats=3)
    for format in ("timm", "onnx"):
        timed(
            f"dctvision export, {format}",
            partial(
                command, f"export {run} --format {format} --overwrite --out {scratch}/{format}"
            ),
        )


def main(photos: str, scratch: Path, *groups: str):
    scratch.mkdir(exist_ok=True)
    for group in (parts, scale, commands):
        if not groups or group.__name__ in groups:
            group(photos, scratch.resolve())


if __name__ == "__main__":
    cyclopts.run(main)
