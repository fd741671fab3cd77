"""Loading compiled kernels into a context once they have proved themselves, and launching them."""

import copy
import ctypes
import struct
import threading
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program, cubin, nvrtc_version
from gpulinalg._backends.cuda.runtime.driver import Context, after_failure, check, cu, failure
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._base.tracing import users_line
from gpulinalg.errors import DeviceError, LibraryError


class _ParameterBuffer(threading.local):
    """Every kernel takes one struct, which the driver copies from here at launch."""

    def __init__(self) -> None:
        buffer = ctypes.create_string_buffer(512)
        self._table = ctypes.c_void_p(ctypes.addressof(buffer))
        # The buffer to pack the struct into, and the `kernelParams` that points the driver to it.
        self.place = memoryview(buffer), ctypes.addressof(self._table)


parameter_buffer = _ParameterBuffer()


def pack(layout: struct.Struct, *fields: Any) -> int:
    """Pack a kernel's struct with a `Packer`'s layout, and return the `params` of a launch.

    They are valid until this thread packs again.
    """
    buffer, params = parameter_buffer.place
    layout.pack_into(buffer, 0, *fields)
    return params


class Kernel:
    def __init__(self, function: Any, threads: int, shared_bytes: int) -> None:
        self._function = function
        self._threads = threads
        self._shared_bytes = shared_bytes
        if shared_bytes:
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute, function, limit, shared_bytes)

    def with_shared(self, shared_bytes: int) -> "Kernel":
        """Return the same kernel, to be launched with less dynamic shared memory."""
        other = copy.copy(self)
        other._shared_bytes = shared_bytes
        return other

    def with_threads(self, threads: int) -> "Kernel":
        """Return the same kernel, to be launched with fewer threads in a block."""
        other = copy.copy(self)
        other._threads = threads
        return other

    def limit_shared_memory(self, percent: int) -> None:
        """Set the shared memory carveout. The rest of a multiprocessor's storage is L1 cache."""
        carveout = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
        check(cu.cuFuncSetAttribute, self._function, carveout, percent)

    def blocks_per_multiprocessor(self) -> int:
        query = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return int(check(query, self._function, self._threads, self._shared_bytes))

    def launch(self, queue: CudaQueue, blocks: int, params: int) -> None:
        check(
            cu.cuLaunchKernel, self._function, blocks, 1, 1, self._threads, 1, 1,
            self._shared_bytes, queue.stream, params, 0,
        )  # fmt: skip

    def launch_together(self, queue: CudaQueue, blocks: int, params: int) -> bool:
        """Launch cooperatively, so that all blocks run at once.

        Return False if this process has too little of the GPU for that.
        """
        try:
            check(
                cu.cuLaunchCooperativeKernel, self._function, blocks, 1, 1, self._threads, 1, 1,
                self._shared_bytes, queue.stream, params,
            )  # fmt: skip
        except LibraryError as error:
            if error.status_name.endswith(("LAUNCH_TOO_LARGE", "NOT_SUPPORTED")):
                return False
            raise
        return True

    def _configuration(self, blocks: int, early: bool, cluster: int, stream: int) -> Any:
        overlap, together = cu.CUlaunchAttribute(), cu.CUlaunchAttribute()
        kinds = cu.CUlaunchAttributeID
        overlap.id = kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        overlap.value.programmaticStreamSerializationAllowed = 1
        together.id, size = kinds.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, together.value.clusterDim
        size.x, size.y, size.z = cluster, 1, 1
        attributes = [overlap] * early + [together] * (cluster > 1)
        config = cu.CUlaunchConfig()
        config.gridDimX, config.blockDimX = blocks, self._threads
        config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
        config.sharedMemBytes, config.hStream = self._shared_bytes, cu.CUstream(stream)
        config.attrs, config.numAttrs = attributes or [overlap], len(attributes)
        return config

    def clusters_at_once(self, size: int) -> int:
        """Count the thread block clusters that this process can run at once. It may be none."""
        large = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        check(cu.cuFuncSetAttribute, self._function, large, 1)
        config = self._configuration(size, False, size, 0)
        status, count = cu.cuOccupancyMaxActiveClusters(self._function, config)
        return 0 if status else int(count)

    def launcher(
        self, blocks: int, early: bool, cluster: int = 1
    ) -> Callable[[CudaQueue, int], None]:
        """Return a function that launches `blocks` blocks, given the queue and the parameters.

        `early` asks for a programmatic dependent launch, whose latency overlaps the previous
        kernel. See `let_next_kernel_start` in hardware.cuh.
        """
        configuration = lru_cache(maxsize=16)(partial(self._configuration, blocks, early, cluster))
        function, launch_kernel = self._function, cu.cuLaunchKernelEx

        def launch(queue: CudaQueue, params: int) -> None:
            if status := launch_kernel(configuration(queue.handle), function, params, 0)[0]:
                after_failure(
                    status, launch_kernel, configuration(queue.handle), function, params, 0
                )

        return launch


class NoKernel(DeviceError):
    """A kernel did not compile, load or prove itself. The user has been warned, and nothing ran."""


class Obstacle(NamedTuple):
    """Why a kernel is not used."""

    cause: str
    cure: str


# Takes a program, its cubin and its module. Returns how it fails its proof, or "" if it passes.
Prover: TypeAlias = Callable[[Program, bytes, Any], str]


