"""Training a classifier, from a folder of images to a run with its report."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, read_json, refuse_existing, write_json
from dctvision.base.ranks import is_first_rank, world_size
from dctvision.data.dataset import Dataset
from dctvision.loading.batches import check_failures
from dctvision.models.registry import own_neck
from dctvision.report.pages import write_scores_page
from dctvision.settings.base import flag
from dctvision.settings.methods import DEFAULT_METHOD
from dctvision.settings.training import CAN_CHANGE_ON_RESUME, TrainSettings
from dctvision.training.machine import Machine, on_first_rank
from dctvision.training.methods import find_method
from dctvision.training.run import LOCK, METRICS, REPORT, SETTINGS, Run, build_model, writing_to
from dctvision.training.schedule import Schedule
from dctvision.transforms.policy import make_policy
from dctvision.workflows.common import Data, Result, open_data
from dctvision.workflows.completion import complete_run
from dctvision.workflows.models import resolve_model
from dctvision.workflows.split import Splitter

NECK = 50  # As in the NICO paper.


def train(
    data: Data | None,
    out: StrPath,
    settings: StrPath | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    baseline: Result | None = None,
    **options: Any,
) -> Result:
    """Train a classifier into the folder `out`, and return what its `metrics.json` holds.

    Args:
        data: A folder, a manifest or a `Dataset`. A run that is resumed needs none.
        settings: A TOML file, or the name of a recipe.
        resume: Go on with the run in `out`, or start it if there is none.
        overwrite: Replace the run in `out`.
        baseline: Another run's metrics, to show beside these in the report.
        options: Those of `TrainSettings`. They override the file's.
    """
    chosen, folder = TrainSettings.load(settings, **options), Path(out)
    if resume and overwrite:
        raise InputError("Pass --resume or --overwrite, not both.")
    with Machine(chosen.device).joined(), ExitStack() as held:

        def prepare() -> tuple[Run, dict[str, str]]:
            if resume and (folder / SETTINGS).exists():
                held.enter_context(writing_to(folder))
                return reopen(folder, chosen, data), {}
            return held.enter_context(_start(data, folder, chosen, resume, overwrite))

        run, failures = on_first_rank(prepare)
        if on_first_rank(run.is_finished):
            notice(f"{folder} is already finished.")
            return read_json(folder / METRICS)
        completed = complete_run(run, failures)
        if is_first_rank():
            run.save_model(completed.model)
            write_json(folder / METRICS, completed.metrics)
            write_scores_page(folder / REPORT, completed.metrics, completed.outputs, baseline)
    return completed.metrics


@contextmanager
def _start(
    data: Data | None, folder: Path, chosen: TrainSettings, resume: bool, overwrite: bool
) -> Iterator[tuple[Run, dict[str, str]]]:
    """Nothing is written, or deleted, until the settings and the data have been checked."""
    if data is None:
        raise InputError(f"There is no run in {folder} to resume, so name the data to train on.")
    may_replace = overwrite or (resume and (folder / LOCK).exists())  # Killed while starting.
    if (folder / SETTINGS).exists() and not overwrite:
        raise InputError(
            f"{folder} already holds a run. Pass --resume, --overwrite or another --out."
        )
    refuse_existing(folder, may_replace)
    source = open_data(data, chosen).require_labels()
    settings = resolve(chosen, source)
    splitter = Splitter(source, settings.find_duplicates, settings.threads)
    made = splitter.if_needed(settings)
    check_failures(len(splitter.failures), len(source))
    check_split(settings, made.data)
    with writing_to(folder):
        refuse_existing(folder / SETTINGS, overwrite)
        yield Run.create(folder, settings, made.data, **made.columns), splitter.failures


def resolve(chosen: TrainSettings, data: Dataset) -> TrainSettings:
    """Fill in every default, and refuse settings that cannot work together."""
    if len(data.classes) < 2:
        raise InputError(f"{data.name} has one class, {data.classes[0]!r}, and training needs two.")
    mixes = bool(chosen.mixup or chosen.cutmix)
    usual = "erm" if len(data.context_names) < 2 else "balanced" if mixes else DEFAULT_METHOD
    settings = resolve_model(chosen.but(method=chosen.method or usual))
    method, _ = find_method(str(settings.method))
    policy = make_policy(settings.augment, settings.draws, settings.magnitude)
    if mixes and method.needs_groups:
        raise InputError(
            f"{settings.method} needs each image's group, which mixup and CutMix blur."
        )
    if settings.freeze and (mixes or policy.steps or settings.min_area != 1):
        raise InputError("--freeze computes features once, so it cannot augment, crop or mix.")
    if settings.target_images and not str(settings.method).startswith("coral"):
        raise InputError("--target-images needs --method coral.")
    if settings.target_images not in (None, "test"):
        targets = Dataset(str(settings.target_images), "none")
        settings = settings.but(target_images=str(Path(targets.name).resolve()))
    if settings.block_crop and settings.pipeline != "dct":
        raise InputError("--block-crop needs --pipeline dct.")
    if settings.neck is None:
        own = own_neck(settings.model)
        settings = settings.but(neck=own or NECK * method.needs_neck(settings))
    if method.needs_neck(settings) and not settings.neck:
        raise InputError(f"{settings.method} needs a tanh layer. Leave out --neck 0.")
    return settings.but(size=build_model(settings, data.classes, bool(settings.pretrained)).size)


def check_split(settings: TrainSettings, data: Dataset) -> None:
    training = data.split("train")
    if settings.target_images == "test":
        data.split("test")
    if untrained := [
        c for c, n in zip(data.classes, training.counts().sum(1), strict=True) if not n
    ]:
        notice(f"The class {untrained[0]!r} has no training images, and will never be predicted.")
    find_method(str(settings.method))[0].check(settings, training)
    Schedule.of(settings, len(training), world_size())


def reopen(folder: Path, chosen: TrainSettings, data: Data | None) -> Run:
    """Open a run to go on with. Only settings that concern the machine may differ."""
    run, given = Run.open(folder), chosen.chosen()
    if run.settings.model.partition(".")[0] == given.get("model"):
        del given["model"]
    if given.get("target_images") not in (None, "test"):
        given["target_images"] = str(Path(given["target_images"]).resolve())
    for key, value in given.items():
        if key not in CAN_CHANGE_ON_RESUME and value not in (
            None,
            saved := getattr(run.settings, key),
        ):
            raise InputError(f"{folder} was started with {flag(key)} {saved}, not {value}.")
    name = data.name if isinstance(data, Dataset) else data
    if name is not None and str(Path(name).resolve()) != run.source:
        raise InputError(f"{folder} was started on {run.source}, not {name}.")
    machine = {key: getattr(chosen, key) for key in CAN_CHANGE_ON_RESUME & set(given)}
    return replace(run, settings=run.settings.but(**{"device": None, "threads": None} | machine))
