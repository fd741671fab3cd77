"""Reading the subscripts of einsum and the axes of tensordot, as a label for each axis."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_letters
from typing import Any, NamedTuple, TypeAlias

from gpulinalg._base.layout import MAX_AXES, Shape
from gpulinalg._ops.checks import arguments
from gpulinalg.errors import ArgumentError

# A letter's label is its code. The axes under an ellipsis are -1, -2, ..., counted from the last.
Labels: TypeAlias = tuple[int, ...]
_ELLIPSIS = "..."
_INTEGER = frozenset([int])
_LETTERS = "".join(sorted(ascii_letters))  # in the order of NumPy's integer subscripts


class Equation(NamedTuple):
    """A contraction that has been checked against its operands' shapes."""

    inputs: tuple[Labels, ...]
    output: Labels
    lengths: dict[int, int]  # after broadcasting


def _refuse(text: str, problem: str, fix: str) -> ArgumentError:
    problem = f"in {arguments.shown(text)}, {problem}"
    return arguments.refusal("einsum", "subscripts", text, problem, fix)


def _split_term(text: str, term: str) -> tuple[Labels, bool, Labels]:
    """Return the labels before an ellipsis, whether there is one, and the labels after it."""
    before, ellipsis, after = term.partition(_ELLIPSIS)
    for character in before + after:
        if character not in ascii_letters:
            fix = "Use letters, one '...' for each operand at most, commas and one '->'"
            raise _refuse(text, f"{character!r} is not valid where it stands", fix)
    return tuple(map(ord, before)), bool(ellipsis), tuple(map(ord, after))


def _input_labels(text: str, term: str, position: int, shape: Shape) -> Labels:
    before, has_ellipsis, after = _split_term(text, term)
    unnamed = len(shape) - len(before) - len(after)
    if unnamed < 0 or (unnamed and not has_ellipsis):
        problem = f"{term!r} does not fit operand {position}, which has shape {shape}"
        raise _refuse(text, problem, "Give one letter for each axis, or '...' for the others")
    return (*before, *range(-unnamed, 0), *after)


def _output_labels(text: str, term: str | None, inputs: tuple[Labels, ...]) -> Labels:
    counts = Counter(label for labels in inputs for label in labels)
    unnamed = sorted(label for label in counts if label < 0)
    if term is None:
        return (*unnamed, *sorted(x for x, count in counts.items() if x > 0 and count == 1))
    before, has_ellipsis, after = _split_term(text, term)
    if unnamed and not has_ellipsis:
        raise _refuse(text, "the output has no place for the axes of '...'", "Add '...' to it")
    for label, count in Counter(before + after).items():
        if label not in counts:
            raise _refuse(text, f"no operand has the output's {chr(label)!r}", "Take it out")
        if count > 1:
            raise _refuse(text, f"the output has {chr(label)!r} twice", "Name each axis once")
    return (*before, *unnamed, *after)


def _lengths(text: str, inputs: tuple[Labels, ...], shapes: tuple[Shape, ...]) -> dict[int, int]:
    lengths: dict[int, int] = {}
    for position, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        own: dict[int, int] = {}
        for label, length in zip(labels, shape, strict=True):
            name = repr(chr(label)) if label > 0 else "an axis of '...'"
            if own.setdefault(label, length) != length:
                problem = f"operand {position} has shape {shape}, so {name} is not a diagonal"
                raise _refuse(text, problem, "Repeat a letter only for axes of one length")
            if lengths.get(label, 1) == 1:
                lengths[label] = length
            elif length not in (1, lengths[label]):
                problem = (
                    f"{name} has length {length} in operand {position}, of shape {shape}, "
                    f"but {lengths[label]} in an earlier one"
                )
                raise _refuse(text, problem, "The lengths must be equal, or 1")
    return lengths


def _check_axis_count(routine: str, count: int) -> None:
    if count > MAX_AXES:
        problem = f"the result would have {count} axes"
        raise arguments.refusal(routine, "axes", count, problem, f"Use at most {MAX_AXES}")


