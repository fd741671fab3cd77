"""Each job at the seam, as gl.profile and gl.debug describe it."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.descriptors import Factor, Gemm, Herk, Solve, Triangle, TriangularCall
from gpulinalg._backends.seam.protocol import Graph
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Described = tuple[dict[str, Any], int]  # the arguments, and the bytes moved or written


def _elements(target: View, *_: object) -> _Described:
    nbytes = target.size * target.dtype.itemsize
    return {"shape": target.shape, "dtype": target.dtype.name, "nbytes": nbytes}, nbytes


def _download(target: object, source: View) -> _Described:
    return _elements(source)


def _gemm(call: Gemm, alpha: complex, a: View, b: View, beta: complex, *_: object) -> _Described:
    # fmt: off
    arguments = {
        "transa": call.op_a, "transb": call.op_b, "m": call.m, "n": call.n, "k": call.k,
        "alpha": alpha, "lda": call.lda, "ldb": call.ldb, "beta": beta, "ldc": call.ldc,
    }
    # fmt: on
    if call.batch > 1:
        strides = {"stride_a": call.stride_a, "stride_b": call.stride_b, "stride_c": call.stride_c}
        arguments.update(strides, batch_count=call.batch)
    return {**arguments, "dtype": call.dtype.name}, 0


def _trtri(triangle: Triangle, a: View) -> _Described:
    flags = {"uplo": "L" if triangle.lower else "U", "diag": "U" if triangle.unit else "N"}
    return {**flags, "n": triangle.n, "lda": triangle.ld, "dtype": a.dtype.name}, 0


def _potrf(triangle: Triangle, a: View) -> _Described:
    return {name: value for name, value in _trtri(triangle, a)[0].items() if name != "diag"}, 0


def _sided(call: TriangularCall, alpha: complex, a: View, b: View) -> _Described:
    arguments = {**_trtri(call.a, a)[0], **call._asdict(), "transa": call.op, "alpha": alpha}
    order = ("side", "uplo", "transa", "diag", "m", "n", "alpha", "lda", "ldb", "dtype")
    return {name: arguments[name] for name in order}, 0


def _herk(call: Herk, alpha: float, a: View, beta: float, c: View) -> _Described:
    flags = {"uplo": "L" if call.c.lower else "U", "trans": "C" if call.adjoint else "N"}
    sizes = {"n": call.c.n, "k": call.k, "alpha": alpha, "lda": call.lda}
    return {**flags, **sizes, "beta": beta, "ldc": call.c.ld, "dtype": a.dtype.name}, 0


def _sizes(m: int, n: int, count: int) -> dict[str, int]:
    return {"m": m, "n": n, **({"batch_count": count} if count > 1 else {})}


def _packed(a: View, *_: object) -> _Described:
    *count, m, n = a.shape
    return {**_sizes(m, n, *(count or [1])), "dtype": a.dtype.name}, 0


def _getrs(a: View, pivots: View, b: View) -> _Described:
    return _packed(b)


def _sparse(target: View, starts: View, indices: View, *_: object) -> _Described:
    return {"entries": indices.size, **_packed(target)[0]}, 0


def _combine(operator: str, target: View, *_: object) -> _Described:
    arguments, nbytes = _elements(target)
    return {"operator": operator, **arguments}, nbytes


def _reduce(kind: str, target: View, a: View, b: View) -> _Described:
    arguments, nbytes = _elements(a)
    return {"kind": kind, **arguments}, nbytes


def _factor(job: Factor, *_: object) -> _Described:
    return {**_sizes(job.rows, job.n, job.batch), "dtype": job.dtype.name}, 0


def _solve(job: Solve, *_: object) -> _Described:
    flags = {"uplo": "L" if job.lower else "U", "diag": "U" if job.unit else "N"}
    sizes = _sizes(job.rows, job.n, job.batch)
    strides = {"a_strides": job.a_strides[1:], "x_strides": job.x_strides[1:]}
    return {**flags, **sizes, **strides, "dtype": job.dtype.name}, 0


def _diagonals(job: Solve, a: View) -> _Described:
    return _elements(a.window((job.batch, job.n), (0, 0)))


def _replay(graph: Graph) -> _Described:
    return {"jobs": len(graph.jobs)}, 0


_DESCRIBERS: dict[str, Callable[..., _Described]] = {
    **dict.fromkeys(("upload", "copy", "fill", "scale", "keep_triangle"), _elements),
    "download": _download,
    "gemm": _gemm,
    "solve": _solve,
    "find_zero": _diagonals,
    **dict.fromkeys(("mirror", "gather", "scatter", "load", "row_order"), _elements),
    **dict.fromkeys(("trsm", "trmm"), _sided),
    **dict.fromkeys(("getrf", "geqrf", "orgqr"), _packed),
    **dict.fromkeys(("eigh_kernel", "syevd", "gesvd", "gesvdp"), _packed),
    "combine": _combine,
    "reduce": _reduce,
    "sparse_product": _sparse,
    "herk": _herk,
    "factor": _factor,
    "potrf": _potrf,
    "getrs": _getrs,
    "trtri": _trtri,
    "replay": _replay,
}


def step(job: _Method) -> _Method:
    """Marks a backend's method that does work. Its arguments are passed by position."""
    describe = _DESCRIBERS[job.__name__]
    names = list(inspect.signature(job).parameters)[1:]

    @wraps(job)
    def watched(backend: Any, *arguments: Any) -> Any:
        if not tracing.watchers():
            return job(backend, *arguments)
        if recorder := recording.current():
            return recorder.record(job.__name__, dict(zip(names, arguments, strict=True)))
        described = tracing.Step(job.__name__, backend.name, *describe(*arguments))
        with tracing.running(described, backend.thread.queue.stopwatch):
            return job(backend, *arguments)

    return cast(_Method, tracing.Hook(job, watched))
