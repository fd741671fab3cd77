"""Checks the lines of a text that are not read as rows, and refuses any that may be a row."""

import re

from gpulinalg._cli.files.dialects import Dialect
from gpulinalg._cli.files.fields import SEPARATORS, Line, shown, split
from gpulinalg._cli.files.layout import Layout
from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.spelling import PLACEHOLDERS, is_number, is_value
from gpulinalg._cli.files.tables import table

_YEAR = "(?:19|20)[0-9]{2}"
_DATE = re.compile(rf"\b(?:{_YEAR}(?:[-/.][0-9]{{1,2}}){{2}}|(?:[0-9]{{1,2}}[-/.]){{2}}{_YEAR})\b")
_SIZES = re.compile(r"([0-9]+) ?[x\u00d7] ?([0-9]+)\b")
_KEY = re.compile(r"(?:[^\W\d]++ *+)++(?::\s|=)")
_SUBJECT = re.compile(r"\b(?:matrix|table)\b", re.IGNORECASE)
_BANNER = re.compile(r"\*++ ?(?:[^\W\d]++ ?)++\*++")
_TOKEN = re.compile(r'[^\s,;"]+')
_MARKED_LABEL = re.compile(r"[#%!].|.[#%!]")
_ERROR_VALUE = re.compile(r"#[^\sa-z0-9.+-][^\sa-z]*|#\S+[!?]|#Error")


def check_titles(reading: Reading, layout: Layout, dialect: Dialect, width: int) -> None:
    """Refuse a line above or below the rows that may be a row of `width` values."""
    above, rows, below, separator, labels, named, headed = layout
    under_header = False
    for line in above + below:
        cells = split(line.text, separator)
        is_below = line.number > rows[0].number
        is_just_above = bool(above) and line is above[-1]
        is_labelled = named and any(cells[:labels])
        if is_just_above and headed and not (under_header and is_labelled):
            continue
        is_full = len(cells) == labels + width
        # Cells that fill a table's columns are a row, whatever they hold. Words between spaces
        # may be as many by chance, and a second header, such as one of units, has no label.
        in_table = (is_below and (named or separator != " ")) or (under_header and is_labelled)
        # pandas writes a row of NaN as a label and empty cells.
        is_bare = named and len(cells) == labels and _has_cells(line.whole, layout, width)
        if is_bare and (in_table or is_just_above):
            raise _may_be_a_row(reading, line.number, line.whole, layout)
        may_be_row = (
            (is_full and in_table)
            or _has_values_of_a_row(cells[labels:], width)
            or _is_row_of_another_dialect(line, width)
        )
        opens_list = is_just_above and _opens_a_list(line, width)
        if opens_list or (may_be_row and not _is_caption(line, layout, width)):
            table(reading, [line], dialect, labels)  # Raises, if a value is to blame.
            raise _may_be_a_row(reading, line.number, line.whole, layout)
        under_header |= is_full


def _has_cells(text: str, layout: Layout, width: int) -> bool:
    return layout.separator != " " and text.count(layout.separator) + 1 == layout.labels + width


