"""The element-wise kernels and the reductions themselves: on a GPU, or else emulated by g++."""

import itertools

import numpy as np
import pytest

import gpulinalg as gl

pytest.importorskip("cuda.bindings")

import emulated_arrays

from gpulinalg._backends.cuda.kernels import proofs
from gpulinalg._backends.cuda.kernels.elementwise import arithmetic, cumsum, reduce
from gpulinalg._backends.seam.functions import FUNCTIONS, operand_count, types_of
from gpulinalg._backends.seam.totals import TOTALS
from gpulinalg._ops.arrays import elementwise

F32, F64, C64, C128, BOOL, U8, I32, I64 = map(np.dtype, "fdFD?Bil")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.5, 3.0, 1e-5, 30.0, np.inf, -np.inf, np.nan]


@pytest.fixture
def gpu(monkeypatch, device):
    """The emulated GPU, or None on a real one."""
    if device == "cpu":
        return emulated_arrays.install(monkeypatch, gl.empty(0)._view.backend)
    return None


def cases(names, dtypes, quick):
    """Each variant takes a second to compile, so all but a few are slow tests."""
    return [
        pytest.param(
            name,
            dtype,
            id=f"{name}-{dtype}",
            marks=() if (name, dtype) in quick else pytest.mark.slow,
        )
        for name, dtype in itertools.product(names, dtypes)
    ]


def assert_proves_itself(program, gpu):
    backend = gl.empty(0)._view.backend
    if gpu is None:
        assert backend._loader.is_usable(program)
        return
    gpu.launched.clear()
    for gpu.backwards in (False, True):
        with np.errstate(all="ignore"):
            assert proofs.run(program, backend) == ""
    assert gpu.launched == {program}


def special_values(dtype, count):
    """Make `count` operands that meet in every combination of awkward values."""
    if dtype.kind in "biu":
        values = np.array([0, 1, 2, 3, 7, 100]).astype(dtype)
    else:
        limits = np.finfo(dtype)
        edges = [limits.max / 1.5, limits.smallest_normal / 8, np.log(limits.max) + 0.2]
        parts = np.array(SPECIAL + edges * (count == 1), limits.dtype)
        parts = parts[[0, 2, 6, 10, 12]] if dtype.kind == "c" and count == 3 else parts
        values = np.empty((len(parts),) * (1 + (dtype.kind == "c")), dtype)
        values.real = parts
        if dtype.kind == "c":
            values.imag = parts[:, None]
    return [x.ravel() for x in np.meshgrid(*[values.ravel()] * count)]


def wrong_places(name, found, wanted):
    if wanted.dtype.kind in "biu":
        return found != wanted
    limits = np.finfo(wanted.dtype)
    # NumPy's complex log1p and expm1 lose digits near 0, and a complex power is e^(b log a).
    is_complex = wanted.dtype.kind == "c"
    roundings = 500 if is_complex and name == "power" else 8
    floor = limits.eps if is_complex and name in ("log1p", "expm1") else limits.smallest_normal
    size = np.fmax(*(np.nan_to_num(abs(x), posinf=0) for x in (wanted.real, wanted.imag)))
    wrong = np.zeros(wanted.shape, bool)
    for ours, numpys in ((found.real, wanted.real), (found.imag, wanted.imag)):
        # Beside a NaN, C leaves the sign of an infinity open.
        ours, numpys = (np.where(np.isnan(wanted), abs(x), x) for x in (ours, numpys))
        close = abs(ours - numpys) <= roundings * limits.eps * size + floor
        wrong |= ~(close | (ours == numpys) | (np.isnan(ours) & np.isnan(numpys)))
    if is_complex and name in ("multiply", "divide", "square", "power"):
        wrong &= np.isfinite(found) | np.isfinite(wanted)  # Fusing decides between Inf and NaN.
    return wrong


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases(FUNCTIONS, (F64, C64, BOOL), {("where", F64)})
    + cases(
        ["sqrt", "power", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh"],
        (F32, C128),
        {("sqrt", C128)},
    )
    + cases(["absolute", "sign", "power", "clip", "isfinite", "invert", "bitwise_and"], [I32], ()),
)
def test_a_function_proves_itself_and_meets_special_values_as_numpy_does(gpu, name, dtype):
    count = operand_count(name)
    try:
        result = types_of(name, *[dtype] * count)[-1]
    except TypeError:
        with pytest.raises(gl.DTypeError, match="not defined"):
            elementwise.apply(name, *[gl.ones(2, dtype)._view] * count)
        return
    assert_proves_itself(arithmetic.program(name, result, *[dtype] * count), gpu)
    operands = special_values(dtype, count)
    views = [gl.asarray(x, dtype)._view for x in operands]
    found = gl.empty(0)._wrap(elementwise.apply(name, *views)).get()
    with np.errstate(all="ignore"):
        in_type = (x.astype(result) if dtype == BOOL else x for x in operands)
        wanted = FUNCTIONS[name].numpy(*in_type).astype(result)
        wrong = wrong_places(name, found, wanted)
    if dtype.kind == "c" and name == "power":  # With a complex Inf, the route decides on 0 or NaN.
        wrong &= ~(np.isinf(operands).any(axis=0) & ((found == 0) | (wanted == 0)))
    if dtype.kind == "c" and name == "clip":  # NumPy loses some NaN in a limit, which is kept here.
        wrong &= ~((np.isnan(operands[1]) | np.isnan(operands[2])) & np.isnan(found))
    assert not wrong.any(), np.stack([*operands, found, wanted], 1)[wrong][:12]


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("add", (F32, F32, F32)),
        pytest.param("multiply", (C64, C128, BOOL), marks=pytest.mark.slow),
        pytest.param("less", (BOOL, U8, F32), marks=pytest.mark.slow),
        pytest.param("where", (F64, C64, I32, F32), marks=pytest.mark.slow),
        pytest.param("exp", (C128, F32), marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("layout", ["PACKED", "TILED", "STRIDED"])
def test_mixed_types_prove_themselves_in_every_layout(gpu, name, types, layout):
    assert_proves_itself(arithmetic.program(name, *types, layout=layout), gpu)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    cases(TOTALS, (F32, C128), {("argmax", F32), ("std", C128)})
    + cases(
        ["sum", "prod", "mean", "max", "min", "argmax", "argmin", "any", "all", "count_nonzero"],
        (BOOL, I64),
        {("sum", BOOL)},
    ),
)
def test_a_reduction_proves_itself(gpu, kind, dtype):
    assert_proves_itself(reduce.program(kind, dtype), gpu)


