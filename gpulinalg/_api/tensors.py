"""To be written."""

from typing import Any


def einsum(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def tensordot(*args: Any, **options: Any) -> Any:
    """To be written."""
    raise NotImplementedError
