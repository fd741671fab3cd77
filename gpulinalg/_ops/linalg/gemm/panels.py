"""A product whose result goes to the host, cut into panels so that its three stages overlap.

While one panel is computed, the next is uploaded and the last is downloaded. No sum is cut.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray, native, parts_of
from gpulinalg._base.layout import Order, Shape, divide_up, nearest_order, spans
from gpulinalg._ops.arrays import device_copy, host_copy, placement, resident_copy
from gpulinalg._ops.checks import aliasing
from gpulinalg._ops.checks.operands import AnyOperand, Box, Operand, part
from gpulinalg._ops.linalg.gemm.plan import Layout, natural_order
from gpulinalg._ops.linalg.gemm.tile_plan import aligned

# These bound the result's panels. Smaller or more panels make the product and the copies slower.
MIN_PANEL_BYTES = 32 << 20
_MAX_PANELS = 8
# The gain from overlap is counted in bytes of download. This many flops, or this many uploaded
# bytes, count as one. Uploads count for less because they compete with downloads for the host.
_FLOPS_PER_BYTE, _UPLOADED_PER_BYTE = 1000, 4
_ROWS, _COLUMNS = -2, -1


class Cut(NamedTuple):
    axis: int  # counted from the end
    spans: tuple[range, ...]
    order: Order  # of the result


def plan_cut(
    a: Operand, b: Operand, out: HostArray | None, shape: Shape, dtype: DType
) -> Cut | None:
    """Choose the panels, or return None if the product is better computed whole.

    They are cut along the outermost batch axis, or else along the result's longer side.
    """
    count = min(prod(shape) * dtype.itemsize // MIN_PANEL_BYTES, _MAX_PANELS)
    if count < 2 or len(a.shape) < 2 or len(b.shape) < 2:
        return None
    flops = 2 * prod(shape) * a.shape[-1] * parts_of(dtype) ** 2
    # An upload is hidden only while the page faults of a new result leave the bus idle.
    uploaded = 0
    if out is None:
        uploaded = sum(x.size for x in (a, b) if not isinstance(x, View)) * dtype.itemsize
    if flops // _FLOPS_PER_BYTE + uploaded // _UPLOADED_PER_BYTE < MIN_PANEL_BYTES:
        return None
    if out is None:
        order = natural_order(Layout(a.shape, a.strides), Layout(b.shape, b.strides))
    elif any(aliasing.is_overwritten(operand, out) for operand in (a, b)):
        return None  # An early panel's result would overwrite what a later one reads.
    elif resident_copy.touching(out):
        return None  # `out` is resident, and its device copy is updated from the whole result.
    else:
        order = nearest_order(shape, out.strides)
    m, n = shape[-2:]
    side = _ROWS if m > n or (m == n and order == "C") else _COLUMNS
    axis = next((axis for axis in range(-len(shape), _ROWS) if shape[axis] > 1), side)
    panel_length = aligned(divide_up(shape[axis], count))
    return Cut(axis, tuple(spans(shape[axis], panel_length)), order)


def _cut_up(whole: AnyOperand, cut: Cut) -> list[AnyOperand]:
    box: Box = tuple(map(range, whole.shape))
    at: int = len(box) + cut.axis
    return [part(whole, (*box[:at], span, *box[at + 1 :])) for span in cut.spans]


def _room_for(backend: Backend, panel: HostArray, dtype: DType) -> View:
    return device_copy.empty(backend, panel.shape, dtype, nearest_order(panel.shape, panel.strides))


class _Panel(NamedTuple):
    view: View
    source: HostArray | None = None  # what must still be uploaded to it


def _panels_of(
    backend: Backend, operand: Operand, dtype: DType, cut: Cut, summed: int
) -> list[_Panel]:
    """Return the operand's part for each panel. `summed` is its inner axis, which is never cut."""
    axis = cut.axis
    is_cut = axis != summed and len(operand.shape) >= -axis and operand.shape[axis] > 1
    if isinstance(operand, View) or not all(operand.strides):
        whole, source = placement.place(backend, operand, dtype), None
    elif is_cut:
        sources = _cut_up(operand, cut)
        return [_Panel(_room_for(backend, source, dtype), source) for source in sources]
    else:
        whole, source = _room_for(backend, operand, dtype), operand
    views = _cut_up(whole, cut) if is_cut else [whole] * len(cut.spans)
    return [_Panel(views[0], source), *map(_Panel, views[1:])]


def multiply(
    backend: Backend,
    a: Operand,
    b: Operand,
    out: HostArray,
    cut: Cut,
    reads_out: bool,
    product: Callable[[View, View, View], object],
) -> None:
    """Compute `out` panel by panel. `product(a, b, c)` queues one panel's work."""
    dtype = native(out.dtype)
    targets = _cut_up(out, cut)
    # No later panel needs more memory than the first, so running out leaves `out` as it was.
    lefts = _panels_of(backend, a, dtype, cut, summed=_COLUMNS)
    rights = _panels_of(backend, b, dtype, cut, summed=_ROWS)
    results = [_Panel(_room_for(backend, x, dtype), x if reads_out else None) for x in targets]
    stages = list(zip(lefts, rights, results, strict=True))

    with backend.new_async_copies() as async_copies:
        uploads = [
            [host_copy.start_upload(async_copies, view, x) for view, x in stage if x is not None]
            for stage in stages
        ]
        downloads = []
        for (left, right, result), needed, target in zip(stages, uploads, targets, strict=True):
            for wait in needed:
                wait()
            product(left.view, right.view, result.view)
            downloads.append(host_copy.start_download(async_copies, target, result.view))
        for wait in downloads:
            wait()
