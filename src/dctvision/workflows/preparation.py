"""Turning what the user asked for into a saved run in which every setting is decided."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.data.dataset import Dataset
from dctvision.loading.identity import digests
from dctvision.models.classifier import Classifier
from dctvision.models.registry import published_framing
from dctvision.settings.base import flag
from dctvision.settings.training import TrainSettings
from dctvision.sources.locations import is_url, real, shown, with_slashes
from dctvision.training.defaults import settle
from dctvision.training.methods import find_method, resolve_method
from dctvision.training.run import Run
from dctvision.training.survey import Choice, choose_framing
from dctvision.transforms.policy import make_policy
from dctvision.workflows.contents import fingerprint
from dctvision.workflows.models import resolve_model
from dctvision.workflows.outputs import final_place
from dctvision.workflows.split import Split


def resolve(chosen: TrainSettings, data: Dataset, flags: Collection[str]) -> TrainSettings:
    """Fill in the defaults that need neither the model nor the split.

    Args:
        flags: The settings that were given directly. A recipe may have some that go unused.
    """
    settings = resolve_model(resolve_method(chosen, data))
    _check_policy(settings, flags)
    if settings.target_images not in (None, "test"):
        settings = settings.but(target_images=real(str(settings.target_images)))
    return settings.but(images=shown(settings.images)) if settings.images else settings


def _check_policy(settings: TrainSettings, flags: Collection[str]) -> None:
    steps = make_policy(settings.augment, settings.draws, settings.magnitude).parsed()
    is_scaled = any(step.amount is None and step.operation.at_magnitude for step in steps)
    for name, acts in (("draws", bool(steps)), ("magnitude", is_scaled)):
        if name in flags and getattr(settings, name) is not None and not acts:
            policy = " ".join(settings.augment or ())
            raise InputError(f"{flag(name)} does nothing for --augment {policy}.")


def fit_to_split(settings: TrainSettings, model: Classifier, data: Dataset) -> TrainSettings:
    """Fill in the defaults that need the model and the split, and refuse an unusable split."""
    training = data.split("train")
    if settings.target_images == "test":
        data.split("test")  # This refuses data that has no test split.
    find_method(settings.method).check(settings, training)
    if isinstance(model.pixel_size, int):  # `--size` cannot name a size that is not square.
        settings = settings.filled(size=model.pixel_size)
    return settle(settings, model, len(training))


def framing_for(
    chosen: TrainSettings, settings: TrainSettings, data: Dataset, failures: dict[str, str]
) -> Choice:
    """Choose how pictures are framed.

    The user's settings come first, then those of a released checkpoint, then what suits the data.
    """
    given = chosen.given_names()
    published = {k: v for k, v in published_framing(settings.model).items() if k not in given}
    published = {} if given & {"fit", "block_crop"} else published
    train = data.split("train")
    train = train.subset(np.argsort(digests(train), kind="stable"))  # Paths play no part.
    choice = choose_framing(settings.but(**published), given | set(published), train, failures)
    return replace(choice, settings=published | choice.settings)


def new_run(
    folder: Path, settings: TrainSettings, model: Classifier, source: Dataset, made: Split
) -> Run:
    _name_untrained(made.data)
    fingerprints = {
        "data": fingerprint(source, made.summary["kept_together"]),
        "split": fingerprint(made.data),
    }
    if targets := fingerprint_of_targets(settings):
        fingerprints["target_images"] = targets
    name = real(source.name) if os.path.exists(source.name) else source.name
    run = Run(folder, settings, source.classes, name, None, fingerprints, model.blueprint)
    return save_with(replace(run, splitting=made.summary), made.data)


def fingerprint_of_targets(settings: TrainSettings) -> str | None:
    if settings.target_images in (None, "test"):
        return None
    return fingerprint(Dataset(str(settings.target_images), "none"))


def save_with(run: Run, data: Dataset) -> Run:
    """Write the run's settings, and `data` as its manifest."""
    root, relative = os.fsdecode(data.paths.root), None
    if root and not is_url(root):
        with suppress(ValueError):  # No path leads from one Windows drive to another.
            relative = with_slashes(os.path.relpath(root, real(final_place(run.folder))))
    return replace(run, relative_root=relative).save(data)


def _name_untrained(data: Dataset) -> None:
    counts = data.split("train").counts().sum(1)
    if untrained := [name for name, count in zip(data.classes, counts, strict=True) if not count]:
        notice(f"The class {untrained[0]!r} has no training images, and will never be predicted.")
