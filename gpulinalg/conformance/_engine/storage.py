"""Lays out an operand in any of its possible storages, inside a parent array of sentinels."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

import gpulinalg as gl
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Order, Shape
from gpulinalg.conformance._engine.values import differs, sentinels

# The sentinels before and after a parent array, so that an overrun meets them and not the heap.
_GUARD_ELEMENTS = 1024


def host(array: Any) -> HostArray:
    return array.get() if isinstance(array, gl.Array) else np.asarray(array)


@dataclass(frozen=True)
class Storage:
    on_device: bool = True
    order: Order = "C"
    steps: tuple[int, ...] = ()
    margins: tuple[int, ...] = ()  # of sentinels, on both sides of each axis
    transposed: bool = False
    conjugated: bool = False  # a device view only
    host_quirk: str = ""  # "swapped" bytes, or "misaligned"
    broadcast: tuple[int, ...] = ()  # axes of stride 0, for a host input
    alias: str = ""  # the argument that this one is, or is the transpose of

    def __str__(self) -> str:
        if self.alias:
            return f"{self.alias} itself" + (", transposed" if self.transposed else "")
        facts = {
            "on the device" if self.on_device else "on the host": True,
            f"{self.order} order": len(self.margins) != 1,
            f"steps {self.steps}": set(self.steps) - {1},
            f"padded by {self.margins}": any(self.margins),
            "a transposed view": self.transposed,
            "a conjugated view": self.conjugated,
            "byte-swapped" if self.host_quirk == "swapped" else self.host_quirk: self.host_quirk,
            f"broadcast along axes {self.broadcast}": self.broadcast,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds)


class GuardedArray:
    """An operand among sentinels. `view` holds `values`, laid out as `storage` says."""

    def __init__(self, values: HostArray, storage: Storage) -> None:
        self._storage = storage
        kept = (slice(1 if axis in storage.broadcast else None) for axis in range(values.ndim))
        distinct = values[(*kept, ...)]
        shape = distinct.mT.shape if storage.transposed else distinct.shape
        steps = storage.steps or (1,) * len(shape)
        margins = storage.margins or (0,) * len(shape)
        axes = list(zip(shape, steps, margins, strict=True))
        self._window = (*(slice(m, m + n * abs(step)) for n, step, m in axes), ...)
        self._steps = (*(slice(None, None, step) for step in steps), ...)
        self._parent_shape: Shape = tuple(n * abs(step) + 2 * m for n, step, m in axes)

        flat = self._new_flat(values.dtype)
        self._select(flat)[...] = distinct.conj() if storage.conjugated else distinct
        self._before = flat.copy()
        self._flat = gl.asarray(flat) if storage.on_device else flat
        view = self._select(self._flat)
        view = view.conj() if storage.conjugated else view
        self.view: Any = np.broadcast_to(view, values.shape) if storage.broadcast else view

    def _new_flat(self, dtype: DType) -> HostArray:
        quirk = self._storage.host_quirk
        size = prod(self._parent_shape) + 2 * _GUARD_ELEMENTS
        dtype = dtype.newbyteorder() if quirk == "swapped" else dtype
        offset = int(quirk == "misaligned")
        room = np.empty(size * dtype.itemsize + offset, np.uint8)
        flat: HostArray = np.ndarray(size, dtype, room, offset)
        flat[...] = sentinels((), dtype)
        return flat

    def _select(self, flat: Any) -> Any:
        inner, shape = flat[_GUARD_ELEMENTS:-_GUARD_ELEMENTS], self._parent_shape
        parent = (
            inner.reshape(shape[::-1]).T if self._storage.order == "F" else inner.reshape(shape)
        )
        view = parent[self._window][self._steps]
        return view.mT if self._storage.transposed else view

    def changes(self) -> tuple[HostArray, int]:
        """Return a mask of the view's changed elements, and the count of changed sentinels."""
        changed = differs(host(self._flat), self._before)
        inside = self._select(changed)
        return inside, int(np.count_nonzero(changed) - np.count_nonzero(inside))

    def is_untouched(self) -> bool:
        return host(self._flat).tobytes() == self._before.tobytes()

    def padding_is_untouched(self) -> bool:
        return not self.changes()[1]
