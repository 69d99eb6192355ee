"""What `audit` found, in words, in tables and as a page."""

from collections.abc import Iterator
from pathlib import Path

from dctvision.checks.findings import AuditResult
from dctvision.checks.inspection import SHOWN
from dctvision.data.dataset import Dataset
from dctvision.report.html import write_page
from dctvision.report.pictures import Card, cards
from dctvision.report.splits import counts_tables
from dctvision.report.tables import TextTable, failures_table, percent, shift_table
from dctvision.transforms.crop import Crop

_NOTABLE_SHARE = 0.005  # Any large set of real photos has a few that are blurred or odd.
_UNUSUAL_LISTED = 5


def audit_verdict(result: AuditResult) -> list[str]:
    headline = f"No problems were found in {result['count']:,} images."
    if result["alarms"]:
        headline = f"The {result['count']:,} images need attention."
    remarks = [
        f"{what}: {count:,}." for what, count, is_alarm in _counts(result) if count and not is_alarm
    ]
    return [headline, *result["alarms"], *(f"Also noted. {remark}" for remark in remarks)]


def audit_alarms(result: AuditResult) -> list[str]:
    """One sentence for each kind of problem found."""
    counts = [
        f"{what}: {count:,}." for what, count, is_alarm in _counts(result) if count and is_alarm
    ]
    return counts + _biases(result)


def _counts(result: AuditResult) -> Iterator[tuple[str, int, bool]]:
    """Each kind of finding, how many there are, and whether they are cause for alarm."""
    copies, notable = result["duplicates"], _NOTABLE_SHARE * result["count"]
    kinds = [each["kind"] for each in copies]
    yield "Files that cannot be read", len(result["unreadable"]), True
    yield "Pictures that leak between splits", sum(len(each["splits"]) > 1 for each in copies), True
    for column, count in result["shared_units"].items():
        yield f"Values of {column} that leak between splits", count, True
    yield "Pictures with conflicting labels", sum(len(each["labels"]) > 1 for each in copies), True
    yield "Pictures with exact duplicates", kinds.count("exact"), True
    yield "Pictures with near duplicates", kinds.count("near"), True
    yield "Pictures with cropped copies", sum("cropped" in kind for kind in kinds), True
    yield "Pictures with mirrored copies", sum("mirrored" in kind for kind in kinds), True
    if labels := result["wrong_labels"]:
        yield "Labels that are probably wrong", len(labels["suspects"]), labels["alarm"]
    blurred, far_out = len(result["blurred"]), sum(o["is_far_out"] for o in result["outliers"])
    yield "Blank pictures", len(result["blank"]), True
    yield "Blurred pictures", blurred, blurred >= notable
    yield "Outliers, which are unlike all other pictures", far_out, far_out >= notable
    yield "JPEGs with surplus bytes, which decoders pass over", len(result["surplus_bytes"]), False
    yield "Shots that look alike but are no copies", result["alike_shots"], False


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
    rows += [["outlier", each["path"]] for each in result["outliers"] if each["is_far_out"]]
    unusual = [each for each in result["outliers"] if not each["is_far_out"]]
    rows += [["unusual", each["path"]] for each in unusual[:_UNUSUAL_LISTED]]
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


def write_audit_page(file: Path, result: AuditResult, data: Dataset, crop: Crop) -> None:
    row_of = {path: row for row, path in enumerate(data.paths)}

    def shown(paths: list[str]) -> list[Card]:
        rows = [row_of[path] for path in paths]
        labels = [[data.classes[data.labels[row]]] if data.classes else [] for row in rows]
        return cards(data, zip(rows, labels, strict=True), crop)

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