@pytest.mark.parametrize(
    ("name", "dtype"), cases(["cumsum"], (F32, F64, C128, BOOL), {("cumsum", F64)})
)
def test_cumsum_proves_itself(gpu, name, dtype):
    assert_proves_itself(cumsum.program(dtype), gpu)


@pytest.mark.parametrize("shape", [(3, 2100), (2100, 3), (2, 65, 97), (2,) * 7, (1,), ()])
def test_any_layout_gives_the_same_values_when_first_planned_and_when_prepared(gpu, rng, shape):
    values = rng.integers(-9, 9, shape).astype(float)
    c, f = gl.asarray(values), gl.asarray(values).copy("F")
    for x, y, _ in itertools.product((c, f), (c, f, 2.0, 3), range(2)):
        assert np.array_equal((x - y).get(), values - (values if isinstance(y, gl.Array) else y))
        assert np.array_equal((y - x).get(), -(x - y).get())
    for x, axis, _ in itertools.product((c, f), (None, 0, -1), range(2)):
        for name in ("sum", "argmax", "cumsum"):
            found, wanted = (getattr(each, name)(axis) for each in (x, values))
            assert np.array_equal(found.get(), wanted), name


def test_a_prepared_call_takes_any_number_and_conjugation(gpu):
    values = np.complex64([1 + 2j, -3j])
    x = gl.asarray(values)
    for number in (
        2.0,
        0.1,
        1e-50,
        1e39,
        np.nan,
        3,
        10**30,
        4,
        10**40,
        1j,
        2 - 0.1j,
        1e39j,
        True,
        False,
    ):
        with np.errstate(all="ignore"):
            wanted = values.conj() + complex(number)
        assert np.array_equal((x.conj() + number).get(), wanted, equal_nan=True)


def test_a_prepared_call_takes_any_integer(gpu):
    values = np.array([-(2**62), 5, 2**62 + 1])
    x = gl.asarray(values)
    for number in (2**70, 2**62, 5, -(2**70), 2**62 + 1, np.int64(4), np.int64(5)):
        assert np.array_equal((x > number).get(), values > number)
    small = gl.asarray(np.uint8([1, 200]))
    for number in (100, 7):
        assert np.maximum(small, number).get().tolist() == [number, 200]
    with pytest.raises(gl.ArgumentError, match="300 does not fit uint8"):
        np.maximum(small, 300)


@pytest.mark.parametrize("dtype", [F64, pytest.param(C128, marks=pytest.mark.slow)], ids=str)
def test_a_product_survives_partial_products_that_are_out_of_range(gpu, dtype):
    def product(values, axis=None):
        return np.prod(gl.asarray(np.asarray(values, dtype)), axis).get()

    turn = 1j if dtype.kind == "c" else -1
    assert product(np.tile([2 * turn, 0.5], 5000)) == 1
    assert np.isclose(product(np.tile([10, 0.1], (5000, 1))), 1, rtol=1e-11)
    assert np.array_equal(product(np.tile([[2.0**900], [2.0**-900]], (300, 3)), 0), np.ones(3))
    assert product([2.0**-1074, 2.0**1023, 3]) == 3 * 2.0**-51
    assert product([2.0**-1000, 2.0**-74]) == 2.0**-1074
    assert product([0, *[1e300] * 99]) == 0 == product([1e-300] * 99)
    assert np.isnan(product([1e300, np.nan, 0]))
    if dtype.kind == "f":
        assert product([-1e300] * 99) == -np.inf == product([1e-300, -np.inf, 1e-300])
