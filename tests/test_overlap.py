import itertools

from hypothesis import given
from hypothesis import strategies as st

from gpulinalg._overlap import Region, may_overlap, overlaps_itself


@st.composite
def regions(draw):
    axes = draw(st.lists(st.tuples(st.integers(0, 4), st.integers(-30, 30)), max_size=3))
    shape, strides = (tuple(axis[part] for axis in axes) for part in (0, 1))
    return Region(draw(st.integers(4096, 4140)), shape, strides, draw(st.sampled_from([1, 4, 8])))


def addresses(region):
    return [
        region.ptr + byte + sum(i * stride for i, stride in zip(index, region.strides, strict=True))
        for index in itertools.product(*map(range, region.shape))
        for byte in range(region.itemsize)
    ]


@given(regions(), regions())
def test_overlap_is_exact(first, second):
    assert may_overlap(first, second) == bool(set(addresses(first)) & set(addresses(second)))


@given(regions())
def test_self_overlap_is_exact(region):
    touched = addresses(region)
    assert overlaps_itself(*region[1:]) == (len(set(touched)) < len(touched))
