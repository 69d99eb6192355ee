"""The sizes of a split's groups, as tables."""

from collections.abc import Mapping
from typing import Any

from dctvision.report.tables import TextTable


def counts_tables(result: Mapping[str, Any]) -> list[TextTable]:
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
