"""The kernels of teams compile for every GPU, fit its memory, and pass their proofs emulated."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wheels import require

pytest.importorskip("cuda.bindings")

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels import proofs
from gpulinalg._backends.cuda.kernels.jit import compiler
from gpulinalg._backends.cuda.kernels.qr.launch import columns_program
from gpulinalg._backends.cuda.kernels.teams import plan
from gpulinalg._backends.cuda.kernels.teams.needs import KERNELS, Hardware
from gpulinalg._backends.seam.descriptors import Batched, Problem
from gpulinalg.conformance._engine.values import DTYPES

ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)


@pytest.mark.slow
@pytest.mark.parametrize("at", range(len(ARCHITECTURES)), ids=map(str, ARCHITECTURES))
def test_each_kernel_compiles_for_each_architecture(at):
    require(compiler._nvrtc, "NVRTC")
    # The types take turns, so that each variant meets each type on some architecture.
    variants = {}
    for program in itertools.chain(*map(plan.programs, DTYPES)):
        variants.setdefault((program.file, program.macros[2:]), []).append(program)
    for turn, typed in enumerate(variants.values()):
        program = typed[(at + turn) % len(typed)]
        assert compiler.cubin(program, ARCHITECTURES[at]).startswith(b"\x7fELF")


@pytest.mark.slow
def test_single_precision_is_computed_in_single_precision():
    nvrtc, _ = require(compiler._nvrtc, "NVRTC")
    for program in plan.programs(np.dtype("complex64")):
        headers = compiler._headers(program.file)
        source = compiler._sources()[program.file]
        _, unit = nvrtc.nvrtcCreateProgram(
            source, b"", len(headers), [*headers.values()], [*headers]
        )
        options = [b"--gpu-architecture=compute_75", b"--std=c++17"]
        options += [f"-D{name}={value}".encode() for name, value in program.macros]
        assert not nvrtc.nvrtcCompileProgram(unit, len(options), options)[0]
        ptx = bytes(nvrtc.nvrtcGetPTXSize(unit)[1])
        nvrtc.nvrtcGetPTX(unit, ptx)
        assert b"fma.rn.f32" in ptx or program.file == "exchange_rows.cu"  # which only copies
        assert not re.search(rb"\b(add|sub|mul|fma|div|sqrt|cvt|setp)\.\S*f64", ptx), program


@given(
    job=st.sampled_from(list(KERNELS)),
    dtype=st.sampled_from(DTYPES),
    sizes=st.tuples(*[st.integers(1, 40) | st.integers(1, 3000)] * 3),
    batch=st.integers(1, 300) | st.integers(1, 2**33),
    shared_kib=st.sampled_from([64, 99, 163, 227]),
    in_shared=st.booleans(),
)
def test_a_problem_that_fits_has_a_launch_that_does(
    job, dtype, sizes, batch, shared_kib, in_shared
):
    (n, m), columns = sorted(sizes[:2]), sizes[2]
    m, columns = (
        n if job in ("small_eigh", "small_eig", "small_expm", "small_solve", "small_trsm") else m,
        columns if job != "small_svd" else m,
    )
    problem, hardware = (
        Problem(job, dtype, m, n, columns, in_shared),
        Hardware(30, shared_kib << 10),
    )
    if plan.fits(problem, hardware):
        launch, (tasks, bits, _, _), _, _ = plan.plan_teams(Batched(problem, batch, ()), hardware)
        assert launch.shared_bytes <= hardware.shared_bytes
        assert 1 << bits <= launch.threads <= dict(launch.program.macros)["MAX_THREADS"]
        assert tasks == batch or tasks < 2**31


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_variant_passes_its_proof_with_the_threads_in_either_order(device, teams, dtype):
    if device != "cpu":
        pytest.skip("a GPU runs the proofs itself")
    backend = gl.empty(0)._view.backend
    for _, program in itertools.product(range(2), [*plan.programs(dtype), columns_program(dtype)]):
        teams.loader.launched.clear()
        with np.errstate(all="ignore"):
            assert proofs.run(program, backend) == "", program
        assert teams.loader.launched == {program}
        teams.reverse_the_threads()


@pytest.mark.parametrize("teams", [64 << 10], indirect=True)
def test_the_proofs_of_large_variants_fit_a_small_gpu(device, teams):
    if device != "cpu":
        pytest.skip("a GPU runs the proofs itself")
    backend = gl.empty(0)._view.backend
    for n in (90, 160):
        program = plan.program_for(Problem("small_lu", DTYPES[3], n, n))
        teams.loader.launched.clear()
        with np.errstate(all="ignore"):
            assert proofs.run(program, backend) == ""
        assert teams.loader.launched == {program}
