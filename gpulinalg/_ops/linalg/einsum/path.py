"""The steps of a contraction, in the order that numpy.einsum_path gives."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gpulinalg._base.layout import Shape
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.linalg.einsum.subscripts import Equation, Labels

Path: TypeAlias = tuple[tuple[int, ...], ...]
# Either the name of one of numpy.einsum_path's searches, or the path itself.
Search: TypeAlias = str | Path
_MAX_PATH_LABELS = 52  # numpy.einsum_path spells labels as letters.
# Its default limit on an intermediate would leave it one loop over all the operands.
_NO_MEMORY_LIMIT = 2**62


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """A sum over one tensor, or the contraction of two. It hashes by identity, for cached plans.

    It takes the tensors at `sources` in the list of operands and of earlier steps' results.
    """

    sources: tuple[int, ...]
    inputs: tuple[Labels, ...]
    output: Labels
    lengths: dict[int, int]


class Contraction(NamedTuple):
    steps: tuple[Step, ...]  # none if an operand is empty
    shape: Shape


class _Tensor(NamedTuple):
    source: int
    labels: Labels
    long: Labels  # each label once, without the axes of length 1, which broadcast


def _searched(equation: Equation, tensors: list[_Tensor], search: str) -> Path:
    numbers = {label: number for number, label in enumerate(equation.lengths)}
    if len(tensors) <= 2 or len(numbers) > _MAX_PATH_LABELS:
        return (tuple(range(len(tensors))),)
    present = {label for tensor in tensors for label in tensor.long}
    given: list[object] = []
    for tensor in tensors:
        stand_in = np.broadcast_to(0.0, [equation.lengths[label] for label in tensor.long])
        given += stand_in, [numbers[label] for label in tensor.long]
    given.append([numbers[label] for label in equation.output if label in present])
    path, _ = np.einsum_path(*given, optimize=(search, _NO_MEMORY_LIMIT))  # type: ignore[arg-type]
    return tuple(path[1:])


def _check_path(path: Path, count: int) -> None:
    is_valid = True
    for group in path:
        is_valid &= 0 < len(group) == len(set(group) & set(range(count)))
        count -= len(group) - 1
    if not is_valid or count != 1:
        problem = f"the path {path} does not reduce the operands to one"
        fix = "Pass what numpy.einsum_path gives for these subscripts"
        raise arguments.refusal("einsum", "optimize", path, problem, fix)


class _Planner:
    def __init__(self, equation: Equation, shapes: tuple[Shape, ...]) -> None:
        self._equation, self._operand_count = equation, len(shapes)
        self.steps: list[Step] = []
        self.tensors: list[_Tensor] = []  # those that no step has taken yet
        for source, (labels, shape) in enumerate(zip(equation.inputs, shapes, strict=True)):
            long = dict.fromkeys(x for x, n in zip(labels, shape, strict=True) if n > 1)
            self.tensors.append(_Tensor(source, labels, tuple(long)))

    def _needed(self) -> set[int]:
        return set(self._equation.output).union(*(tensor.long for tensor in self.tensors))

    def add_step(self, taken: list[_Tensor], is_last: bool) -> _Tensor:
        needed = self._needed()
        long = tuple(dict.fromkeys(x for tensor in taken for x in tensor.long if x in needed))
        output = self._equation.output if is_last else long
        sources, inputs, _ = zip(*taken, strict=True)
        self.steps.append(Step(sources, inputs, output, self._equation.lengths))
        return _Tensor(self._operand_count + len(self.steps) - 1, output, long)

    def sum_unshared_axes(self) -> None:
        """Sum first over the axes that one operand alone has, which leaves less to multiply."""
        for at in range(len(self.tensors)):
            tensor = self.tensors.pop(at)
            is_whole = self._needed().issuperset(tensor.long)
            self.tensors.insert(at, tensor if is_whole else self.add_step([tensor], False))

    def contract(self, group: tuple[int, ...]) -> None:
        """Replace a group of tensors by their contraction, which goes last, as a path expects."""
        first, *others = (self.tensors[at] for at in sorted(group))
        self.tensors.remove(first)
        for other in others:
            self.tensors.remove(other)
            first = self.add_step([first, other], is_last=not self.tensors)
        self.tensors.append(first)


def plan(equation: Equation, shapes: tuple[Shape, ...], search: Search = "greedy") -> Contraction:
    shape = tuple(equation.lengths[label] for label in equation.output)
    if not isinstance(search, str):
        _check_path(search, len(shapes))
    if 0 in equation.lengths.values():
        return Contraction((), shape)
    planner = _Planner(equation, shapes)
    if len(shapes) == 1:
        planner.add_step([planner.tensors.pop()], is_last=True)
    else:
        planner.sum_unshared_axes()
        path = _searched(equation, planner.tensors, search) if isinstance(search, str) else search
        for group in path:
            planner.contract(group)
    return Contraction(tuple(planner.steps), shape)
