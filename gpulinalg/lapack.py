"""LAPACK routines in reference order: column-major, in place, and checked before launch.

Buffers are as in `gpulinalg.blas`. Workspaces are handled, and `info` becomes an exception.
"""

from gpulinalg._reference.routines import trtri_routine as _trtri

__all__ = ["ctrtri", "dtrtri", "strtri", "ztrtri"]

strtri, dtrtri, ctrtri, ztrtri = map(_trtri, "sdcz")
