"""`Judge`, which holds what the kit cannot derive from a family's declaration."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Shape
from gpulinalg._routines.family import Family, Routine
from gpulinalg.conformance._engine import draws
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import FixedCase, Verdict
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.layouts import dense_shape
from gpulinalg.conformance._engine.values import powers_of_two, random

Operands: TypeAlias = dict[str, HostArray]

# "integers" makes a case exact. "scaled" makes whole rows and columns tiny or huge.
PRODUCT_KINDS = ("integers", "integers", "integers", "normal", "normal", "scaled", "scattered")
LONG_LENGTHS = (*draws.edges(512, 1024), 2049, 4099)


class Draft(NamedTuple):
    """A case whose flags, sizes and scalars are chosen, and whose operands are not."""

    routine: Routine
    values: dict[str, Any]
    kind: str
    rng: np.random.Generator
    demands: frozenset[str]
    is_hard: bool  # `kind` is a name in `hard_matrices`.

    @property
    def dtype(self) -> DType:
        return self.routine.dtype

    @property
    def lower(self) -> bool:
        return bool(self.values["uplo"] == "L")

    def shape(self, name: str) -> Shape:
        return dense_shape(self.routine.family.buffers[name], self.values)

    def random(self, name: str) -> HostArray:
        """Return the dense operand that `name` gets if no preparer gives one."""
        buffers, shape = self.routine.family.buffers, self.shape(name)
        buffer, dtype = buffers[name], buffers[name].dtype_for(self.dtype)
        dense = random(self.rng, shape, dtype, integers=self.kind == "integers")
        if self.kind == "scaled" and buffer.intent == "in" and len(shape) > 1:
            # Scale the rows of a product's first factor, and the columns of its second.
            is_first = name == next(iter(buffers))
            by_rows = is_first == (self.values.get(buffer.trans, "N") == "N")
            shape = (shape[-2], 1) if by_rows else shape[-1:]
        if self.kind in ("scaled", "scattered"):
            dense *= powers_of_two(self.rng, shape, dtype)
        return dense


class Judge(NamedTuple):
    """How to judge a family, and what its cases need beyond random operands."""

    verdict: Callable[[Call], Verdict]
    limit: float
    # Returns the dense operands that must be special. Only their stored part is used.
    prepare: Callable[[Draft], Operands] = lambda draft: {}
    kinds: Sequence[str] = PRODUCT_KINDS  # for `Draft.kind`, the simplest first
    hard: Sequence[str] = ()  # the names in `hard_matrices` that `prepare` also takes as kinds
    sizes: Sequence[int] = (*draws.SHORT, *draws.LONG)
    lengths: Sequence[int] = LONG_LENGTHS  # now and then, for one size that no square has
    choices: Mapping[str, Sequence[int]] = {}  # for the integers that are not sizes
    # The operands to spoil, each with its failure, beyond the declaration's `failure` of A.
    failures: Mapping[str, str] = {}
    fixed_cases: Callable[[Routine, Options], Iterable[FixedCase]] = lambda routine, options: ()


Judges: TypeAlias = dict[Family, Judge]
