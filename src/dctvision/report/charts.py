"""Charts, as data URLs of SVG pictures."""

import functools
import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dctvision.base.console import printable
from dctvision.report.pictures import data_url
from dctvision.scores.results import Calibration, Correlation, Estimate, ShiftPoint

_STYLE: Any = {
    "text.parse_math": False,  # A class may be called $x$.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.titlesize": 9,
    "font.family": "sans-serif",
    "axes.edgecolor": "#8a94a3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MOST_NAMED = 12
_NUMBER_OR_RATIO = re.compile(r"(\d*\.?\d+(?:e-?\d+)?)(?::([1-9][\d.]*))?")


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
def curves(
    axes: Axes, history: Sequence[Mapping[str, float]], names: dict[str, str], in_percent: bool
) -> None:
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
def shift_against_error(
    axes: Axes, points: Sequence[ShiftPoint], correlation: Correlation | None
) -> None:
    size = 24 if len(points) <= 5 * _MOST_NAMED else 5
    axes.scatter([point["ni"] for point in points], [point["error"] for point in points], size)
    for point in points if len(points) <= _MOST_NAMED else ():
        name, at = printable(point["label"][:24]), (point["ni"], point["error"])
        axes.annotate(name, at, (4, 4), textcoords="offset points", fontsize=8)
    axes.set(xlabel="NI of a class", ylabel="Its error")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(0.15)
    if correlation:
        axes.set_title(f"Pearson's r = {correlation['r']:.2f}, p = {correlation['p_value']:.2g}")


@_chart
def reliability(axes: Axes, calibration: Calibration) -> None:
    axes.plot([0, 1], [0, 1], "--", color="#8a94a3", linewidth=1)
    total = sum(each["count"] for each in calibration["bins"])
    for each in calibration["bins"]:
        axes.plot([each["confidence"]] * 2, each["interval"], "C0", linewidth=1)
        axes.scatter(each["confidence"], each["accuracy"], 12 + 250 * each["count"] / total, "C0")
    axes.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1.04), ylim=(-0.03, 1.06))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


Points = Sequence[tuple[str, str, Estimate]]
"""A method, the swept setting's value, and a figure."""


@_chart
def methods(axes: Axes, points: Points, sweep: str, title: str, in_percent: bool) -> None:
    if sweep:
        _over_values(axes, points)
        axes.set(xlabel=sweep.capitalize(), ylabel=title)
    else:
        for name, _, each in points:
            axes.errorbar(each["mean"], name, xerr=each["half_width"], fmt="oC0", capsize=3)
        axes.set_xlabel(title)
        axes.margins(y=0.2)
        axes.invert_yaxis()
    if in_percent:
        axis = axes.yaxis if sweep else axes.xaxis
        axis.set_major_formatter(PercentFormatter(1))
        # Few seeds give intervals that reach beyond what a share can be.
        low, high = axis.get_view_interval()
        (axes.set_ylim if sweep else axes.set_xlim)(max(low, -0.01), min(high, 1.01))


def _over_values(axes: Axes, points: Points) -> None:
    """Lines join values only if they are amounts. Methods stand side by side at each value."""
    names = list(dict.fromkeys(name for name, _, _ in points))
    values = list(dict.fromkeys(value for _, value, _ in points))
    amounts = [_NUMBER_OR_RATIO.fullmatch(value) for value in values]
    sizes = {found[0]: float(found[1]) / float(found[2] or 1) for found in amounts if found}
    values.sort(key=lambda value: sizes[value] if all(amounts) else 0)
    for number, name in enumerate(names):
        ours = {values.index(value): each for method, value, each in points if method == name}
        places, offset = sorted(ours), 0.5 * (number - (len(names) - 1) / 2) / len(names)
        axes.errorbar(
            [place + offset for place in places],
            [ours[place]["mean"] for place in places],
            [ours[place]["half_width"] or 0 for place in places],
            fmt="o-" if all(amounts) else "o",
            markersize=4,
            label=name,
        )
    labels = [printable(value[:24]) for value in values]
    is_crowded = sum(map(len, labels)) > 40
    axes.set_xticks(range(len(values)), labels, rotation=90 if is_crowded else 0)
    axes.set_xlim(-0.5, len(values) - 0.5)
    axes.figure.legend(loc="outside upper center", ncols=3)
