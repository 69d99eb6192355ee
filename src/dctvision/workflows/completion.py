"""Carrying a prepared run to its end, and scoring it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import nn

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.ranks import is_first_rank
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.models.classifier import Classifier
from dctvision.training.feeding import Feeder
from dctvision.training.inference import Outputs, infer
from dctvision.training.loop import SELECTION_RULE, OnEpoch, TrainingLoop, describe_speed
from dctvision.training.machine import Machine
from dctvision.training.methods import find_method
from dctvision.training.run import RESUME, TENSORBOARD, Run, build_model
from dctvision.workflows.common import Result
from dctvision.workflows.scoring import score_run

_MOST_EPOCH_LINES = 10  # For a frozen encoder, whose epochs take an instant.


class Completed(NamedTuple):
    model: Classifier
    metrics: Result
    outputs: dict[str, Outputs]


def complete_run(run: Run, failures: dict[str, str], quiet: bool = False) -> Completed:
    """Every rank calls this. `failures` has the files that were already reported."""
    settings, data = run.settings, run.data()
    splits = {
        name: data.split(name) for name in ("train", "val", "test") if len(data.rows_of(name))
    }
    machine = Machine(settings.device, settings.precision)
    has_weights = (run.folder / RESUME).exists() and not settings.freeze
    with machine.seeded(settings.seed):
        model = build_model(settings, run.classes, bool(settings.pretrained) and not has_weights)
        if settings.pretrained and not settings.neck:  # A random head would shake good features.
            for parameter in model.head.parameters():
                nn.init.zeros_(parameter)
        feeder = Feeder(model.to(machine.device), settings, machine)
        feeder.failures.update(failures)
        if not quiet:
            sizes = ", ".join(f"{len(each):,} {name}" for name, each in splits.items())
            notice(f"Training {settings.model} on {machine.device}, by {settings.method}: {sizes}.")
        history, best_epoch = _learn(run, feeder, splits, quiet)
    selection = {
        "rule": SELECTION_RULE if "val" in splits else "the last epoch",
        "epoch": best_epoch,
        "oracle": settings.val_like == "test",
    }
    metrics, outputs = score_run(run, feeder, splits)
    return Completed(model, metrics | {"selection": selection, "history": history}, outputs)


def _learn(
    run: Run, feeder: Feeder, splits: dict[str, Dataset], quiet: bool
) -> tuple[list[Result], int]:
    settings, val = run.settings, splits.get("val")
    kind, averages = find_method(str(settings.method))
    method, source = kind(settings, splits["train"]), settings.target_images
    unlabelled = splits["test"] if source == "test" else Dataset(source, "none") if source else None
    loop = TrainingLoop(feeder, method, val, unlabelled, averages, run.folder / RESUME)
    with _epoch_log(run, quiet) as on_epoch:
        progress = loop.run(on_epoch)

    def features_of(data: Dataset) -> tuple[Array, Dataset]:
        outputs = infer(feeder.network, feeder.inputs(data), feeder.machine, keep_features=True)
        return outputs.features, data.subset(outputs.feature_rows)

    assert isinstance(feeder.model.head, nn.Linear)
    method.finish(feeder.model.head, features_of, val)
    return progress.history, progress.best_epoch


@contextmanager
def _epoch_log(run: Run, quiet: bool) -> Iterator[OnEpoch]:
    writer: Any = None
    if run.settings.tensorboard and is_first_rank():
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise InputError("--tensorboard needs: pip install 'dctvision[tensorboard]'") from None
        writer = SummaryWriter(str(run.folder / TENSORBOARD))

    def on_epoch(entry: Result, epochs: int) -> None:
        for name in entry.keys() - {"epoch", "step"} if writer else ():
            writer.add_scalar(name, entry[name], entry["step"])
        every = -(-epochs // _MOST_EPOCH_LINES) if run.settings.freeze else 1
        if not quiet and (epochs - entry["epoch"]) % every == 0:
            val = f", val {entry['val_accuracy']:.1%}" if "val_accuracy" in entry else ""
            speed = describe_speed(entry["images_per_second"], entry["waiting"])
            notice(f"Epoch {entry['epoch']}/{epochs}: loss {entry['loss']:.3f}{val}, {speed}")

    try:
        yield on_epoch
    finally:
        if writer:
            writer.close()
