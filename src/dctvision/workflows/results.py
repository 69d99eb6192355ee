"""The files in which `train` and `compare` give their results. The first rank writes them."""

from collections.abc import Mapping
from pathlib import Path

from dctvision.base.files import read_json, write_json, write_text
from dctvision.data.dataset import Dataset
from dctvision.report.pages import write_comparison_page, write_scores_page
from dctvision.report.paper import as_csv, as_latex
from dctvision.scores.comparison import TrialResult, summarize_study
from dctvision.scores.results import Comparison, Metrics, RunMetrics, held_out
from dctvision.training.inference import Outputs
from dctvision.training.run import METRICS, REPORT
from dctvision.workflows.predictions import PREDICTIONS, read_outcomes, write_predictions
from dctvision.workflows.slicing import may_have_slices, slices_of


def write_results(
    folder: Path,
    metrics: RunMetrics,
    outputs: Mapping[str, Outputs],
    baseline: Metrics | None = None,
    threads: int | None = None,
) -> RunMetrics:
    """Look for slices, write a run's predictions, metrics and report, and return the metrics."""
    if scores := held_out(metrics):
        shown = outputs.get("test") or outputs["val"]
        slices = slices_of(shown, threads) if may_have_slices(scores) else []
        metrics = {**metrics, "slices": slices}
    write_trial(folder, metrics, outputs)
    write_scores_page(folder / REPORT, metrics, outputs, baseline)
    return metrics


def write_trial(folder: Path, metrics: RunMetrics, outputs: Mapping[str, Outputs]) -> None:
    write_predictions(folder / PREDICTIONS, [(each, split) for split, each in outputs.items()])
    write_json(folder / METRICS, metrics)


def summarize_trials(
    folders: Mapping[tuple[str, str, int], Path], data: Dataset, sweep: str | None
) -> Comparison:
    """Sum up finished trials. The keys of `folders` are (swept value, method, seed)."""
    return summarize_study({key: _trial(each) for key, each in folders.items()}, data.name, sweep)


def _trial(folder: Path) -> TrialResult:
    metrics = read_json(folder / METRICS)
    split = "test" if "test" in metrics else "val"
    return TrialResult(metrics, read_outcomes(folder / PREDICTIONS, split))


def write_comparison(folder: Path, summary: Comparison) -> None:
    write_text(folder / "table.csv", as_csv(summary))
    write_text(folder / "table.tex", as_latex(summary))
    write_json(folder / METRICS, summary)
    write_comparison_page(folder / REPORT, summary)
