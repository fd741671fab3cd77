"""To be written."""

from typing import Any, NamedTuple


class ChoResult(NamedTuple):
    c: Any
    lower: Any


class LUResult(NamedTuple):
    lu: Any
    piv: Any


class PivotedCholeskyResult(NamedTuple):
    l: Any
    piv: Any
    rank: Any


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def cho_factor(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def cho_solve(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def det(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def lu_factor(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def lu_solve(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def pivoted_cholesky(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def slogdet(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError
