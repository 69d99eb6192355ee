"""Carrying a prepared run to its end, and scoring it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import nn

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.data.dataset import Dataset
from dctvision.models.classifier import Classifier
from dctvision.native.jit import Array
from dctvision.shift.non_iid import correlate, measure_shift, sample_per_class
from dctvision.shift.scores import context_gap, named_counts
from dctvision.training.feeding import Feeder
from dctvision.training.inference import Outputs, infer
from dctvision.training.loop import SELECTION_RULE, Loop, OnEpoch, describe_speed
from dctvision.training.machine import Machine, is_first_rank
from dctvision.training.methods import find_method
from dctvision.training.run import FORMAT, RESUME, TENSORBOARD, Run, build_model
from dctvision.workflows.common import Result, has_inferred_contexts

_MOST_EPOCH_LINES = 10  # For a frozen encoder, whose epochs take an instant.


class Fitted(NamedTuple):
    model: Classifier
    metrics: Result
    outputs: dict[str, Outputs]


def fit(run: Run, failures: dict[str, str], quiet: bool = False) -> Fitted:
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
    outputs = {name: _outputs(feeder, each) for name, each in splits.items() if name != "train"}
    trained = named_counts(splits["train"])
    metrics = describe_run(run) | {
        "selection": {
            "rule": SELECTION_RULE if "val" in splits else "the last epoch",
            "epoch": best_epoch,
            "oracle": settings.val_like == "test",
        },
        "inferred_contexts": has_inferred_contexts(data),
        "train": {"count": len(splits["train"]), "groups": trained},
    }
    metrics |= {name: scores_of(each, trained) for name, each in outputs.items()}
    if "test" in outputs:
        metrics["ni"] = shift_of(feeder, splits["train"], outputs.get("val"), outputs["test"])
    return Fitted(model, metrics | {"skipped": feeder.failures, "history": history}, outputs)


def _learn(
    run: Run, feeder: Feeder, splits: dict[str, Dataset], quiet: bool
) -> tuple[list[Result], int]:
    settings, val = run.settings, splits.get("val")
    kind, averages = find_method(str(settings.method))
    method, source = kind(settings, splits["train"]), settings.target_images
    targets = splits["test"] if source == "test" else Dataset(source, "none") if source else None
    loop = Loop(feeder, method, val, targets, averages, run.folder / RESUME)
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


def _outputs(feeder: Feeder, data: Dataset) -> Outputs:
    return infer(feeder.network, feeder.inputs(data), feeder.machine, sample_per_class(data.labels))


def describe_run(run: Run) -> Result:
    settings = run.settings
    return {
        "format": FORMAT,
        "model": settings.model,
        "pretrained": settings.pretrained,
        "frozen": settings.freeze,
        "method": settings.method,
        "setting": "Targeted" if settings.target_images else "General",
    }


def scores_of(outputs: Outputs, trained: dict[str, dict[str, int]]) -> Result:
    scores = outputs.score()
    return scores | (context_gap(scores, trained) if outputs.data.context_names else {})


def shift_of(feeder: Feeder, train: Dataset, val: Outputs | None, test: Outputs) -> Result | None:
    """NI between the training distribution and the test set, and its relation to error.

    A trained network's features of its own training images would measure overfitting too, so
    validation images stand for them. A frozen encoder has seen neither side.
    """
    if feeder.settings.freeze:
        sides, between = (
            [encode_sample(feeder, each) for each in (train, test.data)],
            "train and test",
        )
    elif val is not None:
        sides, between = [val.labelled_features(), test.labelled_features()], "val and test"
    else:
        return None
    shift = measure_shift(sides[0], sides[1], test.data.classes)
    if shift is None:
        return None
    for label, name in enumerate(test.data.classes):
        if name in shift["classes"]:
            predicted = test.predicted[(test.data.labels == label) & (test.predicted >= 0)]
            shift["classes"][name]["error"] = float((predicted != label).mean())
    pairs = [(each["ni"], each["error"]) for each in shift["classes"].values()]
    return shift | {"between": between, "against_error": correlate(*zip(*pairs, strict=True))}


def encode_sample(feeder: Feeder, data: Dataset) -> tuple[Array, Array]:
    """The encoder's features and the labels of enough images to measure NI."""
    sample = data.subset(sample_per_class(data.labels))
    features, known = feeder.encode(sample)
    return features[known], sample.labels[known]
