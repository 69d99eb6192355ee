"""Draw accuracy against time from the results of race.py, and print the means.

python benchmarks/race_chart.py race.jsonl docs/race.svg
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

import matplotlib
from matplotlib.figure import Figure

sets = defaultdict(lambda: defaultdict(list))
for result in map(json.loads, Path(sys.argv[1]).read_text().splitlines()):
    runs = sets[result["data"]][result["note"] or result["command"]]
    runs.append((result["cpu_seconds"], 100 * result["accuracy"]))

matplotlib.rcParams |= {"svg.fonttype": "none", "font.size": 10}
figure = Figure((8.5, 3.4), layout="constrained")
panels = figure.subplots(1, len(sets), sharex=True, squeeze=False)[0]
for axes, (data, commands) in zip(panels, sets.items(), strict=True):
    for name, runs in commands.items():
        seconds, accuracy = map(mean, zip(*runs, strict=True))
        print(f"{data}, {name}: {accuracy:.2f}% in {seconds:.0f} s, over {len(runs)} seeds")
        color, rise = ("#2563a8", 3) if name.startswith("dctvision") else ("#6b7482", -8)
        axes.scatter(*zip(*runs, strict=True), 10, color, alpha=0.4, linewidths=0)
        axes.scatter(seconds, accuracy, 45, color)
        axes.annotate(name, (seconds, accuracy), (6, rise), textcoords="offset points", color=color)
    axes.set_title(data, loc="left", size=11, weight="bold")
    axes.set(xlabel="CPU seconds", xlim=(0, 1.35 * axes.dataLim.xmax))
    axes.spines[["top", "right"]].set_visible(False)
panels[0].set_ylabel("Accuracy, %")
figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})
