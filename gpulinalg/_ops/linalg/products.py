"""Products of views on one device, and their operands, for the algorithms built from them."""

from gpulinalg._backends.seam.view import View
from gpulinalg._base.layout import spans
from gpulinalg._ops.arrays import matrices
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO, gemm, try_fast_path


def product(a: View, b: View, out: View | None = None, beta: float = ZERO) -> View:
    """Return A B, as a new array or added to `beta` times `out`."""
    result = try_fast_path(a, b, ONE, beta, out, "auto") or gemm(a, b, ONE, beta, out, "auto")
    assert isinstance(result, View)
    return result


def write_inner_products(x: View, y: View, out: View, terms: int) -> None:
    """Write X^H Y, as a sum of products that each take `terms` rows.

    cuBLAS adds terms one by one. If they are alike, so are the rounding errors, and short sums
    keep their total small.
    """
    for rows in spans(x.shape[-2], terms):
        left, right = (matrices.block(each, rows, range(each.shape[-1])) for each in (x, y))
        gemm(left.adjoint(), right, ONE, ONE if rows.start else ZERO, out, "vendor")


def item(view: View, at: int) -> View:
    """Return `view[at]`, with no check."""
    return view.window(view.shape[1:], view.strides[1:], at * view.strides[0])
