"""A matrix as text: telling its rows from titles, headers and labels, and giving them a shape."""

import itertools
import math
import re
import statistics

import numpy as np

from gpulinalg._cli.files.dialects import Dialect, dialect_of
from gpulinalg._cli.files.fields import Line, lines_of, shown, split
from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.spelling import is_number
from gpulinalg._cli.files.tables import Table, table
from gpulinalg._dtypes import HostArray

_TOKEN = re.compile(r'[^\s,;"]+')
_STARTS_AS_NUMBER = re.compile(r"[(\[]*[+-]?\.?[0-9]|\*\*\*|#[A-Z#]")
# Sizes, a date, or a long word and a number.
_TITLE_WITH_NUMBERS = re.compile(
    r"\s*(?:[0-9]+(?: ?[x\u00d7] ?[0-9]+|([-/.])[0-9]{1,2}\1[0-9]{2,4})\b"
    r"|\w+:\s|[A-Z][a-z]{3,} [0-9]+$)"
)
# What Octave and MATLAB write that changes the meaning of the rows.
_NOT_A_PLAIN_MATRIX = {
    r"# type: sparse.*": "Save full(A)",
    r"# name: .*(?=(?s:.*?)\n# name: )": "Save one variable in a file",
    r"Common scale factor.*": "Save the matrix, and not its display",
}
_TOKENS_TRIED = 64


def read(reading: Reading, content: str) -> HostArray:
    """The matrix, or with --shape the list of its values."""
    if skipped_rows := reading.hints.skip_rows:
        content = "\n" * skipped_rows + "".join(content.split("\n", skipped_rows)[skipped_rows:])
    for pattern, fix in _NOT_A_PLAIN_MATRIX.items():
        if found := re.search(pattern, content):
            line = content.count("\n", 0, found.start()) + 1
            raise reading.refusal(f"{shown(found[0])} shows that it is no plain matrix", fix, line)
    lines = lines_of(content)
    first, end, named = _find_rows(reading, lines)
    body, header = lines[first:end], lines[first - 1] if first else None
    _refuse_too_many(reading, body)
    dialect = dialect_of(reading, body)
    labels = _label_columns(reading, body, header, dialect, named)
    values, counts = table(reading, body, dialect, labels)
    titles = lines[:first] + lines[end:]
    for title in titles:
        if not (labels and title is header):
            _refuse_damaged_row(reading, title, int(counts[0]), dialect)
    if _starts_with_header(reading, body, counts, dialect, labels):
        titles.append(body.pop(0))
        values, counts = values[counts[0] :], counts[1:]
    _note_skipped(reading, content, body, titles)
    return values if reading.hints.shape else _shaped(reading, body, Table(values, counts))


def _no_numbers(reading: Reading) -> Exception:
    return reading.refusal("it holds no numbers", "Check that it is the right file")


def _is_row(line: Line, skipped: int, named: bool = False) -> bool:
    tokens = [token[0] for token in itertools.islice(_TOKEN.finditer(line.text), _TOKENS_TRIED)]
    if named and not (tokens and tokens[0][0].isalpha()):
        return False
    return len(tokens) > skipped and all(map(is_number, tokens[skipped:]))


def _find_rows(reading: Reading, lines: list[Line]) -> tuple[int, int, bool]:
    """The first row and the end of the rows, and whether each starts with a name."""
    stated = reading.hints.skip_columns
    for skipped, named in [(0, False), (1, True)] if stated is None else [(stated, False)]:
        rows = (at for at, line in enumerate(lines) if _is_row(line, skipped, named))
        if (first := next(rows, None)) is not None:
            end = next(
                at for at in range(len(lines), 0, -1) if _is_row(lines[at - 1], skipped, named)
            )
            # pandas numbers the columns, after an empty cell over the labels.
            if end - first > 1 and _lacks_corner(lines[first]) > _lacks_corner(lines[first + 1]):
                first += _counts_up(_TOKEN.findall(lines[first].text))
            return first, end, named
    for line in lines:
        if _STARTS_AS_NUMBER.match(line.text.lstrip()):
            table(reading, [line], dialect_of(reading, [line]))  # Raises, naming the value.
    raise _no_numbers(reading)


