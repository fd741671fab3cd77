"""LAPACK routines in reference order: column-major, in place, and checked before launch.

Buffers are as in `gpulinalg.blas`. Workspaces are handled, and `info` becomes an exception.
"""

from gpulinalg._checked.triangles import potrf_routine as _potrf
from gpulinalg._checked.triangles import trtri_routine as _trtri

__all__ = ["cpotrf", "ctrtri", "dpotrf", "dtrtri", "spotrf", "strtri", "zpotrf", "ztrtri"]

spotrf, dpotrf, cpotrf, zpotrf = map(_potrf, "sdcz")
strtri, dtrtri, ctrtri, ztrtri = map(_trtri, "sdcz")
