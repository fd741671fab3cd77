"""What a family of routines brings to the kit."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from gpulinalg._dtypes import DType, HostArray
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options


class Landmark(NamedTuple):
    """A case that every check includes. A failure is shrunk by building it at smaller sizes."""

    build: Callable[[int], Case]
    size: int


class Verdict(NamedTuple):
    ratio: float = 0.0
    reason: str = ""  # empty if the case passed
    excusable: bool = False  # as the known loss of the vendor's routine


class Family(NamedTuple):
    cases: Callable[[DType, Options], st.SearchStrategy[Case]]
    landmarks: Callable[[DType, Options], Iterable[Landmark]]
    # Takes the output, which has the right type, and whether the implementation is ours.
    judge: Callable[[Case, HostArray, bool], Verdict]
    limit: float
    output: str  # the argument that is written
    positional: int | None = None  # how many arguments are not keywords; None for BLAS order
    # For BLAS order, the elements of the output buffer that the routine may write.
    written: Callable[[Case], HostArray] | None = None


def first_of(mask: HostArray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def element(index: tuple[int, ...]) -> str:
    return f"element {list(index)}" if index else "the result"
