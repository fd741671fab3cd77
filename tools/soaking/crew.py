"""Eight threads that do the machine's tasks, side by side wherever their arrays allow it."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field

THREADS = 8
_HELD_BACK = 48  # Tasks start in bursts, or each would be over before the next was drawn.


@dataclass
class History:
    """The latest tasks on one allocation.

    A task waits until the calls of those before it have returned, as a user's thread would. It
    never waits for the device: that ordering is what is being tested.
    """

    writer: list[Future[None]] = field(default_factory=list)
    readers: list[Future[None]] = field(default_factory=list)


class Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.scopes: list[ExitStack] = []  # that stay open from task to task

    def leave_scopes(self, keep: int = 0) -> None:
        while len(self.scopes) > keep:
            self.scopes.pop().close()


class Crew:
    def __init__(self) -> None:
        self.workers = [Worker() for _ in range(THREADS)]
        self._held: list[tuple[Worker, Callable[[], None]]] = []
        self._tasks: list[Future[None]] = []
        self._retired: list[Worker] = []

    def give(
        self,
        worker: Worker,
        work: Callable[[], object],
        written: Iterable[History] = (),
        read: Iterable[History] = (),
    ) -> None:
        written, read = list(written), list(read)
        earlier = [task for x in (*written, *read) for task in x.writer]
        earlier += [task for x in written for task in x.readers]
        done: Future[None] = Future()
        for history in read:
            history.readers.append(done)
        for history in written:
            history.writer, history.readers = [done], []

        def run() -> None:
            try:
                wait(earlier)
                work()
            except BaseException as error:
                done.set_exception(error)
            else:
                done.set_result(None)

        self._tasks.append(done)
        self._held.append((worker, run))
        if len(self._held) >= _HELD_BACK:
            self._start()

    def _start(self) -> None:
        for worker, run in self._held:
            worker.thread.submit(run)
        self._held.clear()
        for worker in self._retired:
            worker.thread.shutdown(wait=False)

    def replace(self, worker: Worker) -> None:
        """Replace a worker. The old one's thread ends once its tasks are done."""
        self.give(worker, worker.leave_scopes)
        self._retired.append(worker)
        self.workers[self.workers.index(worker)] = Worker()

    def finish(self) -> None:
        """Wait for every task, and raise the error of the first that failed."""
        self._start()
        tasks, self._tasks = self._tasks, []
        wait(tasks)
        for task in tasks:
            task.result()

    def dismiss(self) -> None:
        for worker in self.workers:
            worker.thread.submit(worker.leave_scopes)
        for worker in (*self.workers, *self._retired):
            worker.thread.shutdown()
