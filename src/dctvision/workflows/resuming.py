"""Reopening a run in order to resume it. Its data may have moved, but must not have changed."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.identity import digests
from dctvision.models.registry import resolve_name
from dctvision.settings.base import flag
from dctvision.settings.training import CAN_CHANGE_ON_RESUME, TrainSettings
from dctvision.sources.locations import join, real
from dctvision.training.run import MANIFEST, Run
from dctvision.workflows.common import Data, open_data
from dctvision.workflows.contents import assigned_like, find_again, fingerprint
from dctvision.workflows.outputs import final_place
from dctvision.workflows.preparation import fingerprint_of_targets, save_with

PLACES = {"images", "target_images"}
"""Settings that say where images are. They may change, since the images' content is checked."""
_ADVICE = "To start again on the data as it is now, pass --overwrite or another --out."


def reopen(folder: Path, chosen: TrainSettings, data: Data | None) -> Run:
    run = Run.open(folder)
    _check_settings(run, chosen)
    given = {key: v for key, v in chosen.chosen().items() if v not in (None, "test")}
    places = {"target_images": real(given["target_images"])} if "target_images" in given else {}
    run = replace(run, settings=run.settings.but(**places))
    if data is None and run.is_finished():
        return run
    _check_targets(run)
    if data is None or (isinstance(data, str | Path) and real(data) == real(folder / MANIFEST)):
        run = _with_own_images(run)
    else:
        reading = run.settings.but(images=chosen.images or run.settings.images)
        source = open_data(data, chosen if isinstance(data, Dataset) else reading)
        run = follow(run, source)
    return on_this_machine(run, chosen)


def on_this_machine(run: Run, chosen: TrainSettings) -> Run:
    machine = {key: value for key, value in chosen.chosen().items() if key in CAN_CHANGE_ON_RESUME}
    return replace(run, settings=run.settings.but(**{"device": None, "threads": None} | machine))


def _same_rows(run: Run, source: Dataset) -> Dataset:
    """The run's split, with the images where `source` has them. Other data is refused."""
    listed, images = run.data(), run.digests()
    _check_manifest(run, listed, images)
    changed = f"The data has changed since {_name(run)} began:"
    try:
        found = find_again(listed, images, source)
    except InputError as error:
        raise InputError(f"{changed} {error} {_ADVICE}") from None
    groups = run.splitting["kept_together"] if run.splitting else ()
    if run.fingerprints and fingerprint(source, groups) != run.fingerprints["data"]:
        raise InputError(f"{changed} {source.name} has other rows, or other values. {_ADVICE}")
    return found


def follow(run: Run, source: Dataset) -> Run:
    """If the run's images have moved, write their new places into its manifest."""
    found = _same_rows(run, source)
    has_moved = found.paths.held or list(found.paths) != list(run.data().paths)
    return save_with(run, found) if has_moved else run


def _with_own_images(run: Run) -> Run:
    """Find the run's images at its manifest's paths, or where they moved along with it."""
    listed, images = run.data(), run.digests()
    _check_manifest(run, listed, images)
    old_root = new_root = os.fsdecode(listed.paths.root)
    if run.relative_root:
        new_root = join(real(_name(run)), run.relative_root)
    if (now := digests(listed)).tobytes() == images.tobytes() and (images != b"").any():
        return run
    if new_root != old_root:
        moved = Dataset([new_root + path.removeprefix(old_root) for path in listed.paths])
        if np.array_equal(digests(moved), images):
            return save_with(run, assigned_like(listed, moved))
    row = int(np.argmax(now != images))
    if now[row]:
        raise InputError(f"{listed.paths[row]} has changed since {_name(run)} began. {_ADVICE}")
    raise InputError(
        f"{listed.paths[row]} cannot be read. If the data has moved, name it with --resume."
    )


def _check_manifest(run: Run, listed: Dataset, images: Array) -> None:
    if run.fingerprints and fingerprint(listed, images=images) != run.fingerprints["split"]:
        raise InputError(f"{final_place(run.folder) / MANIFEST} was edited after the run began.")


def _check_targets(run: Run) -> None:
    before = run.fingerprints.get("target_images")
    if before and fingerprint_of_targets(run.settings) != before:
        raise InputError(f"--target-images has changed since {_name(run)} began. {_ADVICE}")


def _check_settings(run: Run, chosen: TrainSettings) -> None:
    """Refuse settings that differ from the run's, except those that concern the machine."""
    given, saved = chosen.chosen(), run.settings
    saved = saved.but(schedule=saved.schedule or "plain")  # Runs of 0.1.0 record no schedule.
    if "model" in given:
        is_same = given["model"] == saved.model.partition(".")[0]
        given["model"] = None if is_same else resolve_name(given["model"], bool(saved.pretrained))
    for key, value in given.items():
        before = getattr(saved, key)
        has_moved = key in PLACES and not {before, value} & {None, "test"}
        if key not in CAN_CHANGE_ON_RESUME and value not in (None, before) and not has_moved:
            raise InputError(f"{_name(run)} was started with {flag(key)} {before}, not {value}.")


def _name(run: Run) -> Path:
    return final_place(run.folder)
