"""The pages of `train`, `eval` and `compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dctvision.report import charts, comparisons, galleries, layouts, phrases, tables, verdicts
from dctvision.report.html import write_page
from dctvision.report.tables import TextTable, percent
from dctvision.scores.accuracy import pool_groups
from dctvision.scores.comparison import BASELINE
from dctvision.scores.results import Comparison, GroupSizes, Metrics, Scores, held_out, with_job
from dctvision.scores.slices import MOST_SEARCHED
from dctvision.training.inference import Outputs

_MOST_GRIDS = 12
_CURVES = [
    ({"loss": "Training loss"}, False),
    ({"val_accuracy": "Validation accuracy", "val_mean_group_accuracy": "Mean of groups"}, True),
    ({"effective_sample_size": "Effective sample size", "imbalance_left": "Imbalance left"}, True),
]


def write_scores_page(
    file: Path, metrics: Metrics, outputs: Mapping[str, Outputs], baseline: Metrics | None = None
) -> None:
    """`outputs` has the images of `held_out(metrics)`, under `test` or else `val`."""
    scores, baseline = held_out(metrics), baseline and with_job(baseline)
    is_file = metrics["job"] == "eval" and metrics["from_file"]
    skipped = "Images without an answer" if is_file else "Files that could not be read"
    write_page(
        file,
        "scores.html",
        metrics=metrics,
        verdict=verdicts.scores_verdict(metrics, baseline),
        overview=tables.scores_table(tables.scores_by_name(metrics, baseline)),
        scores=scores,
        has_baseline=bool(baseline),
        **_failures(metrics, scores, outputs.get("test") or outputs["val"]) if scores else {},
        grids=[grid for each in (baseline, metrics) if each and (grid := _grid(each))],
        **_shift(metrics),
        curves=_curves(metrics.get("history", []) if metrics["job"] == "train" else []),
        skipped=tables.failures_table(metrics["skipped"], skipped),
    )


def _failures(metrics: Metrics, scores: Scores, outputs: Outputs) -> dict[str, Any]:
    groups, slices = layouts.weakest_groups(scores, _trained(metrics)), metrics.get("slices", [])
    return {
        "groups": groups,
        "group_cards": galleries.of_group(outputs, groups[0].group) if groups else [],
        "contexts": layouts.weakest_contexts(scores),
        "matrix": layouts.confusion_matrix(scores),
        "pairs": layouts.confused_pairs(scores),
        "mistakes": galleries.confident_mistakes(outputs),
        "slices": [
            (each, phrases.slice_name(each), phrases.confirmation(each), cards)
            for each, cards in zip(slices, galleries.of_slices(outputs, slices), strict=True)
        ],
        "most_searched": MOST_SEARCHED,
        "classes": layouts.ranked_classes(scores),
        "reliability": "calibration" in scores and charts.reliability(scores["calibration"]),
    }


def _trained(metrics: Metrics) -> GroupSizes | None:
    return metrics["train"]["groups"] if "train" in metrics else None


def _grid(metrics: Metrics) -> layouts.Grid | None:
    scores = held_out(metrics)
    return scores and layouts.grid(str(metrics.get("method")), scores["groups"], _trained(metrics))


def _shift(metrics: Metrics) -> dict[str, Any]:
    if not (shift := metrics.get("ni")):
        return {"shift": None}
    points = [{"label": label, **each} for label, each in shift["classes"].items()]
    table = tables.shift_table(shift)
    return {
        "shift": table._replace(rows=table.rows[: layouts.MOST_RANKED + 1]),
        "shift_chart": charts.shift_against_error(points, shift["against_error"]),
    }


def _curves(history: list[dict[str, float]]) -> list[str]:
    return [
        charts.curves(history, names, in_percent)
        for names, in_percent in _CURVES
        if any(names.keys() <= entry.keys() for entry in history)
    ]


def write_comparison_page(file: Path, summary: Comparison) -> None:
    rows = summary["means"] or summary["results"]
    where = ", at {}" if summary["sweep"] and not summary["means"] else ""
    titles = [comparisons.method_name(row) + where.format(row["value"]) for row in rows]
    grids = [layouts.grid(title, row["groups"]) for title, row in zip(titles, rows, strict=True)]
    write_page(
        file,
        "comparison.html",
        metrics=summary,
        verdict=comparisons.comparison_verdict(summary),
        results=comparisons.comparison_tables(summary),
        plots=_comparison_plots(summary),
        weakest=_weakest_by_method(summary),
        grids=[each for each in grids if each][:_MOST_GRIDS],
    )


def _comparison_plots(summary: Comparison) -> list[str]:
    rows, sweep = summary["results"], comparisons.sweep_name(summary)
    plots = []
    for at, measure in enumerate(comparisons.measures(rows[0])):
        points = [
            (comparisons.method_name(row), row["value"], comparisons.measures(row)[at].estimate)
            for row in rows
        ]
        plots.append(charts.methods(points, sweep, measure.name.capitalize(), True))
    shifts = [
        (BASELINE, r["value"], r["ni"]) for r in rows if r["method"] == BASELINE and "ni" in r
    ]
    if sweep and shifts:
        plots.append(charts.methods(shifts, sweep, "NI", False))
    if summary["ni_points"]:
        plots.append(charts.shift_against_error(summary["ni_points"], summary["ni_against_error"]))
    return plots


def _weakest_by_method(summary: Comparison) -> TextTable:
    """The groups that all methods together do worst on, so that the choice favours none."""
    lines, results = [], comparisons.by_value(summary["means"] or summary["results"])
    for value, rows in results.items():
        by_name = [{phrases.group_name(group): group for group in row["groups"]} for row in rows]
        for group in layouts.weakest(pool_groups(g for row in rows for g in row["groups"])):
            name = phrases.group_name(group)
            figures = [percent(each[name]["accuracy"]) if name in each else "" for each in by_name]
            where = f", at {value}" if len(results) > 1 else ""
            lines.append([name + where, f"{group['count'] // len(rows):,}", *figures])
    header = ["", "Images", *map(comparisons.method_name, rows)]
    return TextTable("Weakest groups", header, lines, "Percent, with images added up over seeds.")
