"""Looking for what would make a score on this data mislead."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import contingency

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, refuse_existing, write_json
from dctvision.checks.duplicates import Copies, find_copies
from dctvision.checks.headers import ALARM_LEVEL, find_shortcuts, read_headers
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.report.audit import audit_alarms, write_audit_page
from dctvision.scores.non_iid import measure_shift
from dctvision.settings.checks import AuditSettings
from dctvision.training.run import FORMAT, REPORT
from dctvision.workflows.common import Data, Result, open_data
from dctvision.workflows.models import fixed_extractor
from dctvision.workflows.scoring import encode_sample

_ALARM_ASSOCIATION = 0.2


def audit(
    data: Data, out: StrPath | None = None, *, overwrite: bool = False, **options: Any
) -> Result:
    """Check a data set. Given `out`, write `audit.json` and `report.html` there.

    `alarms` in the result is empty for clean data. Options are those of `AuditSettings`.
    """
    chosen = AuditSettings.load(**options)
    if out:
        refuse_existing(Path(out), overwrite)
    source, failures = open_data(data, chosen), dict[str, str]()
    prints = find_copies(source, threads=chosen.threads, failures=failures)
    clusters, readable = prints.likeness.pictures, source.subset(prints.readable)
    result: Result = {"format": FORMAT, "data": source.name, "count": len(source)}
    result |= {"unreadable": failures, "duplicates": _duplicates(source, prints, clusters)}
    result |= {"imbalance": None, "shortcuts": {}, "ni": None}
    if source.classes and len(readable):
        headers, known = read_headers(readable)
        labels, copies = readable.labels[known], clusters[prints.readable][known]
        result["shortcuts"] = find_shortcuts(headers[known], labels, copies, chosen.seed)
        result["imbalance"] = _imbalance(readable)
        result["ni"] = _shift(readable, chosen) if chosen.ni else None
    result["alarms"] = audit_alarms(result)
    if out:
        write_json(Path(out, "audit.json"), result)
        write_audit_page(Path(out, REPORT), result, source)
    return result


def _duplicates(data: Dataset, prints: Copies, clusters: Array) -> list[Result]:
    """Each set of copies. Those that leak between splits come first."""
    rows = np.flatnonzero(np.bincount(clusters)[clusters] > 1)
    rows, exact = rows[np.argsort(clusters[rows], kind="stable")], prints.digests
    found = []
    for copies in np.split(rows, np.flatnonzero(np.diff(clusters[rows])) + 1) if len(rows) else ():
        part = data.subset(copies)
        names = {key: column.used() for key, column in part.table.columns.items()}
        entry = {"paths": list(part.paths), "exact": len(set(exact[copies])) == 1}
        found.append(entry | {"labels": names.get("label", []), "splits": names.get("split", [])})
    return sorted(found, key=lambda entry: -len(entry["splits"]))


def _imbalance(data: Dataset) -> Result:
    """How well context predicts class in the training data, by Cramér's V."""
    rows = data.rows_of("train")
    counts = (data.subset(rows) if len(rows) else data).counts()
    result = {"classes": data.classes, "contexts": data.context_names, "counts": counts.tolist()}
    table = counts[counts.any(1)][:, counts.any(0)]
    if min(table.shape) < 2:
        return result | {"alarm": False}
    strength = float(contingency.association(table))
    p_value = float(contingency.chi2_contingency(table).pvalue)
    alarm = strength >= _ALARM_ASSOCIATION and p_value <= ALARM_LEVEL
    return result | {"cramers_v": strength, "p_value": p_value, "alarm": alarm}


def _shift(data: Dataset, chosen: AuditSettings) -> Result | None:
    """Between splits. Without any, between each class's commonest context and its others."""
    held_out = next((name for name in ("test", "val") if len(data.rows_of(name))), None)
    if has_splits := bool(held_out and len(data.rows_of("train"))):
        sides, between = [data.split("train"), data.split(str(held_out))], f"train and {held_out}"
    elif len(data.context_names) > 1:
        is_common = data.contexts == data.counts().argmax(1)[data.labels]
        sides = [data.subset(is_common), data.subset(~is_common)]
        between = "each class's commonest context and its others"
    else:
        return None
    try:
        feeder = fixed_extractor(chosen)
    except InputError as error:
        if "model" in chosen.chosen():
            raise
        notice(f"NI is left out. {error}")
        return None
    first, second = (encode_sample(feeder, side) for side in sides)
    shift = measure_shift(first, second, data.classes, chosen.seed)
    if shift is None:
        return None
    alarm = has_splits and shift["p_value"] <= ALARM_LEVEL
    return shift | {"between": between, "model": feeder.settings.model, "alarm": alarm}
