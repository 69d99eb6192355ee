"""Whole training commands, start-up included, with the same weights, images and cores.

python benchmarks/race.py CLASS_FOLDERS --out race.jsonl --commands dctvision fastai

Each command trains on 1,000 images and validates on 150. Its last weights are then scored on
up to 1,500 others, outside the timing. A result that `--out` holds already is not run again.
Train once beforehand, so that the weights are downloaded and our kernels compiled.
"""

import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cyclopts
import numpy as np
import platformdirs

MODEL = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
SIZES = {"train": 1000, "val": 150, "test": 1500}
HELPER = str(Path(__file__).with_name("race_peers.py"))
TIMM_RECIPE = """--pretrained --opt adamw --opt-kwargs fused=True --weight-decay 0.05 --clip-grad 1
--batch-size 32 --lr 2e-4 --layer-decay 0.85 --epochs 10
--sched cosine --sched-on-updates --warmup-epochs 1 --warmup-lr 1e-6 --scale 0.35 1
--color-jitter 0.1 --smoothing 0 --checkpoint-hist 1 --experiment run"""


class Course(NamedTuple):
    """What all contenders share."""

    source: Path
    model: str
    precision: str
    device: str
    timm_script: Path | None


def link_splits(source, folder):
    """The split is the same for every seed."""
    files = sorted(Path(source).resolve().glob("*/*.jpg"))
    order = iter(np.random.default_rng(0).permutation(len(files)))
    classes = sorted({file.parent.name for file in files})
    (folder / "classes.txt").write_text("\n".join(classes))  # timm would number each split's own.
    for split, size in SIZES.items():
        root = folder / ("held" if split == "test" else "data") / split
        for _, number in zip(range(size), order, strict=False):
            link = root / files[number].parent.name / files[number].name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(files[number])


def command_line(name, folder, course, seed):
    data, out = folder / "data", folder / "out"
    shared = ["--model", course.model, "--seed", seed, "--device", course.device]
    workers = len(os.sched_getaffinity(0)) if course.device == "cuda" else 1
    if name == "timm":
        mixed = ["--amp", "--amp-dtype", "bfloat16"] if course.precision == "bf16" else []
        places = ["--data-dir", data, "--val-split", "val", "--output", out]
        counts = [
            "--num-classes",
            len((folder / "classes.txt").read_text().splitlines()),
            "--workers",
            workers,
        ]
        places += ["--class-map", folder / "classes.txt"]
        return [course.timm_script, *places, *counts, *shared, *mixed, *TIMM_RECIPE.split()]
    shared += ["--precision", course.precision]
    if name == "fastai":
        return [HELPER, "fastai", data, out, *shared, "--workers", workers]
    return ["-m", "dctvision", "train", data, "--out", out, *shared]


def empty_cache(folder):
    """It knows nothing of the images, but shares the kernels that are compiled once a machine."""
    usual = os.environ.get("DCTVISION_CACHE") or platformdirs.user_cache_dir("dctvision")
    kernels = Path(usual, "kernels")
    kernels.mkdir(parents=True, exist_ok=True)
    folder.mkdir()
    (folder / "kernels").symlink_to(kernels.resolve())
    return folder


def run(arguments, variables):
    """The process's output, and the CPU and wall-clock seconds of it and its children."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment = os.environ | variables
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.PIPE, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return done.stdout, round(cpu, 1), round(time.perf_counter() - started, 1)


def race(course, command, seed):
    name, *options = shlex.split(command)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        link_splits(course.source, folder)
        variables = {"DCTVISION_CACHE": str(empty_cache(folder / "cache"))}
        if name != "dctvision" and (course.device, course.precision) == ("cpu", "bf16"):
            variables["TIMM_FUSED_ATTN"] = "0"  # The quicker attention, which we choose unasked.
        _, cpu, wall = run([*command_line(name, folder, course, seed), *options], variables)
        scoring = ["score", name, folder / "out", folder / "held/test", "--model", course.model]
        scores = json.loads(run([HELPER, *scoring], variables)[0].splitlines()[-1])
    return {"cpu_seconds": cpu, "wall_seconds": wall, **scores}


def main(
    source: Path,
    *,
    out: Path,
    commands: list[str],
    seeds: list[int] = [0],  # noqa: B006
    model: str = MODEL,
    precision: str = "bf16",
    device: str = "cpu",
    timm_script: Path | None = None,
    note: str = "",
):
    """
    Args:
        source: A folder with a folder of JPEGs for each class.
        commands: Each is dctvision, timm or fastai, followed by any options of its own.
        timm_script: train.py, from timm's repository.
        note: A name for these results, such as a version. It keeps them apart from others.
    """
    course = Course(source, model, precision, device, timm_script)
    done = [json.loads(line) for line in out.read_text().splitlines()] if out.exists() else []
    for seed in seeds:
        for command in commands:
            key = {"data": source.name, "command": command, "note": note, "model": model}
            key |= {"precision": precision, "seed": seed}
            if not any(key.items() <= result.items() for result in done):
                result = json.dumps(key | race(course, command, seed))
                print(result, flush=True)
                with out.open("a") as file:
                    print(result, file=file)


if __name__ == "__main__":
    cyclopts.App(
        default_command=main, default_parameter=cyclopts.Parameter(consume_multiple=True)
    )()
