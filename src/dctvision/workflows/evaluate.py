"""Scoring a run, anyone's model, or a file of predictions, on labelled images."""

import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, write_json
from dctvision.base.ranks import is_first_rank
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.report.pages import write_scores_page
from dctvision.report.verdicts import is_of_training
from dctvision.scores.results import EvalMetrics
from dctvision.settings.data import DataSettings
from dctvision.settings.evaluation import EvalSettings
from dctvision.settings.splitting import SplitSettings
from dctvision.settings.training import DEFAULT_MODEL, InferenceSettings
from dctvision.sources.locations import name_of, real
from dctvision.splits.units import kept_together
from dctvision.training.inference import Kept, Outputs
from dctvision.training.machine import Machine
from dctvision.training.run import EVALUATIONS, METRICS, REPORT
from dctvision.workflows.common import Data, has_inferred_contexts, open_data
from dctvision.workflows.models import fixed_extractor
from dctvision.workflows.output_kinds import EVALUATION
from dctvision.workflows.outputs import claim_folder
from dctvision.workflows.predictions import PREDICTIONS, write_predictions
from dctvision.workflows.scoring import scores_of, with_units
from dctvision.workflows.seen import NEW
from dctvision.workflows.slicing import may_have_slices, slices_of, to_search
from dctvision.workflows.subjects import RunSubject, Subject, open_subject
from dctvision.workflows.words import Describer


def evaluate(
    run: StrPath | None = None,
    data: Data | None = None,
    out: StrPath | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> EvalMetrics:
    """Score a model, and write `metrics.json`, `predictions.csv` and `report.html`.

    The scores are under `test`. If a run trained or validated on some of the images, `unseen` has
    the scores without them, and the report is about those.

    Args:
        run: A run, an export, or a timm model whose classes include the data's. None if the
            option `predictions` names a file of answers.
        options: Those of `EvalSettings`.
    """
    chosen = EvalSettings.load(**options)
    if data is None or (run is None) == (chosen.predictions is None):
        raise InputError("eval takes a model and the data, or --predictions FILE and the data.")
    with Machine(chosen.device).joined():
        subject, source = open_subject(run, chosen), open_data(data, chosen).require_labels()
        split = chosen.split or next((s for s in ("test", "val") if len(source.rows_of(s))), "all")
        target = Path(out) if out else _usual_folder(subject, source, split, chosen)
        inputs = [source, chosen.predictions]
        with claim_folder(target, EVALUATION, overwrite or not out, inputs) as folder:
            scored = source if split == "all" else source.split(split)
            return _evaluate(subject, scored, split, chosen, target, folder)


def _evaluate(
    subject: Subject, data: Dataset, split: str, chosen: EvalSettings, out: Path, folder: Path
) -> EvalMetrics:
    """The files are written into `folder`, which then becomes `out`."""
    name = chosen.describe_with
    describer = Describer(name, Machine(chosen.device).device) if name else None
    splitting = subject.splitting()
    if chosen.keep_together:
        splitting = SplitSettings.part_of(chosen)
        kept_together(data, splitting)  # This refuses a column that is not there.
    outputs, uses = with_units(subject.answer(data), splitting), subject.uses(data)
    metrics, shown = _score(subject, outputs, uses, split, str(out))
    if chosen.slices and not is_of_training(metrics):
        metrics["slices"] = []
        if may_have_slices(metrics.get("unseen", metrics["test"])):
            metrics["slices"] = slices_of(_embedded(shown, chosen), chosen.threads, describer)
    if is_first_rank():
        splits = np.where(uses == NEW, _own_splits(data, split), uses)
        write_predictions(folder / PREDICTIONS, [(outputs, splits)])
        write_json(folder / METRICS, metrics)
        write_scores_page(folder / REPORT, metrics, {"test": shown})
    return metrics


def _usual_folder(subject: Subject, data: Dataset, split: str, chosen: EvalSettings) -> Path:
    """The default `out`. Repeating an evaluation gives the same folder, and replaces it."""
    run = subject.run if isinstance(subject, RunSubject) else None
    names = [real(data.name)] if run else [subject.origin["model"], real(data.name)]
    how = [getattr(chosen, key) for key in DataSettings.model_fields]
    identity = zlib.crc32(repr((names, how)).encode(errors="replace"))
    stems = [re.sub(r"[^\w-]+", "_", name_of(name).partition(".")[0])[:40] for name in names]
    parent = run.folder if run else Path("runs")
    return parent / EVALUATIONS / "-".join([*stems, split, f"{identity:08x}"])


def _score(
    subject: Subject, outputs: Outputs, uses: Array, split: str, out: str
) -> tuple[EvalMetrics, Outputs]:
    """Return the metrics, and the outputs that the report is about: those of unseen images."""
    is_new, trained = uses == NEW, subject.trained()
    sizes = trained["groups"] if trained else {}
    val = subject.validation_scores()
    metrics: EvalMetrics = {
        **subject.origin,  # type: ignore[typeddict-item]  # The optional keys come later.
        "job": "eval",
        "data": outputs.data.name,
        "split": split,
        "out": out,
        "from_file": subject.from_file,
        "inferred_contexts": has_inferred_contexts(outputs.data),
        "trained_on": int(np.sum(uses == "train")),
        "validated_on": int(np.sum(uses == "val")),
        "test": scores_of(outputs, sizes, val if is_new.all() else None),
        "skipped": dict(subject.failures),
    }
    if trained:
        metrics["train"] = trained
    if (outputs.predicted[is_new] < 0).all():
        return metrics, outputs
    if not is_new.all():
        outputs = outputs.subset(is_new)
        metrics["unseen"] = scores_of(outputs, sizes, val)
    metrics["ni"] = subject.shift(outputs)
    return metrics, outputs


def _own_splits(data: Dataset, split: str) -> Array | str:
    if data.has_splits:
        return data.column("split").astype(object)
    return "test" if split == "all" else split


def _embedded(outputs: Outputs, chosen: EvalSettings) -> Outputs:
    """Add a pretrained model's embeddings, in which to look for slices.

    That is done if --slice-model names one, or if the answers come from a file and so have none.
    """
    if not (chosen.slice_model or chosen.predictions):
        return outputs
    try:
        settings = InferenceSettings.part_of(chosen).but(model=chosen.slice_model or DEFAULT_MODEL)
        feeder = fixed_extractor(settings)
    except InputError as error:
        if chosen.slice_model:
            raise
        notice(f"Slices go by measured traits alone. {error}")
        return outputs
    rows = np.flatnonzero(to_search(len(outputs.data)) & (outputs.predicted >= 0))
    embeddings, known = feeder.encode(outputs.data.subset(rows))
    return replace(outputs, kept_embeddings=Kept(rows[known], embeddings[known]))
