"""The proofs of the element-wise kernels and the reductions."""

from typing import Any, get_args

import numpy as np

from gpulinalg._backends.cuda.kernels.elementwise.launch import C_TYPES
from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_type,
    in_double,
    require,
)
from gpulinalg._backends.seam.descriptors import Reduction
from gpulinalg._base.dtypes import BLAS_TYPES, DType, HostArray, is_single

_TYPES = {c_name: np.dtype(name) for name, c_name in C_TYPES.items()}
_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_SIDE = 70


def _squares(trial: Trial, dtype: DType) -> HostArray:
    """Make two matrices that fill several blocks, with axes that do not merge."""
    return trial.integers((2, _SIDE + 1, _SIDE + 3), dtype, 50)[:, 1:, 2:-1]


def prove_elementwise(trial: Trial, macros: dict[str, Any]) -> None:
    target, source = (_squares(trial, _TYPES[macros[name]]) for name in ("TARGET", "SOURCE"))
    if target.dtype.kind in "ub":  # C does not say what a negative number becomes there.
        source[...] = abs(source)
    trial.backend.copy(trial.twin(target), trial.twin(source[:, ::-1]).conjugated())
    target[...] = source[:, ::-1].conj()
    trial.compare("a copy")
    trial.backend.copy(trial.twin(target), trial.twin(source.mT))
    target[...] = source.mT
    trial.compare("a transposing copy")
    if not macros["CONVERTS"]:
        _prove_indexing(trial, target, source)
        _prove_in_place(trial, target)


def _prove_indexing(trial: Trial, target: HostArray, source: HostArray) -> None:
    order = trial.rng.permutation(_SIDE).astype(np.int64)
    trial.backend.gather(trial.twin(target), trial.twin(source), 1, trial.twin(order))
    target[...] = source[:, order]
    trial.compare("a gather")
    trial.backend.scatter(trial.twin(target), trial.twin(source), 2, trial.twin(order))
    target[..., order] = source
    trial.compare("a scatter")


def _prove_in_place(trial: Trial, target: HostArray) -> None:
    backend, twin = trial.backend, trial.twin(target)
    if target.dtype in BLAS_TYPES:
        factor = 2 - 1j if target.dtype.kind == "c" else 2
        backend.scale(twin, factor)
        target *= factor
    backend.mirror(twin)
    strict = np.tril(target, -1)
    target[...] = np.where(np.eye(_SIDE, dtype=bool), target.real, strict + strict.mT.conj())
    trial.compare("scaling and mirroring")

    value = trial.integers((1,), target.dtype).reshape(())
    backend.fill(trial.twin(target[0]), value)
    target[0] = value
    backend.keep_triangle(trial.twin(target), False, True)
    target[...] = np.triu(target, 1) + np.eye(_SIDE)
    trial.compare("filling and keeping a triangle")


def prove_arithmetic(trial: Trial, macros: dict[str, Any]) -> None:
    target, left, right = (_squares(trial, _TYPES[macros[x]]) for x in ("TARGET", "LEFT", "RIGHT"))
    operator, number = macros["OPERATOR"], np.array(right[0, 0, 0])
    operands = trial.twin(left.mT).conjugated(), trial.twin(right)
    trial.backend.combine(operator, trial.twin(target), *operands)
    target[...] = _UFUNCS[operator](left.mT.conj(), right)
    trial.compare(f"x {operator} y")
    trial.backend.combine(operator, trial.twin(target).conjugated(), trial.twin(left), number)
    target[...] = _UFUNCS[operator](left, number).conj()
    trial.compare(f"x {operator} a number")


def _reduced(kind: str, a: HostArray, b: HostArray, kept: int) -> Any:
    """Reduce in NumPy over all but the first `kept` axes, with `a` conjugated."""
    a, b = (in_double(x).reshape(*x.shape[:kept], -1) for x in (a, b))
    if kind in ("sum", "dot"):
        return (a.conj() * b if kind == "dot" else a.conj()).sum(axis=-1)
    largest = np.maximum(abs(a.real), abs(a.imag)).max(axis=-1)
    if kind != "norm":
        return largest if kind == "largest" else largest - largest
    scale = np.ldexp(1.0, np.frexp(largest)[1])
    return np.linalg.norm(a / scale[..., None], axis=-1) * scale


def prove_reduce(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = element_type(macros)
    kind = next(x for x in get_args(Reduction) if x.replace("_", "") == macros["TOTAL"].lower())
    long, square = trial.integers((40_009,), dtype, 999), trial.integers((40, 300), dtype, 999)
    if kind in ("largest", "nan_if_nonfinite"):
        long[30_001], square[1, 270], square[2, 9] = 2000, np.nan, -np.inf
    if kind == "norm" and not is_single(dtype):
        square[1:3] *= [[2.0**600], [2.0**-600]]
    # One long sum, one that is split over more blocks than `finish` has threads, and many short
    # ones in both memory orders and over two axes. Each comes with the number of axes it keeps.
    sums = [(long, 0), (np.broadcast_to(long[:2003], (290, 2003)), 0)]
    sums += [(square, 1), (square.T, 1), (square.reshape(4, 10, 15, 20)[:, 1:, :, 1:], 2)]
    for a, kept in sums:
        b = a[..., ::-1]
        target = np.full(a.shape[:kept], 7, dtype if kind in ("sum", "dot") else a.real.dtype)
        trial.backend.reduce(kind, trial.twin(target), trial.twin(a).conjugated(), trial.twin(b))
        target[...] = _reduced(kind, a, b, kept)
        trial.compare(f"the {kind} of shape {a.shape}")


def prove_loading(trial: Trial, macros: dict[str, Any]) -> None:
    dtype, n = element_type(macros), 75
    source, target = trial.stack(1, n, n, dtype)[0].T, trial.stack(1, n, n, dtype, pad=0)[0]
    source[-1, -1] = 5
    for lower, bounds in ((None, (4, 6)), (True, (0, 5)), (False, (5, 9))):
        twins = trial.twin(target), trial.twin(source).conjugated()
        in_range = trial.backend.load(*twins, lower, bounds)
        require(in_range == (bounds[0] < 5 < bounds[1]), "it misjudged the largest element")
        target[...] = source.conj()
        if lower is not None:
            strict = np.tril(target, -1) if lower else np.triu(target, 1)
            target[...] = strict + strict.T.conj() + np.diag(source.diagonal().real)
        trial.compare("a checked copy")
