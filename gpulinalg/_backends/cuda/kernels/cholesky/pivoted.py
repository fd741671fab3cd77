"""The launcher for pivoted_panel.cu, whose flag holds a rank."""

from gpulinalg._backends.cuda.kernels.teams.launch import TeamKernels
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.descriptors import Batched, RankCheck
from gpulinalg._backends.seam.view import View


def _not_reported() -> int:
    raise AssertionError("This panel was not asked to report its rank.")


def launch_panel(
    teams: TeamKernels,
    queue: CudaQueue,
    call: Batched,
    operands: tuple[View | None, ...],
    reports: bool,
) -> RankCheck:
    if not reports:  # Clearing the flag would wait for the last kernel that had it.
        teams.launch(queue, call, operands)
        return _not_reported
    flag = teams.launch_with_flag(queue, call, operands)
    return lambda: flag.value() - 1
