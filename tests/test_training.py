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
import torch
from helpers import TINY, flags, make_tree, python, save
from safetensors.torch import load_file

import dctvision as dv
from dctvision.settings.base import recipe_names
from dctvision.settings.training import TrainSettings
from dctvision.training import checkpoint
from dctvision.training.learner import Learner
from dctvision.training.methods import METHODS
from dctvision.training.schedule import Schedule

QUICK = TINY | {"layout": "class/context", "bias": "minimum", "epochs": 3, "batch_size": 16}
VARIANTS = [
    *({"method": name, "freeze": name == "crlr"} for name in METHODS),
    {"method": "groupdro+average", "model": "test_resnet"},
    {"method": "coral", "target_images": "test"},
    {"method": "cnbb", "freeze": True},
    {"method": "erm", "mixup": 0.2, "cutmix": 1, "micro_batch": 8},
    {"method": "erm", "pipeline": "rgb", "threads": 1},
]


def weights(folder):
    return load_file(folder / "weights.safetensors")


def assert_same_weights(first, second, atol=0.0):
    torch.testing.assert_close(weights(first), weights(second), atol=atol, rtol=0)


def at_step(monkeypatch, number, action):
    step, calls = Learner.step, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) == number:
            action()
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", counted)


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda v: "-".join(map(str, v.values())))
def test_a_resumed_run_equals_an_unbroken_one(tree, tmp_path, monkeypatch, variant):
    metrics = dv.train(tree, tmp_path / "whole", **QUICK | variant)
    assert metrics["setting"] == ("Targeted" if "target_images" in variant else "General")
    at_step(monkeypatch, 6, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        dv.train(tree, tmp_path / "broken", **QUICK | variant)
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


def test_accumulation_equals_one_batch(tree, tmp_path):
    for name, micro in (("one", 16), ("four", 4)):
        dv.train(tree, tmp_path / name, **QUICK, micro_batch=micro, optimizer="sgd", val_share=0)
    assert_same_weights(tmp_path / "one", tmp_path / "four", 1e-5)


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
    variants = [QUICK | {"optimizer": "sgd", "lr": 0.01} | variant for variant in VARIANTS[:-1]]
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
            options["method"] in ("erm", "balanced", "logit-adjust", "groupdro")
            and "mixup" not in options
        ):
            assert_same_weights(one, two, 1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(tree, tmp_path, method):
    options = {"method": method, "freeze": True, "epochs": 40, "lr": 0.01}
    assert dv.train(tree, tmp_path, **QUICK | options)["test"]["accuracy"] > 0.85


@pytest.mark.parametrize("recipe", [name for name in recipe_names() if not name.startswith("nico")])
def test_every_training_recipe_runs(tree, tmp_path, recipe):
    small = {"size": 64 if "swin" in recipe else 32, "batch_size": 4, "max_steps": 2, "threads": 1}
    small |= {"precision": "fp32"} | ({"train_ratio": 3} if recipe == "demo" else {})
    metrics = dv.train(tree, tmp_path, recipe, layout="class/context", **small)
    assert metrics["history"][-1]["step"] == 2 and 0 < metrics["history"][-1]["loss"] < 3
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module")
def ten_contexts(tmp_path_factory):
    return make_tree(tmp_path_factory.mktemp("ten"), 20, "ab", [f"k{n}" for n in range(10)])


@pytest.mark.parametrize("recipe", [name for name in recipe_names() if name.startswith("nico-")])
def test_every_nico_recipe_runs(ten_contexts, tmp_path, recipe):
    small = {"size": 16, "batch_size": 4, "max_steps": 1, "seeds": 1}
    if recipe != "nico-exp1":  # Once is enough for the paper's own network.
        small |= {"model": "test_vit", "pretrained": False, "methods": ["erm"]}
    summary = dv.compare(ten_contexts, tmp_path, recipe, **small)
    assert len({row["train_size"] for row in summary["results"]}) == 1
    assert all(row["ni"]["mean"] > 0 for row in summary["results"])
    shutil.rmtree(tmp_path)


def test_the_schedule_by_hand():
    schedule = Schedule.of(TrainSettings(batch_size=24, micro_batch=5, epochs=3, warmup=2), 100, 2)
    assert (schedule.micro_batch, schedule.micro_steps, schedule.steps) == (4, 3, 12)
    assert [schedule.rate(step) for step in (0, 1, 2, 7)] == pytest.approx([0.5, 1, 1, 0.5])


def test_the_best_epoch_is_kept_and_ties_go_to_the_later(run):
    metrics = json.loads((run / "metrics.json").read_text())
    best = max((entry["val_mean_group_accuracy"], entry["epoch"]) for entry in metrics["history"])
    assert (metrics["val"]["mean_group_accuracy"], metrics["selection"]["epoch"]) == best


def test_predict_eval_and_train_agree(run, tree, tmp_path):
    test = dv.Dataset(run / "manifest.csv", split="test")
    right = [
        each.label == test.classes[label]
        for each, label in zip(dv.predict(run, test.paths), test.labels, strict=True)
    ]
    trained = json.loads((run / "metrics.json").read_text())["test"]["accuracy"]
    assert dv.evaluate(run, run / "manifest.csv", tmp_path / "e")["test"]["accuracy"] == trained
    assert trained == sum(right) / len(right) > 0.8
    everything = dv.evaluate(run, tree, layout="class/context")
    assert (
        everything["trained_on"] + everything["unseen"]["count"]
        == 96
        > everything["unseen"]["count"]
    )


def test_a_run_is_never_replaced_unasked(run, tree, tmp_path):
    before = (run / "weights.safetensors").read_bytes()
    with pytest.raises(dv.InputError, match="already holds"):
        dv.train(tree, run, **QUICK)
    with pytest.raises(dv.InputError, match="--epochs 15, not 3"):
        dv.train(tree, run, resume=True, epochs=3)
    with pytest.raises(dv.InputError, match="no model"):
        dv.train(tree, run, overwrite=True, **QUICK | {"model": "typo"})
    assert (run / "weights.safetensors").read_bytes() == before
    save(tmp_path / "manifest.csv", b"mine")
    with pytest.raises(dv.InputError, match="already exists"):
        dv.train(tree, tmp_path, resume=True, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "groupdro", "mixup": 0.2}, "each image's group"),
        ({"method": "crlr"}, "--freeze"),
        ({"method": "coral", "context": "none"}, "contexts"),
        ({"freeze": True, "augment": "light"}, "cannot augment"),
        ({"epochs": 0}, "--epochs is 0"),
        ({"epoch": 3}, "epochs"),
        ({"train_ratio": 5}, "--bias proportional"),
        ({"embedding": "separate"}, "no option"),
    ],
)
def test_bad_settings_leave_nothing_behind(tree, tmp_path, options, message):
    with pytest.raises(dv.InputError, match=message):
        dv.train(tree, tmp_path / "run", **QUICK | options)
    assert not (tmp_path / "run").exists()


