"""Checks a linear algebra routine, ours or anyone's, on generated cases.

`check` runs them. `strategies` makes the cases and `oracles` judges results, for your own tests.
"""

from gpulinalg.conformance import oracles, strategies
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._checking import check, replay
from gpulinalg.conformance._implementations import find_implementation
from gpulinalg.conformance._report import Failure, Report, load
from gpulinalg.conformance._routines import routines

__all__ = [
    "Case",
    "Failure",
    "Report",
    "check",
    "find_implementation",
    "load",
    "oracles",
    "replay",
    "routines",
    "strategies",
]
