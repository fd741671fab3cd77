"""LAPACK's info as an exception."""

from gpulinalg._ops.arrays import matrices
from gpulinalg._routines.family import Routine
from gpulinalg.errors import ConvergenceError, SingularMatrixError


def raise_for(routine: Routine, info: int) -> None:
    """Raise unless info is 0. A Cholesky factorisation has raised before its info comes here."""
    if not matrices.failure_in(routine.name, info):
        return
    if routine.family.failure == "no convergence":
        raise ConvergenceError(f"{routine.name}: the iteration did not converge on a.")
    raise SingularMatrixError(
        f"{routine.name}: a is singular. The pivot of column {info - 1}, counted from 0, is zero "
        f"(LAPACK's info is {info}).",
        index=info - 1,
    )
