"""Sound routines with one fault each. FAULTS lists them with words that the reason must have."""

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import as_strided

import gpulinalg as gl

FAULTS = {}


def fault(routine, words):
    def register(function):
        FAULTS[function.__name__] = routine, function, words
        return function

    return register


def gemm(a, b, *, alpha=1, beta=0, out=None):
    result = alpha * (a @ b)
    if out is None:
        return result
    out[...] = result + beta * out if beta else result
    return out


def block(flat, rows, columns, ld):
    if rows and columns and (columns - 1) * ld + rows > len(flat):
        raise IndexError("past the end of the buffer")
    return as_strided(flat, (rows, columns), (flat.itemsize, ld * flat.itemsize))


def flagged(flag, flat, rows, columns, ld):
    if flag == "N":
        return block(flat, rows, columns, ld)
    stored = block(flat, columns, rows, ld)
    return stored.T if flag == "T" else stored.conj().T


def blas_gemm(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    left, right = flagged(transa, a, m, k, lda), flagged(transb, b, k, n, ldb)
    gemm(left, right, alpha=alpha, beta=beta, out=block(c, m, n, ldc))


def trtri(a, *, lower, unit_diagonal=False, out=None, invert=None):
    result = np.zeros(a.shape, a.dtype)
    for at in np.ndindex(a.shape[:-2]) if a.size else ():
        matrix = np.tril(a[at] if lower else a[at].T)
        if unit_diagonal:
            np.fill_diagonal(matrix, 1)
        inverse = (invert or by_substitution)(matrix)
        result[at] = inverse if lower else inverse.T
    if out is None:
        return result
    out[...] = result
    return out


def by_substitution(lower):
    identity = np.eye(len(lower), dtype=lower.dtype)
    return scipy.linalg.solve_triangular(lower, identity, lower=True, check_finite=False)


def lapack_trtri(uplo, diag, n, a, lda):
    matrix, used = block(a, n, n, lda), np.tri(n, k=-(diag == "U"), dtype=bool)
    inverse = trtri(matrix, lower=uplo == "L", unit_diagonal=diag == "U")
    np.copyto(matrix, inverse, where=used if uplo == "L" else used.T)


SOUND = {"gemm": gemm, "zgemm": blas_gemm, "trtri": trtri, "ctrtri": lapack_trtri}


@fault("dgemm", "leading dimensions|past the end|must be")
def leading_dimension_ignores_the_transpose(transa, transb, m, n, k, alpha, a, lda, *rest):
    blas_gemm(transa, transb, m, n, k, alpha, a, lda if transa == "N" else max(m, 1), *rest)


@fault("sgemm", "leading dimensions|padding")
def padding_ignored(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    blas_gemm(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, max(m, 1))


@fault("zgemm", "conjugate")
def lost_conjugate(transa, transb, *rest):
    blas_gemm(transa, transb.replace("C", "T"), *rest)


@fault("cgemm", "conjugate")
def conjugate_lost_when_both_have_one(transa, transb, *rest):
    blas_gemm("T" if transa == transb == "C" else transa, transb, *rest)


@fault("gemm", "conjugate")
def vectors_are_conjugated(a, b, **options):
    return gemm(a.conj() if a.ndim == 1 else a, b, **options)


@fault("gemm", "beta=0 must not read")
def out_read_when_beta_is_zero(a, b, *, alpha, beta, out):
    if out is None:
        return alpha * (a @ b)
    out[...] = alpha * (a @ b) + beta * out
    return out


@fault("gemm", "single precision")
def single_precision_inside(a, b, **options):
    single = np.complex64 if a.dtype.kind == "c" else np.float32
    return gemm(a.astype(single).astype(a.dtype), b, **options)


@fault("gemm", "TF32")
def tf32_inside(a, b, **options):
    if a.dtype == np.float32:
        a = (np.array(a).view("u4") & 0xFFFFE000).view("f4")
    return gemm(a, b, **options)


@fault("dgemm", "single precision")
def alpha_passed_as_a_float(transa, transb, m, n, k, alpha, *rest):
    blas_gemm(transa, transb, m, n, k, float(np.float32(alpha)), *rest)


@fault("gemm", "imaginary parts|beta were")
def beta_loses_its_imaginary_part(a, b, *, beta, **options):
    return gemm(a, b, beta=beta.real, **options)


@fault("dgemm", "padding")
def write_into_padding(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    blas_gemm(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
    if n and ldc > m:
        c[m] = 0


@fault("dgemm", "padding")
def padding_scaled_with_the_output(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    if beta not in (0, 1):
        c *= beta
    blas_gemm(transa, transb, m, n, k, alpha, a, lda, b, ldb, int(beta != 0), c, ldc)


@fault("gemm", "wrote outside out")
def write_past_the_end(a, b, *, out, **options):
    result = gemm(a, b, out=out, **options)
    if out is not None and out.size > 4 and out.flags.c_contiguous:
        as_strided(out, (out.size + 1,), (out.itemsize,))[-1] = 0
    return result


@fault("gemm", "only read")
def input_used_as_scratch(a, b, *, alpha, **options):
    if a.flags.writeable:
        a *= alpha
        alpha = 1
    return gemm(a, b, alpha=alpha, **options)


def without_tail(longer_than, a, b, options):
    k = a.shape[-1]
    kept = k - k % 16 if k > longer_than else k
    return gemm(a[..., :kept], b[..., :kept, :] if b.ndim > 1 else b[:kept], **options)


@fault("gemm", "lacked its last|never written")
def dropped_tail(a, b, **options):
    return without_tail(4096, a, b, options)


@fault("gemm", "lacked its last")
def dropped_tail_of_a_very_long_sum(a, b, **options):
    return without_tail(2**20, a, b, options)


@fault("gemm", "must be")
def last_row_of_a_tall_tile_missed(a, b, **options):
    if a.ndim == 2 and len(a) > 1000 and len(a) % 64:
        a = np.concatenate([a[:-1], a[:1]])
    return gemm(a, b, **options)


@fault("gemm", "must be|never written")
def empty_sum_leaves_out_unscaled(a, b, *, out, **options):
    return out if out is not None and not a.shape[-1] else gemm(a, b, out=out, **options)


@fault("gemm", "must be")
def small_values_flushed(a, b, **options):
    largest = abs(a).max(initial=0)
    return gemm(np.where(abs(a) < largest * np.finfo(a.dtype).eps, 0, a), b, **options)


@fault("gemm", "must be")
def negative_strides_read_forwards(a, b, **options):
    return gemm(a[::-1] if a.strides[0] < 0 else a, b, **options)


@fault("gemm", "has type")
def result_of_a_wider_type(a, b, **options):
    return gemm(a.astype(np.result_type(a, float)), b, **options)


@fault("dgemm_strided_batched", "must be")
def batch_stride_assumed_packed(transa, transb, m, n, k, alpha, a, lda, stride_a, *rest):
    b, ldb, stride_b, beta, c, ldc, stride_c, count = rest
    stride_a = min(stride_a, lda * (k if transa == "N" else m))
    for i in range(count):
        operands = a[i * stride_a :], lda, b[i * stride_b :], ldb, beta, c[i * stride_c :], ldc
        blas_gemm(transa, transb, m, n, k, alpha, *operands)


@fault("sgemm", "TF32")
def tf32_in_large_products_only(transa, transb, m, n, k, alpha, a, *rest):
    if min(m, n, k) >= 256:
        a = (a.view("u4") & 0xFFFFE000).view("f4")
    blas_gemm(transa, transb, m, n, k, alpha, a, *rest)


@fault("dgemm", "must be")
def split_sum_scales_the_output_twice(transa, transb, m, n, k, *rest):
    *operands, beta, c, ldc = rest
    blas_gemm(transa, transb, m, n, k, *operands, beta * beta if k > 32768 else beta, c, ldc)


@fault("dgemm", "never written")
def columns_past_the_grid_limit(transa, transb, m, n, *rest):
    blas_gemm(transa, transb, m, min(n, 65535), *rest)


@fault("gemm", "returned a new array")
def out_ignored(a, b, *, out, **options):
    return gemm(a, b, out=None if out is None else out.copy(), **options)


@fault("trtri", "check_finite=False")
def unused_triangle_checked_for_nan(a, **options):
    return trtri(np.asarray_chkfinite(a), **options)


@fault("trtri", "other triangle")
def wrong_triangle(a, *, lower, **options):
    return trtri(a, lower=not lower, **options)


@fault("dtrtri", "unused part|unchanged")
def wrong_triangle_in_lapack_order(uplo, *rest):
    lapack_trtri("U" if uplo == "L" else "L", *rest)


@fault("trtri", "other triangle")
def stale_other_triangle(a, *, lower, **options):
    result, kept = trtri(a, lower=lower, **options), np.tri(a.shape[-1], dtype=bool)
    np.copyto(result, a, where=~(kept if lower else kept.T))
    return result


@fault("trtri", "unit diagonal")
def unit_diagonal_ignored(a, *, unit_diagonal, **options):
    return trtri(a, **options)


@fault("ztrtri", "unused part")
def ones_written_on_a_unit_diagonal(uplo, diag, n, a, lda):
    lapack_trtri(uplo, diag, n, a, lda)
    if diag == "U":
        np.fill_diagonal(block(a, n, n, lda), 1)


@fault("trtri", "conjugate")
def adjoint_for_transpose(a, *, lower, **options):
    return trtri(a if lower else a.conj(), lower=lower, **options)


def by_products(lower, leaf):
    half = len(lower) // 2
    if len(lower) <= leaf:
        return by_substitution(lower)
    x = np.zeros_like(lower)
    x[:half, :half] = by_products(lower[:half, :half], leaf)
    x[half:, half:] = by_products(lower[half:, half:], leaf)
    x[half:, :half] = -x[half:, half:] @ lower[half:, :half] @ x[:half, :half]
    return x


@fault("trtri", "unstable")
def unstable_inverse(a, **options):
    return trtri(a, invert=lambda lower: by_products(lower, 1), **options)


@fault("trtri", "unstable")
def unstable_above_large_leaves(a, **options):
    return trtri(a, invert=lambda lower: by_products(lower, 128), **options)


@fault("trtri", "single precision|unstable")
def inverse_in_single_precision(a, **options):
    def invert(lower):
        return by_substitution(lower.astype("c8" if lower.dtype.kind == "c" else "f4"))

    return trtri(a, invert=invert, **options)


@fault("trsm", "residual")
def solve_without_alpha(a, b, *, alpha, **options):
    return gl.trsm(a, b, alpha=1 if alpha else 0, **options)


@fault("trmm", "NaN")
def product_with_both_triangles(a, b, *, lower, **options):
    return gl.trmm(a, b, lower=not lower, **options)


@fault("gram", "conjugate")
def gram_without_conjugate(a, *, alpha, beta, out):
    if beta:
        return gl.gram(a, alpha=alpha, beta=beta, out=out)
    return gemm(a.mT, a, alpha=alpha, out=out)


@fault("zherk", "unused part")
def herk_on_both_triangles(uplo, *rest):
    for triangle in "LU":
        gl.blas.zherk(triangle, *rest)


@fault("cholesky", "must be zero")
def factor_with_a_stale_triangle(a, *, lower, out):
    result, kept = gl.cholesky(a, lower=lower, out=out), np.tri(a.shape[-1], dtype=bool)
    np.copyto(result, a, where=~(kept if lower else kept.T))
    return result


@fault("eigh", "eigenvalues' error|A V - B V w")
def descending_eigenvalues(a, b, **options):
    result = gl.eigh(a, b, **options)
    return result[..., ::-1] if options["eigvals_only"] else [x[..., ::-1] for x in result]


def spoiled_eigh(is_wrong, a, b, options):
    """The first two eigenvectors of each matrix that `is_wrong` picks are the same."""
    result = gl.eigh(a, b, **options)
    if not options["eigvals_only"] and result[1].shape[-1] > 1:
        values, vectors = result
        wrong = np.broadcast_to(is_wrong(values), values.shape[:-1])
        vectors[wrong, :, 0] = vectors[wrong, :, 1]
    return result


@fault("eigh", "V")
def eigenvectors_wrong_in_long_batches(a, b, **options):
    return spoiled_eigh(lambda values: a.ndim > 2 and len(a) > 512, a, b, options)


@fault("eigh", "V")
def eigenvectors_wrong_past_1024(a, b, **options):
    return spoiled_eigh(lambda values: a.shape[-1] > 1024, a, b, options)


@fault("eigh", r"V\^H B V - I")
def eigenvectors_wrong_at_rank_one(a, b, **options):
    def has_rank_one(values):
        is_large = abs(values) > 1e-5 * abs(values).max(-1, keepdims=True)
        return (is_large.sum(-1) == 1) & (is_large.shape[-1] >= 16)

    return spoiled_eigh(has_rank_one, a, b, options)


def with_close_neighbours_swapped(values):
    if values.shape[-1] > 1:
        pair = values[..., :2]
        close = abs(pair[..., 0] - pair[..., 1]) < 8 * np.spacing(abs(values).max(-1))
        pair[close] = pair[close][..., ::-1]


@fault("eigh", "must ascend")
def close_eigenvalues_unsorted(a, b, **options):
    result = gl.eigh(a, b, **options)
    with_close_neighbours_swapped(result if options["eigvals_only"] else result[0])
    return result


@fault("svd", "must descend")
def close_singular_values_unsorted(a, **options):
    result = gl.svd(a, **options)
    with_close_neighbours_swapped((result.S if options["compute_uv"] else result)[..., ::-1])
    return result


@fault("svd", "no singular value is negative")
def zero_singular_values_below_zero(a, **options):
    result = gl.svd(a, **options)
    values = result.S if options["compute_uv"] else result
    values[values == 0] = -np.finfo(values.dtype).tiny
    return result


@fault("svd", "raised LinAlgError")
def svd_refuses_the_shift_matrix(a, **options):
    if a.shape[-1] >= 24 and (a == np.eye(*a.shape[-2:], 1)).all((-2, -1)).any():
        raise np.linalg.LinAlgError
    return gl.svd(a, **options)


@fault("inv", "X A - I")
def inverse_wrong_past_1024(a):
    return gl.inv(a.mT if a.shape[-1] > 1024 else a)


@fault("trsm", "residual")
def second_panel_wrong_with_many_sides(a, b, **options):
    x = gl.trsm(a, b, **options)
    if x.ndim == 2 and 1024 < len(x) < 4096 and x.shape[1] > 32 and options["side"] == "right":
        x[8::16, :32] = x[:-8:16, :32]
    return x


@fault("qr", r"Q\^H Q - I")
def one_round_of_cholesky_qr(a):
    q, r = gl.qr(a)
    invertible = a.shape[-2] >= a.shape[-1] and r.diagonal(0, -2, -1).all()
    return (gl.trsm(r, a, lower=False, side="right") if invertible else q), r


@fault("svd", "U S Vh - A|shape")
def v_for_its_adjoint(a, **options):
    result = gl.svd(a, **options)
    return (result.U, result.S, result.Vh.mT.conj()) if options["compute_uv"] else result


@fault("solve", "residual")
def solve_transposed(a, b):
    return gl.solve(a.mT, b)


@fault("inv", "X A - I")
def inverse_through_single_precision(a):
    return gl.inv(a.astype("c8" if a.dtype.kind == "c" else "f4")).astype(a.dtype)


@fault("norm", "must be")
def norm_of_real_parts(a, *, axis):
    return gl.norm(a.real, axis=axis)


@fault("vdot", "conjugate")
def dot_without_conjugate(a, b):
    return a.ravel() @ b.ravel()


@fault("trace", "shape")
def trace_of_the_first_axes(a):
    return np.trace(a)


@fault("solve", "residual")
def solve_by_the_inverse(a, b):
    return gl.gemm(gl.inv(a), b)


@fault("trsm", "residual")
def substitution_by_the_inverse(a, b, **options):
    inverse = gl.trtri(a, lower=options["lower"], unit_diagonal=options["unit_diagonal"])
    return gl.trmm(inverse, b, **options)
