"""Finds the rows of a text, and which of their fields are labels."""

import re
import statistics
from typing import NamedTuple

from gpulinalg._cli.files.dialects import ROWS_TRIED, separator_of
from gpulinalg._cli.files.fields import SEPARATORS, Line, holds_numbers, split
from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.spelling import PAIR, PLACEHOLDERS, is_number, is_value

# R quotes names and no numbers. A spreadsheet quotes the numbers that hold a comma.
_NAME = rf'"[^",{PAIR}]*+"[\s,;]*+'
_QUOTED_LABEL = re.compile(rf'{_NAME}[^"]+')
_QUOTED_NAMES = re.compile(rf"(?:{_NAME})++")
_BARE_END = re.compile(r"(?:[0-9]i?|Inf|NA|NaN)$")
_CORNER = re.compile(r'(?:""|Unnamed: 0)?([,;\t])')
_NUMBERED_TITLE = re.compile("(?:Matrix|Table) [0-9]+")
_WIDTHS_TRIED = 5
_EMPTY = ("", "Unnamed: 0")  # pandas gives that name to an empty corner.


class Layout(NamedTuple):
    above: list[Line]
    rows: list[Line]  # every line from the first row to the last
    below: list[Line]
    separator: str
    labels: int  # the number of fields before the values, including an empty margin
    named: bool  # whether the last of those fields holds a name for the row
    headed: bool  # whether an empty corner or quotes show that the last line above is a header


def layout_of(reading: Reading, lines: list[Line]) -> Layout:
    first, end, separator = _find_rows(reading, lines)
    tried = lines[first : min(end, first + _WIDTHS_TRIED)]
    width = max(statistics.multimode(len(split(row.text, separator)) for row in tried))
    margin = _empty_cells(split(lines[first].text, separator))
    if margin:
        margin = min(_empty_cells(split(row.text, separator)) for row in lines[first:end])
    # The rows start right under a header with an empty corner, whether they parse or not.
    tops = enumerate(split(line.text, separator) for line in lines[:first])
    corners = [at for at, top in tops if len(top) == width and _empty_cells(top) > margin]
    cornered = bool(corners)
    if cornered:
        first = corners[-1] + 1
    above, rows, below = lines[:first], lines[first:end], lines[end:]
    cells = (split(row.text, separator) for row in rows[:ROWS_TRIED])
    starts = [field for row in cells for field in row[margin : margin + 1]]
    no_numbers = not any(map(is_number, starts))
    words = no_numbers and any(start and not is_value(start) for start in starts)

    names = split(above[-1].text, separator) if above else []
    quoted = bool(above) and _quotes_names(above[-1], rows[0])
    one_short = bool(names) and len(names) == width - 1
    if _may_be_values(names, no_numbers):
        # It could be a row that lacks its first value, unless R or pandas clearly wrote it.
        indices = counts_up(names[margin + 1 :]) and (no_numbers or counts_up(starts))
        headed = (cornered and indices) or (quoted and (cornered or one_short))
    else:
        headed = cornered or quoted
    if (stated := reading.hints.skip_columns) is not None:
        return Layout(above, rows, below, separator, stated, stated > margin, headed)

    # R may leave the corner out. Only quotes or names like V1 tell that from a title.
    listed = quoted or all(re.fullmatch("[A-Za-z]+[0-9]+", x) for x in names)
    named = (
        words
        or (cornered and headed)
        or (one_short and listed and counts_up(starts))
        or all(_QUOTED_LABEL.fullmatch(row.text) for row in rows)
    )
    if named:
        # Where only some labels are numbers, `_find_rows` may have missed the last rows.
        while below and holds_numbers(below[0].text, separator, margin + 1):
            rows.append(below.pop(0))
        reading.notes.append("The first column labels the rows.")
    elif len(rows) + bool(above) > 2 and counts_up(starts):
        reading.notes.append("The first column counts up. If it is an index, add --skip-columns 1.")
    return Layout(above, rows, below, separator, margin + named, named, headed)


def counts_up(fields: list[str]) -> bool:
    """Tell if the fields are 0, 1, 2, ... or 1, 2, 3, ..."""
    start = 1 if fields[:1] == ["1"] else 0
    return all(field == str(start + at) for at, field in enumerate(fields))


def _find_rows(reading: Reading, lines: list[Line]) -> tuple[int, int, str]:
    """Return the index of the first row, the index past the last, and their separator."""
    hints, stated = reading.hints, reading.hints.skip_columns
    places = [at for at, line in enumerate(lines) if not _NUMBERED_TITLE.fullmatch(line.text)]
    for labels in (0, 1) if stated is None else (stated,):
        tried = lines
        if labels and stated is None:
            tried = [line._replace(text=line.text.lstrip(SEPARATORS)) for line in lines]
        found = (at for at in places if _is_row(lines, at, tried[at].text, labels))
        if (first := next(found, None)) is not None:
            last = next(at for at in places[::-1] if _is_row(lines, at, tried[at].text, labels))
            break
    else:
        # Every row has a fault. Reading them will name the first.
        damaged = [at for at in places if any(map(is_value, re.split(r'[\s,;"]', lines[at].text)))]
        if not damaged:
            raise reading.refusal("it holds no numbers", "Check that it is the right file")
        first, last = damaged[0], damaged[-1]
    count, width = last + 1 - first, None
    if hints.shape and not labels:
        width = 1 if count == hints.shape[0] * hints.shape[1] else 2
    elif hints.square and count == 2 and not labels:
        width = 2
    rows = tried[first : first + min(count, ROWS_TRIED)]
    return first, last + 1, separator_of(reading, rows, labels, width)


def _is_row(lines: list[Line], at: int, text: str, labels: int) -> bool:
    """Tell if `text` is all numbers after its labels, and its line does not look like a header."""
    if not any(holds_numbers(text, x, labels) for x in SEPARATORS if x == " " or x in text):
        return False
    if at + 1 == len(lines):
        return True
    line, under = lines[at : at + 2]
    corner = _CORNER.match(line.text)
    if corner and not _CORNER.match(under.text):
        counts = [x.whole.count(corner[1]) for x in lines[at : at + _WIDTHS_TRIED]]
        return counts[0] not in counts[1:]
    return not _quotes_names(line, under)


def _may_be_values(names: list[str], over_labels: bool) -> bool:
    """Tell if a supposed header's names could be the values of a row.

    A name such as 1s could be a damaged number, but not above labelled rows: as a row, that line
    would have a label too.
    """
    return all(name.lower() in PLACEHOLDERS for name in names if name) or any(
        is_number(name) or (is_value(name) and not over_labels) for name in names
    )


def _quotes_names(line: Line, under: Line) -> bool:
    return bool(_QUOTED_NAMES.fullmatch(line.text) and _BARE_END.search(under.text))


def _empty_cells(fields: list[str]) -> int:
    return next((at for at, field in enumerate(fields) if field not in _EMPTY), len(fields))
