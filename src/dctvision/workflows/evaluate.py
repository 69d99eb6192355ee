"""Scoring a finished run on labelled images."""

import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from dctvision.base.files import StrPath, refuse_existing, write_json
from dctvision.base.ranks import is_first_rank
from dctvision.data.dataset import Dataset
from dctvision.report.pages import write_scores_page
from dctvision.scores.accuracy import named_counts, score
from dctvision.scores.non_iid import sample_per_class
from dctvision.settings.evaluation import EvalSettings
from dctvision.training.feeding import Feeder
from dctvision.training.inference import Outputs, infer
from dctvision.training.machine import Machine, on_first_rank
from dctvision.training.run import EVALUATIONS, METRICS, REPORT, Run
from dctvision.workflows.common import Data, Result, has_inferred_contexts, open_data
from dctvision.workflows.models import trained_feeder
from dctvision.workflows.scoring import describe_run, scores_of, shift_of


def evaluate(
    run: StrPath, data: Data, out: StrPath | None = None, *, overwrite: bool = False, **options: Any
) -> Result:
    """Score a run on labelled data, and write `metrics.json` and `report.html`.

    The scores are under `test`. If the run trained on some of the images, `unseen` has the scores
    without them. Options are those of `EvalSettings`.
    """
    opened, chosen = Run.open(run), EvalSettings.load(**options)
    source = open_data(data, chosen)
    name = chosen.split or next((s for s in ("test", "val") if len(source.rows_of(s))), "all")
    scored = (source if name == "all" else source.split(name)).with_classes(opened.classes)
    folder = Path(out) if out else opened.folder / EVALUATIONS / _label(source, name, chosen)
    with Machine(chosen.device).joined():
        on_first_rank(lambda: refuse_existing(folder, overwrite or out is None))
        feeder, own = trained_feeder(opened, chosen), opened.data()
        outputs, training = _outputs(feeder, scored), own.split("train")
        trained, seen = named_counts(training), set(training.paths)
        is_new = np.array([path not in seen for path in scored.paths])
        metrics = describe_run(opened) | {"data": source.name, "split": name, "out": str(folder)}
        metrics |= {
            "inferred_contexts": has_inferred_contexts(scored),
            "trained_on": int(np.sum(~is_new)),
        }
        metrics["train"] = {"count": len(training), "groups": trained}
        shares_contexts = set(scored.context_names) & set(training.context_names)
        metrics["test"] = scores_of(outputs, trained if shares_contexts else {})
        if not is_new.all() and (outputs.predicted[is_new] >= 0).any():
            metrics["unseen"] = score(scored.subset(is_new), outputs.predicted[is_new])
        metrics["skipped"] = dict(feeder.failures)
        if is_new.all() and os.path.exists(training.paths[0]):
            metrics["ni"] = _shift(feeder, own, outputs)
        if is_first_rank():
            write_json(folder / METRICS, metrics)
            write_scores_page(folder / REPORT, metrics, {"test": outputs})
    return metrics


def _label(data: Dataset, split: str, chosen: EvalSettings) -> str:
    path = Path(data.name).resolve()
    identity = zlib.crc32(repr((path, chosen.layout, chosen.context)).encode())
    return f"{path.stem[:40]}-{split}-{identity:08x}"


def _outputs(feeder: Feeder, data: Dataset) -> Outputs:
    loader = feeder.images(data, index=False)
    return infer(feeder.model, loader, feeder.machine, sample_per_class(data.labels))


def _shift(feeder: Feeder, own: Dataset, outputs: Outputs) -> Result | None:
    train = own.split("train")
    if feeder.settings.freeze:
        return shift_of(feeder, train, None, outputs)
    val = own.subset(own.rows_of("val"))
    if not len(val) or set(val.paths) & set(outputs.data.paths):
        return None
    sample = val.subset(sample_per_class(val.labels))
    return shift_of(feeder, train, _outputs(feeder, sample), outputs)
