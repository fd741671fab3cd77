"""The proofs of the element-wise kernels and the reductions."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.elementwise.launch import C_TYPES
from gpulinalg._backends.cuda.kernels.jit.trial import Trial, element_type, require
from gpulinalg._backends.seam.functions import FUNCTIONS, MAX_OPERANDS, types_of
from gpulinalg._backends.seam.totals import TOTALS
from gpulinalg._base.dtypes import BLAS_TYPES, FLOAT64, INT64, DType, HostArray, is_single

_TYPES = {c_name: np.dtype(name) for name, c_name in C_TYPES.items()}
# The roundings by which CUDA's and NumPy's functions may differ. A complex power needs the most.
_FUNCTION_ROUNDINGS = 64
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


def _operand(trial: Trial, dtype: DType, is_signed: bool) -> HostArray:
    """Make small numbers with ties and zeros, which keep every function well conditioned."""
    values = trial.integers((2, _SIDE + 1, _SIDE + 3), dtype)
    if not is_signed:
        values[...] = abs(values)
    values[:, ::7, ::5] = 0
    if dtype.kind in "fc":
        values *= 0.75
        values[:, 3::11, 2::13] = np.nan
    return values


def _check_function(trial: Trial, name: str, target: HostArray, *operands: HostArray) -> None:
    """Compare the device's target with NumPy's, to the rounding of the type it was computed in."""
    *types, result = types_of(name, *(x.dtype for x in operands))
    converted = (x.astype(each) for x, each in zip(operands, types, strict=True))
    wanted = np.broadcast_to(FUNCTIONS[name].numpy(*converted), target.shape).astype(target.dtype)
    trial.adopt_only(target)
    inexact = [each for each in (result, target.dtype) if result.kind in "fc"]
    slack = _FUNCTION_ROUNDINGS * max((float(np.finfo(each).eps) for each in inexact), default=0)
    # A complex infinity may come with a NaN, depending on the order of the operations.
    finite = np.isfinite(wanted) | (result.kind != "c")
    right = np.where(finite, np.isclose(target, wanted, slack, slack, True), ~np.isfinite(target))
    require(right.all(), f"{name} left {(~right).sum():,} elements wrong")
    trial.compare(name)


def prove_arithmetic(trial: Trial, macros: dict[str, Any]) -> None:
    name, count = macros["FUNCTION"], macros["OPERANDS"]
    # An integer has no negative powers.
    is_signed = name != "power" or _TYPES[macros["RESULT"]].kind in "fc"
    target = _operand(trial, _TYPES[macros["TARGET"]], True)
    first, *others = (_operand(trial, _TYPES[macros[x]], is_signed) for x in "ABC"[:count])
    if macros["LAYOUT"] == "PACKED":  # The last vector is not full.
        target, first, *others = (x.reshape(-1)[16:-5] for x in (target, first, *others))
    else:
        target, first, *others = (x[:, 1:, 2:-1] for x in (target, first, *others))
    first = first.mT if macros["LAYOUT"] == "TILED" else first
    absent: list[Any] = [None] * (MAX_OPERANDS - count)
    twins = trial.twin(first).conjugated(), *map(trial.twin, others)
    trial.backend.apply(name, trial.twin(target), *twins, *absent)
    _check_function(trial, name, target, first.conj().astype(first.dtype), *others)
    numbers = [np.array(x.flat[1]) for x in others]
    trial.backend.apply(name, trial.twin(target), trial.twin(first), *numbers, *absent)
    _check_function(trial, name, target, first, *numbers)


def _in_64_bits(values: HostArray) -> HostArray:
    return values.astype(np.result_type(values, FLOAT64 if values.dtype.kind in "fc" else INT64))


def _terms(trial: Trial, kind: str, dtype: DType) -> tuple[HostArray, HostArray]:
    """Make a long vector and a matrix whose totals are exact, or nearly, and not all alike."""
    largest = 1 if kind == "prod" else 99 if dtype.itemsize == 1 else 999
    long, square = (trial.integers(shape, dtype, largest) for shape in ((40_009,), (40, 300)))
    if kind == "prod" and dtype.kind == "c":  # Powers of i neither overflow nor round.
        long[...], square[...] = 1j * long.real, 1j * square.real
    if kind in ("prod", "all", "count_nonzero") or dtype.kind == "b":
        long[...], square[::2] = np.where(long, long, True), np.where(square, square, True)[::2]
        square[1, 270] = square[2, 9] = 0
    if kind in ("any", "count_nonzero"):
        long[:30_001], square[::3], square[:, ::4] = 0, 0, 0
    if kind in ("largest", "nan_if_nonfinite", "max", "min", "argmax", "argmin"):
        long[30_001] = -2000 if "min" in kind and dtype.kind in "ifc" else largest + 1
        if dtype.kind in "fc":
            square[1, 270], square[2, 9] = np.nan, -np.inf
    if kind == "absolute_sum" and dtype.kind == "c":  # These have whole magnitudes.
        long[...], square[...] = long.real * (3 + 4j), square.real * (3 - 4j)
    if kind == "norm" and not is_single(dtype):
        square[1:3] *= [[2.0**600], [2.0**-600]]
    return long, square


def prove_reduce(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = _TYPES[macros["SOURCE"]]
    kind, total = next(row for row in TOTALS.items() if row[1].struct == macros["TOTAL"])
    long, square = _terms(trial, kind, dtype)
    # One long sum, one that is split over more blocks than `finish` has threads, and many short
    # ones in both memory orders and over two axes. Each comes with the number of axes it keeps.
    sums = [(long, 0), (np.broadcast_to(long[:2003], (290, 2003)), 0)]
    sums += [(square, 1), (square.T, 1), (square.reshape(4, 10, 15, 20)[:, 1:, :, 1:], 2)]
    for a, kept in sums:
        b = a[..., ::-1]
        target = np.full(a.shape[:kept], 7, total.result_type(dtype))
        twins = trial.twin(target), trial.twin(a).conjugated(), trial.twin(b)
        trial.backend.reduce(kind, *twins, int(total.reads_b))
        a, b = (np.ascontiguousarray(_in_64_bits(x).reshape(*target.shape, -1)) for x in (a, b))
        target[...] = total.numpy(a.conj(), -1, *((b, 1) if total.reads_b else ()))
        trial.compare(f"the {kind} of shape {a.shape}")


def prove_cumsum(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = _TYPES[macros["SOURCE"]]
    long, square = trial.integers((300_007,), dtype), trial.integers((600, 150), dtype)
    # One line in several chunks, a few split ones side by side, and many short ones both ways.
    for a in (long, long[:30_000].reshape(-1, 3).T, square, square.T, square[:, :5]):
        target = np.full(a.shape, 7, _TYPES[macros["TARGET"]])
        trial.backend.cumsum(trial.twin(target), trial.twin(a).conjugated())
        target[...] = np.cumsum(_in_64_bits(a).conj(), -1)
        trial.compare(f"the running sums of shape {a.shape}")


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
