"""The table of BLAS and LAPACK routines. It is pure data, and each family is declared once.

These readers derive the rest from it:

- `_bindings` makes the ctypes prototypes of the cuBLAS routines.
- `_backends` calls cuBLAS, cuSOLVER or Fortran, and orders, captures and profiles the call.
- `_checked` makes the functions of gl.blas and gl.lapack, with their checks and messages.
- `conformance` makes the cases, with their sentinels and error exits.
"""

from gpulinalg._routines import blas1, blas2, blas3, lapack
from gpulinalg._routines.family import Family, Routine

FAMILIES: list[Family] = [
    value
    for module in (blas1, blas2, blas3, lapack)
    for value in vars(module).values()
    if isinstance(value, Family)
]
ROUTINES: dict[str, Routine] = {
    routine.name: routine for family in FAMILIES for routine in family.routines.values()
}
