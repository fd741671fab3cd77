"""Products, triangles and sums on arrays, with no sizes, leading dimensions or transpose flags."""

from typing import Any, NotRequired, TypedDict, Unpack, overload

from gpulinalg._api.kinds import Array, HostArray, OnDevice, Out
from gpulinalg._array.array import unwrap, unwrap_out, unwrap_scalar, wrap, wrap_result
from gpulinalg._base import tracebacks
from gpulinalg._base.tracing import active, traced, would_start_trace
from gpulinalg._ops.arrays import reductions
from gpulinalg._ops.linalg import gram as _gram
from gpulinalg._ops.linalg import norms
from gpulinalg._ops.linalg import trmm as _trmm
from gpulinalg._ops.linalg import trsm as _trsm
from gpulinalg._ops.linalg import trtri as _trtri
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO, try_fast_path

_DEFAULT_ALPHA, _DEFAULT_BETA = 1, 0
_Axes = int | tuple[int, ...] | None


class _ProductOptions(TypedDict, total=False):
    alpha: Any
    beta: Any
    method: str


class _TrmmOptions(TypedDict):
    lower: bool
    side: NotRequired[str]
    alpha: NotRequired[Any]
    unit_diagonal: NotRequired[bool]


class _TrsmOptions(_TrmmOptions, total=False):
    method: str


class _TrtriOptions(TypedDict):
    lower: bool
    unit_diagonal: NotRequired[bool]
    method: NotRequired[str]


@overload
def gemm(a: OnDevice, b: Any, *, out: None = ..., **options: Unpack[_ProductOptions]) -> Array: ...
@overload
def gemm(a: Any, b: OnDevice, *, out: None = ..., **options: Unpack[_ProductOptions]) -> Array: ...
@overload
def gemm(a: Any, b: Any, *, out: None = ..., **options: Unpack[_ProductOptions]) -> HostArray: ...
@overload
def gemm(a: Any, b: Any, *, out: Out, **options: Unpack[_ProductOptions]) -> Out: ...
def gemm(
    a: Any, b: Any, *, alpha: Any = 1, beta: Any = 0, out: Any = None, method: str = "auto"
) -> Any:
    """Return `alpha * a @ b + beta * out`, with the shapes of `numpy.matmul`.

    Pass `a.T` or `a.H` for a transposed operand: it is a view, and is not copied.

    Args:
        a, b: Host or device arrays of any strides. They are not read if `alpha` is 0.
        alpha, beta: Numbers. A complex one makes the result complex.
        out: Where the result goes, on the host or the device. It may overlap `a` or `b`, is not
            read if `beta` is 0, and must have the result's shape and type.
        method: "auto" takes the fastest path, and "vendor" cuBLAS's usual routine. "3m" (complex)
            and "emulated" (double precision) need a GPU, and have weaker error bounds.

    Returns:
        `out` if given; else an Array if `a` or `b` is on a device; else a NumPy array.

    Raises:
        ArgumentError, DTypeError: Before anything is written.
    """
    # `traced` is not used as a decorator here, because its cost would show in a small product.
    try:
        if active and would_start_trace():
            return traced("gemm")(gemm)(a, b, alpha=alpha, beta=beta, out=out, method=method)
        alpha = ONE if alpha is _DEFAULT_ALPHA else unwrap_scalar("gemm", "alpha", alpha)
        beta = ZERO if beta is _DEFAULT_BETA else unwrap_scalar("gemm", "beta", beta)
        has_usual_options = type(method) is str and (out is None or type(out) is Array)
        if type(a) is type(b) is Array and has_usual_options:
            target = None if out is None else out._view
            if done := try_fast_path(a._view, b._view, alpha, beta, target, method):
                return wrap(done) if out is None else out
        # The operands get no names, so that a traceback cannot keep them alive.
        result = dispatch.gemm(
            unwrap("gemm", "a", a),
            unwrap("gemm", "b", b),
            alpha,
            beta,
            unwrap_out("gemm", out),
            method,
        )
    except tracebacks.CAUGHT as error:
        a = b = out = target = None  # The traceback keeps this frame.
        tracebacks.shorten("gemm", error)
        raise
    return wrap_result(result, out)


@overload
def trtri(a: OnDevice, *, out: None = ..., **options: Unpack[_TrtriOptions]) -> Array: ...
@overload
def trtri(a: Any, *, out: None = ..., **options: Unpack[_TrtriOptions]) -> HostArray: ...
@overload
def trtri(a: Any, *, out: Out, **options: Unpack[_TrtriOptions]) -> Out: ...
@traced("trtri")
def trtri(
    a: Any, *, lower: bool, unit_diagonal: bool = False, out: Any = None, method: str = "auto"
) -> Any:
    """Return the inverse of a triangular matrix, or of each in a batch of shape (..., n, n).

    Args:
        a: A host or device array of any strides.
        lower: Which triangle of `a`, as indexed, holds the matrix. The other is ignored, and is
            zero in the result.
        unit_diagonal: Take the diagonal to be ones, whatever it holds.
        out: Where the result goes, on the host or the device. It may be `a` itself.
        method: "auto" is as accurate as LAPACK. "vendor" is cusolverDnXtrtri, which loses digits
            on ill-conditioned matrices.

    Returns:
        `out` if given; else an Array if `a` is on a device; else a NumPy array.

    Raises:
        SingularMatrixError: A diagonal entry is zero. `.index` says which.
        ArgumentError, DTypeError: Like SingularMatrixError, before anything is written.
    """
    source, target = unwrap("trtri", "a", a), unwrap_out("trtri", out)
    return wrap_result(_trtri.trtri(source, lower, unit_diagonal, target, method), out)


