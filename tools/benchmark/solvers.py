"""The peers' factorisations, solves and glue, each in its best form."""

import ctypes
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import gpulinalg as gl
from benchmark import peers
from benchmark.timing import Call
from gpulinalg._bindings import cusolver

_LOWER = gl.raw.cusolver.CUBLAS_FILL_MODE_LOWER
# JAX would first average the two triangles, and PyTorch would wait to check for a failure.
_BEST_FORMS: dict[tuple[str, str], Callable[[Any], Callable[..., Any]]] = {
    ("JAX", "cholesky"): lambda xp: partial(xp.linalg.cholesky, symmetrize_input=False),
    ("JAX", "eigh"): lambda xp: partial(xp.linalg.eigh, symmetrize_input=False),
    ("PyTorch", "cholesky"): lambda xp: lambda a: xp.linalg.cholesky_ex(a)[0],
    ("PyTorch", "solve"): lambda xp: lambda a, b: xp.linalg.solve_ex(a, b)[0],
    ("PyTorch", "inv"): lambda xp: lambda a: xp.linalg.inv_ex(a)[0],
}


def each(make: Callable[[str, Any], Callable[..., Any]], *arrays: gl.Array) -> dict[str, Call]:
    """Return each peer's call. `make` builds it from the peer's title and NumPy-like module."""
    calls: dict[str, Call] = {}
    for title, library in peers.installed().items():
        module = library.numpy if title == "JAX" else library
        function = library.jit(make(title, module)) if title == "JAX" else make(title, module)
        calls[title] = partial(function, *map(module.from_dlpack, arrays))
    return calls


def best_form(name: str, title: str, module: Any) -> Callable[..., Any]:
    best = _BEST_FORMS.get((title, name))
    return best(module) if best else getattr(module.linalg, name)


def linalg(name: str, *arrays: gl.Array) -> dict[str, Call]:
    return each(partial(best_form, name), *arrays)


def solves_from_the_right(upper: gl.Array, b: gl.Array) -> dict[str, Call]:
    def make(title: str, module: Any) -> Callable[..., Any]:
        if title == "PyTorch":
            return partial(module.linalg.solve_triangular, upper=True, left=False)
        if title == "JAX":
            return importlib.import_module("jax.lax").linalg.triangular_solve
        solve = importlib.import_module("cupyx.scipy.linalg").solve_triangular
        return lambda a, b: solve(a.T, b.T, lower=True).T

    in_place = b.copy()  # Each call goes on from the last, which spares cuBLAS a copy.
    options = {"lower": False, "side": "right", "out": in_place, "method": "vendor"}
    return {"cuBLAS": partial(gl.trsm, upper, in_place, **options), **each(make, upper, b)}


def vendors(name: str, a: gl.Array, b: gl.Array | None = None) -> Call:
    """Return a call of cuSOLVER's fastest routine, on a copy of a real symmetric matrix."""
    n, kind = len(a), cusolver.DATA_TYPES[a.dtype]
    work, u, v = (gl.empty((n, n), order="F") for _ in range(3))
    values, pivots, info = gl.empty(n), gl.empty(n, "int64"), gl.zeros((), "int32")
    matrix, spectrum = (kind, work.ptr, n), (kind, values.ptr)
    copied = [(work, a.T)]
    if name == "cholesky":
        steps, result = [peers.prepared(cusolver.potrf, None, _LOWER, n, *matrix, kind)], work
    elif name == "eigh":
        steps = [peers.prepared(cusolver.syevd, None, 1, _LOWER, n, *matrix, *spectrum, kind)]
        result = values, work
    elif name == "svd":
        factors = *matrix, *spectrum, kind, u.ptr, n, kind, v.ptr, n, kind
        perturbation = (ctypes.byref(ctypes.c_double()),)
        steps = [peers.prepared(cusolver.gesvdp, None, 1, 0, n, n, *factors, results=perturbation)]
        result = u, values, v.T
    else:
        result = b.copy("F")
        copied.append((result, b.copy("F")))
        square, sizes = (None, n, n, *matrix), (gl.raw.cusolver_handle(), None, 0, n, b.shape[1])
        steps = [
            peers.prepared(cusolver.getrf, *square, pivots.ptr, kind, asked=(*square, kind)),
            lambda: cusolver.getrs(*sizes, *matrix, pivots.ptr, kind, result.ptr, n, info.ptr),
        ]

    def run() -> Any:
        for target, source in copied:
            target._view.backend.copy(target._view, source._view)
        for step in steps:
            step()
        return result

    return run
