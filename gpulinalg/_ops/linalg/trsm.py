"""trsm and trmm. A triangle on the left is moved to the right, as A X = B is X^T A^T = B^T."""

from collections.abc import Callable
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import COMPLEX64, DType
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, check_out, common_backend, views_overlap
from gpulinalg._ops.linalg import substitution, zero_pivots
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.triangular_blas import Flags, multiply_by_vendor, solve_by_vendor

# cuBLAS's trmm has no batched form and is slow on a tall block, so a small triangle is filled out.
_WIDEST_FILLED, _MANY_ROWS = 64, 16384


class _Call(NamedTuple):
    backend: Backend
    dtype: DType
    shape: Shape
    alpha: complex
    left: bool
    flags: Flags

    @property
    def is_trivial(self) -> bool:
        return self.alpha == 0 or 0 in self.shape


def _checked(
    routine: str, a: Operand, b: Operand, out: Operand | None, alpha: complex, *options: object
) -> _Call:
    lower, side, unit = options
    left = arguments.choice(routine, "side", side, ("left", "right")) == "left"
    flags = Flags(
        arguments.switch(routine, "lower", lower), arguments.switch(routine, "unit_diagonal", unit)
    )
    dtype = shapes.common_type(routine, a.dtype, b.dtype, type(alpha) is complex)
    shape = shapes.solution_shape(routine, a.shape, b.shape, left)
    if out is not None:
        check_out(routine, out, shape, dtype)
    alpha = arguments.rounded(routine, "alpha", alpha, dtype)
    return _Call(common_backend(routine, a=a, b=b, out=out), dtype, shape, alpha, left, flags)


# Takes alpha, A, B, X and the flags, with the triangle on the right.
_Work = Callable[[complex, View, View, View, Flags], None]


def _compute(call: _Call, a: Operand, b: Operand, out: Operand | None, work: _Work) -> View:
    """In `out`, if that can be written where it is."""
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
    given = (
        device_copy.broadcast(placement.place(backend, b, dtype), shape)
        if isinstance(b, View)
        else None
    )
    if isinstance(out, View) and _can_hold(
        on_the_right(out), triangle, given and on_the_right(given)
    ):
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
    work(alpha, triangle, on_the_right(given) if given else x, x, flags)
    return result


def _can_hold(out: View, a: View, b: View | None) -> bool:
    # cuBLAS's Ztrmm is wrong on some GPUs for a single strided row.
    if out.shape[-2] == 1 < out.shape[-1] and out.strides[-1] != out.dtype.itemsize:
        return False
    apart = b is None or b.region == out.region or not views_overlap(out, b)
    return apart and matrices.can_compute_in(out, a)


def _vendor_is_as_fast(x: View) -> bool:
    rows, n = x.shape[-2:]
    if x.size > rows * n:  # It has no batches.
        return False
    # Few rows leave most of the GPU idle in our kernel, and many show that it works in double.
    few = (rows == 1 and n > 512) or (rows <= 64 and n > WIDEST_SOLVE and x.dtype.kind == "c")
    return few or (x.dtype == COMPLEX64 and rows > 32768 and n > 128)


def solve_from_right(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """X A = alpha B, on the terms of `substitution.solve`, but with any view conjugated."""
    if not a.backend.has_matrix_kernels or _vendor_is_as_fast(x):
        solve_by_vendor(alpha, a, b, x, flags)
        return
    if x.conj:
        alpha, a, b, x = alpha.conjugate(), a.conjugated(), b.conjugated(), x.conjugated()
    if b.conj:
        device_copy.copy(x, b)
        b = x
    substitution.solve(alpha, a, b, x, flags)


def solve_from_left(a: View, x: View, flags: Flags) -> None:
    """A X = B in place."""
    rows = x.transposed()
    solve_from_right(1.0, a.transposed(), rows, rows, flags._replace(lower=not flags.lower))


def trsm(
    a: Operand, b: Operand, out: Operand | None, alpha: complex, method: object, *options: object
) -> Operand:
    """The options are lower, side and unit_diagonal."""
    vendor = arguments.is_vendor("trsm", method)
    call = _checked("trsm", a, b, out, alpha, *options)
    call.backend.require_sound_solve(call.dtype, call.shape)
    with zero_pivots.checking_diagonal("trsm", a, call.flags.unit or call.is_trivial, out is None):
        work = _compute(call, a, b, out, solve_by_vendor if vendor else solve_from_right)
    return matrices.deliver(work, out, a, b)


def _multiply(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    rows, n = x.shape[-2:]
    if n > _WIDEST_FILLED or (x.size == rows * n and rows < _MANY_ROWS):
        multiply_by_vendor(alpha, a, b, x, flags)
        return
    filled = device_copy.duplicate(device_copy.without_repeats(a, kept_axes=2), order="C")
    a.backend.keep_triangle(filled, flags.lower, flags.unit)
    dispatch.gemm(b, filled, alpha, 0.0, x, "auto")


def trmm(a: Operand, b: Operand, out: Operand | None, alpha: complex, *options: object) -> Operand:
    """The options are lower, side and unit_diagonal."""
    call = _checked("trmm", a, b, out, alpha, *options)
    return matrices.deliver(_compute(call, a, b, out, _multiply), out, a, b)