def test_the_first_format_still_opens(tmp_path):
    folder = Path(
        shutil.copytree(Path(__file__).parent / "fixtures/run-format-1", tmp_path / "run")
    )
    saved = json.loads((folder / "metrics.json").read_text())
    assert dv.evaluate(folder, folder / "manifest.csv")["test"]["groups"] == saved["test"]["groups"]
    assert dv.train(None, folder, resume=True)["history"] == saved["history"]
    settings = json.loads((folder / "settings.json").read_text())
    (folder / "settings.json").write_text(json.dumps(settings | {"format": 2}))
    with pytest.raises(dv.InputError, match="Upgrade"):
        dv.load_model(folder)


def test_tensorboard(tree, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    metrics = dv.train(tree, tmp_path, **QUICK, tensorboard=True)
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx(
        [e["loss"] for e in metrics["history"]]
    )


def test_compare_pairs_seeds_and_resumes(tree, tmp_path, monkeypatch):
    options = QUICK | {
        "freeze": True,
        "bias": "proportional",
        "sweep": "train-ratio",
        "values": [1, 3],
    }
    first = dv.compare(tree, tmp_path, methods=["cnbb"], seeds=2, **options)
    erm, cnbb = first["results"][2:]
    gains = [
        a - b for a, b in zip(cnbb["accuracy"]["values"], erm["accuracy"]["values"], strict=True)
    ]
    assert cnbb["accuracy_gain"]["values"] == gains
    trials = [tmp_path / "trials/train_ratio=3" / method / "seed-1" for method in ("erm", "cnbb")]
    assert len({(trial / "manifest.csv").read_text() for trial in trials}) == 1
    assert {
        json.loads((trial / "settings.json").read_text())["settings"]["neck"] for trial in trials
    } == {50}
    monkeypatch.setattr(Learner, "step", None)
    assert dv.compare(tree, tmp_path, methods=["cnbb"], seeds=2, **options) == first
    with pytest.raises(dv.InputError, match="another epochs"):
        dv.compare(tree, tmp_path, methods=["cnbb"], seeds=2, **options | {"epochs": 4})


def test_a_run_with_nothing_held_out_and_no_resume_state(tree, tmp_path, monkeypatch):
    metrics = dv.train(tree / "cat", tmp_path, **TINY, epochs=1, val_share=0)
    assert "val" not in metrics and "no score" in (tmp_path / "report.html").read_text()
    (tmp_path / "resume.safetensors").unlink()
    monkeypatch.setattr(Learner, "step", None)
    assert dv.train(None, tmp_path, resume=True)["history"] == metrics["history"]
