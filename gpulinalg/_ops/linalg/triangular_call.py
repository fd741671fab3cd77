"""What trsm and trmm share: their checks, and where their result is computed.

A triangle on the left is moved to the right, since A X = B is X^T A^T = B^T.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, check_out, common_backend, views_overlap
from gpulinalg._ops.linalg.triangular_blas import Flags


class _CheckedCall(NamedTuple):
    backend: Backend
    dtype: DType
    shape: Shape
    alpha: complex
    left: bool
    flags: Flags

    @property
    def is_trivial(self) -> bool:
        return self.alpha == 0 or 0 in self.shape


def check_options(routine: str, *options: object) -> tuple[bool, Flags]:
    """Check lower, side and unit_diagonal. Return whether the side is left, and the flags."""
    lower, side, unit = options
    left = arguments.choice(routine, "side", side, ("left", "right")) == "left"
    flags = Flags(
        arguments.switch(routine, "lower", lower), arguments.switch(routine, "unit_diagonal", unit)
    )
    return left, flags


def check_call(
    routine: str, a: Operand, b: Operand, out: Operand | None, alpha: complex, *options: object
) -> _CheckedCall:
    """Check the arguments of trsm or trmm. The options are lower, side and unit_diagonal."""
    left, flags = check_options(routine, *options)
    dtype = shapes.common_type(routine, a.dtype, b.dtype, type(alpha) is complex)
    shape = shapes.solution_shape(routine, a.shape, b.shape, left)
    if out is not None:
        check_out(routine, out, shape, dtype)
    alpha = arguments.rounded(routine, "alpha", alpha, dtype)
    return _CheckedCall(
        common_backend(routine, a=a, b=b, out=out), dtype, shape, alpha, left, flags
    )


# Takes alpha, A, B, X and the flags, with the triangle on the right.
_Work = Callable[[complex, View, View, View, Flags], None]


def compute(call: _CheckedCall, a: Operand, b: Operand, out: Operand | None, work: _Work) -> View:
    """Place the operands, run `work`, and return the result on the device.

    The result is `out` itself, if that can be written directly.
    """
    backend, dtype, shape, alpha, left, flags = call
    if call.is_trivial:
        result = out if isinstance(out, View) else device_copy.empty(backend, shape, dtype)
        device_copy.fill(result, 0)
        return result

    def on_the_right(view: View) -> View:
        if len(b.shape) == 1:
            return matrices.with_axis(view, -2)
        return view.transposed() if left else view

    triangle = matrices.addressable(placement.place(backend, a, dtype))
    given = None
    if isinstance(b, View):
        given = device_copy.broadcast(placement.place(backend, b, dtype), shape)
    sides = on_the_right(given) if given else None
    if isinstance(out, View) and _can_compute_in(on_the_right(out), triangle, sides):
        result = out
    else:
        order = "C" if len(a.shape) > 2 else matrices.result_order(b.shape, b.strides)
        result = device_copy.empty(backend, shape, dtype, order)
    if given is None:
        matrices.load(result, b)
    x = on_the_right(result)
    triangle = device_copy.broadcast(triangle, x.shape[:-2] + a.shape[-2:])
    if left:
        triangle, flags = triangle.transposed(), flags._replace(lower=not flags.lower)
    work(alpha, triangle, sides or x, x, flags)
    return result


def _can_compute_in(out: View, a: View, b: View | None) -> bool:
    # cuBLAS's Ztrmm is wrong on some GPUs for a single strided row.
    is_single_row = out.shape[-2] == 1 and out.shape[-1] > 1
    if is_single_row and out.strides[-1] != out.dtype.itemsize:
        return False
    apart = b is None or b.region == out.region or not views_overlap(out, b)
    return apart and matrices.can_compute_in(out, a)
