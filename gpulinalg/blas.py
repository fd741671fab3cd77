"""BLAS routines in reference order: column-major, in place, and checked before launch.

A buffer is a contiguous array of the routine's type, on the host or a device. It has one axis, or
is in Fortran order. `buffer[offset:]` addresses a sub-matrix. Each routine runs the vendor's.
"""

from gpulinalg._checked.functions import namespace as _namespace

__all__, __getattr__, __dir__ = _namespace("BLAS", globals())
