"""The hints, limits, notes and errors that all the file readers share."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._ops.checks.arguments import refusal
from gpulinalg.errors import ArgumentError

MAX_ELEMENTS = 2**26
MAX_TEXT_BYTES = 256 << 20
MAX_LINES = 2**23


class Hints(NamedTuple):
    """The command line's options about one file."""

    shape: tuple[int, int] | None = None
    order: str | None = None
    decimal: str | None = None
    key: str | None = None
    skip_rows: int | None = None
    skip_columns: int | None = None
    square: bool = False  # If the file can be read in two ways, take the square one.


@dataclass
class Reading:
    path: str
    hints: Hints
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed

    def refusal(self, problem: str, fix: str, line: int | None = None) -> ArgumentError:
        place = self.path if line is None else f"{self.path}, line {line}"
        return refusal(place, "file", self.path, problem, fix)

    def check_size(self, count: int, claim: str, line: int | None = None) -> None:
        if count > MAX_ELEMENTS:
            problem = f"{claim}, which is past the limit of {MAX_ELEMENTS:,} elements"
            raise self.refusal(problem, "Verify a smaller block", line)

    def from_list(self, values: HostArray) -> HostArray:
        """Reshape a list of values into the matrix that --shape and --order describe."""
        assert self.hints.shape is not None
        (rows, columns), order = self.hints.shape, self.hints.order
        if len(values) != rows * columns:
            problem = (
                f"it holds {len(values):,} values, but {rows} x {columns} is {rows * columns:,}"
            )
            raise self.refusal(problem, "Check --shape, and that the file is whole")
        if order is None and min(rows, columns) > 1:
            fix = "Add --order F if it runs down the columns, as Fortran writes, or else --order C"
            raise self.refusal("a list of values could run by rows or by columns", fix)
        return np.reshape(values, (rows, columns), order="F" if order == "F" else "C")
