"""Tracebacks that end at the user's line.

`traced` does this for the functions that it marks. Any other way into the package does it by hand,
which costs a call that succeeds nothing:

    try:
        ...
    except tracebacks.CAUGHT as error:
        tracebacks.shorten("x[key]", error)
        raise

A bare `raise` does not add its own frame again, so none of ours is left.
"""

import sys
from traceback import walk_tb
from types import FrameType, TracebackType

from gpulinalg._base.out_of_memory import MIDWAY_ERRORS, clean_up_after
from gpulinalg.errors import Error

# Any other exception is the user's own or a bug of ours, and keeps its whole traceback.
CAUGHT = (Error, *MIDWAY_ERRORS)


def shorten(routine: str, error: BaseException) -> None:
    """Free what a failed public call held, and take our frames out of its error's traceback.

    The frames of a user's function that we called are kept. Under `python -X dev`, so are ours.
    """
    if isinstance(error, MIDWAY_ERRORS):
        clean_up_after(routine, error)
    if not isinstance(error, Error) or sys.flags.dev_mode:
        return
    # The errors that the call was handling are shown too. The caller's own are left alone.
    within: set[FrameType] = set()
    link: BaseException | None = error
    while link and link.__traceback__ and (link is error or link.__traceback__.tb_frame in within):
        within.update(frame for frame, _ in walk_tb(link.__traceback__))
        link.__traceback__ = _without_our_frames(link.__traceback__)
        link = link.__context__


def _without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry:
        package = entry.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("gpulinalg", "contextlib"):
            entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    return entry
