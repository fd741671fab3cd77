"""expm: the matrix exponential, by scaling and squaring a Taylor polynomial.

The polynomial is evaluated in powers of A^4 (Paterson and Stockmeyer). It needs only products,
where a Pade approximant needs a solve, which on a GPU takes longer than all of them.

Each squaring doubles the rounding errors, and the norm of A can ask for far too many. So, after
Al-Mohy and Higham (2009), the scaling follows the norms of the first powers that the polynomial
leaves out, and the diagonal of a triangular matrix is set to its exact value after each squaring.

Matrices that fit shared memory take all of that in one launch of expm_small.cu.
"""

from math import factorial, log2

import numpy as np

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import BLAS_TYPES, DType, HostArray, is_single
from gpulinalg._ops.arrays import device_copy, host_copy, matrices, placement, reductions, views
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, expm_small, scaling
from gpulinalg._ops.linalg.products import item, product

_POWERS = 4  # A to A^4 are kept.
_EXPONENTS = np.arange(1, _POWERS + 1)[:, None]
# Up to this norm, degree 20 has a backward error under the rounding of doubles, and degree 12 under
# that of singles. expm_small.cu has the same numbers.
_REACH = 2**0.5
# A power's norm must be this many bits short of overflow, so that its scaling cannot underflow.
_SPARE_BITS = 28


def expm(a: Operand) -> Operand:
    if type(a) is View and (x := expm_small.exponentiate(a)):
        return x
    dtype = shapes.common_type("expm", a.dtype, None)
    shapes.require_matrix("expm", "a", a.shape, square=True)
    source = placement.place(common_backend("expm", a=a), a, dtype)
    if not a.size:
        return matrices.deliver(device_copy.empty(backend_of(source), a.shape, dtype), None, a)
    source = batched.with_one_batch_axis(source)
    return matrices.deliver(expm_small.exponentiate(source) or _by_products(source), None, a)


def _degree(dtype: DType) -> int:
    return 12 if is_single(dtype) else 20


