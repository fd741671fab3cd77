"""Every kernel compiles with NVRTC, and takes the struct that Python packs. No GPU is needed."""

import contextlib
import itertools
import re
import struct

import numpy as np
import pytest
from wheels import require

pytest.importorskip("cuda.bindings")

from gpulinalg._backends.cuda.kernels import catalogue
from gpulinalg._backends.cuda.kernels.cholesky import parameters as cholesky_parameters
from gpulinalg._backends.cuda.kernels.cholesky.plan import plan_factor
from gpulinalg._backends.cuda.kernels.eigh import plan as eigh_plan
from gpulinalg._backends.cuda.kernels.elementwise import arithmetic, cumsum, reduce
from gpulinalg._backends.cuda.kernels.elementwise import launch as elementwise
from gpulinalg._backends.cuda.kernels.elementwise.loading import loading_program
from gpulinalg._backends.cuda.kernels.gemm import small_plan, tall_plan
from gpulinalg._backends.cuda.kernels.jit import compiler
from gpulinalg._backends.cuda.kernels.jit.parameters import (
    DOUBLE,
    INT,
    LONG_LONG,
    POINTER,
    STACK,
    CArray,
    Packer,
    Struct,
)
from gpulinalg._backends.cuda.kernels.lu.launch import ROW_ORDER
from gpulinalg._backends.cuda.kernels.spmm import launch as sparse
from gpulinalg._backends.cuda.kernels.triangular import plan as triangular_plan
from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE, Factor, Gemm, Solve
from gpulinalg._backends.seam.functions import FUNCTIONS, OPERATORS, operand_count, types_of
from gpulinalg._backends.seam.totals import TOTALS
from gpulinalg._base import tuning
from gpulinalg.conformance._engine.values import DTYPES
from gpulinalg.errors import DeviceError

ELF = b"\x7fELF"


@pytest.fixture(autouse=True)
def _nvrtc():
    require(compiler._nvrtc, "NVRTC")


def test_elementwise_compiles_for_every_type():
    pairs = [(dtype, dtype) for dtype in DTYPES] + [
        ("complex64", "complex128"),
        ("uint8", "float32"),
    ]
    pairs += [("complex128", name) for name in elementwise.C_TYPES]
    for target, source in pairs:
        program = elementwise.program(np.dtype(target), np.dtype(source))
        assert compiler.cubin(program, 75).startswith(ELF)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.slow
def test_the_kernels_that_have_no_fallback_compile_for_turing(dtype):
    programs = [
        arithmetic.program(x, dtype, dtype, DTYPES[0], layout=layout)
        for x, layout in zip(
            OPERATORS.values(), ("PACKED", "TILED", "STRIDED", "STRIDED"), strict=True
        )
    ]
    programs += [reduce.program(kind, dtype) for kind in TOTALS] + [cumsum.program(dtype)]
    programs += [sparse.program(dtype, np.dtype(index), n) for index, n in (("i4", 1), ("i8", 32))]
    programs += [loading_program(dtype), ROW_ORDER]
    assert all(compiler.cubin(program, 75).startswith(ELF) for program in programs)


@pytest.mark.parametrize("dtype", [*DTYPES, np.dtype(bool), np.dtype("int64")], ids=str)
@pytest.mark.slow
def test_every_element_wise_function_compiles(dtype):
    for name in FUNCTIONS:
        operands = [dtype] * operand_count(name)
        with contextlib.suppress(TypeError):  # NumPy has no such form.
            program = arithmetic.program(name, types_of(name, *operands)[-1], *operands)
            assert compiler.cubin(program, 90).startswith(ELF)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("long_axis", "mnk")
def test_tall_kernels_compile(dtype, long_axis):
    widest = tall_plan.MAX_REAL_WIDTH // tall_plan.parts_of(dtype)
    cases = [((1, 2), "NT", 0, 80), ((7, 8), "TN", 1, 90), ((widest, widest - 1), "NN", 0, 100)]
    for widths, ops, misaligned, architecture in cases:
        sizes = list(widths)
        sizes.insert("mnk".index(long_axis), 1_000_000)
        m, n, k = sizes
        call = Gemm(dtype, *ops, m, n, k, m if ops[0] == "N" else k, k if ops[1] == "N" else n, m)
        addresses = dict.fromkeys("abc", misaligned * dtype.itemsize % 16)
        plan = tall_plan.plan_tall(tall_plan.tall_form(call), dtype, addresses, bool(misaligned))
        assert compiler.cubin(plan.program, architecture).startswith(ELF)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.slow
def test_triangular_kernels_compile_and_fit_an_a100(dtype):
    def solve(rows, n):
        call = Solve(dtype, 1, rows, n, True, False, rows == n, False, (), (), ())
        return triangular_plan.plan_solve(call)

    def factor(n):
        return plan_factor(Factor(dtype, 1, n, n, False, (), ()))

    launches = [solve(3, 3), solve(12, 12), solve(WIDEST_SOLVE, WIDEST_SOLVE), solve(9000, 256)]
    launches += [triangular_plan.plan_zero_search(dtype, 1, 1), solve(10**6, 1), solve(10**6, 11)]
    launches += [factor(3), factor(16), factor(33)]
    for launch, architecture in zip(launches, itertools.cycle((100, 80, 80, 90, 90))):
        assert launch.shared_bytes <= 163 * 1024
        assert compiler.cubin(launch.program, architecture).startswith(ELF)
    for n, rows in itertools.product(range(1, WIDEST_SOLVE + 1), (0, 9000, 10**6)):
        assert (
            solve(rows or n, n).shared_bytes <= solve(rows or n, n).max_shared_bytes <= 163 * 1024
        )


