"""Converts lines in a known dialect to numbers."""

import re
from typing import NamedTuple

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._cli.files.dialects import Dialect
from gpulinalg._cli.files.fields import Line, shown, split
from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.spelling import GROUPED, OTHER_MARK, PAIR, REPEAT, number

_LINES_AT_ONCE = 1024
_NOT_NUMERIC = re.compile(r"[^-+.0-9eE \t\n]")


class Table(NamedTuple):
    values: HostArray  # all in one row
    counts: HostArray  # of the values on each line


def table(reading: Reading, lines: list[Line], dialect: Dialect, skipped: int = 0) -> Table:
    """Parse the values that follow the first `skipped` fields of each line."""
    parts = [Table(np.empty(0), np.empty(0, int))]
    total = 0
    for first in range(0, len(lines), _LINES_AT_ONCE):
        some = lines[first : first + _LINES_AT_ONCE]
        part = None if skipped else _in_bulk(some, dialect)
        parts.append(part or _one_by_one(reading, some, dialect, skipped, total))
        total += len(parts[-1].values)
        reading.check_size(total, "it goes on", some[-1].number)
    return Table(*map(np.concatenate, zip(*parts, strict=True)))


def _in_bulk(lines: list[Line], dialect: Dialect) -> Table | None:
    """Parse with NumPy if the lines hold only simple numbers or only pairs. Else return None."""
    separator, decimal = dialect
    text = "\n".join(line.text for line in lines)
    if decimal == ",":
        if "." in text or separator == ",":
            return None
        text = text.replace(",", ".") if ", " not in text else text
    if separator == " ":
        counts = [len(line.split()) for line in text.split("\n")]
    elif re.search(f"[\n{separator}] *+{separator}", "\n" + text):
        return None
    else:
        counts = [line.text.count(separator) + 1 for line in lines]
    pairs, size = text.count(PAIR), sum(counts)
    for old, new in ((separator, " "), (PAIR, " "), ("D", "E"), ("d", "e")):
        text = text.replace(old, new)
    if pairs not in (0, size) or _NOT_NUMERIC.search(text):
        return None
    try:
        values = np.loadtxt([text.replace("\n", " ")], ndmin=1)
    except ValueError:
        return None
    if len(values) != size + pairs:
        return None
    return Table(values.view(complex) if pairs else values, np.array(counts))


def _one_by_one(
    reading: Reading, lines: list[Line], dialect: Dialect, skipped: int, earlier: int
) -> Table:
    values: list[complex] = []
    counts = []
    for line in lines:
        before = len(values)
        for column, field in enumerate(split(line.text, dialect.separator)[skipped:], skipped + 1):
            count, value = _count_and_value(reading, line.number, column, field, dialect.decimal)
            if count > 1:
                reading.check_size(earlier + len(values) + count, "it goes on", line.number)
            values += [value] * count
        counts.append(len(values) - before)
    return Table(np.array(values), np.array(counts))


def _count_and_value(
    reading: Reading, line: int, column: int, field: str, decimal: str
) -> tuple[int, complex]:
    repeat = REPEAT.fullmatch(field)
    text = repeat[2] if repeat else field
    other = OTHER_MARK[decimal]
    if GROUPED[other].fullmatch(text):
        text = text.replace(other, "")
    value = None if other in text and PAIR not in text else number(text.replace(",", "."))
    if value is not None:
        return int(repeat[1]) if repeat else 1, value
    problem = f"{shown(field)} is not a number"
    fix = "Mend it. If the line is not a row, delete it or skip it by --skip-rows"
    if not field:
        problem, fix = f"value {column} is missing", "Write zeros out"
        if column == 1:
            fix += f". If it is a header, add --skip-rows {line} --skip-columns 1"
    elif field.strip("[],") != field:
        fix = "Take the brackets out, or save with numpy.savetxt"
    elif "**" in field:
        fix = "Fortran writes stars for a value too wide for its format. Widen the format"
    elif re.search(r"[0-9][+-][0-9]*\.|\.[0-9]*\.[0-9]", field):
        fix = "If values have run together, write them with a space between"
    elif column <= 2 and not field.startswith("#"):
        fix += f". If it is a label, add --skip-columns {column}"
    raise reading.refusal(problem, fix, line)
