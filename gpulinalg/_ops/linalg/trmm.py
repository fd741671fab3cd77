"""trmm: the product of a triangular matrix and a general one.

A small triangle, in a batch or against a tall block, is filled with zeros and goes to gemm. Any
other goes to the vendor's trmm.
"""

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.triangular_blas import Flags, multiply_by_vendor
from gpulinalg._ops.linalg.triangular_call import check_call, compute


def _multiply(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    rows, n = x.shape[-2:]
    is_one_matrix = x.size == rows * n
    if n > tuning.MAX_TRMM_AS_GEMM or (is_one_matrix and rows < tuning.MIN_TALL_ROWS):
        multiply_by_vendor(alpha, a, b, x, flags)
        return
    filled = device_copy.duplicate(device_copy.without_repeats(a, kept_axes=2), order="C")
    backend_of(a).keep_triangle(filled, flags.lower, flags.unit)
    dispatch.gemm(b, filled, alpha, 0.0, x, "auto")


def trmm(a: Operand, b: Operand, out: Operand | None, alpha: complex, *options: object) -> Operand:
    """Return alpha A B or alpha B A. The options are lower, side and unit_diagonal."""
    call = check_call("trmm", a, b, out, alpha, *options)
    return matrices.deliver(compute(call, a, b, out, _multiply), out, a, b)