def of_einsum(text: str, shapes: tuple[Shape, ...]) -> Equation:
    left, arrow, right = text.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        problem = f"the terms number {len(terms)}, but the operands {len(shapes)}"
        raise _refuse(text, problem, "Pass one operand for each term")
    inputs = tuple(_input_labels(text, term, at, shapes[at]) for at, term in enumerate(terms))
    output = _output_labels(text, right if arrow else None, inputs)
    _check_axis_count("einsum", len(output))
    return Equation(inputs, output, _lengths(text, inputs, shapes))


def _spelled(labels: Any) -> str:
    fix = f"Pass a string first, or after each operand a list of 0 to {len(_LETTERS) - 1} and ..."
    try:
        numbers = [x if x is ... else arguments.integer("einsum", "subscripts", x) for x in labels]
    except TypeError:
        problem = f"{arguments.shown(labels)} is not a list of subscripts"
        raise arguments.refusal("einsum", "subscripts", labels, problem, fix) from None
    for number in numbers:
        if number is not ... and not 0 <= number < len(_LETTERS):
            problem = f"the subscript {arguments.shown(number)} is out of range"
            raise arguments.refusal("einsum", "subscripts", number, problem, fix)
    return "".join(_ELLIPSIS if number is ... else _LETTERS[number] for number in numbers)


def from_sublists(given: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Turn NumPy's other form, `a, [0, 1], b, [1, 2], [0, 2]`, into a string and operands."""
    if len(given) < 2:
        problem, fix = "there are no subscripts", "Pass a string such as 'ij,jk->ik' first"
        raise arguments.refusal("einsum", "subscripts", None, problem, fix)
    text = ",".join(map(_spelled, given[1::2]))
    return f"{text}->{_spelled(given[-1])}" if len(given) % 2 else text, given[:-1:2]


def parse_axes(axes: Any) -> int | tuple[Labels, Labels]:
    """Return the `axes` of tensordot in a form that can be a key."""
    if type(axes) is int:
        return axes
    if not isinstance(axes, (tuple, list, range)) and not getattr(axes, "ndim", 0):
        return arguments.integer("tensordot", "axes", axes)
    if len(axes) != 2:
        problem, fix = "axes is not a pair", "Pass a count, or a's axes and b's"
        raise arguments.refusal("tensordot", "axes", len(axes), problem, fix)
    return _listed(axes[0]), _listed(axes[1])


def _listed(axes: Any) -> Labels:
    if type(axes) in (list, tuple) and _INTEGER.issuperset(map(type, axes)):
        return tuple(axes)
    is_list = isinstance(axes, (tuple, list, range)) or getattr(axes, "ndim", 0) > 0
    listed = axes if is_list else (axes,)
    return tuple([arguments.integer("tensordot", "axes", x) for x in listed])


def of_tensordot(routine: str, axes: int | tuple[Labels, Labels], a: Shape, b: Shape) -> Equation:
    def refuse(problem: str, fix: str) -> ArgumentError:
        problem = f"a has shape {a} and b has shape {b}, {problem}"
        return arguments.refusal(routine, "axes", axes, problem, fix)

    if isinstance(axes, int) and not 0 <= axes <= min(len(a), len(b)):
        raise refuse(f"so axes={axes} is out of range", f"Use 0 to {min(len(a), len(b))}")
    asked = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    of_a = [arguments.axis(routine, axis, len(a)) for axis in asked[0]]
    of_b = [arguments.axis(routine, axis, len(b)) for axis in asked[1]]
    if not len(of_a) == len(set(of_a)) == len(of_b) == len(set(of_b)):
        raise refuse(f"and axes={axes} does not pair their axes", "Name as many of each, once")
    for one, other in zip(of_a, of_b, strict=True):
        if a[one] != b[other]:
            problem = f"so axis {one} of a and axis {other} of b differ in length"
            raise refuse(problem, "Sum over axes of equal lengths")
    shared = dict(zip(of_b, of_a, strict=True))
    left = tuple(range(len(a)))
    right = tuple(shared.get(axis, len(a) + axis) for axis in range(len(b)))
    output = tuple(label for label in left + right if label not in of_a)
    _check_axis_count(routine, len(output))
    return Equation((left, right), output, dict(zip(left + right, a + b, strict=True)))
