"""A matrix as text: telling its rows from titles, headers and labels, and giving them a shape."""

import itertools
import math
import re
import statistics

import numpy as np

from gpulinalg._cli.files import fields
from gpulinalg._cli.files.fields import Dialect, Line, shown
from gpulinalg._cli.files.reading import Reading
from gpulinalg._dtypes import HostArray

_TOKEN = re.compile(r'[^\s,;"]+')
_STARTS_AS_NUMBER = re.compile(r"[(\[]*[+-]?\.?[0-9]|\*\*\*|#[A-Z]")
_TITLE_WITH_NUMBERS = re.compile(
    r"\s*[0-9]+(?: ?[x\u00d7] ?[0-9]+|([-/.])[0-9]{1,2}\1[0-9]{2,4})\b"
)
_WRAPPED_FIX = "If the file is a wrapped list of values, add --shape and --order"


def read(reading: Reading, content: str) -> HostArray:
    lines = fields.lines_of(content)
    labelled = not any(_is_row(line, False) for line in lines)
    first = next((at for at, line in enumerate(lines) if _is_row(line, labelled)), None)
    if first is None:
        raise _no_rows(reading, lines)
    end = next(at for at in range(len(lines), 0, -1) if _is_row(lines[at - 1], labelled))
    # A spreadsheet's header over a column of labels starts with an empty cell.
    if end - first > 1 and _lacks_corner(lines[first]) and not _lacks_corner(lines[first + 1]):
        first += _counts_up(_TOKEN.findall(lines[first].text))
    body, header = lines[first:end], lines[first - 1] if first else None
    dialect = fields.dialect_of(reading, body)
    skipped = _label_columns(reading, body, header, dialect, labelled)
    rows = list(fields.numbers(reading, body, dialect, skipped))
    titles = lines[:first] + lines[end:]
    for title in titles:
        if not (skipped and title is header):
            _refuse_damaged_row(reading, title, len(rows[0]), dialect)
    if _starts_with_sizes(reading, body, rows, dialect):
        titles.append(body.pop(0))
        del rows[0]
    if titles:
        numbers = sorted(title.number for title in titles)
        listed = ", ".join(map(str, numbers[:8])) + ", ..." * (len(numbers) > 8)
        reading.notes.append(f"Skipped as titles: line{'s' * (len(numbers) > 1)} {listed}.")
    return _shaped(reading, body, rows)


def _is_row(line: Line, labelled: bool) -> bool:
    tokens = (token[0] for token in _TOKEN.finditer(line.text))
    if labelled and not next(tokens, "0")[0].isalpha():
        return False
    first = next(tokens, "")
    return all(map(fields.is_number, itertools.chain([first], tokens)))


def _no_rows(reading: Reading, lines: list[Line]) -> Exception:
    for line in lines:
        tokens = _TOKEN.findall(line.text)
        wrong = [token for token in tokens if not fields.is_number(token)]
        if wrong and any(map(_STARTS_AS_NUMBER.match, tokens)):
            problem = f"{shown(wrong[0])} is not a number, and no line is a row of numbers"
            return reading.refusal(problem, "Write one row of the matrix on each line", line.number)
    return reading.refusal("it holds no numbers", "Check that it is the right file")


def _lacks_corner(line: Line) -> bool:
    return line.text.lstrip(" ").startswith((",", ";", "\t", '""'))


def _counts_up(tokens: list[str]) -> bool:
    """Whether they are 0, 1, 2, ... or 1, 2, 3, ..."""
    start = tokens[:1] == ["1"]
    return all(token == str(start + at) for at, token in enumerate(tokens))


def _label_columns(
    reading: Reading, body: list[Line], header: Line | None, dialect: Dialect, labelled: bool
) -> int:
    """How many fields stand in front of each row: empty cells, and a name or an index."""
    rows = (fields.split(line.text, dialect.separator) for line in body)
    empty = 0
    if _lacks_corner(body[0]):
        empty = min(len(list(itertools.takewhile(lambda field: not field, row))) for row in rows)
    if header and not labelled and not empty:
        names, width = (len(fields.split(x.text, dialect.separator)) for x in (header, body[0]))
        cornerless = _lacks_corner(header) and names in (width, width - 1)
        if cornerless or (header.text.startswith('"') and names == width - 1):
            labelled = _counts_up([fields.split(x.text, dialect.separator)[0] for x in body])
    if labelled:
        reading.notes.append("The first column labels the rows.")
    return empty + labelled


def _refuse_damaged_row(reading: Reading, title: Line, width: int, dialect: Dialect) -> None:
    """A first or last row with a fault in it must not be skipped as a title."""
    tokens = [token for token in fields.split(title.text, dialect.separator) if token]
    numeric = sum(map(fields.is_number, tokens))
    alike = all(_STARTS_AS_NUMBER.match(token) or fields.is_number(token) for token in tokens)
    leads = bool(tokens) and bool(_STARTS_AS_NUMBER.match(tokens[0]))
    as_wide = len(tokens) == width or numeric >= max(width - 1, 2)
    mostly = numeric and 2 * numeric >= len(tokens) and (leads or as_wide)
    looks_like_row = alike or mostly or (leads and len(tokens) == width)
    if looks_like_row and not _TITLE_WITH_NUMBERS.match(title.text):
        list(fields.numbers(reading, [title], dialect))  # Raises, naming the value.


def _starts_with_sizes(
    reading: Reading, body: list[Line], rows: list[list[complex]], dialect: Dialect
) -> bool:
    """Whether the first row is a header of numbers: the sizes, or the columns' indices."""
    tokens, rest = fields.split(body[0].text, dialect.separator), rows[1:]
    if not rest or not all(re.fullmatch("[0-9]{1,9}", token) for token in tokens):
        return False
    sizes, shape = tuple(map(int, tokens * (2 if len(tokens) == 1 else 1))), reading.hints.shape
    indices = len(tokens) > 1 and tokens[0] == "0" and _counts_up(tokens)
    if shape:
        return (sizes == shape or indices) and sum(map(len, rest)) == math.prod(shape)
    is_size = sizes == (len(rest), len(rest[0]))
    if is_size and len(tokens) != len(rest[0]):
        return True
    if not is_size and not (indices and len(tokens) == len(rest[0])):
        return False
    if reading.hints.square:
        return len(rest) == len(tokens)
    if is_size or any(value.real % 1 for value in rest[0]):
        problem = f"{shown(body[0].text)} could be a header, or the first row"
        raise reading.refusal(problem, "Add --shape, or put # in front of a header", body[0].number)
    return False


def _shaped(reading: Reading, body: list[Line], rows: list[list[complex]]) -> HostArray:
    shape, order = reading.hints.shape, reading.hints.order
    width = len(rows[0])
    ragged = next((at for at, row in enumerate(rows) if len(row) != width), None)
    if shape and (order or ragged is not None or shape != (len(rows), width)):
        return reading.from_list(np.array([value for row in rows for value in row]))
    if ragged is not None:
        usual = statistics.mode(map(len, rows))
        odd = next(at for at, row in enumerate(rows) if len(row) != usual)
        like = next(at for at, row in enumerate(rows) if len(row) == usual)
        problem = f"it has {len(rows[odd])} values, but line {body[like].number} has {usual}"
        raise reading.refusal(problem, _WRAPPED_FIX, body[odd].number)
    if not width:
        raise reading.refusal("it holds no numbers", "Check that it is the right file")
    return np.array(rows).T if order == "F" else np.array(rows)
