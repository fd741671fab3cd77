"""The operations that take arrays, with no sizes, leading dimensions or transpose flags."""

from typing import Any

from gpulinalg._array.array import Array, unwrap, unwrap_output, unwrap_scalar, wrap, wrap_result
from gpulinalg._ops import products, triangular
from gpulinalg._ops.products import ONE, ZERO, multiply_as_they_are
from gpulinalg._tracing import active, awaits_name, traced

_DEFAULT_ALPHA, _DEFAULT_BETA = 1, 0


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
        method: "auto" takes the fastest path, and "vendor" the plain cuBLAS routine. "3m" (complex)
            and "emulated" (double precision) need a GPU, and have weaker error bounds.

    Returns:
        `out` if given; else an Array if `a` or `b` is on a device; else a NumPy array.

    Raises:
        ArgumentError, DTypeError: Before anything is written.
    """
    if active and awaits_name():  # As a decorator, this would show in a small product's time.
        return traced("gemm")(gemm)(a, b, alpha=alpha, beta=beta, out=out, method=method)
    alpha = ONE if alpha is _DEFAULT_ALPHA else unwrap_scalar("gemm", "alpha", alpha)
    beta = ZERO if beta is _DEFAULT_BETA else unwrap_scalar("gemm", "beta", beta)
    if type(a) is type(b) is Array and type(method) is str and (out is None or type(out) is Array):
        target = None if out is None else out._view
        if done := multiply_as_they_are(a._view, b._view, alpha, beta, target, method):
            return wrap(done) if out is None else out
    result = products.gemm(
        unwrap("gemm", "a", a),
        unwrap("gemm", "b", b),
        alpha,
        beta,
        None if out is None else unwrap_output("gemm", "out", out),
        method,
    )
    return wrap_result(result, out)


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
        ArgumentError, DTypeError: Like that error, before anything is written.
    """
    source = unwrap("trtri", "a", a)
    target = None if out is None else unwrap_output("trtri", "out", out)
    return wrap_result(triangular.trtri(source, lower, unit_diagonal, target, method), out)
