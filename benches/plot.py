"""Usage: plot.py DIR <FIGURES

Draws the figures of `sweep`: one file for each layout, with a row of plots for each rail.
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure

# Each library's label and colour. The colours can be told apart with any kind of colour blindness.
STYLES = {
    "openmpi": ("Open MPI", "#0072b2"),
    "openmpi-ucx": ("Open MPI with UCX", "#56b4e9"),
    "mpich": ("MPICH", "#009e73"),
    "intel": ("Intel MPI", "#999999"),
    "staunch": ("Staunch", "#d55e00"),
}
TICKS = {1: "1 B", 32: "32 B", 1 << 10: "1 KiB", 32 << 10: "32 KiB", 1 << 20: "1 MiB",
         32 << 20: "32 MiB"}

Rows = list[dict[str, Any]]


def distinct(rows: Rows, field: str) -> list[str]:
    return list(dict.fromkeys(row[field] for row in rows))


def draw_series(axes: Any, rows: Rows, kind: str) -> None:
    for name in rows[0]["us"]:
        known = [(row["size"], row["us"][name]) for row in rows if row["size"] and row["us"][name]]
        values = [time if kind == "latency" else size / time / 1000 for size, time in known]
        label, colour = STYLES[name]
        axes.plot([size for size, _ in known], values, label=label, color=colour,
                  linewidth=2 if name == "staunch" else 1)
    axes.set_xscale("log", base=2)
    least, most = axes.get_xlim()
    if len(ticks := {at: name for at, name in TICKS.items() if least <= at <= most}) > 1:
        axes.set_xticks(list(ticks), list(ticks.values()))
    if kind == "latency":
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    else:
        axes.set_ylim(bottom=0)
    axes.set_ylabel("half a round trip (µs)" if kind == "latency" else "GB/s")
    axes.minorticks_off()
    axes.grid(color="#e8e8e8")


def draw_layout(rows: Rows, layout: str) -> Figure:
    rails, kinds = distinct(rows, "rail"), distinct(rows, "kind")
    figure = Figure(figsize=(9, 3 * len(rails) + 0.4), layout="constrained")
    for rail, line in zip(rails, figure.subplots(len(rails), len(kinds), squeeze=False)):
        for kind, axes in zip(kinds, line):
            series = [row for row in rows if (row["rail"], row["kind"]) == (rail, kind)]
            draw_series(axes, series, kind)
            axes.set_title(f"{rail} {kind}, {layout}")
    figure.legend(handles=figure.axes[0].lines, loc="outside lower center", ncols=len(STYLES),
                  frameon=False)
    return figure


def main() -> None:
    folder, rows = Path(sys.argv[1]), json.load(sys.stdin)
    folder.mkdir(parents=True, exist_ok=True)
    # Text stays text, and the same figures give the same file.
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sweep", "font.size": 9,
                     "font.sans-serif": ["DejaVu Sans"]})
    for layout in distinct(rows, "layout"):
        figure = draw_layout([row for row in rows if row["layout"] == layout], layout)
        figure.savefig(folder / f"sweep-{layout}.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
