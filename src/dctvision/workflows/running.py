"""The part of `train` that needs PyTorch: starting or reopening a run, and finishing it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import read_json
from dctvision.base.ranks import is_first_rank
from dctvision.data.dataset import Dataset
from dctvision.loading.batches import check_failures
from dctvision.models.classifier import Classifier
from dctvision.scores.results import Metrics, RunMetrics
from dctvision.settings.training import TrainSettings
from dctvision.training.inference import NotFiniteError
from dctvision.training.machine import Machine, on_first_rank
from dctvision.training.run import MANIFEST, METRICS, Run
from dctvision.workflows.common import Data, Result
from dctvision.workflows.completion import Completed, complete_run, initial_model
from dctvision.workflows.outputs import abandon, final_place
from dctvision.workflows.preparation import fit_to_split, framing_for, new_run, resolve
from dctvision.workflows.results import write_results
from dctvision.workflows.resuming import reopen
from dctvision.workflows.split import Splitter
from dctvision.workflows.train import open_for_training


def run_training(
    folder: Path,
    chosen: TrainSettings,
    flags: Collection[str],
    data: Data | None,
    source: Dataset | None,
    baseline: Metrics | None,
) -> Result:
    """Start or resume the run in `folder`, and finish it. Every rank calls this.

    `source` is `data` once opened. Only the first rank has it, and only for a new run.
    """
    model: Classifier | None = None

    def prepare() -> tuple[Run, dict[str, str], bool]:
        nonlocal model
        if source is None and (folder / MANIFEST).exists():
            run = reopen(folder, chosen, data)
            return run, {}, run.is_finished()
        if data is None:  # The run was killed after saving its settings, but before its manifest.
            raise InputError(f"{final_place(folder)} never started, so name the data to train on.")
        opened = source or open_for_training(data, chosen)
        run, model, failures = _start(folder, chosen, flags, opened)
        return run, failures, False

    with Machine(chosen.device).joined():
        run, failures, is_finished = on_first_rank(prepare)
        if is_finished:
            notice(f"{final_place(run.folder)} is already finished.")
            return read_json(run.folder / METRICS)
        with abandoned_if_diverging(folder):
            completed = complete_run(run, failures, model=model)
    metrics = metrics_of(run, completed)
    if not is_first_rank():
        return dict(metrics)
    run.save_model(completed.model)
    threads = run.settings.threads
    return dict(write_results(run.folder, metrics, completed.outputs, baseline, threads))


@contextmanager
def abandoned_if_diverging(folder: Path) -> Iterator[None]:
    """Delete a replacement run that diverges, since resuming it would diverge again."""
    try:
        yield
    except NotFiniteError as error:
        abandon(folder)
        raise NotFiniteError(f"{error} That needs --overwrite, or another --out.") from None


def metrics_of(run: Run, completed: Completed) -> RunMetrics:
    splitting = {"splitting": run.splitting} if run.splitting else {}
    return cast(RunMetrics, {**completed.metrics, **splitting})


def _start(
    folder: Path, chosen: TrainSettings, flags: Collection[str], source: Dataset
) -> tuple[Run, Classifier, dict[str, str]]:
    """Save a new run. The model is built before the data is split, as it fails sooner."""
    settings = resolve(chosen, source, flags)
    model = initial_model(settings, source.classes, bool(settings.pretrained))
    splitter = Splitter(source, settings.find_duplicates, settings.threads)
    made = splitter(settings)
    check_failures(len(splitter.failures), len(source))
    framing = framing_for(chosen, settings, made.data, splitter.failures)
    settings = fit_to_split(settings.but(**framing.settings), model, made.data)
    notice(" ".join(framing.sentences))
    return new_run(folder, settings, model, source, made), model, splitter.failures
