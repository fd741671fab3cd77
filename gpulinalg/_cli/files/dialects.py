"""Detects the separator and the decimal mark of a text."""

import re
from typing import NamedTuple

from gpulinalg._cli.files.fields import Line, holds_numbers, shown, split
from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.spelling import GROUPED, OTHER_MARK, is_number

ROWS_TRIED = 200
_SPACED_THOUSANDS = re.compile(r"(?<![0-9.,])[0-9]{1,3} [0-9]{3}(?![0-9])")
_LONE_COMMA = re.compile(r'[^,."]*[0-9],[0-9][^,."]*|[^,."]*')
_DECIMAL_FIX = "Add --decimal comma or --decimal point"


class Dialect(NamedTuple):
    separator: str  # ",", ";", a tab, or " " for any white space
    decimal: str


def separator_of(
    reading: Reading, rows: list[Line], labels: int = 0, width: int | None = None
) -> str:
    """Return the separator that splits the most rows into numbers, after `labels` fields.

    `width` is the count of values on a line, if that is known.
    """
    hints = reading.hints
    text = "\n".join(row.text for row in rows)
    tabbed = _has_cells_between_tabs(rows, labels)
    if tabbed and _SPACED_THOUSANDS.search(text):
        return "\t"
    is_candidate = {";": ";" in text, "\t": tabbed, ",": "," in text, " ": True}
    fits = {
        separator: sum(holds_numbers(row.text, separator, labels) for row in rows)
        for separator in is_candidate
        if is_candidate[separator]
    }
    for separator in ";\t":
        # With a label allowed, a decimal comma could pass for the separator of a damaged row.
        if fits.get(separator) and all(separator in row.text for row in rows):
            return separator
    best = max(fits, key=fits.__getitem__)
    if best != "," or not fits[","] or fits[","] > fits[" "]:
        return best
    if hints.decimal:
        return " " if hints.decimal == "comma" else ","
    if not all(_LONE_COMMA.fullmatch(row.text) for row in rows):
        return ","
    if width:
        return " " if width == 1 else ","
    row = next(row for row in rows if "," in row.text)
    problem = f"{shown(row.text)} could be one number with a decimal comma, or two fields"
    raise reading.refusal(problem, _DECIMAL_FIX, row.number)


def _has_cells_between_tabs(rows: list[Line], labels: int) -> bool:
    """Tell if tabs separate cells, and do not only indent or align them."""
    if labels and all("\t" in row.text.strip() and "\t\t" not in row.text for row in rows):
        # A label such as "C 1" is one cell, unless spaces clearly separate fields too.
        words = [row.text.strip().split("\t")[0].split() for row in rows]
        if labels > 1 and all(len(label) == labels for label in words):
            return False
        ends = [label[-1] for label in words]
        if any(len(label) > 1 for label in words):
            return not all(map(is_number, ends)) or all(map(str.isdigit, ends))
    counts = {row.whole.count("\t") for row in rows}
    if len(counts) != 1 or counts == {0}:
        return False
    filled = {tuple(bool(cell.strip()) for cell in row.text.split("\t")) for row in rows}
    return len(filled) > 1 or all(filled.pop())


def dialect_of(reading: Reading, lines: list[Line], separator: str, labels: int = 0) -> Dialect:
    decimal = _decimal_mark(reading, lines, separator, labels)
    if decimal == ",":
        reading.notes.append("Commas are decimal marks.")
    return Dialect(separator, decimal)


def _decimal_mark(reading: Reading, lines: list[Line], separator: str, labels: int) -> str:
    text = "\n".join(line.text for line in lines)
    if reading.hints.decimal:
        return "," if reading.hints.decimal == "comma" else "."
    if "," not in text or (separator == "," and '"' not in text):
        return "."
    # For each mark: the first field in which it must be a decimal mark, and the first in which it
    # could also be grouping thousands.
    certain: dict[str, tuple[int, str]] = {}
    doubtful: dict[str, tuple[int, str]] = {}
    has_points = "." in text
    for line in lines:
        if certain and not has_points:
            break
        for field in split(line.text, separator)[labels:]:
            for mark in ",.":
                if mark in certain or mark not in field or not is_number(field):
                    continue
                if not GROUPED[mark].fullmatch(field):
                    certain[mark] = line.number, field
                elif field.count(mark) == 1 and OTHER_MARK[mark] not in field:
                    doubtful.setdefault(mark, (line.number, field))
    if len(certain) == 2:
        (first, example), (later, field) = sorted(certain.values())
        problem = (
            f"{shown(field)} and {shown(example)} in line {first} differ in their decimal marks"
        )
        raise reading.refusal(problem, "Use one mark, and one separator", later)
    if not certain and ("," not in doubtful or (separator == ";" and len(doubtful) == 1)):
        return "," if "," in doubtful else "."
    decimal = next(iter(certain), ".")
    if OTHER_MARK[decimal] in doubtful:
        at, field = doubtful[OTHER_MARK[decimal]]
        problem = f"in {shown(field)}, the mark could be decimal or could group thousands"
        raise reading.refusal(problem, _DECIMAL_FIX, at)
    return decimal
