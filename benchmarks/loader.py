"""The loader beside the best RGB loaders: file to batch, in one process, in interleaved rounds.

TURBOJPEG=/path/libturbojpeg.so python benchmarks/loader.py PHOTOS --camera DIR --small DIR
"""

import importlib.util
import json
import math
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated
from unittest import mock

import cyclopts
import torch
from peers import Dali, Spdl, Torchvision, Turbo, TurboViews, random_box
from PIL import Image

import dctvision as dv

BATCH = 64
VIEWS = [(224, (0.4, 1))] * 2 + [(96, (0.05, 0.4))] * 8


class Work:
    """One set of files, repeated so that a pass is long enough to time."""

    def __init__(self, paths, size=224, repeats=1):
        self.paths, self.size = list(paths) * repeats, size

    def ours(self, train=True, threads=1, first=False, **options):
        size = None if "views" in options else self.size
        loader = dv.Loader(self.paths, BATCH, size, train, threads=threads, **options)

        def one_pass():
            loader.set_epoch(0)  # Every round draws the same crops, so none is best by luck.
            with tempfile.TemporaryDirectory() as empty, _index_in(empty if first else None):
                for _ in loader:
                    pass

        return one_pass

    def peer(self, load):
        def one_pass():
            random.seed(0)
            torch.manual_seed(0)
            for start in range(0, len(self.paths), BATCH):
                load(self.paths[start : start + BATCH])

        return one_pass

    def turbo(self, train=True, threads=1):
        return {
            name: self.peer(Turbo(self.size, train, antialias, threads))
            for name, antialias in (("tuned", True), ("fastest", False))
        }

    def frameworks(self):
        """Those of DALI and SPDL that are installed."""
        makers = {
            "DALI": ("nvidia.dali", lambda: Dali(self.size, BATCH)),
            "SPDL": ("spdl", lambda: Spdl(self.size)),
        }
        return {name: self.peer(make()) for name, (module, make) in makers.items() if _has(module)}

    def pillow_simd(self, python):
        script = Path(__file__).with_name("pillow_simd.py")
        child = subprocess.Popen([python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        shape = Image.open(self.paths[0]).size

        def load(paths):
            jobs = [(path, random_box(*shape), random.random() < 0.5) for path in paths]
            child.stdin.write(json.dumps([self.size, jobs]).encode() + b"\n")
            child.stdin.flush()
            assert child.stdout.readline()

        return self.peer(load)


def _has(module):
    return all(map(importlib.util.find_spec, (module.partition(".")[0], module)))


def _index_in(folder):
    """A first pass starts from an empty cache, and writes to it."""
    return mock.patch.dict(os.environ, {"DCTVISION_CACHE": folder} if folder else {})


def race(entries, rounds):
    """Each contender's best time, in milliseconds per image. Round 0 warms up.

    A round goes through every contest, so that a busy spell of the machine spoils none whole.
    """
    best = {name: dict.fromkeys(passes, math.inf) for name, (_, passes) in entries.items()}
    for number in range(rounds + 1):
        for name, (work, passes) in entries.items():
            for contender, one_pass in passes.items():
                started = time.perf_counter()
                one_pass()
                each = 1000 * (time.perf_counter() - started) / len(work.paths)
                best[name][contender] = min(best[name][contender], each if number else math.inf)
    return best


def resaved(paths, folder, side=None, **options):
    folder.mkdir()
    for number, path in enumerate(paths):
        picture = Image.open(path).convert("RGB")
        picture = picture.resize((side, side), Image.BILINEAR) if side else picture
        picture.save(folder / f"{number}.jpg", **options)
    return list(dv.Dataset(folder).paths)


def contests(photos, camera, small, pillow_simd, scratch):
    """Yield a name and a function that gives the work and the contenders."""
    paths = list(dv.Dataset(photos, "none").paths)
    work = Work(paths)
    yield "tiles", lambda: (work, {"ours": work.ours(), **work.turbo()})
    yield (
        "pixels",
        lambda: (work, {"ours": work.ours(output="rgb"), **work.turbo(), **work.frameworks()}),
    )
    yield (
        "randaugment",
        lambda: (
            work,
            {
                "ours": work.ours(augment="randaugment", output="rgb"),
                "torchvision": work.peer(Torchvision(224)),
            },
        ),
    )
    yield "jpeg-s", lambda: (work, {"ours": work.ours(augment="jpeg-s"), "no policy": work.ours()})
    views = [dv.View(size, dv.Crop(area=shares)) for size, shares in VIEWS]
    yield (
        "views",
        lambda: (
            work,
            {
                "ours": work.ours(views=views, output="rgb"),
                "as tiles": work.ours(views=views),
                "tuned": work.peer(TurboViews(VIEWS)),
            },
        ),
    )
    yield "centre crops", lambda: (work, {"ours": work.ours(False), **work.turbo(False)})
    yield "first pass", lambda: (work, {"ours": work.ours(first=True), **work.turbo()})
    yield (
        "first pass, pixels",
        lambda: (work, {"ours": work.ours(first=True, output="rgb"), **work.turbo()}),
    )
    yield (
        "single pass",
        lambda: (work, {"ours": work.ours(False, index=False), **work.turbo(False)}),
    )
    long = Work(paths, repeats=3)
    yield (
        "two threads",
        lambda: (
            long,
            {"ours": long.ours(threads=2), "one thread": long.ours(), **long.turbo(threads=2)},
        ),
    )

    def against_turbo(work, **more):
        return work, {"ours": work.ours(), **work.turbo(), **more}

    def square(side):
        work = Work(resaved(paths, scratch / str(side), side, quality=75, subsampling=2), repeats=2)
        return against_turbo(
            work, **({"Pillow-SIMD": work.pillow_simd(pillow_simd)} if pillow_simd else {})
        )

    yield "512 squared", lambda: square(512)
    yield "256 squared", lambda: square(256)
    yield (
        "progressive",
        lambda: against_turbo(
            Work(resaved(paths[:200], scratch / "p", quality=85, progressive=True))
        ),
    )
    if camera:
        large = Work(dv.Dataset(camera, "none").paths, repeats=20)
        yield "camera", lambda: against_turbo(large)
        once = Work(dv.Dataset(camera, "none").paths)
        yield "camera, first pass", lambda: (once, {"ours": once.ours(first=True), **once.turbo()})
    if small:
        files = list(dv.Dataset(small, "none").paths)[::2]
        yield "small files at 224", lambda: against_turbo(Work(files))
        yield "small files at 64", lambda: against_turbo(Work(files, 64))


def main(
    photos: str,
    *,
    camera: str | None = None,
    small: str | None = None,
    pillow_simd: str | None = None,
    only: Annotated[list[str] | None, cyclopts.Parameter(consume_multiple=True)] = None,
    rounds: int = 11,
    out: Path | None = None,
):
    """Args:
    pillow_simd: A Python that has Pillow-SIMD.
    only: The names of the contests to run.
    out: A file for the figures, as JSON.
    """
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        offered = contests(photos, camera, small, pillow_simd, Path(scratch))
        results = race(
            {name: prepare() for name, prepare in offered if not only or name in only}, rounds
        )
    for name, times in results.items():
        others = (
            f"{k} {t:.3f} ({t / times['ours']:.2f}×)" for k, t in times.items() if k != "ours"
        )
        print(f"{name:20} ours {times['ours']:.3f} ms; {', '.join(others)}")
    if out:
        out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    cyclopts.run(main)
