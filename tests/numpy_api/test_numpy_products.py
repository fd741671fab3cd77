"""einsum, tensordot and NumPy's other products."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from twins import INEXACT, SHAPES, agree, agree_as_views, arrays, assert_same, twins, whole_numbers

import gpulinalg as gl
from gpulinalg._base import tracing

SMALL = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)


@st.composite
def equations(draw):
    """Draws subscripts with their operands, in which an axis may be broadcast."""
    lengths = {x: draw(st.sampled_from([2, 3, 2, 3, 4, 5, 1, 2, 3, 0])) for x in "abcdE"}
    batch = draw(st.lists(st.integers(1, 3), max_size=2)) if draw(st.booleans()) else None
    terms, operands = [], []
    for at in range(draw(st.sampled_from([2, 2, 3, 1, 4]))):
        letters = draw(st.text("abcdE", max_size=4))
        own = {x: draw(st.sampled_from([n] * 7 + [1])) for x, n in lengths.items()}
        shape = [own[x] for x in letters]
        if batch is not None and draw(st.booleans()):
            cut = draw(st.integers(0, len(letters)))
            shape[cut:cut] = batch[draw(st.integers(0, len(batch))) :]
            letters = f"{letters[:cut]}...{letters[cut:]}"
        terms.append(letters)
        operands.append(draw(arrays(tuple(shape), INEXACT, may_stay_on_host=at > 0)))
    text = ",".join(terms)
    if draw(st.integers(0, 3)):
        used = sorted(set(text) - set(".,")) + ["..."] * ("." in text)
        kept = [x for x in draw(st.permutations(used)) if x == "..." or draw(st.booleans())]
        text += "->" + "".join(kept)
    return text, operands


@settings(max_examples=2 * settings().max_examples)
@given(equations())
def test_einsum(equation):
    text, operands = equation
    _, wanted = agree(np.einsum, text, *operands)
    ours = gl.einsum(text, *(x.device for x in operands))
    assert_same(ours, wanted)
    assert ours._view.memory is not operands[0].device._view.memory
    on_host = gl.einsum(text, *(x.host for x in operands))
    assert on_host.flags.forc
    np.testing.assert_array_equal(on_host, wanted, strict=True)


@given(
    st.text("ij.,-> 1", max_size=9), st.lists(arrays(SMALL, ["float64"]), min_size=1, max_size=2)
)
def test_einsum_refuses_the_subscripts_that_numpy_does(text, operands):
    agree(np.einsum, text.replace(" ", ""), *operands)


@pytest.mark.parametrize("text", ["ijk", "kji", "iij->ij", "i...->...i", "iii->i"])
def test_numpys_einsum_gives_a_view_if_nothing_is_summed(text):
    agree_as_views(lambda x: np.einsum(text, x), twins(np.arange(27.0).reshape(3, 3, 3)))


def steps_of(function, *arguments):
    """Returns the result, and the names of the jobs that the call gave to the device."""
    with mock.patch.object(tracing, "running", wraps=tracing.running) as running, gl.profile():
        result = function(*arguments)
    return result, [call.args[0].job for call in running.call_args_list]


@pytest.mark.parametrize(
    ("text", "jobs"),
    [
        ("ij,jk->ik", ["gemm"]),
        ("ji,kj->ki", ["gemm"]),
        ("bij,bjk->bik", ["gemm"]),
        ("ibj,jbk->bki", ["gemm"]),
        ("pqrs,rs->pq", ["gemm"]),
        ("abi,ijk->abjk", ["gemm"]),
        ("aiw,ij->ajw", ["gemm"]),  # a batch over a, since a and w do not merge
        ("ij,aiw->ajw", ["gemm"]),
        ("prqs,rs->pq", ["reduce"]),
        ("ij,ji->", ["reduce"]),
        ("bij,bj->bi", ["reduce"]),
        ("iij,jk->ik", ["gemm"]),
        ("aib,ij->ajb", ["copy", "gemm"]),
        ("abij,abjk->abik", ["gemm"]),
        ("abij,bajk->abik", ["copy", "gemm"]),  # and not a loop over the batch on the host
    ],
)
def test_einsum_copies_only_where_it_must(rng, text, jobs):
    terms = text.split("->")[0].split(",")
    shapes = [[40 if x == "w" else 2 + ord(x) % 4 for x in term] for term in terms]
    a, b = (twins(whole_numbers(rng, shape, float)) for shape in shapes)
    result, found = steps_of(np.einsum, text, a.device, b.device)
    assert found == jobs
    assert_same(result, np.einsum(text, a.host, b.host))


@pytest.mark.parametrize("text", ["ij,jk->ik", "ji,jk->ik", "ij,kj->ki", "bij,bkj->bik"])
@pytest.mark.parametrize("conjugated", [0, 1])
def test_a_conjugated_operand_is_not_copied(rng, text, conjugated):
    pair = [twins(whole_numbers(rng, (3,) * text.index(","), complex)) for _ in "ab"]
    pair[conjugated] = [x.conj() for x in pair[conjugated]]
    on_host, on_device = zip(*pair, strict=True)
    result, jobs = steps_of(np.einsum, text, *on_device)
    assert jobs == ["gemm"]
    assert_same(result, np.einsum(text, *on_host))


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("text", ["aiw,ij->jwa", "ji,awib->bjaw", "wib,wjb->ij", "wai,wia->w"])
def test_einsum_on_longer_axes(rng, text, dtype):
    terms = text.split("->")[0].split(",")
    lengths = {"w": 70, "a": 5, "b": 33, "i": 19, "j": 300}
    a, b = (twins(whole_numbers(rng, [lengths[x] for x in term], dtype)) for term in terms)
    agree(lambda x, y: np.einsum(text, x.conj(), y), a, b)
    agree(lambda x, y: np.einsum(text, x.copy("F"), y.conj()), a, b)


def test_einsum_takes_the_order_of_einsum_path(vendor_calls):
    a, v = gl.ones((50, 50)), gl.ones((50, 2))
    assert_same(gl.einsum("ij,jk,kl->il", a, a, v), np.full((50, 2), 2500.0))
    assert [call.m * call.n * call.k for call, *_ in vendor_calls] == [5000, 5000]
    vendor_calls.clear()
    np.einsum("ij,jk,kl->il", a, a, v, optimize=["einsum_path", (0, 1), (0, 1)])
    assert [call.m * call.n * call.k for call, *_ in vendor_calls] == [125000, 5000]


def test_the_options_of_numpys_einsum(rng):
    a, b = (twins(whole_numbers(rng, (3, 3), np.float32)) for _ in "ab")
    agree(np.einsum, a, [0, 1], b, [1, 30])
    agree(np.einsum, a, [..., 1], b, [1, 2], [2, ...])
    agree(np.einsum, "ij, jk -> ki", a, b, dtype=np.complex128)
    agree(np.einsum, "ij,jk", a, b.host.astype(float), dtype=np.float32)
    agree(np.einsum, "ij,jk", a, b.host > 0)
    for optimize in (True, "optimal", ("greedy", 100), ["einsum_path", (0, 1, 2)]):
        agree(np.einsum, "ij,jk,kl", a, b, a, optimize=optimize)
    assert np.einsum("ij,jk", a.device, b.device, order="F").strides == (4, 12)
    wanted = a.host @ b.host
    assert np.einsum("ij,jk", a.device, b.device, out=a.device) is a.device
    assert_same(a.device, wanted)


@pytest.mark.parametrize("text", ["ij,jk", "ij,ij->i", "ij,kl", "ij->j", "ij,jk,kl"])
def test_nan_reaches_only_the_results_that_depend_on_it(text):
    values = np.ones((3, 3))
    values[0, 1] = np.nan
    agree(np.einsum, text, twins(values), *[twins(np.zeros((3, 3)))] * text.count(","))


@given(st.data(), arrays(dtypes=INEXACT), st.booleans())
def test_tensordot(data, a, is_count):
    shape = a.host.shape
    count = data.draw(st.integers(0, len(shape)))
    of_a = range(-count, 0) if is_count else data.draw(st.permutations(range(len(shape))))[:count]
    lengths = [shape[axis] for axis in of_a] + list(data.draw(SMALL))
    order = range(len(lengths)) if is_count else data.draw(st.permutations(range(len(lengths))))
    b = data.draw(arrays(tuple(lengths[at] for at in order), INEXACT, may_stay_on_host=True))
    axes = count if is_count else (of_a, [order.index(at) for at in range(count)])
    _, wanted = agree(np.tensordot, a, b, axes)
    agree(np.linalg.tensordot, a, b, axes=axes)
    assert_same(gl.tensordot(a.device, b.device, axes), wanted)
    np.testing.assert_array_equal(gl.tensordot(a.host, b.host, axes), wanted, strict=True)


@given(st.data(), st.sampled_from([(2, 2), (0, 2), (1, 3)]))
def test_products_of_two(data, sides):
    shapes = st.lists(st.sampled_from(sides), max_size=3).map(tuple)
    a = data.draw(arrays(shapes, INEXACT))
    b = data.draw(arrays(shapes, INEXACT, may_stay_on_host=True))
    pair = data.draw(st.permutations([a, b]))
    for function in (np.dot, np.matmul, np.vdot, np.vecdot, np.outer, np.kron):
        agree(function, *pair)
    agree(np.linalg.matmul, *pair)
    agree(np.linalg.outer, *pair)
    agree(np.linalg.vecdot, *pair, axis=0)


@given(arrays(SHAPES, [*INEXACT, "int32"]), st.integers(-2, 2), st.integers(-3, 2))
def test_trace(a, offset, axis):
    agree(np.trace, a)
    agree(np.trace, a, offset, axis, 1)
    agree(np.linalg.trace, a, offset=offset)


def test_multi_dot_takes_the_cheapest_order(rng, vendor_calls):
    shapes = [(30, 35), (35, 15), (15, 5), (5, 10), (10, 20), (20, 25)]
    chain = [twins(whole_numbers(rng, shape, float)) for shape in shapes]
    assert_same(
        np.linalg.multi_dot([x.device for x in chain]), np.linalg.multi_dot([x.host for x in chain])
    )
    assert sum(call.m * call.n * call.k for call, *_ in vendor_calls) == 15125
    agree(np.linalg.multi_dot, [np.ones(30), *chain, np.ones(25)])
    agree(np.linalg.multi_dot, chain[:2])
    agree(np.linalg.multi_dot, chain[::2])


def test_integers_are_multiplied_as_float64_or_in_the_other_operands_type():
    x = gl.asarray(np.int32([[1, 2], [3, 4]]))
    assert_same(np.dot(x, x), np.array([[7.0, 10], [15, 22]]))
    assert_same(gl.einsum("ii", x), np.array(5.0))
    for function in (np.dot, np.vdot, np.vecdot, np.outer, np.kron):
        agree(function, twins(np.float32([1, 2])), np.array([True, False]))
        agree(function, twins(np.float32([1, 2])), np.int16([3, 4]))


@pytest.mark.parametrize("function", [np.dot, np.matmul, np.vecdot, np.outer])
def test_out(function):
    a = twins([[1.0, 2], [3, 4]])
    wanted = function(a.host, a.host)
    out = gl.empty(wanted.shape)
    assert function(a.device, a.host, out=out) is out
    assert_same(out, wanted)
    with pytest.raises(gl.DTypeError, match=r"\.get\(\)"):
        function(a.device, a.device, out=wanted)
    with pytest.raises(gl.ArgumentError, match="out has shape"):
        function(a.device, a.device, out=gl.empty(7))


def test_contractions_can_be_captured(rng):
    a, b = (gl.asarray(whole_numbers(rng, (3, 4, 5), float)) for _ in "ab")

    def step(a, b):
        x = np.einsum("ijk,ljk,lmk->mi", a, b, a)
        return np.tensordot(x, b, ([0], [1])) * np.einsum("ijk,ijk", a, b) + np.dot(
            2, np.kron(a, b).sum()
        )

    run = gl.capture(lambda: step(a, b))
    a[...] = whole_numbers(rng, a.shape, float)
    assert_same(run(), step(a.get(), b.get()))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: gl.einsum("ij,jk", a, a), "'j' has length 2 in operand 1"),
        (lambda a: gl.einsum("ij,jk", a), "terms number 2, but the operands 1"),
        (lambda a: gl.einsum("ijk", a), r"does not fit operand 0, which has shape \(2, 3\)"),
        (lambda a: gl.einsum("ii", a), "not a diagonal"),
        (lambda a: gl.einsum("ij->k", a), "no operand has the output's 'k'"),
        (lambda a: gl.einsum("ij->ii", a), "'i' twice"),
        (lambda a: gl.einsum("...j->j", a), "no place"),
        (lambda a: gl.einsum(a, [0, 1]), "Pass a string"),
        (lambda a: np.einsum(a, [0, 52]), "out of range"),
        (lambda a: np.einsum("ij,ij", a, a, optimize=["einsum_path", (0, 2)]), "path"),
        (lambda a: gl.tensordot(a, a, 1), "axis 1 of a and axis 0 of b differ"),
        (lambda a: gl.tensordot(a, a, 3), "Use 0 to 2"),
        (lambda a: gl.tensordot(a, a, ([0, 0], [0, 0])), "does not pair"),
        (lambda a: gl.tensordot(a, a, ([0], [0], [0])), "not a pair"),
        (lambda a: gl.tensordot(a, a, 1.0), "not an integer"),
        (lambda a: gl.einsum("ijk->", np.broadcast_to(a, (2**45, 2, 3))), "past the limit"),
    ],
)
def test_refusals_give_the_cause(call, words):
    with pytest.raises(gl.ArgumentError, match=words):
        call(gl.ones((2, 3)))


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("n", [3, 40])
def test_a_prepared_call_reads_the_operands_that_it_is_given(dtype, n):
    calls = [
        lambda a, b: np.tensordot(a, b, ([1, 2], [1, 0])),
        lambda a, b: np.tensordot(a, b, ([0, 1], [2, 1])),
        lambda a, b: np.einsum("ijk,ijk->j", a.conj(), b),
        lambda a, b: np.stack([a, b], 1),
        lambda a, b: np.linalg.norm(a.real, 1, (2, 0), keepdims=True),
    ]
    rng = np.random.default_rng(0)
    pairs = [[twins(whole_numbers(rng, (n, 2, n), dtype)) for _ in "ab"] for _ in range(4)]
    for call in calls:
        found = [call(a.device, b.device) for a, b in pairs]
        for result, (a, b) in zip(found, pairs, strict=True):
            assert_same(result, call(a.host, b.host))
