"""A comparison of methods, in sentences and in tables."""

from typing import NamedTuple

from dctvision.report import phrases
from dctvision.report.tables import TextTable, percent
from dctvision.scores.comparison import BASELINE
from dctvision.scores.results import Comparison, Estimate, Gain, MethodResult


class Measure(NamedTuple):
    name: str
    estimate: Estimate
    gain: Gain


def measures(row: MethodResult) -> list[Measure]:
    found = [Measure("accuracy", row["accuracy"], row["accuracy_gain"])]
    if "worst_group_accuracy" in row:
        worst = row["worst_group_accuracy"], row["worst_group_accuracy_gain"]
        found.append(Measure("worst-group accuracy", *worst))
    return found


def method_name(row: MethodResult) -> str:
    return row["method"] + " (Targeted)" * (row["setting"] == "Targeted")


def sweep_name(summary: Comparison) -> str:
    name = summary["sweep"] or ""
    return "held-out context" if name == "hold_out" else name.replace("_", " ")


def by_value(rows: list[MethodResult]) -> dict[str, list[MethodResult]]:
    values = dict.fromkeys(row["value"] for row in rows)
    return {value: [row for row in rows if row["value"] == value] for value in values}


def comparison_verdict(summary: Comparison) -> list[str]:
    """The findings in sentences. Validation, not the test set, picks the method to report."""
    parts = {
        f"At {sweep_name(summary)} {value}, " if value else "": rows
        for value, rows in by_value(summary["results"]).items()
    }
    if summary["means"]:
        parts = {f"Over {len(parts)} held-out contexts, ": summary["means"]}
    lines = [line for where, rows in parts.items() for line in _judge(where, rows)]
    if len(summary["seeds"]) > 1 and summary["comparisons"]:
        lines.append(
            "The interval of a gain covers the luck of the seeds and of the test images, and is"
            f" corrected for the number of gains measured, which is {summary['comparisons']}."
        )
    if summary["split"] == "val":
        lines.append("There is no test split; these images also chose the checkpoints.")
    return lines + phrases.cautions(summary)


def _judge(where: str, rows: list[MethodResult]) -> list[str]:
    base = next(row for row in rows if row["method"] == BASELINE)
    others, scored = [row for row in rows if row is not base], f"{BASELINE} scores {_score(base)}."
    if not others:
        return [where + scored]
    winners = [row for row in others if _wins(row)]
    chosen = max(others, key=lambda row: row["validation"] or 0)
    if not any(row["above_chance"] for row in rows):
        finding = "no method is clearly above chance."
    elif len(base["accuracy"]["values"]) < 2:
        finding = "one seed cannot tell the methods apart."
    elif winners:
        names = " and ".join(map(method_name, winners))
        finding = f"{names} {'beat' if winners[1:] else 'beats'} {BASELINE} beyond chance."
    else:
        finding = f"no gain over {BASELINE} is beyond what chance could explain."
    lines = [where + finding if where or winners else finding[0].upper() + finding[1:]]
    for row in [chosen, *(row for row in winners if row is not chosen)]:
        is_choice = row is chosen and len(others) > 1 and row["validation"] is not None
        name = method_name(row) + ", which validation ranks first of the others," * is_choice
        lines.append(f"{name} scores {_score(row)}. {_gains(row)}")
    return [*lines, scored]


def _wins(row: MethodResult) -> bool:
    gains = [(gain["mean"], gain["corrected_half_width"]) for *_, gain in measures(row)]
    return row["above_chance"] and any(half is not None and mean > half for mean, half in gains)


def _score(row: MethodResult) -> str:
    accuracy, seeds = row["accuracy"], len(row["accuracy"]["values"])
    over = f"± {percent(accuracy['half_width'])} over {seeds} seeds" if seeds > 1 else "one seed"
    return f"{accuracy['mean']:.1%} of {row['count']:,} images ({over})"


def _gains(row: MethodResult) -> str:
    def one(name: str, gain: Gain) -> str:
        mean, half = gain["mean"], gain["corrected_half_width"]
        limits = (phrases.points(min(max(mean + side * (half or 0), -1), 1)) for side in (-1, 1))
        interval = "" if half is None else " (95% interval {} to {})".format(*limits)
        return f"{phrases.points(mean)} points of {name}{interval}"

    return f"Its gain is {' and '.join(one(name, gain) for name, _, gain in measures(row))}."


def comparison_tables(summary: Comparison) -> list[TextTable]:
    return [_gains_table(summary), *[_sweep_table(summary)] * bool(summary["means"])]


def _gains_table(summary: Comparison) -> TextTable:
    shown = summary["means"] or summary["results"]
    sweep = [sweep_name(summary).capitalize()] * bool(summary["sweep"])
    titles = ["Accuracy", f"− {BASELINE}", "Worst group", f"− {BASELINE}"]
    shift = ["NI (floor)"] * any("ni" in row for row in shown)
    rows = [[*[row["value"]] * len(sweep), method_name(row), *_cells(row)] for row in shown]
    for cells, row in zip(rows, shown, strict=True) if shift else ():
        cells.append(f"{row['ni']['mean']:.2f} ({row['floor']['mean']:.2f})" if "ni" in row else "")
    return TextTable(
        f"Percent on {summary['split']}, over {len(summary['seeds'])} paired seeds",
        [*sweep, "Method", *titles[: 2 * len(measures(shown[0]))], *shift],
        rows,
        "Means, with 95% intervals over seeds. Gains are taken within each seed, and their"
        " intervals are corrected.",
        len(sweep) + 1,
    )


def _cells(row: MethodResult) -> list[str]:
    cells = []
    for _, estimate, gain in measures(row):
        signed = _with_error(f"{100 * gain['mean']:+z.1f}", gain["corrected_half_width"])
        cells += [_estimate(estimate), signed * (row["method"] != BASELINE)]
    return cells


def _estimate(estimate: Estimate) -> str:
    return _with_error(percent(estimate["mean"]), estimate["half_width"])


def _with_error(mean: str, half_width: float | None) -> str:
    return mean if half_width is None else f"{mean} ± {percent(half_width)}"


def paper_table(summary: Comparison) -> tuple[list[str], dict[str, list[Estimate]]]:
    """Column titles, and each method's row: its accuracy at each swept value, or each measure."""
    rows: dict[str, list[Estimate]] = {}
    for row in summary["results"] + summary["means"]:
        figures = [row["accuracy"]] if summary["sweep"] else [m.estimate for m in measures(row)]
        rows.setdefault(method_name(row), []).extend(figures)
    if summary["sweep"]:
        return [*by_value(summary["results"]), *by_value(summary["means"])], rows
    return [each.name.capitalize() for each in measures(summary["results"][0])], rows


def _sweep_table(summary: Comparison) -> TextTable:
    titles, figures = paper_table(summary)
    rows = [[name, *map(_estimate, each)] for name, each in figures.items()]
    return TextTable(f"Accuracy by {sweep_name(summary)}", ["Method", *titles], rows)
