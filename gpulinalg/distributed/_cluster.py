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
    """Keep idle workers from stealing our tasks, and their blocks. This runs on the scheduler.

    A strict restriction would stop that too, but would wait for ever for a worker that has died.
    """
    from distributed import stealing

    if hasattr(stealing, "fast_tasks"):  # Dask does not promise this name.
        stealing.fast_tasks.add(_PREFIX)


class Placement(NamedTuple):
    """Each block's number of rows, and its home: the worker that holds it while it lives."""

    client: Any
    rows: tuple[int, ...]
    homes: tuple[str, ...]

    @classmethod
    def dealt(cls, client: Any, rows: tuple[int, ...], workers: Sequence[str]) -> "Placement":
        """Deal the blocks to the workers, round robin."""
        client.run_on_scheduler(_forbid_stealing)
        return cls(client, rows, tuple(workers[at % len(workers)] for at in range(len(rows))))

    def in_turn(
        self, task: Callable[..., Any], *columns: Iterable[Any], priority: int = 0
    ) -> Iterator[Any]:
        """Yield a future for each block, and submit its task only when it is asked for.

        Each of `columns` supplies one argument of the task, with a value for each block.
        """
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
        """Return a future of a small array that every block's task needs.

        As a task's result, it crosses the network once for each worker, and can be computed again.
        """
        with _losses_explained(self.client):
            return self.client.submit(np.asarray, small, key=new_key())

    def where_now(self, futures: list[Any], workers: Sequence[str]) -> "Placement":
        """Find the blocks' present homes. After a worker is lost, they may be elsewhere or gone."""
        holders = self.client.who_has([future for future in futures if not future.cancelled()])
        homes = []
        for at, (future, home) in enumerate(zip(futures, self.homes, strict=True)):
            found = holders.get(future.key)
            if found:
                homes.append(home if home in found else next(iter(found)))
            else:
                homes.append(home if home in workers else workers[at % len(workers)])
        return self._replace(homes=tuple(homes))

    def to_all(self, value: Any) -> list[Any]:
        """Repeat one value for each block."""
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
