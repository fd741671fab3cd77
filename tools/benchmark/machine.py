"""The card, its measured ceilings, and the memory that a call takes."""

from typing import Any, NamedTuple

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.timing import Call, median_ms
from gpulinalg._bindings import cublas, cusolver

EXTRA_MIB_ALLOWED = 64


class Machine(NamedTuple):
    gpu: str
    versions: dict[str, str]
    copy_gb_per_s: float
    dgemm_tflop_per_s: float

    def copy_fraction(self, nbytes: int, ms: float) -> float:
        return nbytes / ms / 1e6 / self.copy_gb_per_s


def describe() -> Machine:
    versions = {
        library.title: ".".join(map(str, library.version))
        for library in (cublas.LIBRARY, cusolver.LIBRARY)
    }
    n = 8192
    square = gl.asarray(np.random.default_rng(0).standard_normal((n, n)))
    source, target = gl.empty((4, n, n)), gl.empty((4, n, n))
    source[...] = square
    copy_ms = median_ms({"copy": lambda: target.__setitem__(..., source)})["copy"]
    gemm_ms = median_ms({"gemm": lambda: gl.gemm(square, square, method="vendor")}, 3)["gemm"]
    return Machine(
        gl.current_device().description,
        {**versions, **peers.versions()},
        copy_gb_per_s=2 * source.nbytes / copy_ms / 1e6,
        dgemm_tflop_per_s=2 * n**3 / gemm_ms / 1e9,
    )


def restart_peak(pool: Any, name: str) -> None:
    from gpulinalg._backends.cuda.runtime.driver import check, cu

    peak = getattr(cu.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{name}")
    check(cu.cuMemPoolSetAttribute, pool.handle, peak, cu.cuuint64_t(0))


def extra_mib(call: Call) -> float:
    """Return the pool's peak during a call, beyond the arrays that are alive after it."""
    pool = gl.empty(0)._view.backend.pool
    pool.drop_spares()
    gl.synchronize()
    restart_peak(pool, "USED_MEM_HIGH")
    result = call()
    gl.synchronize()
    most = max(pool.figure("USED_MEM_HIGH"), pool.figure("USED_MEM_CURRENT"))
    extra = most - gl.memory_info().used
    del result
    return extra / 2**20