class Loader:
    """The kernels of one context. They stay loaded for the life of the process."""

    def __init__(self, context: Context, prove: Prover) -> None:
        self.context = context
        self.offers_matrix_kernels = context.has_fast_tensor_doubles()
        self.multiprocessors = context.attribute("MULTIPROCESSOR_COUNT")
        # Older drivers have early launches too, but cannot put them in a graph.
        self.launches_early = context.architecture >= 90 and context.driver_version >= 12030
        self.obstacles: dict[Program, Obstacle] = {}
        self._prove = prove
        self._compiling: dict[Program, threading.Lock] = {}
        self._code: dict[Program, bytes] = {}
        self._modules: dict[Program, Any] = {}  # only those that have passed
        self._warnings: dict[Program | None, str] = {}
        self._once_refused: set[tuple[Program, str]] = set()
        self._kernels: dict[tuple[Program, str], Kernel] = {}

    def is_usable(self, program: Program) -> bool:
        """Compile, load and prove the program if it is new, and return whether all went well."""
        if program not in self._modules and program not in self.obstacles:
            self._load(program)
        return program not in self.obstacles

    def compile(self, program: Program) -> None:
        try:
            with self._compiling.setdefault(program, threading.Lock()):
                if program not in self._code:
                    self._code[program] = cubin(program, self.context.architecture)
        except DeviceError as error:
            self._do_without(program, Obstacle(error.cause, error.cure))

    def _load(self, program: Program) -> None:
        self.compile(program)
        if program not in self._code:
            return
        try:
            with self.context:
                module = check(cu.cuModuleLoadData, self._code[program])
        except LibraryError as error:
            cause = f"The driver refused NVRTC's code for {program.file}: {error}"
            cure = "Use an NVRTC that is no newer than the driver."
            self._do_without(program, Obstacle(cause, cure))
            return
        # Outside the lock: a proof may wait for a capture, whose thread may want this program.
        if fault := self._prove(program, self._code[program], module):
            self._reject(program, fault)
        else:
            self._modules.setdefault(program, module)

    def _do_without(self, program: Program, obstacle: Obstacle) -> None:
        """Record that a program did not compile or load. Warn once: one cause usually stops all."""
        self.obstacles[program] = obstacle
        self._warn_once(
            None,
            "gpulinalg will use the vendor's routine, or else the host, for each kernel that it "
            f"cannot load. That is slower. {obstacle.cause} {obstacle.cure}",
        )

    def _reject(self, program: Program, failure: str) -> None:
        major, minor = nvrtc_version()
        cause = (
            f"As NVRTC {major}.{minor} compiles it, {program} fails its proof on "
            f"{self.context.gpu_name}: {failure}."
        )
        cure = (
            "Results stay right, but are slower. Install another NVRTC, or delete the kernel cache "
            "to try again, and please report this."
        )
        self.obstacles[program] = Obstacle(cause, cure)
        self._warn_once(program, f"gpulinalg will not use one of its kernels. {cause} {cure}")

    def _warn_once(self, subject: Program | None, message: str) -> None:
        if self._warnings.setdefault(subject, message) is message:
            warnings.warn(message, RuntimeWarning, stacklevel=users_line()[0])

    def can_offer(self, program: Program) -> bool:
        """Tell whether a matrix kernel can run. If not, the vendor's routine takes its place."""
        return self.offers_matrix_kernels and self.is_usable(program)

    def planned(self, launch: Launch) -> Kernel:
        kernel = self.kernel(launch.program, launch.name, launch.threads, launch.max_shared_bytes)
        return kernel.with_shared(launch.shared_bytes)

    def kernel(self, program: Program, name: str, threads: int, shared_bytes: int = 0) -> Kernel:
        kernel = self._kernels.get((program, name))
        if kernel is None:
            if not self.is_usable(program):
                raise NoKernel(*self.obstacles[program])
            function = self._function(program, name)
            kernel = self._kernels[program, name] = Kernel(function, threads, shared_bytes)
        return kernel

    def _function(self, program: Program, name: str) -> Any:
        """Find an entry point, which is when the driver loads its code.

        If the device is too full for that, asking the module again gives a function that never
        runs. So each further try takes a new module.
        """
        if (program, name) not in self._once_refused:
            status, function = cu.cuModuleGetFunction(self._modules[program], name.encode())
            if not status:
                return function
            self._once_refused.add((program, name))
        self.context.make_room()
        module = check(cu.cuModuleLoadData, cubin(program, self.context.architecture))
        status, function = cu.cuModuleGetFunction(module, name.encode())
        if not status:
            return function
        cu.cuModuleUnload(module)
        if self.context.memory_owner and status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise self.context.memory_owner.out_of_memory(0, "cuModuleGetFunction")
        raise failure(cu.cuModuleGetFunction, status)


class TrialLoader(Loader):
    """Serves the kernels that are on trial, and no others."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, self._refuse)
        self.multiprocessors = (
            4  # Few blocks, so that each reuses its pipeline's stages in a proof.
        )

    @staticmethod
    def _refuse(program: Program, *_: object) -> str:
        raise AssertionError(f"A proof has asked for {program}, which is not on trial.")

    def admit(self, program: Program, module: Any) -> None:
        self._modules.setdefault(program, module)

    def has_served(self, program: Program) -> bool:
        return any(served == program for served, _ in self._kernels.copy())
