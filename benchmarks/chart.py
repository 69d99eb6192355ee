"""Draw docs/speed.svg from the figures that loader.py wrote.

python benchmarks/chart.py FIGURES.json docs/speed.svg
"""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

times = json.loads(Path(sys.argv[1]).read_text())
plain, augmented = times["pixels"], times["randaugment"]
peers = {
    "fastest": "libjpeg-turbo + OpenCV, aliased",
    "tuned": "libjpeg-turbo + OpenCV",
    "DALI": "DALI on the CPU",
    "SPDL": "SPDL",
}
panels = {
    "Random crops": {
        "dctvision": plain["ours"],
        "dctvision, first epoch": times["first pass, pixels"]["ours"],
        **{title: plain[name] for name, title in peers.items() if name in plain},
    },
    "With RandAugment": {"dctvision": augmented["ours"], "torchvision": augmented["torchvision"]},
}
matplotlib.rcParams |= {"svg.fonttype": "none", "font.size": 11}
figure = Figure((7.5, 3.8), layout="constrained")
rows = figure.subplots(2, sharex=True, height_ratios=list(map(len, panels.values())))
for axes, (title, bars) in zip(rows, panels.items(), strict=True):
    colors = ["#2563a8" if name.startswith("dctvision") else "#a9b2bf" for name in bars]
    drawn = axes.barh(list(bars), [1000 / time for time in bars.values()], color=colors)
    axes.bar_label(drawn, fmt="{:,.0f}", padding=4)
    axes.set_title(title, loc="left", size=11, weight="bold")
    axes.tick_params(length=0, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    axes.margins(x=0.1)
rows[1].set_xlabel("Images per second on one core, from file to 224×224 uint8 pixels")
figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})
