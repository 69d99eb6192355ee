"""Results as rows of text, which both the terminal and the pages show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dctvision.report.verdicts import Result, method_name

MOST_ROWS, MOST_COLUMNS = 100, 70


class TextTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1
    """How many columns, from the left, hold names rather than numbers."""

    def shortened(self) -> "TextTable":
        hidden = len(self.rows) - MOST_ROWS
        more = f" {hidden:,} more rows are not shown." if hidden > 0 else ""
        more += " Not all columns are shown." * (len(self.header) > MOST_COLUMNS)
        rows = [row[:MOST_COLUMNS] for row in self.rows[:MOST_ROWS]]
        return self._replace(
            header=self.header[:MOST_COLUMNS], rows=rows, note=(self.note + more).strip()
        )


def percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.1f}"


def scores_table(runs: dict[str, Result]) -> TextTable:
    """A row for each named set of scores."""
    more = {
        "Mean of groups": "mean_group_accuracy",
        "Worst group": "worst_group_accuracy",
        "Worst of 10+": "worst_large_group_accuracy",
        "10th percentile": "tenth_percentile_group_accuracy",
        "Worst class": "worst_class_accuracy",
    }
    more = {title: key for title, key in more.items() if any(key in each for each in runs.values())}
    rows = []
    for name, scores in runs.items():
        overall = [percent(scores["accuracy"]), "–".join(map(percent, scores["interval"]))]
        rest = [percent(scores.get(key)) for key in more.values()]
        rows.append([name, f"{scores['count']:,}", *overall, *rest])
    return TextTable(
        "Accuracy, in percent", ["", "Images", "Accuracy", "95% interval", *more], rows
    )


def scores_by_name(metrics: Result, baseline: Result | None = None) -> dict[str, Result]:
    if baseline:
        return {each["method"]: each["test"] for each in (baseline, metrics)}
    names = {"val": "val", "test": metrics.get("split", "test"), "unseen": "not trained on"}
    return {name: metrics[key] for key, name in names.items() if key in metrics}


def counts_tables(result: Result) -> list[TextTable]:
    tables = []
    for name, counts in result["counts"].items():
        ratios = result.get("ratios", {}).get(name)
        rows = [
            [label, *map(str, row)] for label, row in zip(result["classes"], counts, strict=True)
        ]
        for row, ratio in zip(rows, ratios or (), strict=False):
            row.insert(1, _ratio(ratio))
        header = ["", *["Ratio"] * bool(ratios), *(result["contexts"] or ["Images"])]
        tables.append(TextTable(f"{name}: {sum(map(sum, counts)):,} images", header, rows))
    return tables


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}:1" if value >= 1 else f"1:{1 / value:.3g}"


def shift_table(shift: Result) -> TextTable:
    ranked = sorted(shift["classes"].items(), key=lambda pair: -pair[1]["ni"])
    rows = [
        [
            name,
            *(f"{each[key]:.2f}" for key in ("ni", "floor", "per_feature")),
            f"{each['p_value']:.3f}",
        ]
        for name, each in [("All classes", shift), *ranked]
    ]
    note = "The floor is what a random split of the same sizes gives; p is from such splits."
    return TextTable(
        f"NI between {shift['between']}", ["", "NI", "Floor", "NI / √width", "p"], rows, note
    )


def comparison_table(summary: Result) -> TextTable:
    first = summary["results"][0]
    columns = {"Accuracy": "accuracy", "− erm": "accuracy_gain"}
    if "worst_group_accuracy" in first:
        columns |= {"Worst group": "worst_group_accuracy", "− erm ": "worst_group_accuracy_gain"}
    sweep = [summary["sweep"].replace("_", " ").capitalize()] if summary["sweep"] else []
    rows = []
    for row in summary["results"]:
        cells = [_estimate(row[key], key.endswith("gain")) for key in columns.values()]
        shift = f"{row['ni']['mean']:.2f} ({row['floor']['mean']:.2f})" if "ni" in row else ""
        rows.append([*[row["value"]] * len(sweep), method_name(row), *cells, shift])
    title = f"Percent on {summary['split']}, over {len(summary['seeds'])} paired seeds"
    note = "Means, with 95% intervals by Student's t. Differences are taken within each seed."
    return TextTable(title, [*sweep, "Method", *columns, "NI (floor)"], rows, note, len(sweep) + 1)


def _estimate(summary: Result, signed: bool) -> str:
    if signed and not any(summary["values"]):
        return ""
    mean = f"{100 * summary['mean']:{'+' * signed}.1f}"
    return mean if summary["half_width"] is None else f"{mean} ± {percent(summary['half_width'])}"


def failures_table(failures: dict[str, str]) -> TextTable:
    return TextTable("Files that could not be read", ["File", "Reason"], [*failures.items()], "", 2)


def audit_tables(result: Result) -> list[TextTable]:
    copies = [
        [
            "exact" if each["exact"] else "near",
            *(", ".join(each[key]) for key in ("splits", "labels")),
            _paths(each["paths"]),
        ]
        for each in result["duplicates"]
    ]
    shortcuts = [
        [name, percent(test["accuracy"]), percent(test["chance"]), f"{test['p_value']:.3f}"]
        for name, test in result["shortcuts"].items()
    ]
    note = "Cross-validated accuracy in percent, with every class weighted alike."
    tables = [
        failures_table(result["unreadable"]),
        TextTable("Duplicates", ["Kind", "Splits", "Labels", "Files"], copies, "", 4),
        TextTable(
            "Labels from file headers alone", ["", "Accuracy", "Chance", "p"], shortcuts, note
        ),
    ]
    if imbalance := result["imbalance"]:
        tables += counts_tables(imbalance | {"counts": {"To train on": imbalance["counts"]}})
    return [table for table in tables if table.rows] + (
        [shift_table(result["ni"])] if result["ni"] else []
    )


def _paths(paths: list[str], most: int = 6) -> str:
    return "\n".join(paths[:most] + [f"and {len(paths) - most:,} more"] * (len(paths) > most))


def bench_table(result: Result) -> TextTable:
    titles = {
        "decode_ms": "1 Decode, ms",
        "augment_ms": "2 Augment, ms",
        "train_load_first_pass": "3 Load for training, first pass",
        "train_load": "3 Load for training, later",
        "eval_load": "3 Load for evaluation",
        "forward_backward": "4 Model, forward and backward",
        "forward": "5 Model, forward",
        "train": "6 Training pipeline",
        "eval": "7 Evaluation pipeline",
    }
    rows: list[list[Any]] = []
    for key, title in titles.items():
        ours, theirs = (figures[key] for figures in result["pipelines"].values())
        gain, style = (theirs / ours, ".2f") if key.endswith("_ms") else (ours / theirs, ",.1f")
        rows.append([title, f"{ours:{style}}", f"{theirs:{style}}", f"{gain:.2f}×"])
    title = (
        f"Images per second: {result['model']} on {result['device']}, {result['threads']} threads"
    )
    return TextTable(title, ["", *result["pipelines"], "Speed-up"], rows)
