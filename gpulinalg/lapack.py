"""LAPACK routines in reference order: column-major, in place, and checked before launch.

Buffers are as in `gpulinalg.blas`. Workspaces are handled, and `info` becomes an exception. Pivots
are int32 buffers that count from 1.
"""

from gpulinalg._checked.functions import namespace as _namespace

__all__, __getattr__, __dir__ = _namespace("LAPACK", globals())