def _refuse_too_many(reading: Reading, body: list[Line]) -> None:
    """At a glance, where counting them all would take long."""
    if len(body) > 2:
        width = min(len(re.findall(r"[^\s;]+", body[at].text)) for at in (1, len(body) // 2, -2))
        reading.check_size(width * (len(body) - 2), f"it has {len(body):,} rows of {width:,}")


def _lacks_corner(line: Line) -> bool:
    return line.text.lstrip(" ").startswith((",", ";", "\t", '""', "Unnamed: 0"))


def _counts_up(tokens: list[str]) -> bool:
    """Whether they are 0, 1, 2, ... or 1, 2, 3, ..."""
    start = tokens[:1] == ["1"]
    return all(token == str(start + at) for at, token in enumerate(tokens))


def _label_columns(
    reading: Reading, body: list[Line], header: Line | None, dialect: Dialect, named: bool
) -> int:
    """How many fields stand in front of each row: empty cells, and a name or an index."""
    if reading.hints.skip_columns is not None:
        return reading.hints.skip_columns
    rows = (split(line.text, dialect.separator) for line in body)
    if _lacks_corner(body[0]) and dialect.separator != " ":
        empty = min(len(list(itertools.takewhile(lambda field: not field, row))) for row in rows)
        return empty + named
    starts = [split(line.text, dialect.separator)[0] for line in body[:_TOKENS_TRIED]]
    if header and not named:
        names, width = (len(split(line.text, dialect.separator)) for line in (header, body[0]))
        numbered = re.fullmatch(r'\s*"?[A-Za-z]+1"?(?:\W+[A-Za-z]+[0-9]+"?)*', header.text)
        one_short = names == width - 1 and (numbered or header.text.startswith('"'))
        cornerless = _lacks_corner(header) and not _lacks_corner(body[0])
        named = bool(
            (cornerless and names in (width, width - 1)) or (one_short and _counts_up(starts))
        )
    if named:
        reading.notes.append("The first column labels the rows.")
    elif len(starts) > 2 and _counts_up(starts):
        reading.notes.append("The first column counts up. If it is an index, add --skip-columns 1.")
    return int(named)


def _refuse_damaged_row(reading: Reading, title: Line, width: int, dialect: Dialect) -> None:
    """A first or last row with a fault in it must not be skipped as a title."""
    tokens = [token for token in split(title.text, dialect.separator) if token]
    numeric = sum(map(is_number, tokens))
    fillers = sum(token in ("-", "?", ".") or token.lower() == "n/a" for token in tokens)
    alike = all(_STARTS_AS_NUMBER.match(token) or is_number(token) for token in tokens)
    leads = bool(tokens) and bool(_STARTS_AS_NUMBER.match(tokens[0]))
    as_wide = len(tokens) == width or numeric >= max(width - 1, 2)
    mostly = numeric and 2 * (numeric + fillers) >= len(tokens) and (leads or as_wide)
    looks_like_row = alike or mostly or (leads and len(tokens) == width)
    if looks_like_row and not _TITLE_WITH_NUMBERS.match(title.text):
        table(reading, [title], dialect)  # Raises, naming the value.


def _starts_with_header(
    reading: Reading, body: list[Line], counts: HostArray, dialect: Dialect, labels: int
) -> bool:
    """Whether the first row is a header of numbers: the sizes, or the columns' indices."""
    hints, tokens = reading.hints, split(body[0].text, dialect.separator)
    integers = [re.fullmatch("[+-]?[0-9]{1,9}", token) for token in tokens[:_TOKENS_TRIED]]
    if hints.skip_rows is not None or labels or len(body) < 2 or not all(integers):
        return False
    rest = len(body) - 1, int(counts[1])
    size = hints.shape or rest
    is_size = tokens * (2 if len(tokens) == 1 else 1) == list(map(str, size))
    indices = len(tokens) == rest[1] > 1 and tokens[0] == "0" and _counts_up(tokens)
    if hints.shape:
        return (is_size or indices) and bool(counts[1:].sum() == math.prod(hints.shape))
    if not (is_size or indices) or len(tokens) != rest[1]:
        return is_size
    if hints.square:
        return rest[0] == rest[1]
    decimals = [
        not token.lstrip("+-").isdigit() for token in split(body[1].text, dialect.separator)
    ]
    if any(decimals) and not all(decimals):
        problem = f"{shown(body[0].text)} could be a header, or the first row"
        fix = f"Add --skip-rows {body[0].number} to skip it, or --skip-rows 0 to keep it"
        raise reading.refusal(problem, fix, body[0].number)
    return all(decimals)


def _note_skipped(reading: Reading, content: str, body: list[Line], titles: list[Line]) -> None:
    """Titles, and whatever was not blank between the rows."""
    numbers = {title.number for title in titles}
    if body[-1].number - body[0].number >= len(body):
        numbers |= set(range(body[0].number, body[-1].number)) - {line.number for line in body}
    whole = content.split("\n") if numbers else []
    skipped = [
        (number, whole[number - 1]) for number in sorted(numbers) if whole[number - 1].strip()
    ]
    if skipped:
        listed = ", ".join(f"line {number} {shown(text)}" for number, text in skipped[:4])
        more = f", and {len(skipped) - 4} more" * (len(skipped) > 4)
        reading.notes.append(f"Skipped {listed}{more}.")


def _shaped(reading: Reading, body: list[Line], rows: Table) -> HostArray:
    values, counts = rows
    if not values.size:
        raise _no_numbers(reading)
    usual = statistics.mode(counts.tolist())
    if (odd := counts != usual).any():
        problem = (
            f"it has {counts[odd][0]} values, but line {body[odd.argmin()].number} has {usual}"
        )
        fix = "If the file is a wrapped list of values, add --shape and --order"
        if set(np.diff(counts)) in ({1}, {-1}):
            fix = "For a triangle, write the zeros out"
        raise reading.refusal(problem, fix, body[odd.argmax()].number)
    return values.reshape(len(counts), usual)
