"""Kernels for small products, triangles and Cholesky factors pass their proofs under g++."""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("cuda.bindings")

import emulator
from wheels import require

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels import catalogue, proofs
from gpulinalg._backends.cuda.kernels.cholesky.launch import CholeskyKernels
from gpulinalg._backends.cuda.kernels.gemm import small
from gpulinalg._backends.cuda.kernels.gemm.small_plan import plan_small
from gpulinalg._backends.cuda.kernels.triangular import launch as triangular_launch

FILES = (
    "small_product.cu", "tiled_product.cu", "tiny_product.cu", "cholesky_block.cu", "few_sides.cu",
)  # fmt: skip


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("file", FILES)
def test_the_proof_passes(monkeypatch, file, dtype):
    require(emulator._find_compiler, "g++ to emulate kernels")
    with gl.device("cpu"):
        backend = gl.empty(0)._view.backend
    gpu = emulator.Gpu()
    gpu.backwards = dtype == "complex64"
    loader = SimpleNamespace(context=nullcontext(), launches_early=False, planned=gpu.planned)
    cholesky = CholeskyKernels(loader, None)
    workspace = np.zeros(1 << 20, np.uint8)
    resources = SimpleNamespace(workspace=lambda queue: SimpleNamespace(ptr=workspace.ctypes.data))
    triangular = triangular_launch.TriangularKernels(loader, resources)
    cholesky._thread = triangular._thread = SimpleNamespace(flag=emulator.Flag())

    def gemm(call, alpha, a, b, beta, c, method):
        a, b, c = (SimpleNamespace(ptr=x.ptr, memory=SimpleNamespace(usage=0)) for x in (a, b, c))
        owner = SimpleNamespace(thread=SimpleNamespace(queue=gpu))
        small.prepare_small(owner, loader, plan_small(call), call)(alpha, a, b, beta, c)

    def factor(call, a, x):
        return cholesky.factor(gpu, call, a.ptr, x.ptr)

    def solve(call, alpha, *views):
        triangular.solve(gpu, call, alpha, *(x.ptr for x in views))

    def checked_solve(call, *views):
        return triangular.checked_solve(gpu, call, *(x.ptr for x in views))

    monkeypatch.setattr(triangular_launch, "check", lambda _, *rest: ctypes.memset(*rest[:3]))
    monkeypatch.setattr(small, "product_in_order", lambda queue, *rest: rest[-2](queue, rest[-1]))
    for job in (gemm, factor, solve, checked_solve):
        monkeypatch.setitem(vars(backend), job.__name__, job)
    programs = {x for x in catalogue.matrix_programs(np.dtype(dtype)) if x.file == file}
    assert programs
    for program in programs:
        gpu.launched.clear()
        with np.errstate(all="ignore"):
            assert proofs.run(program, backend) == ""
        assert gpu.launched == {program}
