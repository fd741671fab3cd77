"""eig and eigvals: the general eigenproblem, with results that are always complex.

Small matrices, and batches, take one launch of eig_small.cu. The others take the vendor's geev, one
at a time. cuSOLVER's other iterations can report success on a wrong result, so this one is checked
too, and a matrix that fails is redone by LAPACK on the host.
"""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import COMPLEX64, HostArray
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, eig_small, scaling
from gpulinalg._ops.linalg.eigh import not_converged
from gpulinalg._ops.linalg.products import item, product
from gpulinalg._routines.lapack import COMPLEX_GEEV, REAL_GEEV

# An error may reach this many eps times the matrix's Frobenius norm, times the root of its size.
_LIMIT = 30


def eig(routine: str, a: Operand, vectors: bool) -> list[Operand]:
    """Return [the eigenvalues, the eigenvectors], or the first alone."""
    if type(a) is View and (results := eig_small.diagonalise(a, vectors)):
        return [*results]
    dtype = shapes.common_type(routine, a.dtype, None)
    shapes.require_matrix(routine, "a", a.shape, square=True)
    source = placement.place(common_backend(routine, a=a), a, dtype)
    source = batched.with_one_batch_axis(source)
    results = None if source is a else eig_small.diagonalise(source, vectors)
    results = results or _by_vendor(routine, source, vectors)
    return [matrices.deliver(result, None, a) for result in results]


def _by_vendor(routine: str, a: View, wants_vectors: bool) -> list[View]:
    backend, complex_type = backend_of(a), np.result_type(a.dtype, COMPLEX64)
    results = [device_copy.empty(backend, a.shape[:-1], complex_type)]
    if wants_vectors:
        results.append(matrices.column_major(backend, a.shape, complex_type))
    if not a.size:
        return results
    work = matrices.column_major(backend, a.shape, a.dtype)
    scales = _load(routine, work, a)
    stack, values = matrices.as_stack(work), matrices.as_stack(results[0], 1)
    vectors = matrices.as_stack(results[1]) if wants_vectors else None
    geev = _complex_geev if a.dtype.kind == "c" else _real_geev
    doomed = matrices.column_major(backend, stack.shape, a.dtype)
    device_copy.copy(doomed, stack)
    are_right = geev(routine, doomed, values, vectors)
    del doomed
    if backend.needs_result_checks:
        are_right &= _are_pairs(stack, values, vectors) if vectors else _are_values(stack, values)
    for at in np.flatnonzero(~are_right).tolist():
        if not _on_host(item(stack, at), item(values, at), vectors and item(vectors, at)):
            raise not_converged(routine, matrices.batch_index(at, a.shape[:-2]))
    if scales is not None:
        scaling.multiply(results[0], scales[..., None])
    return results


def _load(routine: str, work: View, a: View) -> HostArray | None:
    """Do as `scaling.load`, with the range of `scale_for_geev`."""
    least, most = scaling.safe_range(a.dtype)
    if len(a.shape) > 2:
        device_copy.copy(work, a)
    elif backend_of(a).load(work, a, None, (least, most / 2)):
        return None
    return scale_for_geev(routine, work)


def scale_for_geev(routine: str, work: View) -> HostArray | None:
    """Do as `scaling.balance`, but keep the moduli of complex elements in the safe range too.

    geev scales a matrix that is past it, and some builds of LAPACK then fail to scale back.
    """
    scales = scaling.balance(routine, work)
    if work.dtype.kind != "c":
        return scales
    sizes = scaling.largest(work, len(work.shape) - 2)
    divisors = np.where(sizes > scaling.safe_range(work.dtype)[1] / 2, 2, 1).astype(sizes.dtype)
    if (divisors == 1).all():
        return scales
    scaling.multiply(work, 1 / divisors[..., None, None])
    return np.asarray(divisors if scales is None else scales * divisors)


def _geev(routine: str, stack: View, parts: list[View], vectors: View | None) -> HostArray:
    """Run geev on each matrix, which is destroyed, and return whether each converged."""
    backend, (count, n, _) = backend_of(stack), stack.shape
    geev = (COMPLEX_GEEV if stack.dtype.kind == "c" else REAL_GEEV)[stack.dtype]
    converged = np.empty(count, bool)
    for at in range(count):
        values = (item(part, at) for part in parts)
        job, right = ("V", (item(vectors, at), n)) if vectors else ("N", (None, 1))
        info = backend.call(geev, "N", job, n, item(stack, at), n, *values, None, 1, *right)
        converged[at] = not matrices.failure_in(routine, info)
    return converged


