"""Which separator and which decimal mark a text uses."""

import re
from typing import NamedTuple

from gpulinalg._cli.files.fields import Line, shown, split
from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.spelling import GROUPED, OTHER_MARK

_GAP = re.compile(r"[^,\s][^\S\n]++[^,\s]")
_QUOTED_CSV = re.compile(r'" *+, *+["0-9+.-]|[0-9], *+"')
_SPACED_THOUSANDS = re.compile(r"(?<![0-9.,])[0-9]{1,3} [0-9]{3}(?![0-9])")
_LONE_COMMA = re.compile(r"[+-]?[0-9]++(?:,[0-9]++)?(?:[eEdD][+-]?[0-9]++)?")
_DECIMAL_FIX = "Add --decimal comma or --decimal point"


class Dialect(NamedTuple):
    separator: str  # ",", ";", a tab, or " " for any white space
    decimal: str


def dialect_of(reading: Reading, lines: list[Line], width: int | None = None) -> Dialect:
    """`width` is the count of values on a line, if that is known."""
    text = "\n".join(line.text for line in lines)
    separator = _separator(reading, lines, text, width)
    decimal = _decimal_mark(reading, lines, text, separator)
    if decimal == ",":
        reading.notes.append("Commas are decimal marks.")
    return Dialect(separator, decimal)


def _has_cells_between_tabs(lines: list[Line], text: str) -> bool:
    """Whether tabs must not count as plain white space, which would move values between columns."""
    if not lines or not lines[0].tabs or any(line.tabs != lines[0].tabs for line in lines):
        return False
    filled = {tuple(bool(cell.strip()) for cell in line.text.split("\t")) for line in lines}
    return len(filled) > 1 or (" " in text and bool(_SPACED_THOUSANDS.search(text)))


def _separator(reading: Reading, lines: list[Line], text: str, width: int | None) -> str:
    hints = reading.hints
    if ";" in text:
        return ";"
    if _has_cells_between_tabs(lines, text):
        return "\t"
    if "," not in text:
        return " "
    if '"' in text and _QUOTED_CSV.search(text):
        return ","
    if hints.decimal == "comma" or _GAP.search(text):
        return " "
    if hints.decimal or not all(_LONE_COMMA.fullmatch(line.text.strip()) for line in lines):
        return ","
    # One column with decimal commas, or two columns of integers.
    if width:
        return " " if width == 1 else ","
    if hints.shape:
        return " " if len(lines) == hints.shape[0] * hints.shape[1] else ","
    if hints.square and len(lines) == 2:
        return ","
    line = next(line for line in lines if "," in line.text)
    problem = f"{shown(line.text)} could be one number with a decimal comma, or two integers"
    raise reading.refusal(problem, _DECIMAL_FIX, line.number)


def _decimal_mark(reading: Reading, lines: list[Line], text: str, separator: str) -> str:
    if reading.hints.decimal:
        return "," if reading.hints.decimal == "comma" else "."
    if "," not in text or (separator == "," and '"' not in text):
        return "."
    # For each mark, the first field in which it can only be decimal, and in which it may group.
    certain: dict[str, tuple[int, str]] = {}
    doubtful: dict[str, tuple[int, str]] = {}
    has_points = "." in text
    for line in lines:
        if certain and not has_points:
            break
        for field in split(line.text, separator):
            for mark in ",.":
                if mark in field and not GROUPED[mark].fullmatch(field):
                    certain.setdefault(mark, (line.number, field))
                elif field.count(mark) == 1 and OTHER_MARK[mark] not in field:
                    doubtful.setdefault(mark, (line.number, field))
    if len(certain) == 2:
        (first, example), (later, field) = sorted(certain.values())
        problem = (
            f"{shown(field)} and {shown(example)} in line {first} differ in their decimal marks"
        )
        problem = f"{shown(field)} has both a point and a comma" if field == example else problem
        raise reading.refusal(problem, "Use one mark, and one separator", later)
    if not certain and ("," not in doubtful or (separator == ";" and len(doubtful) == 1)):
        return "," if "," in doubtful else "."
    decimal = next(iter(certain), ".")
    if OTHER_MARK[decimal] in doubtful:
        at, field = doubtful[OTHER_MARK[decimal]]
        problem = f"in {shown(field)}, the mark could be decimal or could group thousands"
        raise reading.refusal(problem, _DECIMAL_FIX, at)
    return decimal
