"""Launchers for the triangular kernels."""

from functools import lru_cache

from gpulinalg._backends.cuda.kernels.jit.compiler import MAX_BLOCKS, Launch
from gpulinalg._backends.cuda.kernels.jit.flag import ThreadFlag
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.triangular.parameters import SOLVE
from gpulinalg._backends.cuda.kernels.triangular.plan import (
    gives_verdict,
    message_bytes,
    plan_solve,
    plan_zero_search,
)
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import ElementStrides, PivotCheck, Solve
from gpulinalg._base.tracing import starting

_PACKER = Packer(SOLVE, "a.data", "b.data", "x.data", "alpha", "messages", "verdict")
_ZERO = 2  # as a verdict of corner.cuh


def _as_lower(
    strides: ElementStrides, reversed_rows: int, call: Solve, first: int
) -> tuple[int, ElementStrides]:
    """Return the offset in bytes, and the strides, under which the kernels see a lower triangle.

    For an upper triangle, the columns are reversed, and so are `reversed_rows` rows. That is 0 if
    the order of the rows does not matter. The stack starts at matrix `first`.
    """
    next_matrix, down, across = strides
    start = first * next_matrix
    if not call.lower:
        start += (call.n - 1) * across
        across = -across
        if reversed_rows:
            start += (reversed_rows - 1) * down
            down = -down
    return start * call.dtype.itemsize, (next_matrix, down, across)


class _Prepared:
    """A launch of a kernel that takes the Parameters of triangular.cuh."""

    def __init__(self, kernel: Kernel, launch: Launch, call: Solve, first: int = 0) -> None:
        """Pack what no launch changes. `first` matrices of the batch come before the call's."""
        self._kernel, self._blocks, self._file = kernel, launch.blocks, launch.program.file
        self.gives_verdict = gives_verdict(call, launch)
        self.message_bytes = message_bytes(call)
        reversed_rows = call.rows if call.identity else 0
        a_offset, a_strides = _as_lower(call.a_strides, call.n, call, first)
        b_offset, b_strides = _as_lower(call.b_strides, reversed_rows, call, first)
        x_offset, x_strides = _as_lower(call.x_strides, reversed_rows, call, first)
        self._offsets = a_offset, b_offset, x_offset
        self._constants = _PACKER.constants(
            a=a_strides,
            b=b_strides,
            x=x_strides,
            count=call.batch,
            rows=call.rows,
            n=call.n,
            identity_rows=call.n if call.identity else 0,
            unit=call.unit,
            conjugate_a=call.conjugate_a,
        )

    def launch(
        self, queue: CudaQueue, alpha: complex, addresses: tuple[int, ...], messages: int, flag: int
    ) -> None:
        (a, b, x), (a_offset, b_offset, x_offset) = addresses, self._offsets
        after_a, after_b, after_x, after_verdict = self._constants
        params = pack(
            _PACKER.layout, a + a_offset, after_a, b + b_offset, after_b, x + x_offset, after_x,
            alpha.real, alpha.imag, messages, flag, after_verdict,
        )  # fmt: skip
        starting(self._file)
        self._kernel.launch(queue, self._blocks + (self.gives_verdict and flag != 0), params)


class TriangularKernels:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._thread = ThreadFlag(loader.context)
        self._solver = lru_cache(maxsize=1024)(self._load_solver)
        self._searcher = lru_cache(maxsize=1024)(self._load_searcher)
        self.can_solve = lru_cache(maxsize=1024)(self._can_solve)
        self.can_search = lru_cache(maxsize=1024)(self._can_search)

    def _can_solve(self, call: Solve) -> bool:
        return self._loader.can_offer(plan_solve(call).program)

    def _can_search(self, call: Solve) -> bool:
        return self._loader.can_offer(plan_zero_search(call.dtype, call.batch, call.n).program)

    def _load_solver(self, call: Solve, first: int = 0) -> list[_Prepared]:
        """Prepare the launches of a solve. A batch with too many blocks for one is halved."""
        launch = plan_solve(call)
        if launch.blocks <= MAX_BLOCKS or call.batch == 1:
            return [_Prepared(self._loader.planned(launch), launch, call, first)]
        half = call.batch // 2
        front = self._load_solver(call._replace(batch=half), first)
        return front + self._load_solver(call._replace(batch=call.batch - half), first + half)

    def _load_searcher(self, call: Solve) -> _Prepared:
        launch = plan_zero_search(call.dtype, call.batch, call.n)
        return _Prepared(self._loader.planned(launch), launch, call._replace(lower=True))

    def solve(
        self, queue: CudaQueue, call: Solve, alpha: complex, *addresses: int, flag: int = 0
    ) -> None:
        """The addresses are those of A, B and X."""
        for prepared in self._solver(call):
            messages = 0
            if prepared.message_bytes:
                messages = self._resources.workspace(queue).ptr
                check(cu.cuMemsetD8Async, messages, 0xFF, prepared.message_bytes, queue.stream)
            prepared.launch(queue, alpha, addresses, messages, flag)

    def checked_solve(self, queue: CudaQueue, call: Solve, *addresses: int) -> PivotCheck:
        first, *others = self._solver(call)
        if others or not first.gives_verdict:
            has_zero = self.find_zero(queue, call, addresses[0])
            self.solve(queue, call, 1.0, *addresses)
            return has_zero
        flag = self._thread.flag
        flag.clear()
        flag.mark_last(queue)
        self.solve(queue, call, 1.0, *addresses, flag=flag.address)
        return lambda: flag.first_value() == _ZERO

    def find_zero(self, queue: CudaQueue, call: Solve, a: int) -> PivotCheck:
        searcher, flag = self._searcher(call), self._thread.flag
        flag.clear()
        searcher.launch(queue, 0, (a, 0, 0), 0, flag.address)
        flag.mark(queue)
        return flag.is_set
