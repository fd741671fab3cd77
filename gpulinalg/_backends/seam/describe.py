"""Describes each job's arguments for gl.profile and gl.debug."""

from typing import Any

from gpulinalg._backends.seam.descriptors import Batched, Factor, Gemm, Solve
from gpulinalg._backends.seam.view import View
from gpulinalg._routines.family import Routine

_Described = tuple[dict[str, Any], int]  # the arguments, and the bytes moved or written


def elements(target: View, *_: object) -> _Described:
    nbytes = target.size * target.dtype.itemsize
    return {"shape": target.shape, "dtype": target.dtype.name, "nbytes": nbytes}, nbytes


def download(target: object, source: View) -> _Described:
    return elements(source)


def gemm(call: Gemm, alpha: complex, a: View, b: View, beta: complex, *_: object) -> _Described:
    # fmt: off
    arguments = {
        "transa": call.op_a, "transb": call.op_b, "m": call.m, "n": call.n, "k": call.k,
        "alpha": alpha, "lda": call.lda, "ldb": call.ldb, "beta": beta, "ldc": call.ldc,
    }
    # fmt: on
    if call.batch > 1:
        strides = {"stride_a": call.stride_a, "stride_b": call.stride_b, "stride_c": call.stride_c}
        arguments.update(strides, batch_count=call.batch)
    return {**arguments, "dtype": call.dtype.name}, 0


def routine_call(routine: Routine, *arguments: Any) -> _Described:
    family = routine.family
    named = zip(family.parameters, arguments, strict=True)
    shown = {name: value for name, value in named if name not in family.buffers}
    return {**shown, "dtype": routine.dtype.name}, 0


def _sizes(m: int, n: int, count: int) -> dict[str, int]:
    sizes = {"m": m, "n": n}
    if count > 1:
        sizes["batch_count"] = count
    return sizes


def stack(a: View, *_: object) -> _Described:
    *batch, m, n = a.shape
    (count,) = batch or [1]
    return {**_sizes(m, n, count), "dtype": a.dtype.name}, 0


def getrs(a: View, pivots: View, b: View) -> _Described:
    return stack(b)


def sparse_product(target: View, starts: View, indices: View, *_: object) -> _Described:
    return {"entries": indices.size, **stack(target)[0]}, 0


def apply(name: str, target: View, *_: object) -> _Described:
    arguments, nbytes = elements(target)
    return {"function": name, **arguments}, nbytes


def reduce(kind: str, target: View, a: View, *_: object) -> _Described:
    arguments, nbytes = elements(a)
    return {"kind": kind, **arguments}, nbytes


def factor(call: Factor, *_: object) -> _Described:
    return {**_sizes(call.rows, call.n, call.batch), "dtype": call.dtype.name}, 0


def batched(call: Batched, *_: object) -> _Described:
    problem = call.problem
    return {**_sizes(problem.m, problem.n, call.batch), "dtype": problem.dtype.name}, 0


def batched_solve(call: Batched, *_: object) -> _Described:
    problem = call.problem
    return {**_sizes(problem.columns, problem.n, call.batch), "dtype": problem.dtype.name}, 0


def solve(call: Solve, *_: object) -> _Described:
    flags = {"uplo": "L" if call.lower else "U", "diag": "U" if call.unit else "N"}
    sizes = _sizes(call.rows, call.n, call.batch)
    strides = {"a_strides": call.a_strides[1:], "x_strides": call.x_strides[1:]}
    return {**flags, **sizes, **strides, "dtype": call.dtype.name}, 0


def diagonals(call: Solve, a: View) -> _Described:
    return elements(a.window((call.batch, call.n), (0, 0)))


def replay(graph: Any) -> _Described:
    return {"jobs": len(graph.jobs)}, 0
