"""Training a prepared run to its end, and scoring it."""

from functools import partial
from typing import NamedTuple

from torch import nn

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.models.classifier import Classifier
from dctvision.settings.methods import parse_method
from dctvision.settings.training import TrainSettings
from dctvision.training.epoch_log import epoch_log
from dctvision.training.feeding import Feeder
from dctvision.training.inference import Outputs, infer
from dctvision.training.loop import TrainingLoop
from dctvision.training.machine import Machine
from dctvision.training.methods import find_method
from dctvision.training.methods.base import Method
from dctvision.training.run import RESUME, Run, build_model
from dctvision.training.selection import SELECTION_RULE
from dctvision.training.stages import glance_size
from dctvision.workflows.common import Result
from dctvision.workflows.scoring import score_run

_SOLVED_RULE = "solved; the penalty is chosen by cross-validation"


class Completed(NamedTuple):
    model: Classifier
    metrics: Result
    outputs: dict[str, Outputs]


def initial_model(
    settings: TrainSettings, classes: list[str], pretrained: bool, trim_edges: bool = False
) -> Classifier:
    """The model that a run starts from, on the CPU. It is the same on every rank."""
    with Machine("cpu").seeded(settings.seed):
        model = build_model(settings, classes, pretrained, trim_edges)
    if settings.pretrained and not settings.neck:  # A random head would spoil good features.
        for parameter in model.head.parameters():
            nn.init.zeros_(parameter)
    return model


def complete_run(
    run: Run, failures: dict[str, str], quiet: bool = False, model: Classifier | None = None
) -> Completed:
    """Train and score the run. Every rank calls this.

    Args:
        failures: The unreadable files that were already reported.
        model: The run's `initial_model`, if it has been built already.
    """
    settings, data = run.settings, run.data()
    splits = {n: data.split(n) for n in ("train", "val", "test") if len(data.rows_of(n))}
    machine = Machine(settings.device, settings.precision)
    feeder = Feeder(machine.place(model or _starting_model(run)), settings, machine)
    feeder.failures.update(failures)
    if not quiet:
        sizes = ", ".join(f"{len(each):,} {name}" for name, each in splits.items())
        notice(f"Training {settings.model} on {machine.device}, by {settings.method}: {sizes}.")
    with machine.seeded(settings.seed):
        learnt = _learn(run, feeder, splits, quiet)
    metrics, outputs = score_run(run, feeder, splits)
    feeder.check_readable(data)
    return Completed(feeder.model, metrics | learnt, outputs)


def _starting_model(run: Run) -> Classifier:
    """The model to go on from.

    A run with a checkpoint need not load the published weights, unless they are frozen or the
    method studies the images with them first.
    """
    settings = run.settings
    prepares = find_method(settings.method).prepare is not Method.prepare
    if (run.folder / RESUME).exists() and not (settings.freeze or prepares):
        with Machine("cpu").forked_randomness():
            return run.untrained_model()
    return initial_model(settings, run.classes, bool(settings.pretrained), not run.blueprint)


def _learn(run: Run, feeder: Feeder, splits: dict[str, Dataset], quiet: bool) -> Result:
    """Train the model, and return what `metrics.json` says about training."""
    settings, head = run.settings, feeder.model.head
    assert isinstance(head, nn.Linear)
    method = find_method(settings.method)(settings, splits["train"])
    features_of = partial(_features_of, feeder)
    if settings.freeze:
        method.prepare(features_of)
    else:
        glance = feeder.frozen(glance_size(settings, feeder.model))
        method.prepare(partial(_features_of, glance))
    if settings.solves_head:
        method.solve(head, features_of)
        history, rule, epoch = list[Result](), _SOLVED_RULE, 0
    else:
        history, epoch = _run_loop(run, feeder, method, splits, quiet)
        rule = SELECTION_RULE if "val" in splits else "the last epoch"
    method.finish(head, features_of)
    for sentence in () if quiet else method.account["sentences"]:
        notice(sentence)
    selection = {"rule": rule, "epoch": epoch, "oracle": settings.val_like == "test"}
    return {"selection": selection, "history": history, "method_account": method.account}


def _run_loop(
    run: Run, feeder: Feeder, method: Method, splits: dict[str, Dataset], quiet: bool
) -> tuple[list[Result], int]:
    settings, source = run.settings, run.settings.target_images
    if settings.lr is None:
        raise InputError("This run solves its head, so it has no steps to compile or to log.")
    unlabelled = splits["test"] if source == "test" else Dataset(source, "none") if source else None
    _, averages = parse_method(str(settings.method))
    val = method.validation(splits.get("val"))
    loop = TrainingLoop(feeder, method, val, unlabelled, averages, run.folder / RESUME)
    with epoch_log(run, quiet) as on_epoch:
        state = loop.run(on_epoch, forecasts=not quiet)
    return state.history, state.best_epoch


def _features_of(feeder: Feeder, data: Dataset) -> tuple[Array, Dataset]:
    outputs = infer(feeder.network, feeder.inputs(data), feeder.machine, keep_features=True)
    return outputs.features, data.subset(outputs.feature_rows)
