"""The CUDA tests, then ViT training and evaluation with each source of batches, then race.py.

python benchmarks/gpu.py [--data PHOTOS] [--classes CLASS_FOLDERS] [--out FILE.json]

It needs TorchCodec, and adds DALI if that is installed. The race is run only with --classes.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import cyclopts
import numpy as np
import timm
import torch
from gpu_sources import HAS_DALI, Sources
from PIL import Image
from race import Course, race

import dctvision as dv
from dctvision.settings.training import DEFAULT_MODEL, TrainSettings
from dctvision.training.acceleration import compiled
from dctvision.training.stages import fix_first_layers, stages_of

MODELS = ["vit_tiny_patch16_224", "vit_small_patch16_224"]
COMMANDS = ["dctvision", "dctvision --schedule plain"]


def generate(folder, count=512):
    """Files of ImageNet's usual size and weight, about 110 kB."""
    rng = np.random.default_rng(0)
    for number in range(count):
        layers = [rng.integers(0, 256, (375 // s, 500 // s, 3), np.uint8) for s in (50, 12, 3)]
        sized = [np.asarray(Image.fromarray(a).resize((500, 375), Image.BICUBIC)) for a in layers]
        pixels = np.average(sized, 0, [6, 2, 1]) + rng.normal(0, 4, (375, 500, 1))
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        picture.save(f"{folder}/{number}.jpg", quality=94, subsampling=0)


def stepper(model, train, device, compile):
    model = model.to(device).train(train)
    forward = compiled(model, "yes" if compile else "no", cuda_graphs=device == "cuda")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step(images):
        with torch.autocast(device, torch.bfloat16), torch.set_grad_enabled(train):
            labels = torch.zeros(len(images), dtype=torch.long, device=device)
            loss = torch.nn.functional.cross_entropy(forward(images), labels)
        if train:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return step


def rate(batches, step, device, seconds, round_size):
    """Images per second over whole rounds, after warming up has used what was made ahead."""

    def run(count):
        return sum(step(images) or len(images) for images in itertools.islice(batches, count))

    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    run(2 * round_size + 2)
    synchronize()
    started, done = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        done += run(round_size)
    synchronize()
    return done / (time.perf_counter() - started)


class Normalize(torch.nn.Module):
    def forward(self, pixels):
        return pixels / 127.5 - 1


def measure(sources, names, seconds, compile):
    device, cores, figures = sources.device, sources.cores, {}
    for _ in dv.Loader(dv.Dataset(sources.paths), 256, 16):  # Builds the index.
        pass
    counts = sorted({max(cores - 2, 1), cores, cores + cores // 2})
    speeds = {
        n: rate(sources.dataloader(True, n), lambda _: None, device, seconds / 2, n) for n in counts
    }
    workers = max(speeds, key=speeds.get)
    for name, train in itertools.product(names, (True, False)):
        torch.compiler.reset()
        ours = stepper(dv.create_model(name), train, device, compile)
        theirs = stepper(
            torch.nn.Sequential(Normalize(), timm.create_model(name)), train, device, compile
        )
        runs = {
            "model alone": (itertools.repeat(next(sources.ours(train))), ours, 2),
            "dctvision": (sources.ours(train), ours, 2),
            "DataLoader": (sources.dataloader(train, workers), theirs, workers),
            "nvJPEG" if device == "cuda" else "decode_jpeg": (sources.nvjpeg(train), theirs, 2),
        }
        if HAS_DALI:
            runs["DALI"] = (sources.dali(train), theirs, 2)
        if train:
            model = dv.create_model(name)
            first = stages_of(TrainSettings(schedule="progressive", pretrained=True), model)[0]
            model.keep_patches(first.patches)
            fix_first_layers(model, first.fixed_layers)
            thinned, resident = stepper(model, True, device, compile), next(sources.ours(True))
            runs["model alone, patches dropped"] = (itertools.repeat(resident), thinned, 2)
            runs["dctvision, patches dropped"] = (sources.ours(True), thinned, 2)
        key = f"{name} {'train' if train else 'eval'}"
        figures[key] = {}
        for source in list(runs):
            batches, step, round_size = runs.pop(source)
            figures[key][source] = round(rate(batches, step, device, seconds, round_size), 1)
        print(key, figures[key], flush=True)
    return {"workers": workers, "images_per_second": figures}


def time_to_accuracy(classes, device, timm_script):
    """Whole commands that fine-tune the default model."""
    course = Course(classes, DEFAULT_MODEL, "bf16", device, timm_script)
    commands = COMMANDS + ["timm"] * bool(timm_script) + ["fastai"] * bool(find_spec("fastai"))
    results = {command: race(course, command, seed=0) for command in commands}
    print(results, flush=True)
    return results


def main(
    *,
    data: str | None = None,
    classes: Path | None = None,
    out: Path | None = None,
    cores: int = 8,
    batch_size: int = 256,
    seconds: float = 4,
    models: list[str] = MODELS,
    compile: bool = True,
    timm_script: Path | None = None,
):
    """Without a GPU, try it with: --batch-size 2 --seconds 0.5 --no-compile"""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "tests/test_cuda.py"], cwd=Path(__file__).parents[1]
    )
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    os.sched_setaffinity(0, allowed)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        if data is None:
            generate(scratch)
        paths = list(dv.Dataset(data or scratch, "none").paths)[:4096]
        result = measure(Sources(paths, batch_size, len(allowed), device), models, seconds, compile)
    if classes:
        result["time_to_accuracy"] = time_to_accuracy(classes, device, timm_script)
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    result |= {"device": name, "cores": len(allowed), "tests_passed": tests.returncode == 0}
    if out:
        out.write_text(json.dumps(result, indent=2) + "\n")
    return tests.returncode


if __name__ == "__main__":
    cyclopts.run(main)
