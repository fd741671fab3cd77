"""cuBLAS and cuSOLVER under their C names, with their C arguments.

Only the status is checked. Ordering and lifetime are the caller's job here.
"""

from gpulinalg.raw import cublas, cusolver
from gpulinalg.raw._declare import declare
from gpulinalg.raw._handles import cublas_handle, cusolver_handle

__all__ = ["cublas", "cublas_handle", "cusolver", "cusolver_handle", "declare"]
