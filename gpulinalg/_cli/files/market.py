"""Matrix Market files.

SciPy's reader stops at the first character that it does not know, and so takes 1.5D+02 for 1.5 and
1,5 for 1. It is given the numbers only after our own reading of them.
"""

import io
import re
from dataclasses import replace

import numpy as np

from gpulinalg._cli.files import fields
from gpulinalg._cli.files.reading import Reading
from gpulinalg._dtypes import HostArray

_BANNER = re.compile(
    r"matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|complex|pattern)\s+"
    r"(general|symmetric|skew-symmetric|hermitian)\b"
)
_VALUES_AN_ENTRY = {"pattern": 0, "complex": 2}


def read(reading: Reading, content: str, banner: re.Match[str]) -> HostArray:
    import scipy.io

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

    indices, body = 2 * sparse, lines[1:]
    width = indices + _VALUES_AN_ENTRY.get(field, 1)
    # Knowing the values on a line settles whether 1,5 is one number or two.
    informed = replace(reading, hints=reading.hints._replace(shape=(len(body), width)))
    table = list(fields.numbers(reading, body, fields.dialect_of(informed, body)))
    for line, row in zip(body, table, strict=True):
        if any(type(value) is complex for value in row):
            row[:] = [x for z in row for x in ((z.real, z.imag) if type(z) is complex else [z])]
        if len(row) % width or (sparse and len(row) != width):
            problem = f"it has {len(row)} values, but an entry of this kind has {width}"
            raise reading.refusal(problem, "Check the line, and the banner", line.number)
        for index, most in zip(row[:indices], (rows, columns), strict=False):
            if not (1 <= index.real <= most and index.real % 1 == 0):
                problem = f"the index {index:g} is not a whole number from 1 to {most}"
                raise reading.refusal(problem, "Matrix Market counts from 1", line.number)
    values = np.array([value for row in table for value in row], float).reshape(-1, width)
    if len(values) != entries:
        problem = f"the sizes promise {entries:,} entries, but {len(values):,} follow"
        raise reading.refusal(problem, "Check that the file is whole", lines[0].number)

    clean, field = io.StringIO(), field if field in _VALUES_AN_ENTRY else "real"
    clean.write(f"%%MatrixMarket matrix {form} {field} {symmetry}\n{rows} {columns}")
    clean.write(f" {entries}\n" if sparse else "\n")
    np.savetxt(clean, values, ["%d"] * indices + ["%.17g"] * (width - indices))
    try:
        matrix = scipy.io.mmread(io.BytesIO(clean.getvalue().encode()), spmatrix=False)
    except ValueError as error:
        raise reading.refusal(f"SciPy cannot read it ({error})", "Check the banner") from error
    return np.asarray(matrix.toarray() if sparse else matrix)


def _sizes(
    reading: Reading, line: fields.Line, sparse: bool, symmetry: str
) -> tuple[int, int, int]:
    """Rows, columns and entries."""
    words = line.text.split()
    if len(words) != 2 + sparse or not all(re.fullmatch("[0-9]{1,30}", word) for word in words):
        fix = "It must give the rows and columns" + ", and the count of entries" * sparse
        raise reading.refusal(f"{fields.shown(line.text)} is not a line of sizes", fix, line.number)
    rows, columns, *stated = map(int, words)
    reading.check_size(rows * columns, f"it claims {rows} x {columns}", line.number)
    if not rows * columns or (symmetry != "general" and rows != columns):
        fix = "A matrix must not be empty, and only a square one has a symmetry"
        raise reading.refusal(f"it claims {rows} x {columns}, {symmetry}", fix, line.number)
    if sparse or symmetry == "general":
        return rows, columns, stated[0] if sparse else rows * columns
    return rows, columns, rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
