"""No kernel is used until it has solved a small problem with a known answer."""

import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import ROOT, run, run_script

import gpulinalg as gl

pytest.importorskip("cuda.bindings")

import emulated_tridiagonal
from kernel_uses import USES, is_right

from gpulinalg._backends.cuda.kernels import catalogue, proofs
from gpulinalg._backends.cuda.kernels.cholesky.plan import plan_factor
from gpulinalg._backends.cuda.kernels.gemm import small_plan, tall_plan
from gpulinalg._backends.cuda.kernels.jit import compiler
from gpulinalg._backends.cuda.kernels.teams import plan as team_plan
from gpulinalg._backends.cuda.kernels.triangular import plan as triangular_plan
from gpulinalg._backends.seam.descriptors import Gemm
from gpulinalg.conformance._engine.values import DTYPES

BURST = tall_plan.BURST_BYTES
KERNELS = "gpulinalg/_backends/cuda/kernels"
# The signature of an entry point, up to its opening brace.
ENTRY = r"__global__ [^{{]* {name}\(const Parameters params\) {{"


def cpu():
    return gl.empty(0, device="cpu")._view.backend


def test_every_kernel_has_a_proof_a_variant_in_the_catalogue_and_a_test():
    sources = {name: x.decode() for name, x in compiler._sources().items() if name.endswith(".cu")}
    programs = [*catalogue.array_programs(DTYPES[0]), *catalogue.matrix_programs(DTYPES[0])]
    assert set(proofs.PROOFS) == {program.file for program in programs} == set(sources)
    entries = {
        f"{file} {name}"
        for file, source in sources.items()
        for name in re.findall(ENTRY.format(name=r"(\w+)"), source)
    }
    assert set(USES) == entries
    assert len(entries) == sum(source.count("__global__") for source in sources.values())


def planned_by_proof(program):
    """Run the proof on the CPU device, and return the variants that a GPU would have taken."""
    backend, planned = cpu(), set()

    def plan_product(call, alpha, a, b, beta, c, method):
        if not (form := tall_plan.tall_form(call)):
            return small_plan.plan_small(call)
        assert not tall_plan.vendor_is_as_fast(form, call.dtype)
        form = tall_plan.with_one_address(form) if a.ptr == b.ptr else form
        addresses = {"a": a.ptr % BURST, "b": b.ptr % BURST, "c": c.ptr % BURST}
        return tall_plan.plan_tall(form, call.dtype, addresses, beta != 0)

    def spy(name, plan):
        def job(*arguments):
            planned.add(plan(*arguments).program)
            return getattr(type(backend), name)(backend, *arguments)

        patch.setitem(vars(backend), name, job)

    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        emulated_tridiagonal.install(patch, backend)
        spy("gemm", plan_product)
        spy("solve", lambda call, *_: triangular_plan.plan_solve(call))
        spy("factor", lambda call, *_: plan_factor(call))
        assert proofs.run(program, backend) == "", program
    return planned


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_lapack_passes_each_proof_which_takes_its_own_variant(dtype):
    for program in (*catalogue.array_programs(dtype), *catalogue.matrix_programs(dtype)):
        if program.file == "qr_pipeline.cu":  # test_qr_pipeline.py emulates it.
            continue
        if program not in team_plan.programs(dtype):  # test_team_plans.py emulates those.
            assert planned_by_proof(program) <= {program}


