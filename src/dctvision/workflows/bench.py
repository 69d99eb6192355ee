"""The `bench` command: the seven timings of "RGB no more", for our loader and torchvision's."""

import itertools
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dctvision.base.console import progress
from dctvision.base.files import StrPath, write_json
from dctvision.common.seeds import permutation
from dctvision.data.dataset import Dataset
from dctvision.data.table import Column
from dctvision.jpeg.fallback import open_any
from dctvision.jpeg.other_formats import decode_with_pillow
from dctvision.jpeg.reader import thread_decoder
from dctvision.loading.batches import check_failures
from dctvision.loading.rgb_loader import PictureTransform
from dctvision.loading.sampling import WeightedSampler
from dctvision.loading.threads import default_threads
from dctvision.settings.tools import BenchSettings
from dctvision.settings.training import TrainSettings
from dctvision.training.acceleration import plain_attention
from dctvision.training.feeding import Feeder
from dctvision.training.framing import crop_of
from dctvision.training.machine import Machine
from dctvision.training.methods.base import Method
from dctvision.training.run import build_model
from dctvision.training.step import Stepper, TrainingBatch
from dctvision.transforms.plan import Planner, View
from dctvision.transforms.policy import make_policy
from dctvision.transforms.render import Renderer, size_of
from dctvision.workflows.common import Data, Result, open_data
from dctvision.workflows.models import resolve_model
from dctvision.workflows.outputs import claim_file

_MOST_FILES, _DRAWS, _CLASSES = 2048, 1 << 20, 1000
_WARM_UP_STEPS = 3


def bench(
    data: Data, out: StrPath | None = None, *, overwrite: bool = False, **options: Any
) -> Result:
    """Time both pipelines on a sample of the data. Options are those of `BenchSettings`.

    Latencies are in milliseconds per image, and all else in images per second. Given `out`, the
    result is also written there as JSON.
    """
    chosen = BenchSettings.load(**options)
    source, machine = open_data(data, chosen), Machine(chosen.device, chosen.precision or "mixed")
    file = claim_file(out, overwrite, [source], ".json") if out else None
    sample = source.subset(permutation(len(source), 0)[:_MOST_FILES])
    labels = Column(np.arange(len(sample)) % _CLASSES, [str(n) for n in range(_CLASSES)])
    sample = sample.with_column("split", None).with_column("label", labels)
    size = chosen.batch_size or (16 if machine.device.type == "cpu" else 256)
    fixed = {"model": chosen.model, "pretrained": False, "mixup": 0.2, "batch_size": size}
    ours = resolve_model(
        TrainSettings.part_of(chosen).but(threads=chosen.threads or default_threads(), **fixed)
    )
    theirs = ours.but(pipeline="rgb", model=ours.model.replace("jpeg_", "rgb_"))
    if not chosen.augment:
        theirs = theirs.but(augment="randaugment")
    with machine.seeded(0):
        benches = {"dctvision": _Bench(sample, ours, machine, chosen.seconds)}
        sample = benches["dctvision"].keep_readable()
        benches["torchvision"] = _Bench(sample, theirs, machine, chosen.seconds)
        pipelines = _measure(benches)
    result = {
        "device": _device_name(machine.device),
        **ours.model_dump(include={"model", "batch_size", "threads", "compile"}),
        "precision": str(machine.dtype).removeprefix("torch."),
        "files": len(sample),
        "pipelines": pipelines,
    }
    if file:
        write_json(file, result)
    return result


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {device.type.upper()}"


def _measure(benches: dict[str, "_Bench"]) -> Result:
    """The pipelines take turns, so that a change in the machine's load affects both."""
    figures: Result = {name: {} for name in benches}
    steps = {name: bench.measurements() for name, bench in benches.items()}
    with progress("Measuring") as advance:
        for turn in zip(*steps.values(), strict=True):
            for name, (key, value) in zip(steps, turn, strict=True):
                figures[name][key] = value
                advance(1, key)
    for each in figures.values():
        for stage, model in (("train", "forward_backward"), ("eval", "forward")):
            each[f"{stage}_limit"] = "loader" if each[f"{stage}_load"] < each[model] else "model"
    return figures


