"""cuSOLVER's routines and enums under their C names. `dir()` lists them."""

from typing import Any as _Any

from gpulinalg.raw._namespace import Namespace as _Namespace

_names = _Namespace("cusolver", globals())


def __getattr__(name: str) -> _Any:
    return _names.get(name)


def __dir__() -> list[str]:
    return _names.names()
