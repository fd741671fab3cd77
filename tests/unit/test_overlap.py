import itertools

from hypothesis import given
from hypothesis import strategies as st

from gpulinalg._base.overlap import Region, RegionIndex, may_overlap, overlaps_itself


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


@given(st.lists(regions().filter(addresses)), st.sets(st.integers(0, 9)), regions())
def test_the_index_finds_each_span_that_meets_a_region(listed, discarded, wanted):
    def span(region):
        touched = addresses(region)
        return set(range(min(touched), max(touched) + 1)) if touched else set()

    index = RegionIndex()
    for item, region in enumerate(listed):
        index.add(item, region)
    for item in discarded:
        index.discard(item)
    kept = [item for item in range(len(listed)) if item not in discarded]
    assert len(index) == len(kept)
    assert index.near(wanted) == [item for item in kept if span(listed[item]) & span(wanted)]
