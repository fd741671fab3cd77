"""To be written."""

from typing import Any, NamedTuple


class EigResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class PolarResult(NamedTuple):
    u: Any
    p: Any


def eig(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def eigvals(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def expm(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def matrix_power(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def polar(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError
