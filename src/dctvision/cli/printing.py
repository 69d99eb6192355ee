"""Results on stdout."""

import csv
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dctvision.base.console import printable
from dctvision.base.ranks import is_first_rank

if TYPE_CHECKING:
    from dctvision.report.tables import TextTable
    from dctvision.workflows.predict import Prediction

_WIDE = 10_000  # A file has no edge to wrap at.


def show(tables: Iterable["TextTable"], lines: Iterable[str] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    if not is_first_rank():
        return
    width = None if sys.stdout.isatty() else _WIDE
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    for whole in (table.shortened() for table in tables if table.rows):
        columns = [
            Column(
                printable(name),
                justify="left" if at < whole.text_columns else "right",
                overflow="fold",
            )
            for at, name in enumerate(whole.header)
        ]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in whole.rows:
            table.add_row(*map(printable, row))
        console.print(printable(whole.title), style="bold")
        console.print(table)
        console.print(f"{whole.note}\n" if whole.note else "", style="dim")
    for line in lines:
        console.print(printable(line), soft_wrap=True)


def show_predictions(blocks: Iterable[list["Prediction"]]) -> tuple[int, int]:
    """Print each block as it comes. Return the numbers of rows and of failed files."""
    from dctvision.data.spreadsheets import as_text, path_as_text

    writer, written, failed = csv.writer(sys.stdout, lineterminator="\n"), 0, 0
    for number, block in enumerate(blocks):
        rows = [
            [path_as_text(path), as_text(label), f"{confidence:.4f}"]
            for path, label, confidence, _ in block
            if label is not None
        ]
        written, failed = written + len(rows), failed + len(block) - len(rows)
        if is_first_rank():
            writer.writerows(rows if number else [["path", "label", "confidence"], *rows])
            sys.stdout.flush()
    return written, failed


def show_scores(metrics: Any, baseline: Any = None) -> None:
    from dctvision.report.text import scores_text

    show(*scores_text(metrics, baseline))


def show_comparison(summary: Any) -> None:
    from dctvision.report.text import comparison_text

    show(*comparison_text(summary))
