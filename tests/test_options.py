"""Every option of every command changes what happens, or is refused.

Each is given alone, on top of a small job. The options come from the settings classes, so a new
one is tried without being listed here, unless it needs a particular value.
"""

import json
import shutil
import types
import typing

import pytest
import torch
from helpers import make_tree
from pageless import blank_pages  # noqa: F401
from PIL import Image

import dctvision as dv
from dctvision.loading.loader import Loader
from dctvision.settings.checks import AuditSettings, ContextSettings
from dctvision.settings.comparison import CompareSettings
from dctvision.settings.evaluation import EvalSettings
from dctvision.settings.inference import EmbedSettings, PredictSettings
from dctvision.settings.splitting import SplitSettings
from dctvision.settings.tools import PreviewSettings
from dctvision.settings.training import TrainSettings

MODEL = {"model": "test_vit", "pretrained": False, "size": 16}
LOOP = MODEL | {"epochs": 2, "batch_size": 12, "flip": 0.5, "method": "erm"}
FROZEN = MODEL | {"freeze": True, "method": "erm"}
STUDY = MODEL | {"freeze": True, "seeds": 1, "methods": ["erm"]}
VALUES = {
    "layout": "leaf",
    "context": "none",
    "label": "site",
    "images": "nowhere",
    "keep_together": ["site"],
    "hold_out": ["day"],
    "target": "cat",
    "target_images": "test",
    "train_size": 12,
    "test_size": 6,
    "model": "test_resnet",
    "size": 32,
    "neck": 8,
    "patch": 8,
    "device": "cuda:99",
    "threads": 3,
    "precision": "bf16",
    "input_form": "pixels",
    "schedule": "plain",
    "method": "balanced",
    "methods": ["balanced"],
    "sweep": "seed",
    "values": ["1"],
    "epochs": 3,
    "max_steps": 1,
    "batch_size": 8,
    "clip": 1e-3,
    "augment": ["invert"],
    "draws": 1,
    "magnitude": 9,
    "flip": 0.1,
    "fit": "pad",
    "levels": (0, 100),
    "split": "train",
    "predictions": "nowhere.csv",
}
UNTRIED = {"pretrained", "slice_model", "describe_with"}  # These would download weights.
FOR_SPEED = {"threads", "micro_batch", "compile", "find_duplicates"}
UNSTABLE = {"settings.json", "comparison.json", "resume.safetensors", "report.html"}


def other_value(name, field, now):
    """A valid value that differs from `now`."""
    if name in VALUES:
        return VALUES[name]
    kind = field.annotation
    while typing.get_origin(kind) in (typing.Union, types.UnionType, typing.Annotated):
        kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is typing.Literal:
        return next(each for each in reversed(typing.get_args(kind)) if each != now)
    return {bool: not now, int: 2 if now != 2 else 3, float: 0.4}[kind]


def stable(value):
    """Results without timings, and without their echoes of the options."""
    if isinstance(value, dict):
        unstable = ("second", "waiting", "out", "seed", "model", "precision", "threads")
        return {k: stable(v) for k, v in value.items() if not any(w in str(k) for w in unstable)}
    return [stable(each) for each in value] if isinstance(value, list) else value


def written(out):
    files = sorted(file for file in out.rglob("*") if file.is_file() and file.name not in UNSTABLE)
    return [
        stable(json.loads(file.read_text())) if file.suffix == ".json" else file.read_bytes()
        for file in files
    ]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """With some pictures of 16 bits, on which --levels can act."""
    root = make_tree(tmp_path_factory.mktemp("options"), 6)
    for number in range(4):
        deep = torch.arange(4096).view(64, 64).roll(700 * number).numpy().astype("u2") * (
            number + 1
        )
        Image.fromarray(deep).save(root / f"cat/day/deep{number}.png")
    data = dv.Dataset(root, "class/context")
    data.save(root / "all.csv", site=[f"s{row % 8}" for row in range(len(data))])
    dv.split(root / "all.csv", root / "split.csv")
    return root / "all.csv"


@pytest.fixture
def trace(monkeypatch):
    """Notes what changes speed alone."""
    seen, start = set(), Loader.__init__

    def spy(self, *arguments, **options):
        start(self, *arguments, **options)
        seen.add((self.threads, self.batch_size))

    monkeypatch.setattr(Loader, "__init__", spy)
    monkeypatch.setattr(torch, "compile", lambda model, **_: seen.add("compiled") or model)
    return seen


def own_fields(settings, parent):
    return {k: v for k, v in settings.model_fields.items() if k not in parent.model_fields}


JOBS = {
    "train": (TrainSettings.model_fields, LOOP, lambda d, _, out: [d, out], dv.train),
    "frozen": (TrainSettings.model_fields, FROZEN, lambda d, _, out: [d, out], dv.train),
    "compare": (
        own_fields(CompareSettings, TrainSettings),
        STUDY,
        lambda d, _, out: [d, out],
        dv.compare,
    ),
    "split": (SplitSettings.model_fields, {}, lambda d, _, out: [d, out / "a.csv"], dv.split),
    "eval": (
        EvalSettings.model_fields,
        {},
        lambda d, run, out: [run, d.with_name("split.csv"), out],
        dv.evaluate,
    ),
    "predict": (PredictSettings.model_fields, {}, lambda d, run, _: [run, d], dv.predict),
    "embed": (EmbedSettings.model_fields, MODEL, lambda d, _, out: [d, out / "a.npy"], dv.embed),
    "audit": (AuditSettings.model_fields, MODEL, lambda d, _, out: [d, out], dv.audit),
    "contexts": (
        ContextSettings.model_fields,
        MODEL,
        lambda d, _, out: [d, out / "a.csv"],
        dv.infer_contexts,
    ),
    "preview": (
        PreviewSettings.model_fields,
        {"count": 40, "size": 16},
        lambda d, _, out: [d, out / "a.png"],
        dv.preview,
    ),
}


@pytest.mark.parametrize("command", JOBS)
def test_every_option_acts_or_is_refused(command, manifest, run, trace, cache, tmp_path):
    fields, base, arguments, call = JOBS[command]

    def outcome(options):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        if "threads" in options or "micro_batch" in options or options == base:
            shutil.rmtree(cache / "vectors", ignore_errors=True)
        trace.clear()
        result = call(*arguments(manifest, run, tmp_path / "out"), **options)
        return result if command == "predict" else written(tmp_path / "out"), set(trace)

    (usual, usual_trace), ignored = outcome(base), []
    assert outcome(base) == (usual, usual_trace)
    for name in sorted(fields.keys() - UNTRIED):
        value = other_value(name, fields[name], base.get(name, fields[name].default))
        try:
            result, traced = outcome(base | {name: value})
        except dv.InputError:
            continue
        if result == usual and not (name in FOR_SPEED and traced - usual_trace):
            ignored.append(name)
    assert not ignored