@pytest.mark.parametrize(
    ("dtype", "architecture"), list(zip(DTYPES, (80, 100, 80, 90), strict=True)), ids=str
)
@pytest.mark.slow
def test_a_variant_of_every_matrix_kernel_compiles(dtype, architecture):
    for program in catalogue.one_of_each(catalogue.matrix_programs(dtype)):
        assert compiler.cubin(program, architecture).startswith(ELF)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_kernels_for_small_products_compile(dtype):
    for size, batch, architecture in [
        (1, 1000, 80),
        (tuning.max_batched_product(dtype), 1000, 90),
        (32, 1, 80),
        (32, 1, 90),
        (256, 1, 80),
        (256, 1, 90),
    ]:
        plan = small_plan.plan_small(Gemm(dtype, "N", "T", *[size] * 6, batch))
        assert compiler.cubin(plan.program, architecture).startswith(ELF)


@pytest.mark.parametrize(("dtype", "architecture"), [*zip(DTYPES, (80, 90, 100, 80), strict=True)])
def test_the_eigensolver_compiles(dtype, architecture):
    launch = eigh_plan.plan_eigh(dtype, 100, 163 * 1024)
    assert compiler.cubin(launch.program, architecture).startswith(ELF)


def test_every_plan_fits_the_shared_memory_of_an_a100():
    for dtype, p, q, op in itertools.product(DTYPES, range(1, 33), range(1, 33), "NT"):
        for m, n, k in [(p, q, 10**6), (10**6, q, p), (q, 10**6, p)]:
            if form := tall_plan.tall_form(Gemm(dtype, op, op, m, n, k, *[10**6] * 3)):
                plan = tall_plan.plan_tall(form, dtype, dict.fromkeys("abc", 0), True)
                assert plan.shared_bytes <= 163 * 1024


def test_every_kernel_declares_the_struct_that_its_entry_points_take():
    for file, source in compiler._sources().items():
        if file.endswith(".cu"):
            assert compiler.declared_parameters(file).fields
            assert source.count(b"__global__") == source.count(b"(const Parameters params) {")


def compile_cholesky():
    call = Factor(DTYPES[0], 1, 3, 3, False, (), ())
    return compiler.cubin(plan_factor(call).program, 80)


def test_a_kernel_with_no_declaration_does_not_compile(monkeypatch):
    monkeypatch.delitem(cholesky_parameters.PARAMETERS, "cholesky_small.cu")
    with pytest.raises(AssertionError, match="does not declare the struct of cholesky_small"):
        compile_cholesky()


def edited(declaration, swap=(), drop=None, **retyped):
    members = declaration.members | retyped
    exchanged = dict(zip(swap, reversed(swap), strict=True))
    names = (exchanged.get(name, name) for name in members if name != drop)
    return Struct(**{name: members[name] for name in names})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"swap": ("rows", "n")}, "Python packs n at offset 88"),
        ({"x": edited(STACK, swap=("down", "across"))}, "Python packs x.across at offset 48"),
        ({"count": DOUBLE}, "Python packs count as floating of 8 bytes"),
        ({"count": INT}, "Python packs count as integer of 4 bytes"),
        ({"count": POINTER}, "Python packs count as pointer of 8 bytes"),
        ({"failed": LONG_LONG}, "Python packs failed as integer of 8 bytes"),
        ({"drop": "failed"}, "Python packs counters at offset 72"),
        ({"drop": "conjugate_a"}, "Python packs 96 bytes"),
        ({"upper": INT}, 'has no member "upper"'),
    ],
)
def test_a_wrong_declaration_does_not_compile(monkeypatch, mistake, message):
    wrong = edited(cholesky_parameters.FACTOR, **mistake)
    monkeypatch.setitem(cholesky_parameters.PARAMETERS, "cholesky_small.cu", wrong)
    with pytest.raises(DeviceError, match=re.escape(message)):
        compile_cholesky()


def test_an_undeclared_member_in_the_padding_does_not_compile(monkeypatch):
    header = compiler._sources()["cholesky.cuh"].replace(b"conjugate_a;", b"conjugate_a, upper;")
    monkeypatch.setitem(compiler._sources(), "cholesky.cuh", header)
    with pytest.raises(DeviceError, match="Python packs only these"):
        compile_cholesky()


EXAMPLE = Struct(a=STACK, n=INT, alpha=CArray(DOUBLE, 2), unit=INT)


def test_constants_that_are_packed_once_give_the_same_bytes():
    wanted = struct.pack("Qqqqi4xddi4x", 1, 2, 3, -4, 5, 6.5, 7.5, 8)
    whole = Packer(EXAMPLE, "a", "n", "alpha", "unit")
    assert whole.layout.pack(1, 2, 3, -4, 5, 6.5, 7.5, 8) == wanted
    partial = Packer(EXAMPLE, "a.data", "alpha")
    after_a, after_alpha = partial.constants(unit=8, a=(2, 3, -4), n=5)
    assert partial.layout.pack(1, after_a, 6.5, 7.5, after_alpha) == wanted


def test_a_packer_refuses_members_that_are_not_as_declared():
    for names in (("n", "a"), ("a", "a.data"), ("beta",)):
        with pytest.raises(ValueError, match=f"{names[-1]} is not a member"):
            Packer(EXAMPLE, *names)
    for constants in ({"n": 1}, {"n": 1, "unit": (1, 2)}, {"n": 1, "unit": 1, "alpha": (1, 2)}):
        with pytest.raises(ValueError, match="The constant scalars are"):
            Packer(EXAMPLE, "a", "alpha").constants(**constants)
