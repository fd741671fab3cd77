"""The launcher for every kernel of teams."""

import struct
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import declared_parameters
from gpulinalg._backends.cuda.kernels.jit.flag import Flag, ThreadFlag
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import STACK, Packer
from gpulinalg._backends.cuda.kernels.teams import plan
from gpulinalg._backends.cuda.kernels.teams.needs import Hardware, kernel_for
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.workspaces import Scratch
from gpulinalg._backends.seam.descriptors import Batched, PivotCheck, Problem
from gpulinalg._backends.seam.view import View
from gpulinalg._base.tracing import starting

_NULL: tuple[int, ...] = (0, 0, 0, 0)  # the address and strides of an absent operand


class _Prepared(NamedTuple):
    kernel: Kernel
    file: str
    blocks: int
    scratch_bytes: int
    layout: struct.Struct
    fields: list[Any]  # Each address is followed by one run of constants.


@cache
def _packer_of(file: str, absent: tuple[str, ...]) -> tuple[Packer, list[str]]:
    """Return a kernel's packer, which takes only addresses at a launch, and its operands' names."""
    declaration = declared_parameters(file)
    operands = [x for x, kind in declaration.members.items() if kind is STACK and x not in absent]
    addresses = [f"{name}.data" for name in operands]
    return Packer(declaration, *addresses, "teams.flag", "teams.scratch"), operands


class TeamKernels:
    def __init__(self, loader: Loader, take_scratch: Callable[[CudaQueue, int], Scratch]) -> None:
        self._loader, self._take_scratch = loader, take_scratch
        self._thread = ThreadFlag(loader.context)
        shared_bytes = loader.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._hardware = Hardware(loader.multiprocessors, shared_bytes - plan.STATIC_SHARED_BYTES)
        self._prepared = lru_cache(maxsize=2048)(self._prepare)
        self.holds = lru_cache(maxsize=2048)(partial(plan.fits, hardware=self._hardware))

    def offers(self, problem: Problem) -> bool:
        # They need no tensor cores and compute in the matrix's own precision, so any GPU runs them.
        return self.holds(problem) and self._loader.is_usable(plan.program_for(problem))

    def _prepare(self, call: Batched) -> _Prepared:
        launch, teams, scalars, scratch_bytes = plan.plan_teams(call, self._hardware)
        kernel = self._loader.planned(launch).with_threads(launch.threads)
        absent = kernel_for(call.problem).absent
        packer, operands = _packer_of(launch.program.file, absent)
        strides = dict.fromkeys(absent, _NULL) | dict(zip(operands, call.strides, strict=True))
        runs = packer.constants(**strides, teams=teams, **scalars)
        fields = [field for run in runs for field in (0, run)]
        file = launch.program.file
        return _Prepared(kernel, file, launch.blocks, scratch_bytes, packer.layout, fields)

    def launch(
        self, queue: CudaQueue, call: Batched, operands: tuple[View | None, ...], flag: int = 0
    ) -> None:
        kernel, file, blocks, scratch_bytes, layout, fields = self._prepared(call)
        scratch = self._take_scratch(queue, scratch_bytes) if scratch_bytes else None
        addresses = [view.ptr if view else 0 for view in operands]
        fields = fields.copy()
        fields[::2] = *addresses, flag, scratch.workspace if scratch else 0
        starting(file)
        kernel.launch(queue, blocks, pack(layout, *fields))

    def launcher(self, call: Batched) -> Callable[[CudaQueue, tuple[int, ...]], None]:
        """Return `launch` for addresses, in less host time. The call needs no flag or scratch."""
        kernel, _, blocks, scratch_bytes, layout, constants = self._prepared(call)
        assert not scratch_bytes
        launch_blocks = kernel.launcher(blocks, early=False)

        def launch(queue: CudaQueue, addresses: tuple[int, ...]) -> None:
            fields = constants.copy()
            fields[:-4:2] = addresses
            launch_blocks(queue, pack(layout, *fields))

        return launch

    def launch_checked(
        self, queue: CudaQueue, call: Batched, operands: tuple[View | None, ...]
    ) -> PivotCheck:
        return self.launch_with_flag(queue, call, operands).is_set

    def launch_with_flag(
        self, queue: CudaQueue, call: Batched, operands: tuple[View | None, ...]
    ) -> Flag:
        flag = self._thread.flag
        flag.clear()
        self.launch(queue, call, operands, flag.address)
        flag.mark_last(queue)
        return flag
