"""The proofs of the kernels for products. Their operands are small integers, so all are exact."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends.cuda.kernels.gemm import tall_plan
from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_strides_of,
    element_type,
    in_double,
)
from gpulinalg._backends.seam.descriptors import Gemm, Op
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import divide_up


class _Operand(NamedTuple):
    """A column-major stack, and whether the product takes its transpose."""

    stored: HostArray
    transposed: bool

    def flipped(self) -> "_Operand":
        return _Operand(self.stored, not self.transposed)

    def op(self, conjugate: bool) -> Op:
        if not self.transposed:
            return "N"
        return "C" if conjugate else "T"

    def values(self, conjugate: bool) -> HostArray:
        wide = in_double(self.stored)
        if not self.transposed:
            return wide
        return wide.mT.conj() if conjugate else wide.mT


def _multiply(trial: Trial, a: _Operand, b: _Operand, c: HostArray, betas: tuple[int, ...]) -> None:
    """Run one product for each beta. The second conjugates the operands that it transposes."""
    is_complex = c.dtype.kind == "c"
    alpha, (count, m, n) = 1 - 2j if is_complex else -2, c.shape
    stride_a, _, lda = element_strides_of(a.stored)
    stride_b, _, ldb = element_strides_of(b.stored)
    stride_c, _, ldc = element_strides_of(c)
    for beta, conjugate in zip(betas, (False, is_complex), strict=False):
        left, right = a.values(conjugate), b.values(conjugate)
        op_a, op_b, k = a.op(conjugate), b.op(conjugate), left.shape[-1]
        call = Gemm(
            c.dtype, op_a, op_b, m, n, k, lda, ldb, ldc, count, stride_a, stride_b, stride_c
        )
        if not beta:
            c[...] = np.nan
        twins = trial.twin(a.stored), trial.twin(b.stored)
        trial.backend.gemm(call, alpha, *twins, beta, trial.twin(c), "auto")
        c[...] = alpha * (left @ right) + (beta * c if beta else 0)
        trial.compare(f"a product of {m} x {n} x {k}")


def _prove_batch(trial: Trial, dtype: DType, count: int, m: int, n: int, k: int) -> None:
    a, b = (_Operand(trial.stack(count, *shape, dtype), True) for shape in ((k, m), (n, k)))
    _multiply(trial, a, b, trial.stack(count, m, n, dtype), (0, 3))
    if divide_up(m, 8) == divide_up(n, 8) or count < tuning.MIN_PRODUCT_BATCH:
        _prove_gram(trial, a.stored)


def _prove_gram(trial: Trial, a: HostArray) -> None:
    count, k, n = a.shape
    c = trial.stack(count, n, n, a.dtype)
    (stride_a, _, lda), (stride_c, _, ldc) = element_strides_of(a), element_strides_of(c)
    sizes = n, n, k, lda, lda, ldc, count, stride_a, stride_a, stride_c
    call = Gemm(a.dtype, "C" if a.dtype.kind == "c" else "T", "N", *sizes, mirrors=True)
    trial.backend.gemm(call, 1.0, trial.twin(a), trial.twin(a), 0.0, trial.twin(c), "auto")
    c[...] = in_double(a).mT.conj() @ a
    trial.compare(f"a Gram matrix of {k} x {n}")


def prove_small(trial: Trial, macros: dict[str, Any]) -> None:
    _prove_batch(trial, element_type(macros), 3, 19, 13, 3 * macros["TERMS"] + 5)


def prove_tiled(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = element_type(macros)
    if macros["HEIGHT"] == 16:
        _prove_batch(trial, dtype, 2, 37, 21, 1100)
    else:
        _prove_batch(trial, dtype, 22, 37, 35, 259)  # with several warps for each tile
        _prove_batch(trial, dtype, 3, 300, 290, 5)


def prove_batched(trial: Trial, macros: dict[str, Any]) -> None:
    m, n, k = (8 * macros[f"{axis}_TILES"] - 1 for axis in "MNK")
    _prove_batch(trial, element_type(macros), tuning.MIN_PRODUCT_BATCH + 3, m, n, k)


def prove_tiny(trial: Trial, macros: dict[str, Any]) -> None:
    _prove_batch(trial, element_type(macros), tuning.MIN_PRODUCT_BATCH + 3, 3, 4, 5)


def _tall_block(trial: Trial, macros: dict[str, Any], name: str) -> _Operand:
    """Make the block "X" or "Y", with the padding and the address that lead to these macros."""
    dtype, tile_rows = element_type(macros), macros["TILE_ROWS"]
    wanted = tuple(macros[f"{name}_{field}"] for field in ("WIDTH", "LAYOUT", "VECTOR", "RAGGED"))
    width, by_rows = wanted[0], wanted[1] != "COLUMNS"
    rows = max(tuning.MIN_TALL_ROWS + 1024, 20 * tile_rows) + 37
    burst = tall_plan.BURST_BYTES // dtype.itemsize
    for pad, offset in itertools.product(range(burst + 1), range(burst)):
        down, across = (width + pad, 1) if by_rows else (1, rows + pad)
        matrix = tall_plan.Matrix(name, rows, width, down, across, False)
        if tall_plan.tile_for(matrix, dtype, tile_rows, offset * dtype.itemsize)[:4] == wanted:
            m, n = (width, rows) if by_rows else (rows, width)
            return _Operand(trial.stack(1, m, n, dtype, pad, offset), by_rows)
    raise AssertionError(f"No block has the tile {wanted}.")


def prove_tall_inner(trial: Trial, macros: dict[str, Any]) -> None:
    x = _tall_block(trial, macros, "X")
    y = x if macros["Y_IS_X"] else _tall_block(trial, macros, "Y")
    c = trial.stack(1, macros["X_WIDTH"], macros["Y_WIDTH"], element_type(macros))
    _multiply(trial, x.flipped(), y, c, (0, 3))


def prove_tall_apply(trial: Trial, macros: dict[str, Any]) -> None:
    x, y = (_tall_block(trial, macros, name) for name in "XY")
    p, q, dtype = macros["X_WIDTH"], macros["Y_WIDTH"], element_type(macros)
    beta = 3 if macros["READS_Y"] else 0
    betas = (beta, beta) if dtype.kind == "c" else (beta,)  # The second product conjugates.
    if y.transposed:  # BLAS then forms Y^T = S^T X^T.
        _multiply(trial, _Operand(trial.stack(1, p, q, dtype), True), x.flipped(), y.stored, betas)
    else:
        _multiply(trial, x, _Operand(trial.stack(1, q, p, dtype), True), y.stored, betas)