class _Bench:
    """The measurements of one pipeline."""

    def __init__(
        self, data: Dataset, settings: TrainSettings, machine: Machine, seconds: float
    ) -> None:
        self._data, self._settings, self._machine, self._seconds = data, settings, machine, seconds
        self._model = machine.place(build_model(settings, data.classes, pretrained=False))
        self._feeder = Feeder(self._model, settings, machine)
        self._stepper = Stepper(self._model, Method(settings, data), settings, machine)
        self._forward = torch.compile(self._model) if settings.compile else self._model

    def keep_readable(self) -> Dataset:
        """Drop unreadable images. This pass also builds the index and warms the file cache."""
        rows = [rows.numpy() for _, _, rows in self._feeder.images(self._data)]
        check_failures(len(self._feeder.failures), len(self._data) if rows else 0)
        self._data = self._data.subset(np.concatenate(rows))
        return self._data

    def measurements(self) -> Iterator[tuple[str, float]]:
        yield from zip(("decode_ms", "augment_ms"), self._latencies(), strict=True)
        yield "train_load_first_pass", self._rate(self._batches(True, index=False), _nothing)
        yield "train_load", self._rate(self._batches(True), _nothing)
        yield "eval_load", self._rate(self._batches(False), _nothing)
        with closing(self._batches(True)) as batches:
            resident = next(batches)
        yield "forward_backward", self._rate((resident for _ in itertools.count()), self._train)
        yield "forward", self._rate((resident for _ in itertools.count()), self._evaluate)
        yield "train", self._rate(self._batches(True), self._train)
        yield "eval", self._rate(self._batches(False), self._evaluate)

    def _batches(self, train: bool, **options: Any) -> Any:
        sampler = WeightedSampler(np.ones(len(self._data)), _DRAWS, 0)
        size = self._settings.batch_size
        return iter(self._feeder.images(self._data, size, train=train, sampler=sampler, **options))

    def _train(self, images: Tensor, labels: Tensor) -> None:
        with plain_attention(self._model, self._machine):
            self._stepper.step(TrainingBatch(images, labels, labels), 1e-3)

    @torch.no_grad()
    def _evaluate(self, images: Tensor, labels: Tensor) -> None:
        if self._model.training:
            self._model.eval()
        with self._machine.autocast():
            functional.cross_entropy(self._forward(images), labels)

    def _rate(self, batches: Any, use: Callable[[Tensor, Tensor], None]) -> float:
        """Images per second, timed over whole rounds of one batch for each worker.

        The warm-up uses up the batches that the workers made ahead of time.
        """
        workers, images = self._settings.threads or 1, 0

        def run(count: int) -> int:
            done = 0
            for batch, labels, _ in itertools.islice(batches, count):
                use(batch, labels)
                done += len(batch)
            return done

        with closing(batches):
            run(max(_WARM_UP_STEPS, 2 * workers))
            self._machine.synchronize()
            started = time.perf_counter()
            while time.perf_counter() - started < self._seconds and (done := run(workers)):
                images += done
            self._machine.synchronize()
            return images / (time.perf_counter() - started)

    def _latencies(self) -> tuple[float, float]:
        """Milliseconds to decode one image, and to augment it.

        Our "decode" only reads, checks and indexes the file. Augmenting then decodes the crop.
        """
        settings, source = self._settings, self._data.source
        decoder, render = thread_decoder(), Renderer()
        policy = make_policy(settings.augment, settings.draws, settings.magnitude)
        view, totals, count = View(self._model.size, crop_of(settings), policy), np.zeros(2), 0
        planner, pictures = Planner([view], True, "tiles"), PictureTransform(view, True)
        tiles, kernels = np.empty(planner.shapes[0], np.int16), planner.kernels()
        while totals.sum() < self._seconds:
            row, started = count % len(self._data), time.perf_counter()
            name, content = source.paths[row], source.read(row)
            if settings.pipeline == "dct":
                open_any(decoder, name, content)
                decoded = time.perf_counter()
                plans = planner(count, *size_of(decoder))
                render(decoder, plans, kernels, np.array([tiles.ctypes.data]))
            else:
                picture = decode_with_pillow(name, content)
                decoded = time.perf_counter()
                pictures(picture, count)
            totals += decoded - started, time.perf_counter() - decoded
            count += 1
        return tuple((1000 * totals / count).tolist())


def _nothing(images: Tensor, labels: Tensor) -> None:
    """Ignore a batch, so that only its loading is timed."""
