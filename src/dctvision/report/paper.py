"""A comparison's table as CSV and as LaTeX. Figures are in percent."""

import csv
import io
import re

from dctvision.data.spreadsheets import as_text
from dctvision.report.comparisons import paper_table
from dctvision.report.tables import percent
from dctvision.scores.results import Comparison, Estimate

_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_NAMED |= {"<": "less", ">": "greater", "|": "bar"}


def as_csv(summary: Comparison) -> str:
    """The means, and then the half-widths of their 95% intervals over seeds."""
    (titles, rows), text = paper_table(summary), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text, ["method", *titles, *(f"{each} half-width" for each in titles)]))
    for name, figures in rows.items():
        numbers = [each["mean"] for each in figures] + [each["half_width"] for each in figures]
        writer.writerow([as_text(name), *("" if n is None else f"{100 * n:.2f}" for n in numbers)])
    return text.getvalue()


def as_latex(summary: Comparison) -> str:
    """A `tabular` in the style of booktabs."""
    titles, rows = paper_table(summary)
    lines = [
        f"% Percent on {summary['split']}: means and 95% intervals over {len(summary['seeds'])}"
        r" seeds. Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{l{'c' * len(titles)}}}",
        r"\toprule",
        _row([_escaped(each) for each in ["Method", *titles]]),
        r"\midrule",
        *(_row([_escaped(name), *map(_figure, figures)]) for name, figures in rows.items()),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _figure(estimate: Estimate) -> str:
    half = estimate["half_width"]
    return percent(estimate["mean"]) + ("" if half is None else rf" $\pm$ {percent(half)}")


def _escaped(name: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return rf"\text{_NAMED[found[0]]}{{}}" if found[0] in _NAMED else "\\" + found[0]

    return re.sub(r"[\\~^<>|&%$#_{}]", escape, " ".join(name.split()))
