"""A progress bar for a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

_SECONDS_BETWEEN_REDRAWS = 0.1
SECONDS_UNSHOWN = 2.0


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Show a bar, and yield a function that takes the count done and a few words on the state."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = title, BarColumn(), MofNCompleteColumn(), "{task.description}", TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = progress.add_task("", total=total)
    if not progress.console.is_jupyter:
        with progress:
            yield lambda done, state: progress.update(task, completed=done, description=state)
        return

    # Rich's own live display would need ipywidgets.
    output = import_module("IPython.display").display(progress, display_id=True)
    shown = 0.0

    def update(done: int, state: str) -> None:
        nonlocal shown
        progress.update(task, completed=done, description=state)
        if time.monotonic() - shown > _SECONDS_BETWEEN_REDRAWS:
            output.update(progress)
            shown = time.monotonic()

    try:
        yield update
    finally:
        output.update(progress)


def has_viewer() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


@contextmanager
def if_long(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each tile. A bar appears once the work has taken a while."""
    started = time.monotonic()
    done = 0
    update: Callable[[int, str], None] | None = None

    def advance() -> None:
        nonlocal done, update
        done += 1
        if update is None and time.monotonic() - started >= SECONDS_UNSHOWN and has_viewer():
            update = shown.enter_context(bar(title, total))
        if update:
            update(done, "tiles")

    with ExitStack() as shown:
        yield advance
