"""For each kernel, a small problem with a known answer. No cubin is used until it has solved it.

A proof gets the macros of one variant, and runs jobs on the trial's backend that select that
variant. Its sizes make each loop of the kernel repeat several times, and leave a partial last tile.
"""

from collections.abc import Callable
from typing import Any

from gpulinalg._backends.cuda.kernels.cholesky.proofs import (
    prove_block_cholesky,
    prove_small_cholesky,
    prove_tiled_cholesky,
)
from gpulinalg._backends.cuda.kernels.eig.proofs import prove_small_eig
from gpulinalg._backends.cuda.kernels.eigh.proofs import prove_eigh, prove_tridiagonal
from gpulinalg._backends.cuda.kernels.elementwise.proofs import (
    prove_arithmetic,
    prove_cumsum,
    prove_elementwise,
    prove_loading,
    prove_reduce,
)
from gpulinalg._backends.cuda.kernels.expm.proofs import prove_small_expm
from gpulinalg._backends.cuda.kernels.gemm.proofs import (
    prove_batched,
    prove_small,
    prove_tall_apply,
    prove_tall_inner,
    prove_tiled,
    prove_tiny,
)
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.trial import Trial, WrongAnswer
from gpulinalg._backends.cuda.kernels.lstsq.proofs import prove_small_lstsq
from gpulinalg._backends.cuda.kernels.lu.proofs import prove_lu_step, prove_row_order
from gpulinalg._backends.cuda.kernels.qr.proofs import prove_columns, prove_pipeline
from gpulinalg._backends.cuda.kernels.qr.team_proofs import prove_complete_qr, prove_qr_blocks
from gpulinalg._backends.cuda.kernels.rotmg.proofs import prove_rotmg
from gpulinalg._backends.cuda.kernels.spmm.proofs import prove_sparse
from gpulinalg._backends.cuda.kernels.svd.proofs import (
    prove_bidiagonal,
    prove_gebrd,
    prove_gebrd_panel,
)
from gpulinalg._backends.cuda.kernels.sytrd.proofs import prove_sytrd_panel, prove_sytrd_rest
from gpulinalg._backends.cuda.kernels.teams.factor_proofs import (
    prove_exchange_rows,
    prove_finish_lu,
    prove_pivoted_panel,
    prove_small_getrs,
)
from gpulinalg._backends.cuda.kernels.teams.proofs import (
    prove_block_eigh,
    prove_lu_panel,
    prove_qr_panel,
    prove_small_eigh,
    prove_small_qr,
    prove_small_solve,
    prove_small_svd,
    prove_small_trsm,
    prove_tiny_solve,
)
from gpulinalg._backends.cuda.kernels.triangular.proofs import (
    prove_few_sides,
    prove_small_inverse,
    prove_solve,
    prove_tall_solve,
    prove_zero_search,
)
from gpulinalg._backends.seam.protocol import Backend

PROOFS: dict[str, Callable[[Trial, dict[str, Any]], None]] = {
    "arithmetic.cu": prove_arithmetic,
    "batched_product.cu": prove_batched,
    "cholesky_block.cu": prove_block_cholesky,
    "bidiagonal.cu": prove_bidiagonal,
    "cholesky_small.cu": prove_small_cholesky,
    "cholesky_tiles.cu": prove_tiled_cholesky,
    "cumsum.cu": prove_cumsum,
    "eig_small.cu": prove_small_eig,
    "eigh.cu": prove_eigh,
    "eigh_block.cu": prove_block_eigh,
    "eigh_small.cu": prove_small_eigh,
    "elementwise.cu": prove_elementwise,
    "exchange_rows.cu": prove_exchange_rows,
    "few_sides.cu": prove_few_sides,
    "gebrd.cu": prove_gebrd,
    "gebrd_panel.cu": prove_gebrd_panel,
    "getrs_small.cu": prove_small_getrs,
    "expm_small.cu": prove_small_expm,
    "loading.cu": prove_loading,
    "lstsq_small.cu": prove_small_lstsq,
    "lu_finish.cu": prove_finish_lu,
    "lu_panel.cu": prove_lu_panel,
    "lu_small.cu": prove_small_solve,
    "lu_step.cu": prove_lu_step,
    "lu_tiny.cu": prove_tiny_solve,
    "pivoted_panel.cu": prove_pivoted_panel,
    "qr_blocks.cu": prove_qr_blocks,
    "qr_columns.cu": prove_columns,
    "qr_complete.cu": prove_complete_qr,
    "qr_panel.cu": prove_qr_panel,
    "qr_pipeline.cu": prove_pipeline,
    "qr_small.cu": prove_small_qr,
    "reduce.cu": prove_reduce,
    "rotmg.cu": prove_rotmg,
    "row_order.cu": prove_row_order,
    "small_product.cu": prove_small,
    "sparse.cu": prove_sparse,
    "svd_small.cu": prove_small_svd,
    "sytrd_panel.cu": prove_sytrd_panel,
    "sytrd_rest.cu": prove_sytrd_rest,
    "tall_apply.cu": prove_tall_apply,
    "tall_inner.cu": prove_tall_inner,
    "tall_solve.cu": prove_tall_solve,
    "tiled_product.cu": prove_tiled,
    "tiny_product.cu": prove_tiny,
    "triangular_small.cu": prove_small_inverse,
    "triangular_solve.cu": prove_solve,
    "triangular_zeros.cu": prove_zero_search,
    "tridiagonal.cu": prove_tridiagonal,
    "trsm_small.cu": prove_small_trsm,
}


def run(program: Program, backend: Backend) -> str:
    """Run the program's proof on the backend. Return what was wrong, or "" if nothing was."""
    try:
        PROOFS[program.file](Trial(backend), dict(program.macros))
    except WrongAnswer as wrong:
        return str(wrong)
    return ""
