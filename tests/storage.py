"""Generated ways to store an operand, inside a parent array of sentinels."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import gpulinalg as gl

DTYPES = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")]
LETTERS = dict(zip("sdcz", DTYPES, strict=True))

dtypes = st.sampled_from(DTYPES)
lengths = st.one_of(st.integers(0, 4), st.integers(1, 9), st.sampled_from([17, 33, 64]))
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def scalars(is_complex):
    return st.sampled_from([1, 0, -1, 0.75, -2.5, *[1j, 0.5 - 2j] * is_complex])


def host(array):
    return array.get() if isinstance(array, gl.Array) else array


def random(rng, shape, dtype, integers=False):
    """Small integers make every product exact."""

    def draw():
        return rng.integers(-3, 4, shape) if integers else rng.standard_normal(shape)

    return np.asarray(draw() + 1j * draw() if np.dtype(dtype).kind == "c" else draw()).astype(dtype)


@dataclass(frozen=True)
class Storage:
    on_device: bool = True
    order: str = "C"
    steps: tuple = ()
    margins: tuple = ()
    transposed: bool = False
    conjugated: bool = False
    host_quirk: str = ""


@st.composite
def storages(draw, ndim, on_device=None):
    def per_axis(*choices):
        return tuple(draw(st.sampled_from(choices)) for _ in range(ndim))

    on_device = draw(st.booleans()) if on_device is None else on_device
    return Storage(
        on_device,
        order=draw(st.sampled_from("CF")),
        steps=per_axis(1, 1, 1, 1, 2, -1, -3),
        margins=per_axis(0, 0, 1, 3),
        transposed=ndim > 1 and draw(st.booleans()),
        conjugated=on_device and draw(st.booleans()),
        host_quirk="" if on_device else draw(st.sampled_from(["", "", "swapped", "misaligned"])),
    )


class Stored:
    """`view` holds `values`, laid out as `storage` says. All around it is NaN."""

    def __init__(self, values, storage):
        self._storage = storage
        shape = values.swapaxes(-1, -2).shape if storage.transposed else values.shape
        steps, margins = storage.steps or (1,) * len(shape), storage.margins or (0,) * len(shape)
        axes = list(zip(shape, steps, margins, strict=True))
        self._window = (*(slice(m, m + n * abs(step)) for n, step, m in axes), ...)
        self._steps = (*(slice(None, None, step) for step in steps), ...)
        parent = self._new_parent([n * abs(step) + 2 * m for n, step, m in axes], values.dtype)
        self._select(parent)[...] = values.conj() if storage.conjugated else values
        self._before = parent.copy()
        self._parent = gl.asarray(parent) if storage.on_device else parent
        view = self._select(self._parent)
        self.view = view.conj() if storage.conjugated else view

    def _new_parent(self, shape, dtype):
        quirk = self._storage.host_quirk
        dtype = dtype.newbyteorder() if quirk == "swapped" else dtype
        offset = int(quirk == "misaligned")
        room = np.empty(int(np.prod(shape)) * dtype.itemsize + offset, np.uint8)
        parent = np.ndarray(shape, dtype, room, offset, order=self._storage.order)
        parent[...] = np.nan if dtype.kind in "fc" else 99
        return parent

    def _select(self, parent):
        view = parent[self._window][self._steps]
        return view.mT if self._storage.transposed else view

    def assert_untouched(self):
        assert host(self._parent).tobytes() == self._before.tobytes()

    def assert_padding_untouched(self):
        after = host(self._parent).copy()
        self._select(after)[...] = self._select(self._before)
        assert after.tobytes() == self._before.tobytes()


class Interface:
    """A device array known only by its CUDA array interface, with any of its entries changed."""

    def __init__(self, array, offset=0, **changes):
        self.array = array
        self.__cuda_array_interface__ = {
            **array.__cuda_array_interface__,
            "data": (array.ptr + offset, False),
            **changes,
        }
