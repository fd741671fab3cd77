"""Giving tasks to the workers that hold their blocks, and fetching small results."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg.errors import DeviceError

_PREFIX = "gpulinalg"


def new_key() -> str:
    return f"{_PREFIX}-{uuid.uuid4().hex}"


def _forbid_stealing() -> None:
    """On the scheduler. An idle worker would take a waiting task, and its block with it.

    A strict restriction would stop that too, but would wait for ever for a worker that has died.
    """
    from distributed import stealing

    if hasattr(stealing, "fast_tasks"):  # Dask does not promise this name.
        stealing.fast_tasks.add(_PREFIX)


class Placement(NamedTuple):
    """Each block's rows, and the worker that is its home for as long as that lives."""

    client: Any
    rows: tuple[int, ...]
    homes: tuple[str, ...]

    @classmethod
    def dealt(cls, client: Any, rows: tuple[int, ...], workers: Sequence[str]) -> "Placement":
        client.run_on_scheduler(_forbid_stealing)
        return cls(client, rows, tuple(workers[at % len(workers)] for at in range(len(rows))))

    def in_turn(
        self, task: Callable[..., Any], *columns: Iterable[Any], priority: int = 0
    ) -> Iterator[Any]:
        """A future for each block, started when it is asked for. A column has an argument each."""
        for home, *arguments in zip(self.homes, *columns, strict=True):
            place = {"workers": [home], "allow_other_workers": True}
            with _losses_explained(self.client):
                future = self.client.submit(
                    task, *arguments, key=new_key(), priority=priority, **place
                )
            yield future

    def each(self, task: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        return list(self.in_turn(task, *columns))

    def shared(self, small: HostArray) -> Any:
        """As a task's result, it crosses the network once for each worker, and can be had again."""
        with _losses_explained(self.client):
            return self.client.submit(np.asarray, small, key=new_key())

    def where_now(self, futures: list[Any], workers: Sequence[str]) -> "Placement":
        """After a worker was lost, its blocks may lie elsewhere, or nowhere."""
        holders = self.client.who_has([future for future in futures if not future.cancelled()])
        homes = []
        for at, (future, home) in enumerate(zip(futures, self.homes, strict=True)):
            found = holders.get(future.key) or [home] * (home in workers)
            homes.append(home if home in found else next(iter(found), workers[at % len(workers)]))
        return self._replace(homes=tuple(homes))

    def to_all(self, value: Any) -> list[Any]:
        """A column of one value."""
        return [value] * len(self.rows)

    def fetch(self, futures: list[Any]) -> list[Any]:
        with _losses_explained(self.client):
            return list(self.client.gather(futures))


@contextmanager
def _losses_explained(client: Any) -> Iterator[None]:
    if client.status == "closed":
        raise DeviceError("The blocks' Dask client has been closed.", "Scatter them again.")
    try:
        yield
    except CancelledError as error:
        raise DeviceError(
            "A block was lost with its worker, and Dask cannot compute it again.",
            "Scatter it again. Blocks that come from a dask.array survive the loss of a worker.",
        ) from error
