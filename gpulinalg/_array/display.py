"""An Array shown from a small sample: its corners as text, or with a heat map in a notebook."""

from collections import defaultdict
from html import escape
from math import prod

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Order, divide_up, is_contiguous
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import matrices, placement
from gpulinalg.errors import ArgumentError

_CORNER, _MAX_WHOLE = 3, 8  # rows or columns
_MAX_SAMPLED, _MAP_PIXELS, _SHADES = 32, 160, 8
_POSITIVE, _NEGATIVE, _ZERO = (178, 24, 43), (33, 102, 172), (247, 247, 247)
_NOT_FINITE = "#000000"
# In an array of many short axes every element is in a corner, so their number needs a limit.
_MAX_PRINTED = 100_000


@traced("repr")
def _corner_values(view: View, edge: int) -> HostArray:
    """Download the first and last `edge` positions of each axis, in one transfer."""
    axes = []
    for length, stride in zip(view.shape, view.strides, strict=True):
        is_cut = length > 2 * edge
        axes += [(2, (length - edge) * stride), (edge, stride)] if is_cut else [(length, stride)]
    shape, strides = zip(*(axis for axis in axes if axis[0] > 1), strict=True)
    values = placement.to_host(view.window(shape, strides), "C")
    return values.reshape([min(length, 2 * edge) for length in view.shape])


def summary(view: View, prefix: str) -> str | None:
    """Format the corners of a large array as NumPy does. Return None if they cannot be shown."""
    edge = max(np.get_printoptions()["edgeitems"], 1)
    if prod(min(length, 2 * edge) for length in view.shape) > _MAX_PRINTED:
        return None
    try:
        values = _corner_values(view, edge)
    except ArgumentError:  # Work that gl.capture has only recorded has no values yet.
        return None
    for axis, length in enumerate(view.shape):
        if length > 2 * edge:  # NumPy prints "..." in place of this filler.
            values = np.insert(values, edge, 0, axis)
    return np.array2string(values, separator=", ", prefix=prefix, threshold=0, edgeitems=edge)


def _describe_layout(view: View) -> str:
    orders: tuple[Order, Order] = ("C", "F")
    size = view.dtype.itemsize
    fits = "".join(x for x in orders if is_contiguous(view.shape, view.strides, size, x))
    layout = {"": f"strides {view.strides}", "CF": "contiguous"}.get(fits, f"{fits} order")
    if view.conj:
        layout += ", conjugated"
    if view.readonly:
        layout += ", read-only"
    return layout


