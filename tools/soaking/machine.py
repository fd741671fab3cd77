"""The state machine. Its rules update a NumPy model at once, and leave the real work to a crew.

The arrays hold small integers, so that the model is exact.
"""

import operator
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from random import Random
from typing import Any, ClassVar

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import gpulinalg as gl
from soaking.crew import Crew, History
from soaking.jobs import JOBS, require_equal

_SIDES = (1, 2, 3, 8, 17, 33, 70, 200)
_MAX_ARRAYS, _SHARED_STREAMS = 16, 3
_IN_A_ROW = 6  # Arrays are cheap to write, and dear to make, drop and check.
_LARGEST = 2**20  # Sums of this size are exact in single precision.
_METHODS = ("auto", "vendor")
_VIEWS: list[Callable[[Any], Any]] = [
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x[:, ::2],
    lambda x: x[len(x) // 3 :],
    lambda x: x[:, : (x.shape[1] + 1) // 2],
]
_SCOPES: list[Callable[[], Any]] = [
    *[nullcontext] * 40,
    *[lambda: gl.stream(gl.Stream()), gl.profile, lambda: gl.device(gl.current_device())] * 3,
    gl.debug,
]
_dice = st.randoms(use_true_random=True)


class Entry:
    """An array and its model. A task fills `array` in, later."""

    def __init__(self, stored: np.ndarray, history: History | None = None, conj: bool = False):
        self.stored, self.conj, self.history = stored, conj, history or History()
        self.shape = stored.shape
        self.array: Any = None

    def values(self, rows: int | None = None, columns: int | None = None) -> np.ndarray:
        part = self.stored[:rows, :columns]
        return part.conj() if self.conj and part.dtype.kind == "c" else part.copy()

    def set_corner(self, values: np.ndarray) -> None:
        self.stored[: len(values), : values.shape[1]] = values.conj() if self.conj else values


class Soak(RuleBasedStateMachine):
    done: ClassVar[Counter[str]] = Counter()  # tasks, by kind

    def __init__(self) -> None:
        super().__init__()
        self.crew, self.entries = Crew(), list[Entry]()
        self.streams = [gl.Stream() for _ in range(_SHARED_STREAMS)]
        side = 32 if gl.current_device() == "cpu" else 2048
        self.ballast = gl.ones((side, side))
        self.checked_last: list[Entry] = []

    def _give(
        self, kind: str, dice: Random, work: Callable[[], object], *read: Entry, to: Any = None
    ) -> None:
        """Hand a task to any thread, in any scope. The task writes `to` an entry."""
        scope = dice.choice(_SCOPES)

        def scoped() -> None:
            with scope():
                work()

        written = [to.history] if to else []
        self.crew.give(dice.choice(self.crew.workers), scoped, written, [x.history for x in read])
        self.done[kind] += 1

    def _add(
        self, kind: str, dice: Random, entry: Entry, make: Callable[[], Any], *read: Entry
    ) -> None:
        self._give(kind, dice, lambda: setattr(entry, "array", make()), *read, to=entry)
        self.entries.append(entry)
        if len(self.entries) > _MAX_ARRAYS:
            self._drop(dice)

    def _random(self, dice: Random, shape: tuple[int, ...]) -> np.ndarray:
        real, imaginary = np.random.default_rng(dice.getrandbits(32)).integers(-2, 3, (2, *shape))
        values = real + 1j * imaginary if self.dtype.kind == "c" else real
        return values.astype(self.dtype, dice.choice(("C", "F")))

    def _refill(self, dice: Random, target: Entry) -> None:
        target.set_corner(values := self._random(dice, target.shape))
        self._give("upload", dice, lambda: target.array.__setitem__(..., values), to=target)

    def _small(self, dice: Random, most: float) -> Entry:
        """Choose an entry, which is refilled if its values have grown too large."""
        entry = dice.choice(self.entries)
        if abs(entry.stored).max() > most:
            self._refill(dice, entry)
        return entry

    def _check(self, dice: Random, entry: Entry) -> None:
        expected = entry.values()
        self._give("check", dice, lambda: require_equal(entry.array.get(), expected), entry)

    def _drop(self, dice: Random) -> None:
        """Work on the array may still be queued. A copy is checked, long afterwards."""
        entry = self.entries.pop(dice.randrange(len(self.entries)))
        copy = Entry(entry.values())
        self._give("copy", dice, lambda: setattr(copy, "array", entry.array.copy()), entry, to=copy)
        self._give("drop", dice, lambda: setattr(entry, "array", None), to=entry)
        self.checked_last.append(copy)

    def _upload(self, dice: Random) -> None:
        values = self._random(dice, (dice.choice(_SIDES), dice.choice(_SIDES)))
        self._add("upload", dice, Entry(values.copy()), partial(gl.asarray, values))

    @initialize(dice=_dice)
    def start(self, dice: Random) -> None:
        self.dtype = np.dtype(dice.choice(("float32", "float64", "complex64", "complex128")))
        for _ in range(4):
            self._upload(dice)

    @rule(dice=_dice)
    def allocate(self, dice: Random) -> None:
        if dice.random() < 0.5:
            self._upload(dice)
            return
        shape, value = (dice.choice(_SIDES), dice.choice(_SIDES)), dice.randrange(3)
        make = partial(gl.full, shape, value, self.dtype, order=dice.choice("CF"))
        self._add("fill", dice, Entry(np.full(shape, value, self.dtype)), make)

    @rule(dice=_dice)
    def drop(self, dice: Random) -> None:
        if len(self.entries) > 3:
            self._drop(dice)

    @rule(dice=_dice, conjugate=st.booleans())
    def view(self, dice: Random, conjugate: bool) -> None:
        source, take = dice.choice(self.entries), dice.choice(_VIEWS)
        entry = Entry(take(source.stored), source.history, source.conj != conjugate)
        make = lambda: take(source.array.conj() if conjugate else source.array)  # noqa: E731
        self._add("view", dice, entry, make)

    @rule(dice=_dice, operate=st.sampled_from([operator.setitem, operator.iadd, operator.isub]))
    def update(self, dice: Random, operate: Callable[..., Any]) -> None:
        for _ in range(_IN_A_ROW):
            self._update(dice, operate)

    def _update(self, dice: Random, operate: Callable[..., Any]) -> None:
        source, target = self._small(dice, _LARGEST), self._small(dice, _LARGEST)
        m, n = map(min, source.shape, target.shape)
        key = [...] * (operate is operator.setitem)
        operate(values := target.values(m, n), *key, source.values(m, n))
        target.set_corner(values)
        work = lambda: operate(target.array[:m, :n], *key, source.array[:m, :n])  # noqa: E731
        self._give("arithmetic", dice, work, source, to=target)

    @rule(dice=_dice)
    def choose_columns(self, dice: Random) -> None:
        source = dice.choice(self.entries)
        columns = dice.choices(range(source.shape[1]), k=dice.choice(_SIDES))
        entry = Entry(source.values()[:, columns])
        self._add("gather", dice, entry, lambda: source.array[:, columns], source)

    @rule(dice=_dice, method=st.sampled_from(_METHODS))
    def multiply(self, dice: Random, method: str) -> None:
        a, b = self._small(dice, 50), self._small(dice, 50)
        k = min(a.shape[1], b.shape[0])
        entry = Entry(a.values(None, k) @ b.values(k))
        make = lambda: gl.gemm(a.array[:, :k], b.array[:k], method=method)  # noqa: E731
        self._add("gemm", dice, entry, make, a, b)

    @rule(dice=_dice, method=st.sampled_from(_METHODS), captured=st.booleans())
    def accumulate(self, dice: Random, method: str, captured: bool) -> None:
        for _ in range(_IN_A_ROW):
            self._accumulate(dice, method, captured and dice.random() < 0.5)

    def _accumulate(self, dice: Random, method: str, captured: bool) -> None:
        """Add a product to an array. The three arrays may overlap."""
        a, b, c = self._small(dice, 50), self._small(dice, 50), self._small(dice, _LARGEST)
        m, k = min(a.shape[0], c.shape[0]), min(a.shape[1], b.shape[0])
        n = min(b.shape[1], c.shape[1])
        c.set_corner(a.values(m, k) @ b.values(k, n) - c.values(m, n))

        def work() -> None:
            gl.gemm(a.array[:m, :k], b.array[:k, :n], beta=-1, out=c.array[:m, :n], method=method)

        kind, task = ("capture", lambda: gl.capture(work)()) if captured else ("gemm", work)
        self._give(kind, dice, task, a, b, to=c)

    @rule(dice=_dice)
    def run_job(self, dice: Random) -> None:
        entry, method = dice.choice(self.entries), dice.choice(_METHODS)
        values = entry.values()
        for job in dice.sample(JOBS, 2):
            work = lambda job=job: job(entry.array, values, method)  # noqa: E731
            self._give(job.__name__[1:], dice, work, entry)

    @rule(dice=_dice)
    def check(self, dice: Random) -> None:
        self._check(dice, dice.choice(self.entries))

    @rule(dice=_dice)
    def stall(self, dice: Random) -> None:
        """Slow work, behind which later tasks of that stream queue up."""
        self._give("stall", dice, partial(gl.gemm, self.ballast, self.ballast))

    @rule(dice=_dice)
    def change_stream(self, dice: Random) -> None:
        worker, shared = dice.choice(self.crew.workers), dice.choice([None, *self.streams])
        depth = dice.randrange(3)

        def work() -> None:
            worker.leave_scopes(keep=depth)
            worker.scopes.append(ExitStack())
            worker.scopes[-1].enter_context(gl.stream(shared or gl.Stream()))

        self.crew.give(worker, work)
        self.done["stream"] += 1

    @rule(dice=_dice)
    def disturb(self, dice: Random) -> None:
        chance = dice.random()
        if chance < 0.1:
            self.crew.replace(dice.choice(self.crew.workers))
            self.done["thread ends"] += 1
        elif chance < 0.2:
            self._give("free the cache", dice, gl.free_unused_memory)
        else:
            self._refill(dice, dice.choice(self.entries))

    def teardown(self) -> None:
        try:
            dice = Random(0)
            for entry in (*self.entries, *self.checked_last):
                self._check(dice, entry)
            self.crew.finish()
        finally:
            self.crew.dismiss()
