"""Results as rows of text, which both the terminal and the pages show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dctvision.scores.results import Metrics, Scores, Shift, held_out

MOST_ROWS, MOST_COLUMNS = 100, 70
_MEASURES = {
    "Macro F1": "macro_f1",
    "Mean of groups": "mean_group_accuracy",
    "Worst group": "worst_group_accuracy",
    "Worst class": "worst_class_accuracy",
}
_TAIL_MEASURES = {
    "Worst of 10+": "worst_large_group_accuracy",
    "10th percentile": "tenth_percentile_group_accuracy",
}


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


def scores_table(named: Mapping[str, Any], brief: bool = False) -> TextTable:
    """A row for each named `Scores`. A `brief` one fits a narrow terminal."""
    more = {
        title: key
        for title, key in (_MEASURES if brief else _MEASURES | _TAIL_MEASURES).items()
        if any(scores.get(key) is not None for scores in named.values())
    }
    rows = []
    for name, scores in named.items():
        overall = [percent(scores["accuracy"]), "–".join(map(percent, scores["interval"]))]
        rest = [percent(scores.get(key)) for key in more.values()]
        rows.append([name, f"{scores['count']:,}", *overall, *rest])
    return TextTable(
        "Accuracy, in percent", ["", "Images", "Accuracy", "95% interval", *more], rows
    )


def scores_by_name(metrics: Metrics, baseline: Metrics | None = None) -> dict[str, Scores]:
    if baseline:
        named = {str(each["method"]): held_out(each) for each in (baseline, metrics)}
    elif metrics["job"] == "train":
        named = {"val": metrics.get("val"), "test": metrics.get("test")}
    elif "unseen" in metrics:
        named = {"unseen": metrics["unseen"], "seen and unseen": metrics["test"]}
    else:
        named = {metrics["split"]: metrics["test"]}
    return {name: scores for name, scores in named.items() if scores}


def shift_table(shift: Shift) -> TextTable:
    ranked = sorted(shift["classes"].items(), key=lambda pair: -pair[1]["ni"])
    rows = [
        [
            name,
            *map("{:.2f}".format, (s["ni"], s["floor"], s["per_feature"])),
            f"{s['p_value']:.3f}",
        ]
        for name, s in [("All classes", shift), *ranked]
    ]
    note = "The floor is what a random split of the same sizes gives; p is from such splits."
    return TextTable(
        f"NI between {shift['between']}", ["", "NI", "Floor", "NI / √width", "p"], rows, note
    )


def failures_table(
    failures: dict[str, str], title: str = "Files that could not be read"
) -> TextTable:
    return TextTable(title, ["File", "Reason"], [*failures.items()], "", 2)
