"""Draw the benchmark's speed-ups over the best peer, from the JSON of tools/bench.py."""

import argparse
import json
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

AHEAD, BEHIND = "#2a6f97", "#c8553d"
NO_PEER = ("opt-in", "checks", "out-of-core", "import", "dask")
TICKS = (0.5, 1, 2, 4, 8, 16, 32, 64)


def draw(figures: dict) -> Figure:
    rows = [row for row in figures["rows"] if not row["group"] and row["target"] not in NO_PEER]
    rows.reverse()  # Bars are drawn from the bottom up.
    ratios = [row["speedup"] for row in rows]
    figure = Figure(figsize=(9, 1 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
    axes.barh([row["job"] for row in rows], [ratio - 1 for ratio in ratios], left=1, color=colours)
    for at, (row, ratio) in enumerate(zip(rows, ratios, strict=True)):
        label = f"  {ratio:.2f}x {row['best_peer']}"
        axes.text(max(ratio, 1), at, label, verticalalignment="center", fontsize=9)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.set(xlim=(min(*ratios, 1) / 1.2, max(ratios) * 3), ylim=(-0.7, len(rows) - 0.3))
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.set_title(f"Speed over the fastest peer, {figures['machine']['gpu']}", loc="left")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path, help="an .svg or .png file")
    options = parser.parse_args()
    # The same figures then give the same file, whose labels stay text.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpulinalg"}):
        draw(json.loads(options.figures.read_text())).savefig(
            options.picture, metadata={"Date": None, "Creator": None}
        )


if __name__ == "__main__":
    main()
