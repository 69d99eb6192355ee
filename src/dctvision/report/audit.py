"""What `audit` found, in words, in tables and as a page."""

from pathlib import Path

from dctvision.checks.findings import AuditResult
from dctvision.checks.inspection import SHOWN
from dctvision.data.dataset import Dataset
from dctvision.report.html import write_page
from dctvision.report.pictures import Card, cards
from dctvision.report.splits import counts_tables
from dctvision.report.tables import TextTable, failures_table, percent, shift_table

_LEAST_BLURRED_SHARE = 0.005  # Most sets of real photos hold a few.


def audit_verdict(result: AuditResult) -> list[str]:
    headline = f"No problems were found in {result['count']:,} images."
    if result["alarms"]:
        headline = f"The {result['count']:,} images need attention."
    return [headline, *result["alarms"], *_remarks(result)]


def audit_alarms(result: AuditResult) -> list[str]:
    """One sentence for each kind of problem found."""
    copies, labels = result["duplicates"], result["wrong_labels"]
    kinds = [each["kind"] for each in copies]
    counts = {
        "Files that cannot be read": len(result["unreadable"]),
        "Pictures that leak between splits": sum(len(each["splits"]) > 1 for each in copies),
        "Pictures with conflicting labels": sum(len(each["labels"]) > 1 for each in copies),
        "Pictures with exact duplicates": kinds.count("exact"),
        "Pictures with near duplicates": kinds.count("near"),
        "Pictures with cropped copies": sum("cropped" in kind for kind in kinds),
        "Pictures with mirrored copies": sum("mirrored" in kind for kind in kinds),
        "Labels that are probably wrong": len(labels["suspects"])
        if labels and labels["alarm"]
        else 0,
        "Blank pictures": len(result["blank"]),
        "Blurred pictures": len(result["blurred"]) * _is_much_blurred(result),
        "Outliers, which are unlike all other pictures": sum(
            o["alarm"] for o in result["outliers"]
        ),
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count] + _biases(result)


def _is_much_blurred(result: AuditResult) -> bool:
    return len(result["blurred"]) >= _LEAST_BLURRED_SHARE * result["count"]


def _biases(result: AuditResult) -> list[str]:
    imbalance, shift, alarms = result["imbalance"], result["ni"], []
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


def _remarks(result: AuditResult) -> list[str]:
    """What is worth knowing, though it is no cause for alarm."""
    labels = result["wrong_labels"]
    counts = {
        "JPEGs with surplus bytes, which are passed over": len(result["surplus_bytes"]),
        "Shots that look alike but are no copies, as from a fixed camera": result["alike_shots"],
        "Labels worth a second look": len(labels["suspects"])
        if labels and not labels["alarm"]
        else 0,
        "Blurred pictures, too few to matter": len(result["blurred"])
        * (not _is_much_blurred(result)),
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]


def audit_tables(result: AuditResult) -> list[TextTable]:
    surplus = [[path, f"{count:,}"] for path, count in result["surplus_bytes"].items()]
    tables = [
        failures_table(result["unreadable"]),
        _labels_table(result),
        _copies_table(result),
        _odd_pictures_table(result),
        TextTable("JPEGs with surplus bytes", ["File", "Bytes"], surplus),
        _shortcuts_table(result),
    ]
    if imbalance := result["imbalance"]:
        tables += counts_tables({**imbalance, "counts": {"To train on": imbalance["counts"]}})
    if result["ni"]:
        tables.append(shift_table(result["ni"]))
    return [table for table in tables if table.rows]


def _labels_table(result: AuditResult) -> TextTable:
    suspects = result["wrong_labels"]["suspects"] if result["wrong_labels"] else []
    rows = [[s["path"], s["label"], s["suggested"], percent(s["score"])] for s in suspects[:SHOWN]]
    note = (
        "The score is the chance, in percent, that the label is wrong. labels.csv ranks them all."
    )
    return TextTable(
        "Likeliest wrong labels", ["File", "Label", "Suggested", "Score"], rows, note, 3
    )


def _copies_table(result: AuditResult) -> TextTable:
    rows = [
        [each["kind"], ", ".join(each["splits"]), ", ".join(each["labels"]), _paths(each["paths"])]
        for each in result["duplicates"]
    ]
    return TextTable("Duplicates", ["Kind", "Splits", "Labels", "Files"], rows, "", 4)


def _paths(paths: list[str], most: int = 6) -> str:
    return "\n".join(paths[:most] + [f"and {len(paths) - most:,} more"] * (len(paths) > most))


def _odd_pictures_table(result: AuditResult) -> TextTable:
    rows = [["blank", path] for path in result["blank"]]
    rows += [["blurred", path] for path in result["blurred"]]
    rows += [["outlier", each["path"]] for each in result["outliers"] if each["alarm"]]
    return TextTable("Odd pictures", ["Kind", "File"], rows, "", 2)


def _shortcuts_table(result: AuditResult) -> TextTable:
    rows = [
        [name, percent(test["accuracy"]), percent(test["chance"]), f"{test['p_value']:.3f}"]
        for name, test in result["shortcuts"].items()
    ]
    note = "Cross-validated accuracy in percent, with every class weighted alike."
    return TextTable("Labels from file headers alone", ["", "Accuracy", "Chance", "p"], rows, note)


def cleaning_sentence(result: AuditResult) -> str:
    cleaned = result["cleaned"]
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in cleaned["left_out"].items())
    if not reasons:
        return "cleaned.csv keeps every image."
    return f"cleaned.csv keeps {cleaned['kept']:,} images. It leaves out: {reasons}."


def write_audit_page(file: Path, result: AuditResult, data: Dataset) -> None:
    row_of = {path: row for row, path in enumerate(data.paths)}

    def shown(paths: list[str]) -> list[Card]:
        rows = [row_of[path] for path in paths]
        labels = [[data.classes[data.labels[row]]] if data.classes else [] for row in rows]
        return cards(data, zip(rows, labels, strict=True))

    suspects = result["wrong_labels"]["suspects"] if result["wrong_labels"] else []
    write_page(
        file,
        "audit.html",
        result=result,
        verdict=audit_verdict(result),
        suspects=[(each, shown([each["path"], *each["resembles"]])) for each in suspects[:SHOWN]],
        copies=[(each, shown(each["paths"][:4])) for each in result["duplicates"][:SHOWN]],
        galleries={
            "Blank pictures": shown(result["blank"][:SHOWN]),
            "Blurred pictures": shown(result["blurred"][:SHOWN]),
            "The most unusual pictures": shown([o["path"] for o in result["outliers"][:SHOWN]]),
        },
        tables=audit_tables(result),
        cleaning=cleaning_sentence(result) if result["cleaned"]["kept"] else "",
    )