@overload
def trsm(a: OnDevice, b: Any, *, out: None = ..., **options: Unpack[_TrsmOptions]) -> Array: ...
@overload
def trsm(a: Any, b: OnDevice, *, out: None = ..., **options: Unpack[_TrsmOptions]) -> Array: ...
@overload
def trsm(a: Any, b: Any, *, out: None = ..., **options: Unpack[_TrsmOptions]) -> HostArray: ...
@overload
def trsm(a: Any, b: Any, *, out: Out, **options: Unpack[_TrsmOptions]) -> Out: ...
@traced("trsm")
def trsm(
    a: Any,
    b: Any,
    *,
    lower: bool,
    side: str = "left",
    alpha: Any = 1,
    unit_diagonal: bool = False,
    out: Any = None,
    method: str = "auto",
) -> Any:
    """Return x with `a @ x = alpha * b`, or `x @ a = alpha * b` if `side` is "right".

    `a` is triangular, with `lower` and `unit_diagonal` as in `trtri`. Pass `a.T` or `a.H`, and the
    other `lower`, for a transposed solve. `b` is a vector if it has one axis, and batches
    broadcast. `out` may be `b`.

    Raises:
        SingularMatrixError: A diagonal entry is zero. Nothing has been written.
    """
    operands = unwrap("trsm", "a", a), unwrap("trsm", "b", b), unwrap_out("trsm", out)
    alpha = unwrap_scalar("trsm", "alpha", alpha)
    return wrap_result(_trsm.trsm(*operands, alpha, method, lower, side, unit_diagonal), out)


@overload
def trmm(a: OnDevice, b: Any, *, out: None = ..., **options: Unpack[_TrmmOptions]) -> Array: ...
@overload
def trmm(a: Any, b: OnDevice, *, out: None = ..., **options: Unpack[_TrmmOptions]) -> Array: ...
@overload
def trmm(a: Any, b: Any, *, out: None = ..., **options: Unpack[_TrmmOptions]) -> HostArray: ...
@overload
def trmm(a: Any, b: Any, *, out: Out, **options: Unpack[_TrmmOptions]) -> Out: ...
@traced("trmm")
def trmm(
    a: Any,
    b: Any,
    *,
    lower: bool,
    side: str = "left",
    alpha: Any = 1,
    unit_diagonal: bool = False,
    out: Any = None,
) -> Any:
    """Return `alpha * a @ b`, or `alpha * b @ a` if `side` is "right", for a triangular `a`.

    The arguments are those of `trsm`.
    """
    operands = unwrap("trmm", "a", a), unwrap("trmm", "b", b), unwrap_out("trmm", out)
    alpha = unwrap_scalar("trmm", "alpha", alpha)
    return wrap_result(_trmm.trmm(*operands, alpha, lower, side, unit_diagonal), out)


@overload
def gram(a: OnDevice, *, out: None = ..., **options: Unpack[_ProductOptions]) -> Array: ...
@overload
def gram(a: Any, *, out: None = ..., **options: Unpack[_ProductOptions]) -> HostArray: ...
@overload
def gram(a: Any, *, out: Out, **options: Unpack[_ProductOptions]) -> Out: ...
@traced("gram")
def gram(a: Any, *, alpha: Any = 1, beta: Any = 0, out: Any = None, method: str = "auto") -> Any:
    """Return `alpha * a.H @ a + beta * out`, which is exactly Hermitian.

    `alpha` and `beta` are real. Only the lower triangle of `out` is read, and both are written.
    "vendor" is cuBLAS's syrk or herk.
    """
    scalars = unwrap_scalar("gram", "alpha", alpha), unwrap_scalar("gram", "beta", beta)
    result = _gram.gram(unwrap("gram", "a", a), *scalars, unwrap_out("gram", out), method)
    return wrap_result(result, out)


@overload
def norm(
    a: OnDevice, *, axis: _Axes = ..., ord: float | str | None = ..., keepdims: bool = ...
) -> Array: ...
@overload
def norm(
    a: Any, *, axis: _Axes = ..., ord: float | str | None = ..., keepdims: bool = ...
) -> HostArray: ...
@traced("norm")
def norm(
    a: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    ord: float | str | None = None,
    keepdims: bool = False,
) -> Any:
    """Return the root of the sum of squared magnitudes over `axis`, or the norm of order `ord`.

    It overflows or underflows only if the result itself does.

    Args:
        axis: The axes to reduce, or None for all. With `ord`, one axis holds vectors, and two
            hold the rows and columns of matrices.
        ord: As in `numpy.linalg.norm`. For vectors it is any real number, or +-inf. For matrices
            it is "fro", "nuc", +-1, +-2 or +-inf.
        keepdims: Keep the reduced axes, with length 1.

    Raises:
        ConvergenceError: The order needs singular values, and a matrix holds NaN or Inf.
    """
    return wrap_result(norms.norm(unwrap("norm", "a", a), axis, ord, keepdims))


@overload
def vdot(a: OnDevice, b: Any) -> Array: ...
@overload
def vdot(a: Any, b: OnDevice) -> Array: ...
@overload
def vdot(a: Any, b: Any) -> HostArray: ...
@traced("vdot")
def vdot(a: Any, b: Any) -> Any:
    """Return the sum of `conj(a) * b` over all elements, taken in C order, as a 0-d array."""
    return wrap_result(reductions.vdot(unwrap("vdot", "a", a), unwrap("vdot", "b", b)))


@overload
def trace(a: OnDevice) -> Array: ...
@overload
def trace(a: Any) -> HostArray: ...
@traced("trace")
def trace(a: Any) -> Any:
    """Return the sum of the diagonal of the last two axes, as `numpy.linalg.trace` does."""
    return wrap_result(reductions.trace(unwrap("trace", "a", a)))
