"""Reads a matrix from text: finds its rows, parses their values, and gives them a shape."""

import math
import re
import statistics

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._cli.files import skipped
from gpulinalg._cli.files.dialects import dialect_of
from gpulinalg._cli.files.fields import Line, lines_of, shown, split
from gpulinalg._cli.files.layout import Layout, counts_up, layout_of
from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.tables import Table, table

# Lines from Octave and MATLAB that change the meaning of the rows, each with its fix.
_OCTAVE_TYPE = r"# type: (?!(?:global )?(?:float )?(?:complex )?(?:matrix|scalar)\s*$).*"
_NOT_A_PLAIN_MATRIX = {
    r"# name: .*(?=(?s:.*?)\n# name: )": "Save one variable in a file",
    rf"# name: .*\s+({_OCTAVE_TYPE})": "Save full(double(A))",
    r"# type: (?:sparse|.*\b(?:diagonal|permutation) matrix|\w*range\s*$).*": "Save full(A)",
    r"# type: .*\s+(# ndims: [0-9]+)": "Save one page, such as A(:, :, 1)",
    r"Common scale factor.*": "Save the matrix, and not its display",
}


def read(reading: Reading, content: str) -> HostArray:
    """Return the matrix, or with --shape the list of its values."""
    if skipped_rows := reading.hints.skip_rows:
        content = "\n" * skipped_rows + "".join(content.split("\n", skipped_rows)[skipped_rows:])
    _refuse_other_types(reading, content)
    layout = layout_of(reading, lines_of(content))
    _refuse_too_many(reading, layout.rows)
    dialect = dialect_of(reading, layout.rows, layout.separator, layout.labels)
    values, counts = table(reading, layout.rows, dialect, layout.labels)
    if _starts_with_header(reading, layout, counts):
        header, *rows = layout.rows
        layout = layout._replace(above=[*layout.above, header], rows=rows, headed=True)
        values, counts = values[counts[0] :], counts[1:]
    shape = reading.hints.shape
    width = max(statistics.multimode(counts.tolist()))
    listed = shape is not None and len(values) == math.prod(shape)
    if not listed:
        skipped.check_titles(reading, layout, dialect, width)
    _note_empty_column(reading, layout, width)
    complete = listed or (reading.hints.square and len(counts) == width)
    skipped.check_comments(reading, layout, width, content, complete=complete)
    return values if shape else _shaped(reading, layout.rows, Table(values, counts), width)


def _refuse_other_types(reading: Reading, content: str) -> None:
    for pattern, fix in _NOT_A_PLAIN_MATRIX.items():
        if found := re.search(pattern, content, re.MULTILINE):
            part = found.lastindex or 0
            problem = f"{shown(found[part])} shows that it is no plain matrix"
            raise reading.refusal(problem, fix, content.count("\n", 0, found.start(part)) + 1)


def _refuse_too_many(reading: Reading, body: list[Line]) -> None:
    """Refuse a text that is clearly too large, from three rows, since counting it all is slow."""
    if len(body) > 2:
        width = min(len(re.findall(r"[^\s;]+", body[at].text)) for at in (1, len(body) // 2, -2))
        reading.check_size(width * (len(body) - 2), f"it has {len(body):,} rows of {width:,}")


def _starts_with_header(reading: Reading, layout: Layout, counts: HostArray) -> bool:
    """Tell if the first row holds the sizes or the columns' indices, and cannot be data."""
    hints, rows = reading.hints, layout.rows
    if hints.skip_rows is not None or layout.headed or len(rows) < 2:
        return False
    first, second = (split(row.text, layout.separator)[layout.labels :] for row in rows[:2])
    height, width = len(rows) - 1, int(counts[1])
    sizes = list(map(str, hints.shape or (height, width)))
    stated = first * 2 if len(first) == 1 else first  # A single n stands for n x n.
    is_size = not layout.labels and stated == sizes
    is_index = len(first) == width > 1 and first[0] == "0" and counts_up(first)
    if not (is_size or is_index):
        return False
    if hints.shape:
        return bool(counts[1:].sum() == math.prod(hints.shape))
    if len(first) != width:
        return True
    if hints.square:
        return height == width
    fix = f"--skip-rows {rows[0].number}"
    if layout.labels or all(field.lstrip("+-").isdigit() for field in second):
        reading.notes.append(f"Line {rows[0].number} is read as a row. For a header, add {fix}.")
        return False
    problem = f"{shown(rows[0].text)} could be a header, or the first row"
    fix = f"Add {fix} to skip it, or --skip-rows 0 to keep it"
    raise reading.refusal(problem, fix, rows[0].number)


def _note_empty_column(reading: Reading, layout: Layout, width: int) -> None:
    if layout.above and layout.separator != " ":
        names, end = split(layout.above[-1].text, layout.separator), layout.labels + width
        if len(names) > end and layout.rows[0].whole.count(layout.separator) >= end:
            reading.notes.append(f"The column {shown(names[end])} is empty, and was left out.")


def _shaped(reading: Reading, body: list[Line], rows: Table, usual: int) -> HostArray:
    values, counts = rows
    if not values.size:
        raise reading.refusal("it holds no numbers after its labels", "Check --skip-columns")
    if (odd := counts != usual).any():
        found = "1 value" if counts[odd][0] == 1 else f"{counts[odd][0]} values"
        problem = f"it has {found}, but line {body[odd.argmin()].number} has {usual}"
        fix = "Mend it. If the file is a wrapped list of values, add --shape and --order"
        if body[odd.argmax()].text.count('"') % 2:
            fix = "A quote is not closed. Keep each label on one line"
        elif set(np.diff(counts)) in ({1}, {-1}):
            fix = "For a triangle, write the zeros out"
        elif (counts[1:] == counts[0] + 1).all():
            fix += f". For a header and an index, add --skip-rows {body[0].number} --skip-columns 1"
        raise reading.refusal(problem, fix, body[odd.argmax()].number)
    return values.reshape(len(counts), usual)
