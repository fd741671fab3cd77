"""matrix_power: integer powers, by repeated squaring."""

from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import lu
from gpulinalg._ops.linalg.products import product
from gpulinalg.errors import SingularMatrixError


def matrix_power(a: Operand, n: object) -> Operand:
    exponent = arguments.integer("matrix_power", "n", n)
    if exponent > 1 and type(a) is View and _takes_fast_path(a):
        return _by_squaring(a, exponent)
    dtype = shapes.common_type("matrix_power", a.dtype, None)
    shapes.require_matrix("matrix_power", "a", a.shape, square=True)
    backend = common_backend("matrix_power", a=a)
    if exponent == 0:
        result = device_copy.empty(backend, a.shape, dtype)
        device_copy.fill_identity(result)
        return matrices.deliver(result, None, a)
    base = placement.place(backend, a, dtype)
    result = _by_squaring(_inverse(base) if exponent < 0 else base, abs(exponent))
    if exponent == 1 and isinstance(a, View):
        result = device_copy.duplicate(result)
    return matrices.deliver(result, None, a)


def _takes_fast_path(a: View) -> bool:
    """Tell if the products can take the view as it is, which saves the host the other checks."""
    is_square = len(a.shape) > 1 and a.shape[-1] == a.shape[-2]
    return is_square and (a.signature or a.find_signature()).is_computable


def _by_squaring(base: View, exponent: int) -> View:
    result = base
    for bit in f"{exponent:b}"[1:]:
        result = product(result, result)
        if bit == "1":
            result = product(result, base)
    return result


def _inverse(a: View) -> View:
    try:
        inverse = lu.inv(a)
    except SingularMatrixError as error:
        message = f"matrix_power:{str(error).removeprefix('inv:')} So it has no negative power."
        raise SingularMatrixError(
            message, index=error.index, batch_index=error.batch_index
        ) from None
    assert isinstance(inverse, View)
    return inverse
