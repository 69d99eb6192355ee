"""Results for the terminal, as tables and then sentences."""

from dctvision.report import comparisons, tables, verdicts
from dctvision.report.tables import TextTable
from dctvision.scores.results import Comparison, Metrics, with_job


def scores_text(
    metrics: Metrics, baseline: Metrics | None = None
) -> tuple[list[TextTable], list[str]]:
    metrics, baseline = with_job(metrics), baseline and with_job(baseline)
    table = tables.scores_table(tables.scores_by_name(metrics, baseline), brief=True)
    return [table], verdicts.scores_verdict(metrics, baseline)


def comparison_text(summary: Comparison) -> tuple[list[TextTable], list[str]]:
    return comparisons.comparison_tables(summary), comparisons.comparison_verdict(summary)
