"""The `audit` command, which looks for whatever would make a score on the data misleading."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, write_json
from dctvision.checks.cleaning import clean, write_ranking
from dctvision.checks.duplicates import find_copies
from dctvision.checks.findings import ALARM_LEVEL, AuditResult, AuditShift
from dctvision.checks.headers import surplus_bytes
from dctvision.checks.imbalance import measure_imbalance
from dctvision.checks.inspection import Inspection
from dctvision.checks.shortcuts import find_shortcuts
from dctvision.checks.thumbnails import WHOLE
from dctvision.data.dataset import Dataset
from dctvision.report.audit import audit_alarms, write_audit_page
from dctvision.scores.non_iid import measure_shift
from dctvision.settings.checks import AuditSettings
from dctvision.settings.framing import FramingSettings
from dctvision.splits.supplied import units_in_several_splits
from dctvision.training.feeding import Feeder
from dctvision.training.run import FORMAT, REPORT
from dctvision.training.survey import choose_view
from dctvision.transforms.crop import Crop
from dctvision.workflows.common import Data, open_data
from dctvision.workflows.models import fixed_extractor
from dctvision.workflows.output_kinds import AUDIT
from dctvision.workflows.outputs import claim_folder
from dctvision.workflows.scoring import encode_sample


def audit(
    data: Data, out: StrPath | None = None, *, overwrite: bool = False, **options: Any
) -> AuditResult:
    """Check a data set. `alarms` in the result is empty for clean data.

    Args:
        out: A folder for `report.html`, `audit.json`, `labels.csv` and `cleaned.csv`.
        options: Those of `AuditSettings`.
    """
    chosen = AuditSettings.load(**options)
    if overwrite and not out:
        raise InputError("--overwrite needs --out.")
    source = open_data(data, chosen)
    with claim_folder(out, AUDIT, overwrite, [source]) if out else nullcontext() as folder:
        return _audit(source, chosen, folder)


def _audit(source: Dataset, chosen: AuditSettings, folder: Path | None) -> AuditResult:
    result = _no_findings(source)
    view = choose_view(FramingSettings.part_of(chosen), chosen.chosen(), source).settings
    needs_model = chosen.features or (chosen.ni and _sides(source))
    feeder = _extractor(chosen, view) if needs_model else None
    loading = {"threads": chosen.threads, "failures": result["unreadable"]}
    whole = replace(WHOLE, levels=view["levels"])
    copies = find_copies(source, **loading)
    if copies.readable.any():
        data, copies = source.subset(copies.readable), copies.take(copies.readable)
        features = feeder.encode(data)[0] if feeder and chosen.features else None
        found = Inspection(data, copies, features, chosen.seed, crop=whole, **loading)
        _report_images(result, found)
        if data.classes:
            _report_classes(result, found, chosen.seed)
            result["ni"] = _shift(data, feeder, chosen.seed) if feeder and chosen.ni else None
        _clean(result, found, folder)
    result["model"] = feeder.settings.model if feeder else None
    result["alarms"] = audit_alarms(result)
    if folder:
        write_json(folder / AUDIT.sign, result)
        padded = Crop(center=1, pad=True, levels=view["levels"])
        write_audit_page(folder / REPORT, result, source, padded)
    return result


def _no_findings(data: Dataset) -> AuditResult:
    return AuditResult(
        format=FORMAT,
        data=data.name,
        count=len(data),
        model=None,
        unreadable={},
        surplus_bytes={},
        duplicates=[],
        shared_units={},
        alike_shots=0,
        blank=[],
        blurred=[],
        outliers=[],
        wrong_labels=None,
        imbalance=None,
        shortcuts={},
        ni=None,
        cleaned={"kept": 0, "left_out": {"unreadable": len(data)}},
        alarms=[],
    )


def _extractor(chosen: AuditSettings, view: dict[str, Any]) -> Feeder | None:
    """The model that gives features, or None if the default one cannot be loaded.

    The checks that need no model then still run.
    """
    try:
        return fixed_extractor(chosen.but(**view))
    except InputError as error:
        if chosen.model_options:
            raise
        notice(f"Wrong labels, outliers and NI are left out. {error}")
        return None


def _report_images(result: AuditResult, found: Inspection) -> None:
    surplus = surplus_bytes(found.data)
    rows = np.flatnonzero(surplus)
    result["surplus_bytes"] = dict(zip(found.paths(rows), surplus[rows].tolist(), strict=True))
    result["duplicates"], result["alike_shots"] = found.copy_sets(), found.alike_shots()
    result["blank"], result["blurred"] = found.paths(found.blank), found.paths(found.blurred)
    result["outliers"] = found.outliers()


def _report_classes(result: AuditResult, found: Inspection, seed: int) -> None:
    known = (each[found.has_header] for each in (found.headers, found.data.labels, found.pictures))
    result["shared_units"] = units_in_several_splits(found.data)
    result["shortcuts"] = find_shortcuts(*known, seed=seed)
    result["wrong_labels"] = found.wrong_labels()
    result["imbalance"] = measure_imbalance(found.data)


def _clean(result: AuditResult, found: Inspection, folder: Path | None) -> None:
    kept, left_out = clean(found)
    left_out = {"unreadable": result["count"] - len(found.data)} | left_out
    result["cleaned"] = {
        "kept": int(kept.sum()),
        "left_out": {k: n for k, n in left_out.items() if n},
    }
    if folder:
        fresh = {"sha256": found.copies.sha256(kept)} if "sha256" in found.data.column_names else {}
        found.data.subset(kept).save(folder / "cleaned.csv", **fresh)
        if found.ranking:
            write_ranking(found.data, found.ranking, folder / "labels.csv")


def _sides(data: Dataset) -> tuple[str, Dataset, Dataset] | None:
    """The two sets of images that NI compares, after a phrase that names them.

    They are two splits, or else each class's commonest context and its other contexts.
    """
    held_out = next((name for name in ("test", "val") if len(data.rows_of(name))), None)
    if data.classes and held_out and len(data.rows_of("train")):
        return f"train and {held_out}", data.split("train"), data.split(held_out)
    if data.classes and len(data.context_names) > 1:
        is_common = np.equal(data.contexts, data.counts().argmax(1)[data.labels])
        between = "each class's commonest context and its others"
        return between, data.subset(is_common), data.subset(~is_common)
    return None


def _shift(data: Dataset, feeder: Feeder, seed: int) -> AuditShift | None:
    if (sides := _sides(data)) is None:
        return None
    between, first, second = sides
    shift = measure_shift(
        encode_sample(feeder, first), encode_sample(feeder, second), data.classes, seed
    )
    if shift is None:
        return None
    alarm = between.startswith("train") and shift["p_value"] <= ALARM_LEVEL
    return {**shift, "between": between, "model": feeder.settings.model, "alarm": alarm}