def _complex_geev(routine: str, stack: View, values: View, vectors: View | None) -> HostArray:
    return _geev(routine, stack, [values], vectors)


def _real_geev(routine: str, stack: View, values: View, vectors: View | None) -> HostArray:
    backend, (count, n, _) = backend_of(stack), stack.shape
    both = device_copy.empty(backend, (count, 2, n), stack.dtype)  # cuSOLVER writes them as one.
    parts = [item(both.permuted((1, 0, 2)), part) for part in (0, 1)]
    packed = vectors and matrices.column_major(backend, stack.shape, stack.dtype)
    converged = _geev(routine, stack, parts, packed)
    for at, part in enumerate(parts):
        device_copy.copy(values.stored_part(at), part)
    if vectors and packed:
        _unpack(vectors, packed, parts[1])
    return converged


def _unpack(vectors: View, packed: View, imaginary_parts: View) -> None:
    """Make complex vectors from geev's real ones.

    A pair of conjugates shares two columns: the real and imaginary parts of the first, whose
    eigenvalue has the positive imaginary part.
    """
    n = packed.shape[-1]
    parts = matrices.with_axis(imaginary_parts, -2)
    real, imaginary = vectors.stored_part(0), vectors.stored_part(1)
    device_copy.copy(real, packed)
    device_copy.fill(imaginary, 0)
    if n == 1:
        return

    def ends(x: View) -> list[View]:
        """Return all the columns but the last, and all but the first."""
        return [matrices.block(x, range(x.shape[-2]), own) for own in (range(n - 1), range(1, n))]

    starts_pair = apply("greater", ends(parts)[0], 0.0)
    (left, right), second_real = ends(packed), ends(real)[1]
    first_imaginary, second_imaginary = ends(imaginary)
    apply("where", starts_pair, left, right, out=second_real)
    apply("where", starts_pair, right, 0.0, out=first_imaginary)
    negated = apply("multiply", right, -1.0)
    apply("where", starts_pair, negated, second_imaginary, out=second_imaginary)


def _limits(a: View) -> tuple[HostArray, HostArray]:
    """Return the relative error that each matrix is allowed, and its norm."""
    norms = placement.to_host(reductions.reduce("norm", 1, a)).astype(float)
    return np.asarray(_LIMIT * float(np.finfo(a.dtype).eps) * a.shape[-1] ** 0.5), norms


def _are_pairs(a: View, values: View, vectors: View) -> HostArray:
    """Tell for each matrix if A V = V diag(w), with columns of length 1.

    The whole product takes a tiny share of the time of geev.
    """
    errors = apply("multiply", vectors, matrices.with_axis(values, -2))
    product(a, vectors, errors, beta=-1.0)
    residuals, lengths = (
        placement.to_host(reductions.reduce("norm", 2, x.transposed())) for x in (errors, vectors)
    )
    limit, norms = _limits(a)
    return np.asarray(((residuals <= limit * norms[:, None]) & (abs(lengths - 1) <= limit)).all(1))


def _are_values(a: View, values: View) -> HostArray:
    """Tell for each matrix if the eigenvalues have the traces of A and of its square."""
    traces = placement.to_host(reductions.reduce("sum", 1, a.diagonal()))
    squares = placement.to_host(reductions.reduce("dot", 1, a, a.transposed()))
    found = placement.to_host(values).astype(complex)
    limit, norms = _limits(a)
    with np.errstate(all="ignore"):
        has_trace = abs(found.sum(1) - traces) <= limit * norms * a.shape[-1] ** 0.5
        return np.asarray(has_trace & (abs((found**2).sum(1) - squares) <= 2 * limit * norms**2))


def _on_host(a: View, values: View, vectors: View | None) -> bool:
    """Run LAPACK on the host, and return whether it converged."""
    matrix = placement.to_host(a)
    try:
        found = np.linalg.eig(matrix) if vectors else [np.linalg.eigvals(matrix)]
    except np.linalg.LinAlgError:
        return False
    for target, result in zip((values, vectors), found, strict=False):
        assert target is not None
        placement.upload(target, result)
    return True
