"""NumPy's element-wise functions and reductions on Arrays: values, types, shapes and NaN."""

import operator
import warnings

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import gpulinalg as gl
from gpulinalg._backends.seam.functions import COMPARISONS, FUNCTIONS, OPERATORS, operand_count
from gpulinalg._base.dtypes import widened
from gpulinalg.conformance._engine.draws import rngs
from gpulinalg.conformance._engine.values import DTYPES

BOOL, UINT8, INT32, INT64 = map(np.dtype, ["bool", "uint8", "int32", "int64"])
ALL_TYPES = [*DTYPES, BOOL, UINT8, INT32, INT64]
REDUCTIONS = [
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "max",
    "min",
    "argmax",
    "argmin",
    "any",
    "all",
    "count_nonzero",
]
shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)


def examples(on_cpu, on_gpu):
    """A GPU compiles a kernel for each function and each mix of types, so it gets fewer."""

    def decorate(test):
        def run(device, name):
            count = on_cpu if device == "cpu" else on_gpu
            settings(max_examples=count)(given(st.data())(lambda data: test(data, name)))()

        return run

    return decorate


def values_of(data, shape, dtype):
    """Draw values with ties, zeros, and perhaps NaN and, if they are real, infinities."""
    rng = data.draw(rngs)
    values = rng.integers(-6, 7, shape) / 2 + 0j
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-4, 5, shape) / 2
    else:
        values = abs(values.real) if dtype.kind == "u" else values.real
    values = np.array(values > 0 if dtype.kind == "b" else values).astype(dtype)
    if dtype.kind in "fc" and data.draw(st.booleans()):
        for special in (np.nan, np.inf, -np.inf)[: 3 if dtype.kind == "f" else 1]:
            values[rng.random(shape) < 0.08] = special
    return values


def on_device(data, values):
    """Put values on the device, in one of the layouts that views give."""
    layout = data.draw(st.sampled_from(["C", "F", "reversed", "conjugated", "strided"]))
    if layout == "reversed" and values.ndim:
        return gl.asarray(values[::-1], values.dtype)[::-1]
    if layout == "conjugated" and values.dtype.kind == "c":
        return gl.asarray(values.conj()).conj()
    if layout == "strided":
        return gl.asarray(np.stack([values, values], -1), values.dtype)[..., 1]
    return gl.asarray(values, values.dtype).copy("F" if layout == "F" else "C")