def _by_products(a: View) -> View:
    """Exponentiate a whole batch with batched products, and usually with one wait."""
    backend, n = backend_of(a), a.shape[-1]
    powers = device_copy.empty(backend, (_POWERS, a.size // n**2, n, n), a.dtype)
    first = item(powers, 0)
    in_batch_shape = views.reshaped(first, a.shape)
    device_copy.copy(in_batch_shape, a)
    norms, least_sums, corners = _raise_and_measure(powers)
    early = _early_halvings(first, norms)
    if early is not None:
        norms, least_sums, _ = _raise_and_measure(powers)
    halvings = _choose_halvings(powers, norms, least_sums)
    squarings = halvings if early is None else halvings + early
    if halvings.any():
        factors = np.ldexp(1.0, -_EXPONENTS * halvings).astype(norms.dtype)
        placed = placement.to_device(backend, factors[..., None, None], factors.dtype)
        apply("multiply", powers, placed, out=powers)
    x = _taylor(powers)
    is_finite = np.isfinite(norms[0])
    if not is_finite.all():  # Make all of such a matrix NaN, whatever its pattern.
        scaling.multiply(x, np.where(is_finite, 1, np.nan).astype(norms.dtype)[:, None, None])
    candidates = ((corners == 0) | (n == 1)) & (squarings > 0) & is_finite
    is_triangular = _find_triangles(first, candidates) if candidates.any() else None
    del powers, first, in_batch_shape
    return views.reshaped(_square(x, squarings, a, is_triangular), a.shape)


def _raise_and_measure(powers: View) -> tuple[HostArray, HostArray, HostArray]:
    """Fill in the powers of A, and download three things for each matrix.

    They are the 1-norms of those powers, the least of the column sums whose largest is the last
    norm, and the smaller magnitude of the two corners off the diagonal.
    """
    backend, (_, count, n, _) = backend_of(powers), powers.shape
    first, second, third, fourth = (item(powers, at) for at in range(_POWERS))
    product(first, first, second)
    product(second, first, third)
    product(second, second, fourth)

    sums = device_copy.empty(backend, (_POWERS, count, n), _real(powers))
    found = device_copy.empty(backend, (_POWERS + 3, count), sums.dtype)
    columns, last = powers.transposed(), item(sums, _POWERS - 1)
    backend.reduce("absolute_sum", sums, columns, columns)
    backend.reduce("largest", matrices.block(found, range(_POWERS), range(count)), sums, sums)
    backend.reduce("min", item(found, _POWERS), last, last)
    following, down, across = first.strides
    corners = first.window((2, count), ((n - 1) * (down - across), following), (n - 1) * across)
    apply(
        "absolute",
        corners,
        out=matrices.block(found, range(_POWERS + 1, _POWERS + 3), range(count)),
    )
    host = placement.to_host(found)
    return host[:_POWERS], host[_POWERS], np.minimum(host[-2], host[-1])


def _choose_halvings(powers: View, norms: HostArray, least_sums: HostArray) -> HostArray:
    """Return how often each matrix must be halved, measuring more only if that could save one."""
    degree = _degree(powers.dtype)
    with np.errstate(all="ignore"):  # What `_left_out` finds lies between these.
        floors, ceilings = (sums ** (degree // _POWERS) * norms for sums in (least_sums, norms[-1]))
    most = _halvings(norms, ceilings, degree)
    if not most.any() or (_halvings(norms, floors, degree) == most).all():
        return most
    return _halvings(norms, _left_out(powers), degree)


def _left_out(powers: View) -> HostArray:
    """Download bounds on the 1-norms of the first four powers that the polynomial leaves out."""
    sizes = apply("absolute", powers)
    last = item(sizes, _POWERS - 1)
    row = reductions.over_axes("sum", last, -2, keepdims=True)
    for _ in range(_degree(powers.dtype) // _POWERS - 1):
        row = product(row, last)
    return placement.to_host(reductions.reduce("largest", 2, product(row, sizes)))


def _real(a: View) -> DType:
    return BLAS_TYPES[a.dtype].real


def _early_halvings(a: View, norms: HostArray) -> HostArray | None:
    """Scale down in place the finite matrices whose powers are too large, if there are any."""
    most_bits = int(np.finfo(norms.dtype).maxexp) - _SPARE_BITS
    is_safe = (norms < 2.0**most_bits).all(axis=0)
    if is_safe.all():
        return None
    bits = np.frexp(scaling.largest(a, 1))[1] + (2 * a.shape[-1]).bit_length()
    halvings = np.where(is_safe, 0, np.maximum(bits - most_bits // _POWERS, 0))
    scaling.multiply(a, np.ldexp(1.0, -halvings).astype(norms.dtype)[:, None, None])
    return halvings


def _halvings(norms: HostArray, left_out: HostArray, degree: int) -> HostArray:
    """Return how often each matrix must be halved to come within the polynomial's reach."""
    with np.errstate(all="ignore"):
        growth = (np.log2(left_out) / (degree + _EXPONENTS)).max(axis=0)
        # That may have overflowed. Any higher power is also a product of third and fourth ones.
        growth = np.fmin(growth, (np.log2(norms[2:]) / _EXPONENTS[2:]).max(axis=0))
        wanted = np.ceil(growth - log2(_REACH))
        return np.where((wanted > 0) & (wanted < np.inf), wanted, 0).astype(np.int32)


def _coefficients(backend: Backend, type_character: bytes) -> View:
    """Make 1 / k! for k from 1 to the degree, in rows of four."""
    dtype = np.dtype(type_character.decode())
    terms = np.array([1 / factorial(k + 1) for k in range(_degree(dtype))]).reshape(-1, _POWERS)
    coefficients = device_copy.workspace(backend, terms.shape, dtype)
    host_copy.send(coefficients, terms)
    return coefficients


def _taylor(powers: View) -> View:
    """Return I + B_0 + A^4 (B_1 + A^4 (B_2 + ...)), where each B is a sum of the four powers."""
    backend, dtype = backend_of(powers), powers.dtype
    key = dtype.char.encode()
    coefficients = (
        _coefficients(backend, key) if tracing.watchers() else backend.kept(_coefficients, key)
    )
    count = coefficients.shape[0]
    blocks = device_copy.empty(backend, (count, *powers.shape[1:]), dtype)
    flat_powers, flat_blocks = (
        x.window((x.shape[0], x.size // x.shape[0]), (x.strides[0], dtype.itemsize))
        for x in (powers, blocks)
    )
    product(coefficients, flat_powers, flat_blocks)
    x, last = item(blocks, count - 1), item(powers, _POWERS - 1)
    for at in reversed(range(1, count - 1)):
        x = product(last, x, item(blocks, at), beta=1.0)
    # The result must not keep all the blocks alive.
    x = product(last, x, device_copy.duplicate(item(blocks, 0)), beta=1.0)
    diagonal = x.diagonal()
    apply("add", diagonal, 1.0, out=diagonal)
    return x


def _find_triangles(stack: View, candidates: HostArray) -> View:
    """Return a column that tells for each matrix if it is a candidate, and triangular."""
    backend, (count, n, _) = backend_of(stack), stack.shape
    halves = device_copy.empty(backend, (count, 2, n, n), stack.dtype)
    for at, source in enumerate((stack, stack.transposed())):
        device_copy.copy(item(halves.permuted((1, 0, 2, 3)), at), source)
    backend.keep_triangle(halves, True, False)
    device_copy.fill(halves.diagonal(), 0)
    bounds = placement.to_device(backend, np.where(candidates, 0, -1)[:, None], _real(stack))
    is_empty = apply("less_equal", reductions.reduce("largest", 2, halves), bounds)
    return reductions.over_axes("any", is_empty, -1, keepdims=True)


def _square(x: View, squarings: HostArray, a: View, is_triangular: View | None) -> View:
    """Square each matrix of a stack its own number of times. `a` is the batch as it was given."""
    backend, (count, n, _) = backend_of(x), x.shape
    least, most = int(squarings.min()), int(squarings.max())
    # All finish together, so a matrix takes the last of the steps, and waits through the others.
    if least < most:
        counts = placement.to_device(backend, squarings[:, None, None], np.dtype(np.int32))
    if is_triangular:
        diagonals = views.reshaped(a.diagonal(), (count, n))
        steps = np.ldexp(1.0, -np.arange(most + 1)).astype(_real(x))[:, None, None]
        exact = apply(
            "exp", apply("multiply", diagonals, placement.to_device(backend, steps, steps.dtype))
        )
    spare = device_copy.empty(backend, x.shape, x.dtype) if most else x
    for left in range(most, -1, -1):
        if is_triangular:
            is_due = is_triangular
            if left > least:
                has_begun = apply(
                    "greater_equal", counts.window((count, 1), counts.strides[:2]), left
                )
                is_due = apply("logical_and", is_due, has_begun)
            diagonal = x.diagonal()
            apply("where", is_due, item(exact, left), diagonal, out=diagonal)
        if left:
            product(x, x, spare)
            if left > least:
                apply("where", apply("greater_equal", counts, left), spare, x, out=spare)
            x, spare = spare, x
    return x
