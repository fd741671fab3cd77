"""`Case`, which holds one generated call of a routine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulinalg.conformance._engine.storage import GuardedArray, Storage

_MAX_VALUES_SHOWN = 16


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A call of `routine`, from a strategy or a failure. `arguments` holds its values by name.

    Arrays there are ordinary NumPy copies. `lay_out` gives them as the routine gets them.
    """

    routine: str
    arguments: Mapping[str, Any]
    _storages: Mapping[str, Storage]
    exact: bool = False  # small integers, whose result must have no rounding error
    ill_conditioned: bool = False
    raises: str = ""  # the name of the error class that the call must raise

    def lay_out(self) -> dict[str, Any]:
        """Return fresh arguments by name, with each array in its layout among NaN sentinels."""
        return self._place()[0]

    def _place(self) -> tuple[dict[str, Any], dict[str, GuardedArray]]:
        placed, stored = dict(self.arguments), {}
        for name, storage in self._storages.items():
            if storage.alias:
                other = placed[storage.alias]
                placed[name] = other.mT if storage.transposed else other
            else:
                stored[name] = GuardedArray(self.arguments[name], storage)
                placed[name] = stored[name].view
        return placed, stored

    def _is_empty(self) -> bool:
        sizes = [self.arguments.get(name, 1) for name in ("m", "n", "k", "nrhs", "batch_count")]
        return 0 in sizes or any(not self.arguments[name].size for name in self._storages)

    def __repr__(self) -> str:
        listed = (
            f"{name}=<{value.dtype} {value.shape}>"
            if name in self._storages
            else f"{name}={value!r}"
            for name, value in self.arguments.items()
        )
        return f"{self.routine}({', '.join(listed)})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Print briefly for hypothesis and notebooks, which would otherwise show every array."""
        printer.text(str(self))

    def __str__(self) -> str:
        lines = [repr(self)]
        for name, storage in self._storages.items():
            lines.append(f"  {name}: {storage}")
            values = self.arguments[name]
            if 0 < values.size <= _MAX_VALUES_SHOWN and not storage.alias:
                with np.errstate(all="ignore"):
                    lines.append("    " + np.array2string(values, precision=6, prefix="    "))
        return "\n".join(lines)
