"""Draw the benchmark's speed-ups over the best peer, from the JSON of tools/bench.py."""

import argparse
import json
import math
import sys
from collections import Counter
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, TwoSlopeNorm
from matplotlib.figure import Figure

AHEAD, BEHIND = "#2a6f97", "#c8553d"
NO_PEER = ("opt-in", "checks", "out-of-core", "import", "dask", "resident", "first-call")
TICKS = (0.5, 1, 2, 4, 16, 64, 256)
LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
Cells = dict[tuple[str, str], tuple[float, str]]  # a speed-up and a letter, by line and form


def draw(figures: dict) -> Figure:
    rows = [row for row in figures["rows"] if not row["group"] and row["target"] not in NO_PEER]
    rows.reverse()  # Bars are drawn from the bottom up.
    ratios = [row["speedup"] for row in rows]
    figure = Figure(figsize=(9, 1 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
    # Bars are placed by number, since matplotlib would merge jobs that share a name.
    axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.set_yticks(range(len(rows)), [row["job"] for row in rows])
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


def _form_order(form: str) -> tuple[bool, int, str]:
    """Put batches first, and within each kind the square sizes before the other shapes."""
    kind, sizes = form.split(", ")
    return kind != "batch", int(sizes.split()[0]) if sizes[0].isdigit() else sys.maxsize, sizes


def _draw_cells(axes: Axes, cells: Cells, forms: list[str]) -> None:
    lines = list(dict.fromkeys(line for line, _ in cells))
    grid = [[math.nan] * len(forms) for _ in lines]
    for (line, form), (ratio, letter) in cells.items():
        row, column = lines.index(line), forms.index(form)
        grid[row][column] = math.log2(ratio)
        text = f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:.1f}" if ratio >= 1 else f"{ratio:.2f}"
        style = {"ha": "center", "va": "center", "color": "white" if ratio > 12 else "black"}
        axes.text(column + 0.5, row + 0.5, f"{text} {letter}".strip(), fontsize=8, **style)
    colours = LinearSegmentedColormap.from_list("speed", [BEHIND, "white", AHEAD])
    # The lines lead the eye from an operation to its few cells.
    axes.hlines([at + 0.5 for at in range(len(lines))], 0, len(forms), "#ddd", lw=0.6, zorder=0)
    axes.pcolormesh(grid, cmap=colours, norm=TwoSlopeNorm(0, -1, 5), edgecolors="white", lw=0)
    labels = [form.replace(", ", ",\n").replace(" to ", "\nto ") for form in forms]
    axes.set_xticks([at + 0.5 for at in range(len(forms))], labels, fontsize=8)
    axes.set_yticks([at + 0.5 for at in range(len(lines))], lines, fontsize=8)
    axes.set(xlim=(0, len(forms)), ylim=(len(lines), 0))
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw_map(figures: dict) -> Figure:
    """Draw a cell for each operation, type and form, coloured by our speed over the best peer.

    An operation that has each form in only one type gets one line, in a second panel.
    """
    rows = [
        (*row["group"].split(", ", 1), row["job"].split(", ")[1], row["speedup"])
        for row in figures["rows"]
        if row["target"] == "map"
    ]
    types = Counter((operation, form) for operation, form, _, _ in rows)
    in_every_type = {operation for (operation, _), count in types.items() if count > 1}
    full: Cells = {}
    sparse: Cells = {}
    for operation, form, dtype, ratio in rows:
        if operation in in_every_type:
            full[f"{operation}, {dtype}", form] = ratio, ""
        else:
            sparse[operation, form] = ratio, LETTERS[dtype]
    panels = [cells for cells in (full, sparse) if cells]
    heights = [len({line for line, _ in cells}) for cells in panels]
    figure = Figure(
        figsize=(10, 0.5 + 0.9 * len(panels) + 0.21 * sum(heights)), layout="constrained"
    )
    figure.suptitle(f"Speed over the fastest peer, {figures['machine']['gpu']}")
    every_axes = figure.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
    for axes, cells in zip(every_axes, panels, strict=True):
        _draw_cells(axes, cells, sorted({form for _, form in cells}, key=_form_order))
        if cells is sparse:
            legend = ", ".join(f"{letter} is {dtype}" for dtype, letter in LETTERS.items())
            axes.set_title(f"One type in each cell: {legend}", loc="left", fontsize=9)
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
