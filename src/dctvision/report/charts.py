"""Charts, as data URLs of SVG pictures."""

import functools
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dctvision.base.console import printable
from dctvision.report.pictures import data_url
from dctvision.report.verdicts import Result, method_name

_STYLE: Any = {
    "text.parse_math": False,  # A class may be called $x$.
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MOST_NAMED = 20


def _chart(draw: Callable[..., None]) -> Callable[..., str]:
    @functools.wraps(draw)
    def render(*arguments: Any) -> str:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure, file = Figure((4.6, 3.2), layout="constrained"), io.BytesIO()
            draw(figure.subplots(), *arguments)
            figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        return data_url(file.getvalue(), "svg+xml")

    return render


@_chart
def curves(axes: Axes, history: Sequence[Result], names: dict[str, str], in_percent: bool) -> None:
    for key, name in names.items():
        points = [(entry["epoch"], entry[key]) for entry in history if key in entry]
        axes.plot(
            *zip(*points, strict=True), marker="o" if len(points) < 25 else "", ms=4, label=name
        )
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if in_percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


@_chart
def shift_against_error(axes: Axes, points: Sequence[Result], correlation: Result | None) -> None:
    axes.scatter([point["ni"] for point in points], [point["error"] for point in points], s=24)
    for point in points if len(points) <= _MOST_NAMED else ():
        name, at = printable(point["label"][:24]), (point["ni"], point["error"])
        axes.annotate(name, at, (4, 4), textcoords="offset points", fontsize=8)
    axes.set(xlabel="NI of a class", ylabel="Its error")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(0.15)
    if correlation:
        axes.set_title(
            f"Pearson's r = {correlation['r']:.2f}, p = {correlation['p_value']:.2g}", size=10
        )


@_chart
def methods(axes: Axes, summary: Result, key: str, title: str) -> None:
    """One line per method over a sweep's values, or else one point per method."""
    rows = [row for row in summary["results"] if key in row]
    for name in dict.fromkeys(map(method_name, rows)):
        ours = [row for row in rows if method_name(row) == name]
        means = [row[key]["mean"] for row in ours]
        errors = [row[key]["half_width"] or 0 for row in ours]
        if summary["sweep"]:
            axes.errorbar(
                [row["value"] for row in ours], means, errors, fmt="o-", capsize=3, label=name
            )
        else:
            axes.errorbar(means, [name], xerr=errors, fmt="o", capsize=3, color="C0")
    if summary["sweep"]:
        axes.set(xlabel=summary["sweep"].replace("_", " ").capitalize(), ylabel=title)
        axes.legend()
    else:
        axes.set_xlabel(title)
        axes.invert_yaxis()
    if key != "ni":
        (axes.yaxis if summary["sweep"] else axes.xaxis).set_major_formatter(PercentFormatter(1))
