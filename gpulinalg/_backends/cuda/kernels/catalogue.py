"""Variants that between them take every code path of our kernels. Calls may compile others."""

import numpy as np

from gpulinalg._backends.cuda.kernels.cholesky.plan import plan_factor
from gpulinalg._backends.cuda.kernels.eigh import plan as eigh_plan
from gpulinalg._backends.cuda.kernels.eigh.tridiagonal import (
    BIDIAGONAL_PROGRAM,
    TRIDIAGONAL_PROGRAM,
)
from gpulinalg._backends.cuda.kernels.elementwise import arithmetic, cumsum, loading, reduce
from gpulinalg._backends.cuda.kernels.elementwise import launch as elementwise
from gpulinalg._backends.cuda.kernels.gemm import small_plan, tall_plan
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.lu.launch import ROW_ORDER
from gpulinalg._backends.cuda.kernels.lu.steps import step_program
from gpulinalg._backends.cuda.kernels.qr.launch import columns_program
from gpulinalg._backends.cuda.kernels.qr.pipeline import pipeline_program
from gpulinalg._backends.cuda.kernels.rotmg import launch as rotmg
from gpulinalg._backends.cuda.kernels.spmm import launch as spmm
from gpulinalg._backends.cuda.kernels.svd import panel_plan as gebrd_panel_plan
from gpulinalg._backends.cuda.kernels.svd.plan import gebrd_program
from gpulinalg._backends.cuda.kernels.sytrd import plan as sytrd_plan
from gpulinalg._backends.cuda.kernels.teams import plan as team_plan
from gpulinalg._backends.cuda.kernels.triangular import plan as triangular_plan
from gpulinalg._backends.seam.descriptors import Factor, Gemm, Solve
from gpulinalg._backends.seam.functions import OPERATORS
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, BOOL, FLOAT32, DType, parts_of

_NO_STRIDES = (0, 0, 0)
_LONG = 1 << 20
# Those that the operations use, and one that follows positions.
_TOTALS = "norm", "largest", "nan_if_nonfinite", "sum", "dot", "argmax"


def array_programs(dtype: DType) -> list[Program]:
    """List the variants that every GPU runs."""
    return [
        *(elementwise.program(dtype, source) for source in (dtype, np.dtype(np.int32))),
        *(arithmetic.program(name, dtype, dtype, dtype) for name in OPERATORS.values()),
        arithmetic.program("multiply", dtype, dtype, dtype, layout="STRIDED"),
        arithmetic.program("add", dtype, dtype, dtype, layout="TILED"),
        arithmetic.program("exp", dtype, dtype),
        arithmetic.program("where", dtype, BOOL, dtype, dtype),
        *(reduce.program(kind, dtype) for kind in _TOTALS),
        cumsum.program(dtype),
        *(
            spmm.program(dtype, np.dtype(index), n)
            for index, n in (("i4", 1), ("i8", 4), ("i4", 32))
        ),
        loading.loading_program(dtype),
        rotmg.program(dtype),
        ROW_ORDER,
        columns_program(dtype),
        pipeline_program(dtype),
        *team_plan.programs(dtype),
    ]


def usual_programs(dtype: DType) -> list[Program]:
    """List further variants that most programs meet. They add no path to `array_programs`."""
    real = BLAS_TYPES[dtype].real
    return [
        *(
            elementwise.program(dtype, source)
            for source in BLAS_TYPES
            if source.kind in ("f", dtype.kind)
        ),
        *(arithmetic.program(x, dtype, dtype, dtype, layout="STRIDED") for x in OPERATORS.values()),
        *(
            arithmetic.program(x, dtype, dtype, real, layout="STRIDED")
            for x in ("multiply", "divide")
        ),
        *(arithmetic.program(x, dtype, dtype) for x in ("negative", "square", "sqrt", "log")),
        arithmetic.program("absolute", real, dtype),
        *(arithmetic.program(x, BOOL, real, real) for x in ("less", "greater")),
        *(reduce.program(kind, dtype) for kind in ("mean", "max", "min")),
        *(reduce.program(kind, BOOL) for kind in ("sum", "any", "all")),
    ]


