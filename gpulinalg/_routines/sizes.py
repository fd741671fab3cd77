"""The sizes of a routine's operands, in terms of its other arguments."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

# A call's flags, integers and scalars by name. Flags are upper case. Pivots that the routine reads
# are here too, as a NumPy array.
Values: TypeAlias = Mapping[str, Any]


class Formula(NamedTuple):
    """A size that is computed. Messages and docstrings show `text`."""

    text: str
    of: Callable[[Values], int]


class ByFlag(NamedTuple):
    """A size that a flag chooses."""

    flag: str
    choices: Mapping[str, "Size"]
    otherwise: "Size"


# A string is the name of an argument.
Size: TypeAlias = int | str | Formula | ByFlag

MIN_M_N = Formula("min(m, n)", lambda call: min(call["m"], call["n"]))
MAX_M_N = Formula("max(m, n)", lambda call: max(call["m"], call["n"]))


def by_side(left: Size, right: Size, flag: str = "side") -> ByFlag:
    return ByFlag(flag, {"L": left}, right)


def by_trans(as_stored: Size, transposed: Size, flag: str = "trans") -> ByFlag:
    return ByFlag(flag, {"N": as_stored}, transposed)


def _chosen(size: Size, call: Values) -> int | str | Formula:
    if isinstance(size, ByFlag):
        return _chosen(size.choices.get(call[size.flag], size.otherwise), call)
    return size


def value_of(size: Size, call: Values) -> int:
    size = _chosen(size, call)
    if isinstance(size, Formula):
        return size.of(call)
    return int(call[size]) if isinstance(size, str) else size


def text_of(size: Size, call: Values) -> str:
    """Return the size as a message shows it, such as "m" or "kl + ku + 1"."""
    size = _chosen(size, call)
    return size.text if isinstance(size, Formula) else str(size)
