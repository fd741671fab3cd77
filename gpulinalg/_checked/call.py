"""A call that has passed its checks, as the hooks of the odd families get it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._routines.family import Family, Routine


class Call(NamedTuple):
    """`arguments` holds each by its name. A buffer there is a view of just the part addressed."""

    routine: Routine
    backend: Backend
    arguments: dict[str, Any]

    def get(self, names: str) -> list[Any]:
        return [self.arguments[name] for name in names.split()]

    def run(self, family: Family | None = None, /, **changes: Any) -> Any:
        """Run the vendor's routine, or that of another family on the arguments of the same names.

        A matrix among the `changes` brings its own leading dimension. It must be column-major.
        """
        routine = family[self.routine.dtype] if family else self.routine
        given = self.arguments | changes
        for name, view in changes.items():
            if f"ld{name}" in routine.family.parameters:
                given[f"ld{name}"] = max(view.strides[1] // view.dtype.itemsize, view.shape[0], 1)
        return self.backend.call(routine, *(given[name] for name in routine.family.parameters))


# Runs a call in place of the vendor's routine. Returns the routine's value, or LAPACK's info.
Hook: TypeAlias = Callable[[Call], Any]