def numpys(function, *arguments, **options):
    """Return NumPy's result, or the kind of error with which it refuses."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return np.asarray(function(*arguments, **options))
        except TypeError:
            return gl.DTypeError
        except (ValueError, OverflowError):
            return gl.ArgumentError


def assert_agrees(call, wanted, scale=1):
    if isinstance(wanted, type):
        with pytest.raises(wanted):
            call()
        return
    # NumPy's float16 and int8 become the next wider type, and its uint64 sums int64.
    dtype = INT64 if wanted.dtype == np.uint64 else widened(wanted.dtype)
    slack = 32 * np.finfo(wanted.dtype).eps if dtype.kind in "fc" else 0
    for _ in range(2):  # The second call takes the plan that the first has prepared.
        result = call()
        assert type(result) is gl.Array
        assert (result.shape, result.dtype) == (wanted.shape, dtype)
        found, finite = result.get(), np.isfinite(wanted)
        assert np.allclose(found[finite], wanted[finite].astype(dtype), slack, slack * scale)
        if dtype.kind == "c":  # The order of the operations decides between Inf and NaN.
            assert not np.isfinite(found[~finite]).any()
        else:
            assert np.array_equal(found[~finite], wanted[~finite], equal_nan=True)


@pytest.mark.parametrize("name", FUNCTIONS)
@examples(on_cpu=25, on_gpu=3)
def test_element_wise_functions(data, name):
    function = FUNCTIONS[name].numpy
    count = operand_count(name)
    drawn = npst.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, min_side=0)
    # Integer Arrays count as float64 in arithmetic, which has its own test below.
    types = st.sampled_from([*DTYPES, BOOL] if name in OPERATORS.values() else ALL_TYPES)
    own = data.draw(st.integers(0, count - 1)) if name != "clip" else 0
    hosts, operands = [], []
    for at, shape in enumerate(data.draw(drawn).input_shapes):
        place = "device" if at == own else data.draw(st.sampled_from(["device", "host", "number"]))
        dtype = data.draw(st.sampled_from(DTYPES) if place == "host" else types)
        shape = shape or (1,) * (name in COMPARISONS)  # A 0-d comparison gives a Python bool.
        host = data.draw(st.sampled_from([2, 0.5, 1j])) if place == "number" else None
        hosts.append(values_of(data, shape, dtype) if host is None else host)
        operands.append(on_device(data, hosts[-1]) if place == "device" else hosts[-1])
    if name == "power":  # NumPy takes a lone 0.5 as a square root, which differs at -Inf.
        assume(np.size(hosts[1]) > 1 or not np.any(np.isneginf(np.real(hosts[0]))))
    assert_agrees(lambda: function(*operands), numpys(function, *hosts))


@pytest.mark.parametrize("name", REDUCTIONS)
@examples(on_cpu=50, on_gpu=8)
def test_reductions(data, name):
    shape = data.draw(shapes | st.sampled_from([(3, 700), (700, 3), (2,) * 7]))
    values = values_of(data, shape, data.draw(st.sampled_from(ALL_TYPES)))
    if name == "prod" and values.size > 20:  # Keep the product within range.
        values = np.sign(values) if values.dtype.kind != "b" else values
        values = values.real.astype(values.dtype).round() if values.dtype.kind == "c" else values
    axes = st.none() | st.integers(-len(shape), len(shape) - 1) if shape else st.none()
    if not name.startswith("arg"):
        axes |= npst.valid_tuple_axes(len(shape))
    options = {"axis": data.draw(axes), "keepdims": data.draw(st.booleans())}
    if name in ("var", "std"):
        options["ddof"] = data.draw(st.sampled_from([0, 1, 2.5]))
    x, function = on_device(data, values), getattr(np, name)
    scale = max(values.size, 1) if name == "sum" else 1
    assert_agrees(lambda: function(x, **options), numpys(function, values, **options), scale)


@pytest.mark.parametrize("name", ["cumsum"])
@examples(on_cpu=100, on_gpu=40)
def test_cumsum(data, name):
    shape = data.draw(shapes | st.sampled_from([(3, 2100), (2100, 3), (2,) * 7]))
    values = values_of(data, shape, data.draw(st.sampled_from(ALL_TYPES)))
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1) if shape else st.none())
    x = on_device(data, values)
    assert_agrees(lambda: x.cumsum(axis), numpys(np.cumsum, values, axis))


@pytest.mark.parametrize(
    "operate",
    [operator.pow, operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge],
)
@pytest.mark.parametrize("other", [2, 0.5, np.float64(3), np.array([1.0, 2, np.nan])], ids=str)
def test_operators(operate, other):
    values = np.array([[0.5, 2, 3], [np.nan, 1, np.inf]])
    x = gl.asarray(values)
    assert_agrees(lambda: operate(x, other), numpys(operate, values, other))
    assert_agrees(lambda: operate(other, x), numpys(operate, other, values))


def test_masks_work_in_logic_and_arithmetic():
    values = np.float32([[-1, 0.5, 2], [3, -4, 0]])
    for expression in (
        lambda x: (x > 0) & ~(x > 2) | (x == -4),
        lambda x: (x > 0) * x,
        lambda x: 1 - (x > 0),
        lambda x: True & (x > 0),
        lambda x: (x > 0).sum(axis=0) == x.argmax(axis=0),
        lambda x: (x > 0).mean(),
        lambda x: abs(-x) ** 2,
        lambda x: x.argmax(axis=1) < 2**70,
    ):
        assert_agrees(lambda f=expression: f(gl.asarray(values)), numpys(expression, values))


def test_arithmetic_still_counts_integers_and_host_booleans_as_float64():
    counts, single = gl.asarray(np.int32([1, 2])), gl.ones(2, "float32")
    for result in (counts + counts, np.add(counts, 1), -counts, single * np.array([True, False])):
        assert result.dtype == np.float64
    counts += counts > 1  # In place, they stay what they are.
    assert (counts.dtype, counts.get().tolist()) == (np.int32, [1, 3])
    assert (gl.asarray(np.uint8([200])) < 300).get().all()


def test_out_and_in_place_forms():
    values = np.arange(1.0, 7).reshape(2, 3)
    x, out = gl.asarray(values), gl.zeros((2, 2, 3), "complex64").conj()
    for _ in range(2):
        assert np.multiply(x, 1j, out=out) is out
        assert np.array_equal(out.get(), [1j * values] * 2)
    for _ in range(2):  # Also when prepared, an overlapping operand is read before it is written.
        np.subtract(x[:, 1:], x[:, :-1], out=x[:, 1:])
        values[:, 1:] = np.diff(values)
    x **= 2
    assert np.array_equal(x.get(), values**2)
    assert x.clip(1, 3, out=x) is x
    assert x.sum(0, out=(total := gl.empty(3))) is total
    assert np.array_equal(total.get(), (values**2).clip(1, 3).sum(0))
    mask = x > 1
    mask &= x < 3
    mask |= x == 3
    assert np.array_equal(mask.get(), values**2 > 1)


def test_a_variance_keeps_its_digits_beside_a_large_mean(rng):
    values = 1e9 + rng.standard_normal(100_000)
    assert float(gl.asarray(values).var()) == pytest.approx(values.var(), rel=1e-12)


def test_single_precision_is_summed_in_double():
    x = gl.full(3_000_001, 0.1, "float32")
    exact = 3_000_001 * float(np.float32(0.1))
    assert float(x.sum()) == float(x.cumsum()[-1]) == np.float32(exact)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (np.arccosh, gl.DTypeError, r"numpy\.arccosh .*\.get\(\).*DLPack"),
        (np.add.reduce, gl.DTypeError, r"numpy\.add\.reduce .*\.get\(\).*DLPack"),
        (lambda x: np.exp(x, where=x > 0, out=x), gl.DTypeError, "where="),
        (lambda x: np.exp(x, out=np.ones((2, 3))), gl.DTypeError, r"\.get\(\)"),
        (lambda x: np.exp(x, out=gl.ones(3)), gl.ArgumentError, r"out has shape \(3,\)"),
        (lambda x: np.sqrt(x + 0j, out=x), gl.DTypeError, "cannot hold"),
        (lambda x: np.maximum(x, np.ones(2)), gl.ArgumentError, "do not broadcast"),
        (lambda x: x & x, gl.DTypeError, "not defined for float64"),
        (lambda x: (x > 0) - (x > 0), gl.DTypeError, "~, & and |"),
        (lambda x: x.argmax() ** gl.full((), -1, "int64"), gl.ArgumentError, "negative power"),
        (lambda x: x < "1", gl.DTypeError, "not supported"),
        (lambda x: x.sum(2), gl.ArgumentError, "axis=2"),
        (lambda x: x.sum(True), gl.ArgumentError, "not an integer"),
        (lambda x: x.sum((0, -2)), gl.ArgumentError, "twice"),
        (lambda x: x.sum(out=x), gl.ArgumentError, "out has shape"),
        (lambda x: x[:0].max(0), gl.ArgumentError, "no elements"),
        (lambda x: x.argmax((0, 1)), gl.ArgumentError, "not an integer"),
        (lambda x: x.var(ddof="1"), gl.DTypeError, "not a number"),
    ],
)
def test_refusals(action, error, words):
    x = gl.ones((2, 3))
    x.sum(1)
    with pytest.raises(error, match=words):
        action(x)
    assert np.all(x.get() == 1)


def test_all_of_it_is_captured_and_downloads_nothing(rng):
    values = rng.standard_normal((300, 40))
    x = gl.asarray(values)

    def step(x):
        weights = np.exp(-(x**2)) / abs(x).max(axis=0)
        weights[x < 0] = 0
        chosen = np.where(x > x.mean(), weights.cumsum(axis=0), x.std(axis=1, keepdims=True))
        return chosen.clip(0.1, 5).sum() + (x > 1).sum() * x.argmax()

    with gl.profile() as profile:
        step(x)
    assert profile.bytes_to_host == profile.bytes_to_device == 0
    run = gl.capture(lambda: step(x))
    x *= -2
    assert float(run()) == float(step(x)) == pytest.approx(step(-2 * values), rel=1e-13)
