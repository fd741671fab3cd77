"""cuSOLVER's routines and enums under their C names. `dir()` lists them."""

from typing import Any as _Any

from gpulinalg._bindings.cusolver import LIBRARY as _LIBRARY
from gpulinalg.raw._calls import Namespace as _Namespace

_names = _Namespace(_LIBRARY)
__all__ = _names.names()


def __getattr__(name: str) -> _Any:
    return _names.get(name)


def __dir__() -> list[str]:
    return __all__
