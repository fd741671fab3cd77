"""Making the public function of a routine, with its signature and docstring, at its first use."""

import inspect
from collections.abc import Callable
from typing import Any

from gpulinalg._base.tracing import traced
from gpulinalg._checked.running import Runner
from gpulinalg._routines import ROUTINES
from gpulinalg._routines.family import Routine
from gpulinalg._routines.parameters import Buffer, Flag, Integer, Parameter
from gpulinalg._routines.sizes import ByFlag, Formula, Size

_ERRORS = {
    "singular": "SingularMatrixError: A pivot is zero.",
    "indefinite": "NotPositiveDefiniteError: A leading minor is not positive definite.",
    "no convergence": "ConvergenceError: The iteration failed, or A holds NaN or Inf.",
}
_INTENTS = {"in": "read", "out": "written", "inout": "updated"}


def _size_text(size: Size) -> str:
    if isinstance(size, ByFlag):
        cases = [f'{_size_text(x)} if {size.flag}="{flag}"' for flag, x in size.choices.items()]
        return f"({', '.join(cases)}, else {_size_text(size.otherwise)})"
    return size.text if isinstance(size, Formula) else str(size)


def _buffer_text(routine: Routine, kind: Buffer) -> str:
    shape, dtype = " x ".join(map(_size_text, kind.stored_shape)), kind.dtype_for(routine.dtype)
    if kind.trans and isinstance(kind.rows, ByFlag):
        rows, columns = map(_size_text, (kind.rows.choices["N"], kind.rows.otherwise))
        shape = f'{rows} x {columns}, or its transpose unless {kind.trans}="N"'
    facts = [f"{dtype}, {shape}", _INTENTS[kind.intent]]
    if kind.storage in ("band", "packed"):
        facts.append(f"in {kind.storage} storage")
    if kind.structure != "general":
        facts.append("from its `uplo` triangle")
    return ", ".join(facts)


def _docstring(routine: Routine) -> str:
    family, lines = routine.family, []
    for name, kind in family.parameters.items():
        if isinstance(kind, Flag):
            letters = ", ".join(f'"{letter}"' for letter in kind.letters_for(routine.dtype))
            lines.append(f"    {name}: One of {letters}.")
        elif isinstance(kind, Buffer):
            lines.append(f"    {name}: {_buffer_text(routine, kind)}.")
    parts = [inspect.cleandoc(family.summary), "\n".join(["Args:", *lines])]
    if family.failure:
        parts.append(f"Raises:\n    {_ERRORS[family.failure]}")
    return "\n\n".join(parts)


def _annotation(kind: Parameter) -> Any:
    if isinstance(kind, Buffer):
        return Any
    if isinstance(kind, (Flag, Integer)):
        return str if isinstance(kind, Flag) else int
    return float if kind.is_real else complex


def _function(routine: Routine, module: str) -> Callable[..., Any]:
    signature = inspect.Signature(
        [
            inspect.Parameter(
                name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=_annotation(kind)
            )
            for name, kind in routine.family.parameters.items()
        ]
    )
    run, count = Runner(routine).run, len(signature.parameters)

    def function(*given: Any, **named: Any) -> Any:
        if named or len(given) != count:
            try:
                given = signature.bind(*given, **named).args
            except TypeError as error:
                expected = f"It takes ({', '.join(signature.parameters)})"
                if routine.family.standard == "LAPACK":
                    expected += ", and no workspace or info"
                raise TypeError(f"{routine.name}: {error}. {expected}.") from None
        return run(given)

    function.__name__ = function.__qualname__ = routine.name
    function.__module__, function.__doc__ = module, _docstring(routine)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return traced(routine.name)(function)


def namespace(
    standard: str, members: dict[str, Any]
) -> tuple[list[str], Callable[[str], Callable[..., Any]], Callable[[], list[str]]]:
    """Return `__all__`, `__getattr__` and `__dir__` for the module whose globals are `members`."""
    module = members["__name__"]
    names = sorted(name for name, x in ROUTINES.items() if x.family.standard == standard)

    def find(name: str) -> Any:
        if name not in names:
            hint = (
                f" It is in gpulinalg.{ROUTINES[name].family.standard.lower()}."
                if name in ROUTINES
                else ""
            )
            raise AttributeError(f"module {module!r} has no attribute {name!r}.{hint}")
        return members.setdefault(name, _function(ROUTINES[name], module))

    return names, find, names.copy
