"""What `audit` found, in words, in tables and as a page."""

from pathlib import Path
from typing import Any

from dctvision.data.dataset import Dataset
from dctvision.report.html import write_page
from dctvision.report.pictures import cards
from dctvision.report.splits import counts_tables
from dctvision.report.tables import TextTable, failures_table, percent, shift_table

Result = dict[str, Any]
_MOST_SETS = 12


def audit_alarms(result: Result) -> list[str]:
    """One sentence for each kind of problem found."""
    copies, imbalance, shift = result["duplicates"], result["imbalance"], result["ni"]
    counts = {
        "Files that cannot be read": len(result["unreadable"]),
        "Pictures that leak between splits": sum(len(each["splits"]) > 1 for each in copies),
        "Pictures with conflicting labels": sum(len(each["labels"]) > 1 for each in copies),
        "Pictures with exact duplicates": sum(each["exact"] for each in copies),
        "Pictures with near duplicates": sum(not each["exact"] for each in copies),
    }
    alarms = [f"{what}: {count:,}." for what, count in counts.items() if count]
    if imbalance and imbalance["alarm"]:
        alarms.append(f"Context predicts the class (Cramér's V is {imbalance['cramers_v']:.2f}).")
    found = {name: test for name, test in result["shortcuts"].items() if test["alarm"]}
    for name, test in found.items():
        if name != "all three" or len(found) == 1:
            alarms.append(
                f"Shortcut: file headers ({name}) predict the label {test['accuracy']:.0%} of the"
                f" time, where chance is {test['chance']:.0%}."
            )
    if shift and shift["alarm"]:
        alarms.append(
            f"Features shift between {shift['between']}: NI is {shift['ni']:.2f}, and its floor"
            f" {shift['floor']:.2f}."
        )
    return alarms


def audit_verdict(result: Result) -> list[str]:
    if not result["alarms"]:
        return [f"No problems were found in {result['count']:,} images."]
    return [f"The {result['count']:,} images need attention.", *result["alarms"]]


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


def write_audit_page(file: Path, result: Result, data: Dataset) -> None:
    row_of = {path: row for row, path in enumerate(data.paths)}
    captions = {
        row_of[path]: [f"Picture {number}"]
        for number, each in enumerate(result["duplicates"][:_MOST_SETS], 1)
        for path in each["paths"][:3]
    }
    values = {"verdict": audit_verdict(result), "tables": audit_tables(result)}
    write_page(file, "audit.html", result=result, cards=cards(data, captions.items()), **values)
