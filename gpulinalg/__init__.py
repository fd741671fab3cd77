"""Dense linear algebra on NVIDIA GPUs. Importing it loads no driver, no library and no SciPy."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from gpulinalg._api.capture import capture
from gpulinalg._api.debug import debug
from gpulinalg._api.factorisations import (
    EighResult,
    QRResult,
    SVDResult,
    cholesky,
    eigh,
    inv,
    qr,
    solve,
    svd,
)
from gpulinalg._api.factors import (
    ChoResult,
    LUResult,
    PivotedCholeskyResult,
    SlogdetResult,
    cho_factor,
    cho_solve,
    det,
    lu_factor,
    lu_solve,
    pivoted_cholesky,
    slogdet,
)
from gpulinalg._api.least_squares import LstsqResult, cond, lstsq, matrix_rank, pinv
from gpulinalg._api.linalg import gemm, gram, norm, trace, trmm, trsm, trtri, vdot
from gpulinalg._api.matrix_functions import (
    EigResult,
    PolarResult,
    eig,
    eigvals,
    expm,
    matrix_power,
    polar,
)
from gpulinalg._api.profile import profile
from gpulinalg._api.resident import resident
from gpulinalg._api.tensors import einsum, tensordot
from gpulinalg._array.array import Array
from gpulinalg._array.creation import asarray, concat, empty, eye, full, ones, zeros
from gpulinalg._base.old_modules import keep_old_names as _keep_old_names
from gpulinalg._runtime import (
    Device,
    Stream,
    current_device,
    current_stream,
    device,
    devices,
    free_unused_memory,
    memory_info,
    set_memory_limit,
    stream,
    synchronize,
)
from gpulinalg._solvers.lobpcg import LobpcgResult, lobpcg
from gpulinalg.errors import (
    ArgumentError,
    ConvergenceError,
    DeviceError,
    DTypeError,
    Error,
    LibraryError,
    LinAlgError,
    NotPositiveDefiniteError,
    OutOfMemoryError,
    SingularMatrixError,
    StaleDataError,
)

if _TYPE_CHECKING:
    from gpulinalg import blas, lapack, raw

__version__ = "0.1.0"

_keep_old_names(
    __name__,
    {
        "_capture": "_api.capture",
        "_diagnostics": "_api",
        "_diagnostics.debugging": "_api.debug",
        "_diagnostics.profiling": "_api.profile",
        "_factorisations": "_api.factorisations",
        "_linalg": "_api.linalg",
        "_resident": "_api.resident",
    },
)


def __getattr__(name: str) -> _Any:
    """Import a subpackage at its first use, which keeps `import gpulinalg` quick."""
    if name in ("blas", "lapack", "raw", "conformance", "distributed"):
        return _import_module(f"gpulinalg.{name}")
    raise AttributeError(f"module 'gpulinalg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


__all__ = [
    "ArgumentError",
    "Array",
    "ChoResult",
    "ConvergenceError",
    "DTypeError",
    "Device",
    "DeviceError",
    "EigResult",
    "EighResult",
    "Error",
    "LUResult",
    "LibraryError",
    "LinAlgError",
    "LobpcgResult",
    "LstsqResult",
    "NotPositiveDefiniteError",
    "OutOfMemoryError",
    "PivotedCholeskyResult",
    "PolarResult",
    "QRResult",
    "SVDResult",
    "SingularMatrixError",
    "SlogdetResult",
    "StaleDataError",
    "Stream",
    "asarray",
    "blas",
    "capture",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "concat",
    "cond",
    "current_device",
    "current_stream",
    "debug",
    "det",
    "device",
    "devices",
    "eig",
    "eigh",
    "eigvals",
    "einsum",
    "empty",
    "expm",
    "eye",
    "free_unused_memory",
    "full",
    "gemm",
    "gram",
    "inv",
    "lapack",
    "lobpcg",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matrix_power",
    "matrix_rank",
    "memory_info",
    "norm",
    "ones",
    "pinv",
    "pivoted_cholesky",
    "polar",
    "profile",
    "qr",
    "raw",
    "resident",
    "set_memory_limit",
    "slogdet",
    "solve",
    "stream",
    "svd",
    "synchronize",
    "tensordot",
    "trace",
    "trmm",
    "trsm",
    "trtri",
    "vdot",
    "zeros",
]