def matrix_programs(dtype: DType) -> list[Program]:
    """List the variants that need fast FP64 tensor cores."""

    def solve(rows: int, n: int) -> Program:
        call = Solve(
            dtype,
            batch=1,
            rows=rows,
            n=n,
            lower=True,
            unit=False,
            identity=rows == n,
            conjugate_a=False,
            a_strides=_NO_STRIDES,
            b_strides=_NO_STRIDES,
            x_strides=_NO_STRIDES,
        )
        return triangular_plan.plan_solve(call).program

    def factor(n: int) -> Program:
        call = Factor(dtype, 1, n, n, False, _NO_STRIDES, _NO_STRIDES)
        return plan_factor(call).program

    def product(n: int, count: int, terms: int = 0) -> Program:
        plan = small_plan.plan_small(Gemm(dtype, "N", "N", n, n, terms or n, n, n, n, count))
        assert plan
        return plan.program

    return [
        solve(2000, 64),
        solve(64, 64),
        solve(1, 1000),
        *(solve(n, n) for n in triangular_plan.SMALL_SIZES),
        *(solve(_LONG, n) for n in (8, 1, 27)),
        triangular_plan.plan_zero_search(dtype, 1, 1).program,
        *(factor(n) for n in (4, 8, 16, 24, 32, 65, 200)),
        step_program(dtype),
        eigh_plan.plan_eigh(dtype, 1, 0).program,
        sytrd_plan.panel_program(dtype),
        sytrd_plan.rest_program(dtype),
        *(gebrd_program(dtype, in_shared) for in_shared in (True, False)),
        gebrd_panel_plan.panel_program(dtype),
        BIDIAGONAL_PROGRAM,
        TRIDIAGONAL_PROGRAM,
        product(8, 1),
        product(256, 1),
        product(8, 1, terms=1000),
        *(product(n, tuning.MIN_PRODUCT_BATCH) for n in (3, 8, tuning.max_batched_product(dtype))),
        *_tall_programs(dtype),
    ]


def _tall_programs(dtype: DType) -> list[Program]:
    def block(name: str, width: int, order: str) -> tall_plan.Matrix:
        """Describe a tall matrix. `order` is "C" or "F", or "c" or "f" for a slice of one."""
        pad = order.islower()
        down, across = (width + pad, 1) if order in "Cc" else (1, _LONG + pad)
        return tall_plan.Matrix(name, _LONG, width, down, across, False)

    widest = tall_plan.MAX_REAL_WIDTH // parts_of(dtype)
    # In float32, cuBLAS takes a wide column-major X @ S.
    wide_orders = "CC" if dtype == FLOAT32 else "FF"
    # Each case is the width of X, the width of Y, and their two orders.
    inner = (8, 7, "CC"), (1, 1, "Cc"), (2, 2, "fC"), (widest, widest - 1, "Fc")
    apply = (8, 8, "CC"), (1, 2, "cf"), (1, 9, "CF"), (widest, widest - 1, wide_orders)

    def operands(x_width: int, y_width: int, orders: str) -> list[tall_plan.Matrix]:
        return [block("a", x_width, orders[0]), block("b", y_width, orders[1]), block("c", 1, "C")]

    forms = []
    for x, y, small in (operands(*case) for case in inner):
        forms.append(tall_plan.TallProduct("inner", x, y, small))
    for x, y, small in (operands(*case) for case in apply):
        forms.append(tall_plan.TallProduct("apply", x, y, small))
    forms.append(forms[0]._replace(y=block("a", 8, "C"), y_is_x=True))
    addresses = dict.fromkeys("abc", 0)
    plans = (
        tall_plan.plan_tall(form, dtype, addresses, reads_c)
        for form in forms
        for reads_c in (False, True)
    )
    return list(dict.fromkeys(plan.program for plan in plans))


def one_of_each(programs: list[Program]) -> list[Program]:
    """Keep the first variant of each file."""
    return list({program.file: program for program in reversed(programs)}.values())