def _has_values_of_a_row(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    values = sum(map(is_value, filled))
    marks = values + sum(cell.lower() in PLACEHOLDERS for cell in filled)
    if 0 < marks == len(filled) or (values and len(cells) == width) or values >= max(width, 2):
        return True
    return values > 0 and 2 * marks >= len(filled) and (is_value(filled[0]) or marks >= width - 1)


def _is_row_of_another_dialect(line: Line, width: int) -> bool:
    tokens = _TOKEN.findall(line.text)
    return 1 < width <= len(tokens) <= width + 1 and all(map(is_value, tokens[-width:]))


def _is_caption(line: Line, layout: Layout, width: int) -> bool:
    """Tell if the line says what its numbers are, as `3 x 3`, `n = 3` and `Matrix 1` do."""
    cells = [cell for cell in split(line.text, layout.separator) if cell]
    text = " ".join(cells)
    shape = [str(len(layout.rows)), str(width)]
    key = _KEY.match(text)
    values = list(filter(is_value, _TOKEN.findall(text[key.end() if key else 0 :])))
    if layout.separator == " ":
        if _BANNER.fullmatch(text):
            return True
        words = set(filter(str.isalpha, cells[layout.labels :]))
        if len(words) > 2 * len(values) > 0 or (cells[1:2] == ["="] and len(values) == 1):
            return True
    if layout.named and (
        len(cells) == 1 + width
        or (layout.separator != " " and len(cells) > 1)
        or _KEY.match(layout.rows[0].text)
    ):
        return False  # Its words may be a label.
    if sizes := _SIZES.match(text):
        return len(cells) != width or list(sizes.groups()) == shape
    if _DATE.search(text):
        return sum(":" not in value for value in values) <= 1
    return bool(key or _SUBJECT.search(text)) and (len(values) < max(width, 2) or values == shape)


def _opens_a_list(line: Line, width: int) -> bool:
    """Tell if a name is followed by about a row of numbers, not sizes, as in `x = 1.5 2`."""
    text = line.text.strip()
    key = _KEY.match(text)
    fields = text[key.end() :].split() if key else []
    is_sizes = len(fields) <= 2 and all(map(str.isdigit, fields))
    is_long = len(fields) >= (width - 1 if width > 2 else width)
    return is_long and not is_sizes and all(map(is_number, fields))


def check_comments(
    reading: Reading, layout: Layout, width: int, content: str, *, complete: bool
) -> None:
    """Refuse a comment or a line of empty cells that may be a row, and note what is skipped.

    `complete` says that the rows have the size that the routine or --shape calls for.
    """
    above, rows, below, *_ = layout
    titles, kept = {line.number for line in above + below}, {line.number for line in rows}
    skipped = []
    for number, text in enumerate(content.split("\n"), 1):
        if number in kept or not text:
            continue
        is_inside = rows[0].number < number < rows[-1].number
        is_empty = not _TOKEN.search(text)
        if is_empty:
            # With no labels, pandas writes a row of NaN as a spreadsheet writes a gap.
            is_row = is_inside and not (layout.named or complete)
            is_row &= _has_cells(text, layout, width) or (width == 1 and text == '""')
        else:
            # In a single column, a mark such as #### may also rule off the rows.
            is_row = layout.named or width > 1 or (is_inside and not complete)
            is_row &= _is_row_behind_a_mark(text, layout, width)
        if is_row:
            raise _may_be_a_row(reading, number, text, layout)
        if text.strip() and (number in titles or is_inside or is_empty):
            skipped.append(f"line {number} {shown(text)}")
    if skipped:
        more = f", and {len(skipped) - 4} more" if len(skipped) > 4 else ""
        reading.notes.append(f"Skipped {', '.join(skipped[:4])}{more}.")


def _is_row_behind_a_mark(text: str, layout: Layout, width: int) -> bool:
    """Tell if a comment is really a row that starts with a label like #1, or with #N/A or such."""
    cells = split(text.rstrip(SEPARATORS), layout.separator)
    if len(cells) != layout.labels + width:
        return False
    if layout.named:
        label, *values = cells[layout.labels - 1 :]
        return bool(_MARKED_LABEL.search(label)) and all(map(is_value, values))
    return bool(_ERROR_VALUE.fullmatch(cells[0])) and all(map(is_value, cells))


def _may_be_a_row(reading: Reading, number: int, text: str, layout: Layout) -> Exception:
    fix = "If it is one, give it all its values, and no comment mark. If not, delete it"
    if number < layout.rows[0].number:
        fix += f" or add --skip-rows {number}"
        if layout.named:
            fix += f" --skip-columns {layout.labels}"
    return reading.refusal(f"{shown(text)} may be a row, but cannot be read as one", fix, number)