def _format_bytes(nbytes: float) -> str:
    for unit in ("B", "kB", "MB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} GB"


def _ends(length: int) -> list[range]:
    if length <= _MAX_WHOLE:
        return [range(length)]
    return [range(_CORNER), range(length - _CORNER, length)]


def _number(value: complex) -> str:
    """Format a cell or an end of the legend. Both round alike, so that no cell falls outside."""
    return str(value) if isinstance(value, int) else format(value, ".4g")


def _corners(matrix: View) -> list[list[HostArray]]:
    """Download the corner blocks, as rows of blocks."""
    row_ends, column_ends = map(_ends, matrix.shape)
    return [
        [placement.to_host(matrices.block(matrix, rows, columns)) for columns in column_ends]
        for rows in row_ends
    ]


def _corner_table(matrix: View, corners: list[list[HostArray]]) -> str:
    def line(label: object, groups: list[list[str]], tag: str = "td") -> str:
        gap = f"<{tag}>⋯</{tag}>"
        cells = gap.join("".join(f"<{tag}>{escape(x)}</{tag}>" for x in texts) for texts in groups)
        return f"<tr><th>{label}</th>{cells}</tr>"

    row_ends, column_ends = map(_ends, matrix.shape)
    bands = []
    for rows, blocks in zip(row_ends, corners, strict=True):
        texts = (
            [[_number(x) for x in block[at].tolist()] for block in blocks]
            for at in range(len(rows))
        )
        bands.append("".join(map(line, rows, texts)))
    head = line("", [list(map(str, columns)) for columns in column_ends], "th")
    gap = line("⋮", [["⋮"] * len(columns) for columns in column_ends])
    style = "text-align:right;font-family:monospace;width:auto;margin:0"
    return f'<table style="{style}"><thead>{head}</thead><tbody>{gap.join(bands)}</tbody></table>'


def _sample(matrix: View) -> HostArray:
    steps = [divide_up(length, _MAX_SAMPLED) for length in matrix.shape]
    shape = tuple(divide_up(length, step) for length, step in zip(matrix.shape, steps, strict=True))
    strides = tuple(stride * step for stride, step in zip(matrix.strides, steps, strict=True))
    return placement.to_host(matrix.window(shape, strides))


def _colour(fraction: float) -> str:
    if not np.isfinite(fraction):
        return _NOT_FINITE
    depth = np.ceil(abs(fraction) * _SHADES - 0.5) / _SHADES
    ends = zip(_ZERO, _POSITIVE if fraction > 0 else _NEGATIVE, strict=True)
    return "#" + "".join(f"{round(pale + depth * (deep - pale)):02x}" for pale, deep in ends)


def _heights(values: HostArray) -> HostArray:
    """Return the numbers that the colours stand for: the values, or complex ones' magnitudes."""
    with np.errstate(all="ignore"):
        return abs(values.astype(complex)) if values.dtype.kind == "c" else values


def _legend(shown: HostArray, dtype: DType) -> list[str]:
    if dtype.kind == "b":
        return ["red: True"]
    finite = shown[np.isfinite(shown)]
    notes = []
    if finite.size:
        kind = "magnitudes " if dtype.kind == "c" else ""
        notes.append(f"{kind}{_number(finite.min().item())} to {_number(finite.max().item())}")
    if finite.size < shown.size:
        notes.append("black: NaN or Inf")
    return notes


def _heat_map(matrix: View, corners: HostArray) -> str:
    """Draw an even sample. The scale covers the `corners` too, which the sample may miss."""
    sample = _sample(matrix)
    shown = _heights(np.concatenate([sample.ravel(), corners.ravel()]))
    values = _heights(sample).astype(float)
    largest = abs(shown[np.isfinite(shown)].astype(float)).max(initial=0) or 1
    paths: dict[str, list[str]] = defaultdict(list)
    for (row, column), value in np.ndenumerate(values):
        paths[_colour(value / largest)].append(f"M{column} {row}h1v1h-1z")
    cells = "".join(f'<path fill="{fill}" d="{"".join(path)}"/>' for fill, path in paths.items())
    rows, columns = values.shape
    cell = min(_MAP_PIXELS // max(rows, columns), 20)
    picture = (
        f'<svg role="img" aria-label="heat map" width="{max(columns * cell, 20)}" '
        f'height="{max(rows * cell, 20)}" viewBox="0 0 {columns} {rows}" '
        'preserveAspectRatio="none" shape-rendering="crispEdges" style="outline:1px solid #999">'
        f"{cells}</svg>"
    )
    notes = [f"{rows} x {columns} sample"] if sample.shape != matrix.shape else []
    notes += _legend(shown, matrix.dtype)
    caption = "<br>".join(map(escape, notes))
    return f'<div>{picture}<div style="font-size:smaller">{caption}</div></div>'


def _body(view: View) -> str:
    # A vector is shown as a row.
    matrix = view.window((1, 1, *view.shape)[-2:], (0, 0, *view.strides)[-2:])
    corners = _corners(matrix)
    if matrix.size == 1:  # A lone value, such as an energy, is read for its digits.
        return f"<code>{escape(str(corners[0][0][0, 0]))}</code>"
    return _corner_table(matrix, corners) + _heat_map(matrix, np.block(corners))


def html(view: View) -> str:
    size = _format_bytes(view.size * view.dtype.itemsize)
    batch = view.shape[:-2]
    facts = [
        f"shape {view.shape}",
        str(view.dtype),
        backend_of(view).name,
        _describe_layout(view),
        size,
    ]
    if batch and view.size:
        facts.append(f"showing {matrices.named('', (0,) * len(batch))}")
    return (
        f"<div><div><b>gl.Array</b> {escape(' · '.join(facts))}</div>"
        '<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:center">'
        f"{_body(view) if view.size else ''}</div></div>"
    )
