"""To be written."""

from typing import Any, NamedTuple


class LstsqResult(NamedTuple):
    solution: Any
    residuals: Any
    rank: Any
    singular_values: Any


def cond(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def lstsq(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def matrix_rank(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def pinv(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError
