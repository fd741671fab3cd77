"""Reads Matrix Market files.

SciPy's reader stops at the first character that it does not know, and so takes 1.5D+02 for 1.5 and
1,5 for 1. That is why it is not used.
"""

import re

import numpy as np
import scipy.sparse

from gpulinalg._base.dtypes import HostArray
from gpulinalg._cli.files import fields
from gpulinalg._cli.files.dialects import ROWS_TRIED, dialect_of, separator_of
from gpulinalg._cli.files.reading import MAX_ELEMENTS, Reading
from gpulinalg._cli.files.tables import table

_BANNER = re.compile(
    r"matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|complex|pattern)\s+"
    r"(general|symmetric|skew-symmetric|hermitian)\b"
)
_VALUES_PER_ENTRY = {"pattern": 0, "complex": 2}


def read(reading: Reading, content: str, banner: re.Match[str]) -> HostArray:
    banner_line = content.count("\n", 0, banner.start()) + 1
    kinds = _BANNER.search(banner[0].lower())
    if not kinds or kinds.group(1, 2) == ("array", "pattern"):
        fix = "It must be like %%MatrixMarket matrix array real general"
        raise reading.refusal("the Matrix Market banner is not valid", fix, banner_line)
    form, field, symmetry = kinds.groups()
    sparse = form == "coordinate"
    lines = [line for line in fields.lines_of(content) if line.number > banner_line]
    if not lines:
        raise reading.refusal("no line of sizes follows the banner", "Copy it again", banner_line)
    rows, columns, entries = _sizes(reading, lines[0], sparse, symmetry)

    indices = 2 if sparse else 0
    body = lines[1:]
    width = indices + _VALUES_PER_ENTRY.get(field, 1)
    separator = separator_of(reading, body[:ROWS_TRIED], width=width)
    values, counts = table(reading, body, dialect_of(reading, body, separator))
    if values.dtype.kind == "c":
        if sparse or field != "complex":
            raise reading.refusal("it holds complex pairs", "Write each part alone", body[0].number)
        values, counts = values.view(float), 2 * counts
    odd = counts != width if sparse else counts % width != 0
    if odd.any():
        problem = f"it has {counts[odd][0]} values, but an entry of this kind has {width}"
        raise reading.refusal(problem, "Check the line, and the banner", body[odd.argmax()].number)
    values = values.reshape(-1, width)
    if len(values) != entries:
        problem = f"the sizes promise {entries:,} entries, but {len(values):,} follow"
        raise reading.refusal(problem, "Check that the file is whole", lines[0].number)

    if sparse:
        down, across = _places(reading, body, values[:, :2], (rows, columns))
        _note_repeats(reading, body, down, across, symmetry)
    elif symmetry == "general":
        across, down = np.divmod(np.arange(entries), rows)
    else:
        across, down = np.triu_indices(rows, int(symmetry == "skew-symmetric"))
    numbers = np.ones(entries) if field == "pattern" else values[:, indices:].flatten()
    numbers = numbers.view(complex) if field == "complex" else numbers
    if symmetry != "general":
        off = down != across
        mirrored = {"hermitian": numbers.conj(), "skew-symmetric": -numbers}.get(symmetry, numbers)
        numbers = np.append(numbers, mirrored[off])
        down, across = np.append(down, across[off]), np.append(across, down[off])
    matrix: HostArray = scipy.sparse.coo_array((numbers, (down, across)), (rows, columns)).toarray()
    return matrix


def _places(
    reading: Reading, body: list[fields.Line], indices: HostArray, shape: tuple[int, int]
) -> tuple[HostArray, HostArray]:
    """Return the rows and columns of the entries, counted from 0."""
    wrong = ~((indices >= 1) & (indices <= shape) & (indices == np.floor(indices)))
    if wrong.any():
        at, axis = np.argwhere(wrong)[0]
        problem = f"the index {indices[at, axis]:g} is not a whole number from 1 to {shape[axis]}"
        raise reading.refusal(problem, "Matrix Market counts from 1", body[at].number)
    places = indices.astype(int) - 1
    return places[:, 0], places[:, 1]


def _note_repeats(
    reading: Reading, body: list[fields.Line], down: HostArray, across: HostArray, symmetry: str
) -> None:
    if symmetry != "general":
        down, across = np.maximum(down, across), np.minimum(down, across)
    repeated = np.ones(len(down), bool)
    repeated[np.unique(down * MAX_ELEMENTS + across, return_index=True)[1]] = False
    if repeated.any():
        mirror = "" if symmetry == "general" else " or its mirror image"
        reading.notes.append(
            f"Line {body[repeated.argmax()].number} repeats an entry{mirror}. "
            f"Repeats are summed, as in SciPy, and the file has {repeated.sum():,}."
        )


def _sizes(
    reading: Reading, line: fields.Line, sparse: bool, symmetry: str
) -> tuple[int, int, int]:
    """Parse the line of sizes, and return the counts of rows, columns and entries."""
    words = line.text.split()
    expected = 3 if sparse else 2
    if len(words) != expected or not all(re.fullmatch("[0-9]{1,30}", word) for word in words):
        fix = "It must give the rows and columns"
        if sparse:
            fix += ", and the count of entries"
        raise reading.refusal(f"{fields.shown(line.text)} is not a line of sizes", fix, line.number)
    rows, columns, *stated = map(int, words)
    reading.check_size(rows * columns, f"it claims {rows} x {columns}", line.number)
    if not rows * columns or (symmetry != "general" and rows != columns):
        fix = "A matrix must not be empty, and only a square one has a symmetry"
        raise reading.refusal(f"it claims {rows} x {columns}, {symmetry}", fix, line.number)
    if sparse:
        entries = stated[0]
    elif symmetry == "general":
        entries = rows * columns
    elif symmetry == "skew-symmetric":
        entries = rows * (rows - 1) // 2
    else:
        entries = rows * (rows + 1) // 2
    return rows, columns, entries
