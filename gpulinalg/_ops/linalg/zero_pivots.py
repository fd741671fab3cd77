"""The check for a zero on a triangle's diagonal, which BLAS does not make."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.arrays.matrices import named
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg import substitution
from gpulinalg.errors import OutOfMemoryError, SingularMatrixError


def singular(routine: str, index: int, batch: tuple[int, ...] = ()) -> SingularMatrixError:
    entry = named("a", (*batch, index, index))
    return SingularMatrixError(
        f"{routine}: the matrix is singular, because its diagonal entry {entry} is zero.",
        index=index,
        batch_index=batch or None,
    )


def refuse_zero_diagonal(routine: str, a: Operand) -> None:
    if isinstance(a, View):
        diagonal = placement.to_host(device_copy.without_repeats(a.diagonal()))
    else:
        diagonal = placement.without_repeats(a.diagonal(0, -2, -1))
    if not diagonal.all():
        *batch, index = np.argwhere(diagonal == 0)[0].tolist()
        raise singular(routine, index, tuple(batch))


def allocate_solution(routine: str, a: View, unit: bool, nbytes: int) -> Memory:
    """Allocate a result. If there is no room, a singular matrix is still reported first."""
    try:
        return backend_of(a.memory).allocate(nbytes)
    except OutOfMemoryError:
        if not unit:
            refuse_zero_diagonal(routine, a)
        raise


@contextmanager
def checking_diagonal(routine: str, a: Operand, unit: bool, can_wait: bool) -> Iterator[None]:
    """Raise for a zero on the diagonal: before the `with` block, or after it if `can_wait`.

    A new result can be dropped, so the GPU need not stand idle while we wait for the search.
    """
    found = substitution.find_zero(a) if isinstance(a, View) and not unit else None
    later = found if can_wait else None
    if not unit and later is None and (found is None or found()):
        refuse_zero_diagonal(routine, a)
    try:
        yield
    finally:
        # Check after an error too, since a singular matrix should be reported first.
        if later and later():
            refuse_zero_diagonal(routine, a)
