"""Names that callers still import from their old modules. It goes once they have moved."""

from typing import Any

from dctvision.report.bench import bench_table as bench_table
from dctvision.report.bench import bench_verdict as bench_verdict
from dctvision.report.comparisons import comparison_tables
from dctvision.report.comparisons import comparison_verdict as _verdict
from dctvision.report.splits import counts_tables as counts_tables


def completed(summary: Any) -> Any:
    for row in summary["results"]:
        row |= {"above_chance": True, "validation": None}
        for key in (key for key in row if key.endswith("_gain")):
            row[key]["corrected_half_width"] = row[key]["half_width"]
    return {"means": [], "comparisons": 0} | summary


def comparison_table(summary: Any) -> Any:
    return comparison_tables(completed(summary))[0]


def comparison_verdict(summary: Any) -> Any:
    return _verdict(completed(summary))
