"""Products of views on one device, and their operands, for the algorithms built from them."""

from gpulinalg._backends.seam.view import View
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO, gemm, try_fast_path


def product(a: View, b: View, out: View | None = None, beta: float = ZERO) -> View:
    """Return A B, as a new array or added to `beta` times `out`."""
    result = try_fast_path(a, b, ONE, beta, out, "auto") or gemm(a, b, ONE, beta, out, "auto")
    assert isinstance(result, View)
    return result


def item(view: View, at: int) -> View:
    """Return `view[at]`, with no check."""
    return view.window(view.shape[1:], view.strides[1:], at * view.strides[0])
