"""Draw the benchmark's speed-ups over the best peer, from the JSON of tools/bench.py."""

import argparse
import json
import math
from pathlib import Path

import matplotlib as mpl
from matplotlib.colors import LinearSegmentedColormap, TwoSlopeNorm
from matplotlib.figure import Figure

AHEAD, BEHIND = "#2a6f97", "#c8553d"
NO_PEER = ("opt-in", "checks", "out-of-core", "import", "dask", "resident", "first-call")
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


def draw_map(figures: dict) -> Figure:
    """Draw a cell for each operation, type and form, coloured by our speed over the best peer."""
    cells = {}
    for row in figures["rows"]:
        if row["target"] == "map":
            operation, form = row["group"].split(", ", 1)
            dtype = row["job"].split(", ")[1]
            cells[f"{operation}, {dtype}", form] = row["speedup"]
    lines, forms = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
    grid = [[math.log2(cells.get((line, form), math.nan)) for form in forms] for line in lines]
    figure = Figure(figsize=(10, 1.9 + 0.24 * len(lines)), layout="constrained")
    axes = figure.subplots()
    colours = LinearSegmentedColormap.from_list("speed", [BEHIND, "white", AHEAD])
    axes.pcolormesh(grid, cmap=colours, norm=TwoSlopeNorm(0, -1, 5), edgecolors="white")
    for (line, form), ratio in cells.items():
        text = f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:.1f}" if ratio >= 1 else f"{ratio:.2f}"
        place = forms.index(form) + 0.5, lines.index(line) + 0.5
        colour = "white" if ratio > 12 else "black"
        axes.text(*place, text, ha="center", va="center", fontsize=8, color=colour)
    labels = [form.replace(", ", ",\n").replace(" to ", "\nto ") for form in forms]
    axes.set_xticks([at + 0.5 for at in range(len(forms))], labels, fontsize=8)
    axes.set_yticks([at + 0.5 for at in range(len(lines))], lines, fontsize=8)
    axes.invert_yaxis()
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(f"Speed over the fastest peer, {figures['machine']['gpu']}", loc="left")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path, help="an .svg or .png file")
    parser.add_argument("--map", action="store_true", help="draw the map, and not the listed rows")
    options = parser.parse_args()
    # The same figures then give the same file, whose labels stay text.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpulinalg"}):
        (draw_map if options.map else draw)(json.loads(options.figures.read_text())).savefig(
            options.picture, metadata={"Date": None, "Creator": None}
        )


if __name__ == "__main__":
    main()
