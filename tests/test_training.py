"""Runs: every method and recipe, resuming, and what a run's folder promises."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from helpers import QUICK, flags, make_tree, python, save
from safetensors.torch import load_file

import dctvision as dv
from dctvision.settings.base import recipe_names
from dctvision.training import checkpoint
from dctvision.training.methods import METHODS
from dctvision.training.step import Stepper

VARIANTS = [
    *({"method": name, "freeze": name in ("crlr", "xrm")} for name in METHODS),
    {"method": "groupdro+average", "model": "test_resnet"},
    {"method": "coral", "target_images": "test"},
    {"method": "cnbb", "freeze": True},
    {"method": "auto", "model": "token", "pretrained": True, "size": 144, "epochs": 4},
    {"method": "erm", "model": "avg", "pretrained": True, "size": 144},
    {"method": "erm", "mixup": 0.2, "cutmix": 1, "micro_batch": 8},
    {"method": "erm", "pipeline": "rgb", "threads": 1},
]


def complete(variant, folder):
    """A pretrained model goes through every stage of fine-tuning, which its pooling decides."""
    if variant.get("pretrained"):
        pooling = {"global_pool": variant["model"]}
        model = timm.create_model("test_vit", **pooling)
        published = folder / variant["model"]
        timm.models.save_for_hf(model, published, model_args=pooling)
        variant = variant | {"model": f"local-dir:{published}"}
    return QUICK | variant


def weights(folder):
    return load_file(folder / "weights.safetensors")


def assert_same_weights(first, second, atol=0.0):
    torch.testing.assert_close(weights(first), weights(second), atol=atol, rtol=0)


def at_step(monkeypatch, number, action):
    step, calls = Stepper.step, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) == number:
            action()
        return step(*arguments)

    monkeypatch.setattr(Stepper, "step", counted)


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda v: "-".join(map(str, v.values())))
def test_a_resumed_run_equals_an_unbroken_one(tree, tmp_path, monkeypatch, variant):
    options = complete(variant, tmp_path)
    metrics = dv.train(tree, tmp_path / "whole", **options)
    assert metrics["setting"] == ("Targeted" if "target_images" in variant else "General")
    at_step(monkeypatch, 6, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        dv.train(tree, tmp_path / "broken", **options)
    resumed = dv.train(None, tmp_path / "broken", resume=True, device="cpu")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    assert [entry["loss"] for entry in resumed["history"]] == [
        entry["loss"] for entry in metrics["history"]
    ]


def test_killed_processes_resume_to_the_same_weights(tree, tmp_path):
    options = flags(QUICK | {"epochs": 80, "method": "groupdro+average"})
    command = ["-m", "dctvision", "train", tree, *options, "--resume", "--out"]
    python(*command, tmp_path / "whole")
    state = tmp_path / "broken/resume.safetensors"
    for number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 143)):
        process = subprocess.Popen(
            [sys.executable, *command, tmp_path / "broken"], stderr=subprocess.PIPE
        )
        while process.poll() is None and not (
            b"Epoch" in process.stderr.readline() and state.exists()
        ):
            pass
        process.send_signal(number)
        process.communicate()
        assert process.returncode == status
    python(*command, tmp_path / "broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_full_disk_leaves_the_last_checkpoint(tree, tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    dv.train(tree, tmp_path / "whole", **QUICK)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"resume\.safetensors"):
        patch.setattr(
            checkpoint.Checkpoint, "save_if_due", lambda self, progress, **_: self.save(progress)
        )
        at_step(patch, 7, lambda: patch.setattr(Path, "write_bytes", write_half))
        dv.train(tree, tmp_path / "full", **QUICK)
    assert checkpoint.load_tensors(tmp_path / "full/resume.safetensors")[1]["step"] == 6
    dv.train(tree, tmp_path / "full", resume=True, **QUICK)
    assert_same_weights(tmp_path / "whole", tmp_path / "full")


ON_RANKS = """
import json, sys, torch, dctvision as dv
torch.distributed.init_process_group("gloo")
for number, options in enumerate(json.loads(sys.argv[3])):
    dv.train(sys.argv[1], f"{sys.argv[2]}/{number}", **options)
"""


def test_two_ranks_match_one(tmp_path):
    tree = make_tree(tmp_path / "tree", 15)
    for name in ("cat/day/0.jpg", "dog/night/3.jpg", "eel/day/7.jpg"):
        save(tree / name, name.encode())
    variants = [complete(v, tmp_path) | {"optimizer": "sgd", "lr": 0.01} for v in VARIANTS[:-1]]
    script = save(tmp_path / "script.py", ON_RANKS.encode())
    launch = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    python(*launch, script, tree, tmp_path / "two", json.dumps(variants))
    for number, options in enumerate(variants):
        two, one = tmp_path / "two" / str(number), tmp_path / f"one{number}"
        ours, theirs = (
            dv.train(tree, one, **options),
            json.loads((two / "metrics.json").read_text()),
        )
        assert theirs["skipped"].keys() == ours["skipped"].keys() and len(ours["skipped"]) == 3
        assert [theirs[split]["count"] for split in ("val", "test")] == [
            ours[s]["count"] for s in ("val", "test")
        ]
        if (
            options["method"] in ("erm", "auto", "balanced", "logit-adjust", "groupdro")
            and "mixup" not in options
        ):
            assert_same_weights(one, two, 1e-5)


@pytest.mark.parametrize("recipe", [name for name in recipe_names() if not name.startswith("nico")])
def test_every_training_recipe_runs(tree, tmp_path, recipe):
    small = {"size": 64 if "swin" in recipe else 32, "batch_size": 4, "max_steps": 2, "threads": 1}
    small |= {"precision": "fp32"} | ({"train_ratio": 3} if recipe == "demo" else {})
    small |= {"train_size": 30} if recipe.endswith("small") else {}
    metrics = dv.train(tree, tmp_path, recipe, layout="class/context", **small)
    assert metrics["history"][-1]["step"] == 2 and 0 < metrics["history"][-1]["loss"] < 3
    shutil.rmtree(tmp_path)


def test_tensorboard(tree, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    metrics = dv.train(tree, tmp_path, **QUICK, tensorboard=True)
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx(
        [e["loss"] for e in metrics["history"]]
    )
