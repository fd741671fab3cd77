"""Loading compiled kernels into a context, and launching them."""

import copy
import ctypes
import struct
import threading
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gpulinalg._backends.cuda.driver import Context, check, cu, failure
from gpulinalg._backends.cuda.kernels.compiler import Program, cubin
from gpulinalg._backends.cuda.streams import CudaQueue
from gpulinalg._tracing import users_line
from gpulinalg.errors import DeviceError


class _Parameters(threading.local):
    """Every kernel takes one struct, which the driver copies from here at launch."""

    def __init__(self) -> None:
        buffer = ctypes.create_string_buffer(512)
        self._table = ctypes.c_void_p(ctypes.addressof(buffer))
        # Where to pack the struct, and what a launch then takes.
        self.place = memoryview(buffer), ctypes.addressof(self._table)


parameters = _Parameters()


def pack(layout: struct.Struct, *fields: Any) -> int:
    """Kernel parameters for `Kernel.launch`, good until this thread packs again."""
    buffer, job = parameters.place
    layout.pack_into(buffer, 0, *fields)
    return job


class Kernel:
    def __init__(self, function: Any, threads: int, shared_bytes: int) -> None:
        self._function = function
        self._threads = threads
        self._shared_bytes = shared_bytes
        if shared_bytes:
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute, function, limit, shared_bytes)

    def with_shared(self, shared_bytes: int) -> "Kernel":
        """The same kernel, launched with less shared memory."""
        other = copy.copy(self)
        other._shared_bytes = shared_bytes
        return other

    def limit_shared_memory(self, percent: int) -> None:
        """What shared memory does not take of a multiprocessor's storage is its L1 cache."""
        carveout = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
        check(cu.cuFuncSetAttribute, self._function, carveout, percent)

    def blocks_per_multiprocessor(self) -> int:
        query = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return int(check(query, self._function, self._threads, self._shared_bytes))

    def launch(self, queue: CudaQueue, blocks: int, job: int) -> None:
        check(
            cu.cuLaunchKernel, self._function, blocks, 1, 1, self._threads, 1, 1,
            self._shared_bytes, queue.stream, job, 0,
        )  # fmt: skip

    def launcher(self, blocks: int, early: bool) -> Callable[[CudaQueue, int], None]:
        """Takes the queue and the parameters.

        An `early` launch hides behind the previous kernel. See hardware.cuh.
        """

        @lru_cache(maxsize=16)
        def configuration(stream: int) -> Any:
            attribute, kinds = cu.CUlaunchAttribute(), cu.CUlaunchAttributeID
            attribute.id = kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            attribute.value.programmaticStreamSerializationAllowed = 1
            config = cu.CUlaunchConfig()
            config.gridDimX, config.blockDimX = blocks, self._threads
            config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
            config.sharedMemBytes, config.hStream = self._shared_bytes, cu.CUstream(stream)
            config.attrs, config.numAttrs = [attribute], int(early)
            return config

        function, launch_kernel = self._function, cu.cuLaunchKernelEx

        def launch(queue: CudaQueue, job: int) -> None:
            if status := launch_kernel(configuration(queue.handle), function, job, 0)[0]:
                raise failure(launch_kernel, status)

        return launch


class Loader:
    """The kernels of one context. They stay loaded for the life of the process."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.offers_matrix_kernels = context.has_fast_tensor_doubles()
        # Older drivers have early launches too, but cannot put them in a graph.
        self.launches_early = context.architecture >= 90 and context.driver_version >= 12030
        self._code: dict[Program, bytes] = {}
        self._modules: dict[Program, Any] = {}
        self._kernels: dict[tuple[Program, str], Kernel] = {}

    def compile(self, program: Program) -> bytes:
        if program not in self._code:
            self._code[program] = cubin(program, self.context.architecture)
        return self._code[program]

    def can_offer(self, program: Program) -> bool:
        """Whether a kernel that has the vendor's routine as its fallback can run."""
        if self.offers_matrix_kernels:
            try:
                self.compile(program)
            except DeviceError as error:
                self.offers_matrix_kernels = False
                message = f"gpulinalg will take the vendor's slower paths. {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=users_line()[0])
        return self.offers_matrix_kernels

    def kernel(self, program: Program, name: str, threads: int, shared_bytes: int = 0) -> Kernel:
        kernel = self._kernels.get((program, name))
        if kernel is None:
            if program not in self._modules:
                self._modules[program] = check(cu.cuModuleLoadData, self.compile(program))
            function = check(cu.cuModuleGetFunction, self._modules[program], name.encode())
            kernel = self._kernels[program, name] = Kernel(function, threads, shared_bytes)
        return kernel
