"""Every feature on a small input and a large one, to show what is slow or grows too fast.

python benchmarks/features.py PHOTOS SCRATCH [parts|calls|scale|commands]...
"""

import io
import os
import subprocess
import sys
import time
from collections import deque
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np
import pillow_heif
import torch
from PIL import Image

import dctvision as dv
from dctvision.models.transformers import make_embedding
from dctvision.training.methods.balancing import Balance, solve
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
    rng = np.random.default_rng(0)
    for count in (1000, 10_000):
        sides = [(rng.normal(size=(count, 384)), np.arange(count) % (count // 100)) for _ in "ab"]
        timed(
            f"NI, {count:,} a side",
            partial(dv.measure_shift, *sides, list(map(str, range(count // 100)))),
        )


def calls(photos, scratch):
    """The loader's features through each interface, on one thread."""
    torch.set_num_threads(1)
    data = dv.Dataset(photos, "none")
    files = [data.source.read(row) for row in range(256)]
    views = [dv.View(224, dv.Crop(area=(0.4, 1)), "dino-first")] * 2
    views += [dv.View(96, dv.Crop(area=(0.05, 0.4)), "dino-local")] * 8

    def each_image(title, work, count):
        timed(f"{title}, an image", work, count, "ms", 3)

    def decode_all(size, **options):
        for start in range(0, len(files), size):
            dv.decode(files[start : start + size], output="rgb", threads=1, **options)

    def load_all(data, **options):
        return partial(
            deque, dv.Loader(data, 64, train=True, threads=1, output="rgb", **options), 0
        )

    each_image("load_image", lambda: [dv.load_image(each, output="rgb") for each in files], 256)
    for size in (1, 64):
        each_image(f"decode of {size}", partial(decode_all, size), 256)
        each_image(
            f"decode of {size}, randaugment",
            partial(decode_all, size, train=True, augment="randaugment"),
            256,
        )
    each_image("Loader", load_all(data), len(data))
    each_image("Loader of bytes", load_all(files), 256)
    each_image("Loader with a text target", load_all(data, target="path"), len(data))
    each_image("Loader with DINO's views", load_all(files, views=views), 256)
    pictures = [Image.open(io.BytesIO(each)).convert("RGB") for each in files[:48]]
    large = Image.new("RGB", (4000, 3000))
    for number, picture in enumerate(pictures):
        large.paste(picture.resize((500, 500)), (number % 8 * 500, number // 8 * 500))
    pillow_heif.register_heif_opener()
    for suffix, options in (
        (".png", {}),
        (".heic", {"quality": 60, "enc_params": {"preset": "ultrafast"}}),
    ):
        small = [scratch / f"small-{number}{suffix}" for number in range(16)]
        for picture, file in zip(
            [*pictures[:16], large], [*small, scratch / f"large{suffix}"], strict=True
        ):
            if not file.exists():
                picture.save(file, **options)
        for name, paths in (("small", small), ("12 MP", [file])):
            decode = partial(deque, map(np.asarray, map(Image.open, paths)), 0)
            timed(f"{name} {suffix}, Pillow's decode alone", decode, len(paths), "ms")
            timed(f"{name} {suffix}, with no cache", load_all(paths, index=False), len(paths), "ms")
            each_image(f"{name} {suffix}, later", load_all(paths), len(paths))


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
            f"embed {source} {small} --out {scratch}/e.npy",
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
    for group in (parts, calls, scale, commands):
        if not groups or group.__name__ in groups:
            group(photos, scratch.resolve())


if __name__ == "__main__":
    cyclopts.run(main)