@settings(max_examples=25)
@given(data=st.data(), dtype=st.sampled_from(DTYPES), long_axis=st.sampled_from("mnk"))
def test_any_tall_variant_has_a_proof(data, dtype, long_axis):
    widths = st.integers(1, tall_plan.MAX_REAL_WIDTH // tall_plan.parts_of(dtype))
    m, n, k = (
        data.draw(st.integers(10**5, 10**5 + 3) if x == long_axis else widths) for x in "mnk"
    )
    ops = data.draw(st.sampled_from(["NN", "NT", "TN", "TT"]))
    rows = m if ops[0] == "N" else k, k if ops[1] == "N" else n, m
    lds = (x + data.draw(st.integers(0, 4)) for x in rows)
    form = tall_plan.tall_form(Gemm(dtype, *ops, m, n, k, *lds))
    if form and not tall_plan.vendor_is_as_fast(form, dtype):
        addresses = {x: data.draw(st.integers(0, 8)) * dtype.itemsize % BURST for x in "abc"}
        program = tall_plan.plan_tall(form, dtype, addresses, data.draw(st.booleans())).program
        assert planned_by_proof(program) == {program}


@pytest.mark.parametrize("job", ["solve", "find_zero", "factor"])
def test_calls_are_right_without_a_kernel_that_is_not_offered(job):
    script = f"""
    import numpy as np, gpulinalg as gl
    from kernel_uses import USES, is_right
    backend = gl.empty(0)._view.backend
    backend.offers_{job}, backend.{job} = lambda call: False, None
    assert all(map(is_right, USES))
    a = (1 + 1j) * np.tri(1100)
    for matrix, lower in ((a, True), (a.T, False)):
        assert np.allclose(gl.trtri(matrix, lower=lower) @ matrix, np.eye(1100))
    a = a @ a.T.conj()
    assert np.allclose(gl.cholesky(a), 2**0.5 * np.tri(1100))
    """
    result = run_script(script)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def corrupted(fast_fp64, tmp_path):
    """Copies the package, and makes the first block of one entry point do nothing."""

    def corrupt(entry):
        file, name = entry.split()
        shutil.copytree(ROOT / "gpulinalg", tmp_path / "gpulinalg")
        (path,) = (tmp_path / KERNELS).glob(f"*/{file}")
        # In a cooperative launch, the other blocks would wait for that one for ever.
        fault = (
            " return;"
            if file.startswith(("eigh.cu", "gebrd", "sytrd"))
            else " if (blockIdx.x == 0) return;"
        )
        path.write_text(re.sub(ENTRY.format(name=name), rf"\g<0>{fault}", path.read_text()))
        return {"first_on_path": tmp_path, "PYTHONWARNINGS": "always"}

    return corrupt


def use_twice(entry, before="", **environment):
    script = f"{before}\nfrom kernel_uses import is_right\n"
    result = run_script(script + f"print(is_right({entry!r}), is_right({entry!r}))", **environment)
    assert result.stdout == "True True\n", result.stderr
    return result.stderr


@pytest.mark.parametrize("entry", USES)
def test_a_corrupted_kernel_is_not_used(corrupted, entry):
    warnings = re.findall("RuntimeWarning: (.*)", use_twice(entry, **corrupted(entry)))
    assert warnings
    assert len(set(warnings)) == len(warnings)  # one for each variant
    assert all(entry.split()[0] in text and "fails its proof" in text for text in warnings)


def test_verdicts_are_cached_and_doctor_reports_a_failure(corrupted):
    entry = "tall_solve.cu solve"
    environment = corrupted(entry)
    first = use_twice(entry, **environment)
    no_proofs = "from gpulinalg._backends.cuda.kernels import proofs; proofs.PROOFS.clear()"
    assert use_twice(entry, no_proofs, **environment) == first

    doctor = run("-m", "gpulinalg", "doctor", "--json", **environment)
    assert doctor.returncode == 1
    assert re.search(r"tall_solve\.cu .* fails its proof", json.dumps(json.loads(doctor.stdout)))


@pytest.mark.gpu
def test_a_warm_call_proves_nothing(monkeypatch):
    assert all(map(is_right, USES))
    monkeypatch.setattr(gl.empty(0)._view.backend._loader, "_load", None)
    assert all(map(is_right, USES))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_variant_of_the_catalogue_passes(dtype):
    report = gl.empty(0)._view.backend.prove_kernels([dtype], every_path=True)
    assert report.tried >= len(catalogue.array_programs(dtype))
    assert not report.obstacles
