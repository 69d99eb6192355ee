"""Self-contained HTML pages. They have no scripts, and every name is escaped."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from dctvision.base.files import write_text
from dctvision.report import charts, tables, verdicts
from dctvision.report.pictures import thumbnail
from dctvision.report.verdicts import Result
from dctvision.training.inference import Outputs

_MOST_THUMBNAILS, _MOST_MAPS = 12, 12
_CURVES = [
    ({"loss": "Training loss"}, False),
    ({"val_accuracy": "Validation accuracy", "val_mean_group_accuracy": "Mean of groups"}, True),
    ({"effective_sample_size": "Effective sample size", "imbalance_left": "Imbalance left"}, True),
]


def _write(file: Path, template: str, **values: Any) -> None:
    loader = jinja2.PackageLoader("dctvision.report")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["percent"] = tables.percent
    write_text(file, pages.get_template(template).render(values))


def write_scores_page(
    file: Path, metrics: Result, outputs: Mapping[str, Outputs], baseline: Result | None = None
) -> None:
    """For `train` and `eval`."""
    name = "test" if "test" in outputs else "val"
    shown = [each for each in (baseline, metrics) if each and name in each]
    history, shift = metrics.get("history", []), metrics.get("ni")
    points = [each | {"label": label} for label, each in shift["classes"].items()] if shift else []
    _write(
        file,
        "scores.html",
        metrics=metrics,
        verdict=verdicts.scores_verdict(metrics, baseline),
        scores=tables.scores_table(tables.scores_by_name(metrics, baseline)),
        maps=[_accuracy_map(m["method"], m[name]["groups"], m["train"]["groups"]) for m in shown],
        shift=shift and tables.shift_table(shift),
        shift_chart=shift and charts.shift_against_error(points, shift["against_error"]),
        curves=[
            charts.curves(history, names, in_percent)
            for names, in_percent in _CURVES
            if history and names.keys() <= history[-1].keys()
        ],
        galleries=_galleries(outputs[name], metrics[name]["worst_group"]) if outputs else {},
        skipped=tables.failures_table(metrics["skipped"]),
    )


def _accuracy_map(title: str, groups: Sequence[Result], trained: Result | None = None) -> Result:
    """With too many classes or contexts to show, those with the weakest groups are kept."""
    weakest = sorted(groups, key=lambda group: group["accuracy"])
    classes, contexts = (
        list(dict.fromkeys(g[key] for g in weakest)) for key in ("label", "context")
    )
    kept = set(classes[: tables.MOST_ROWS])
    return {
        "title": title,
        "classes": list(dict.fromkeys(g["label"] for g in groups if g["label"] in kept)),
        "contexts": sorted(contexts[: tables.MOST_COLUMNS], key=str),
        "cells": {(group["label"], group["context"]): group for group in groups},
        "trained": trained,
        "is_cut": len(classes) > tables.MOST_ROWS or len(contexts) > tables.MOST_COLUMNS,
    }


def _galleries(outputs: Outputs, worst: Result) -> dict[str, list[Result]]:
    data, predicted = outputs.data, outputs.predicted
    is_wrong = (predicted != data.labels) & (predicted >= 0)
    in_worst = (data.labels == data.classes.index(worst["label"])) & (predicted >= 0)
    if worst["context"]:
        in_worst &= data.contexts == data.context_names.index(worst["context"])
    order = np.lexsort((-outputs.confidence, ~is_wrong))

    def card(row: int) -> Result:
        context = data.context_names[data.contexts[row]] if data.context_names else None
        truth = verdicts.group_name({"label": data.classes[data.labels[row]], "context": context})
        said = f"{data.classes[predicted[row]]}, {outputs.confidence[row]:.0%}"
        return _card(data.paths[row], truth, f"{'✗' if is_wrong[row] else '✓'} {said}")

    chosen = {
        "Confident mistakes": is_wrong,
        f"The weakest: {verdicts.group_name(worst)}": in_worst,
    }
    return {
        title: list(map(card, order[mask[order]][:_MOST_THUMBNAILS]))
        for title, mask in chosen.items()
    }


def _card(path: str, *lines: str) -> Result:
    return {"image": thumbnail(path), "path": path, "name": Path(path).name, "lines": lines}


def write_audit_page(file: Path, result: Result) -> None:
    sets = enumerate(result["duplicates"][:_MOST_THUMBNAILS], 1)
    cards = [
        _card(path, f"Picture {number}") for number, each in sets for path in each["paths"][:3]
    ]
    verdict, shown = verdicts.audit_verdict(result), tables.audit_tables(result)
    _write(file, "audit.html", result=result, verdict=verdict, tables=shown, cards=cards)


def write_comparison_page(file: Path, summary: Result) -> None:
    rows, points = summary["results"], summary["ni_points"]
    measures = {"accuracy": "Accuracy", "worst_group_accuracy": "Worst-group accuracy"}
    plots = [
        charts.methods(summary, key, title) for key, title in measures.items() if key in rows[0]
    ]
    if summary["sweep"] and "ni" in rows[0]:
        baseline = summary | {"results": [row for row in rows if row["method"] == "erm"]}
        plots.append(charts.methods(baseline, "ni", "NI"))
    if points:
        plots.append(charts.shift_against_error(points, summary["ni_against_error"]))
    titles = [f"{verdicts.method_name(row)} {row['value']}".strip() for row in rows]
    _write(
        file,
        "comparison.html",
        metrics=summary,
        verdict=verdicts.comparison_verdict(summary),
        results=tables.comparison_table(summary),
        plots=plots,
        maps=[_accuracy_map(t, row["groups"]) for t, row in zip(titles, rows, strict=True)][
            :_MOST_MAPS
        ],
    )
