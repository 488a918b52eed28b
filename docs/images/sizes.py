"""Draw sizes.png from the figures of `make bench ONLY=sizes`: python docs/images/sizes.py"""

import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

FIGURES = Path(__file__).parents[2] / "eval/speed/sizes.json"
COLOURS, MARKERS = ["#3987e5", "#e8763a", "#1baf7a", "#8b8b8b"], "os^d"

figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
stores = json.loads(FIGURES.read_text())["median_ms"]
for (name, times), colour, marker in zip(stores.items(), COLOURS, MARKERS, strict=True):
    width = 2.5 if name == "memr3" else 1.5
    axes.loglog([*map(int, times)], [*times.values()], marker + "-", c=colour, lw=width, label=name)
axes.set(xlabel="Messages in the store", ylabel="One search, median (ms)")
axes.set_title("Invented text and synthetic vectors, without the query's embedding", size=10)
axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
axes.spines[["top", "right"]].set_visible(False)
axes.grid(alpha=0.2)
figure.legend(loc="outside lower center", ncols=len(stores), frameon=False, fontsize=9)
figure.savefig(Path(__file__).with_name("sizes.png"), dpi=130)
