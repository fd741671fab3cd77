"""Products that some versions of cuBLAS get wrong. With no GPU, the CPU's BLAS stands in for it."""

from types import SimpleNamespace

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._backends.cuda.vendor import gemm_splits
from gpulinalg._bindings import cublas
from gpulinalg._ops.linalg.gemm.plan import layout_of, plan_product
from gpulinalg.conformance._engine.values import random


@pytest.fixture
def products(monkeypatch):
    pytest.importorskip("cuda")
    from gpulinalg._backends.cuda import gemm

    monkeypatch.setattr(gemm_splits, "LONGEST_SOUND_VECTOR", 10)
    return gemm


@pytest.fixture
def multiply(monkeypatch, products, rng, device):
    """Checks a product as on that cuBLAS and GPU, and returns the calls that cuBLAS got."""
    backend, sent = gl.empty(0)._view.backend, []
    resources = None if device == "cpu" else backend._resources
    by_cublas = products.Products._tall_or_cublas

    def spy(self, call, method):
        run = by_cublas(self, call, method) if resources else backend.prepare_gemm(call, method)
        return lambda *arguments: (sent.append(call), run(*arguments))

    def check(a, b, order="C", version=(13, 6, 0), capability="12.0"):
        monkeypatch.setitem(vars(cublas.LIBRARY), "version", version)
        gpu = SimpleNamespace(capability=capability, attribute=lambda name: 0)
        old = random(rng, (a.get() @ b.get()).shape, complex, True)
        c = gl.asarray(old).copy(order)
        plan = plan_product(c.dtype, *(layout_of(x._view) for x in (a, b, c)), None)
        assert not any((plan.copy_a, plan.copy_b, plan.new_order, plan.loops))
        left, right = (b, a) if plan.swap else (a, b)
        chooser = products.Products(backend, SimpleNamespace(context=gpu), resources)
        sent.clear()
        chooser.prepared(plan.call, "vendor")(2.0, left._view, right._view, 3.0, c._view)
        assert np.array_equal(c.get(), 2 * a.get() @ b.get() + 3 * old)
        return sent

    monkeypatch.setattr(products.Products, "_tall_or_cublas", spy)
    return check


@pytest.fixture
def make(rng):
    return lambda *shape, order="C": gl.asarray(random(rng, shape, complex, True)).copy(order)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("m", "n"), [(37, 1), (1, 37)])
def test_a_long_vector_is_split(multiply, make, m, n, order):
    a, b = make(m, 5, order=order), make(5, n, order=order)
    assert sorted(call.m * call.n for call in multiply(a, b)) == [9, 9, 9, 10]
    assert len(multiply(a, b, version=(13, 6, 1))) == 1
    assert len(multiply(a, b, capability="9.0")) == 1


@pytest.mark.parametrize("a_order", "CF")
@pytest.mark.parametrize("b_order", "CF")
def test_a_long_sum_is_split(multiply, make, products, monkeypatch, a_order, b_order):
    monkeypatch.setattr(products, "LONGEST_SUM", 10)
    sent = multiply(make(3, 19, order=a_order), make(19, 4, order=b_order))
    assert [call.k for call in sent] == [9, 10]


def test_a_batch_with_a_shared_operand_is_never_sent_as_one(multiply, make):
    def batches(*operands, **machine):
        return [call.batch for call in multiply(*operands, **machine)]

    stack, matrix = make(3, 4, 4), make(4, 4)
    assert batches(stack, matrix) == [1]
    assert batches(stack.mT, matrix) == [1, 1, 1]
    assert batches(matrix, stack) == [1, 1, 1]
    assert batches(make(3, 37, 4), make(4, 1)) == [1] * 12
    assert batches(stack, stack) == [3]
    assert batches(matrix, stack, version=(13, 7, 0)) == [3]
    assert batches(matrix, stack, capability="9.0") == [3]


@pytest.mark.parametrize(
    ("stride", "lda", "shared"), [(0, 4, True), (4, 4, True), (20, 4, False), (4, 12, False)]
)
def test_overlapping_matrices_are_shared_and_interleaved_ones_are_not(stride, lda, shared):
    call = gemm_splits.Gemm(np.dtype(float), "N", "N", 4, 2, 5, lda, 5, 4, 3, stride, 10, 8)
    assert gemm_splits.shares_an_operand(call) == shared


@pytest.mark.parametrize(("version", "named"), [((13, 5, 1), True), ((13, 6, 1), False)])
def test_a_refused_vector_names_the_defect(multiply, make, products, monkeypatch, version, named):
    def refuse(*arguments):
        raise cublas.LIBRARY.error("cublasZgemm_64", 15)

    monkeypatch.setattr(products.Products, "_tall_or_cublas", lambda *_: refuse)
    with pytest.raises(gl.LibraryError, match="NOT_SUPPORTED") as caught:
        multiply(make(4, 4), make(4, 1), version=version, capability="9.0")
    assert ("cuBLAS 13.6.1 fixes it" in "".join(getattr(caught.value, "__notes__", ()))) == named
