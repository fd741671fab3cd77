"""Device memory: our stream-ordered pool, and memory borrowed from other libraries."""

from collections.abc import Callable

from gpulinalg._backends.cuda.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.ordering import Usage, returns, sweep_returns
from gpulinalg._backends.cuda.streams import CudaQueue, Event
from gpulinalg._backends.protocol import Backend
from gpulinalg._backends.view import Memory
from gpulinalg.errors import DeviceError, LibraryError


class Pool:
    """A driver pool of our own, which keeps freed memory until it is trimmed."""

    def __init__(self, context: Context, out_of_memory: Callable[[int], Exception]) -> None:
        self._out_of_memory = out_of_memory
        if not context.attribute("MEMORY_POOLS_SUPPORTED"):
            raise DeviceError(
                f"{context.gpu_name} has no stream-ordered memory pools with this driver.",
                "Update the driver. On a virtual GPU, enable unified memory.",
            )
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = context.ordinal
        self.handle = check(cu.cuMemPoolCreate, properties)
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        check(cu.cuMemPoolSetAttribute, self.handle, threshold, cu.cuuint64_t(2**64 - 1))

    def take(self, nbytes: int, queue: CudaQueue) -> int:
        """If there is no room, frees the cache and tries once more."""
        for _ in range(2):
            try:
                return int(check(cu.cuMemAllocFromPoolAsync, nbytes, self.handle, queue.stream))
            except LibraryError as error:
                if error.status != cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                    raise
            self.trim()
        raise self._out_of_memory(nbytes)

    def trim(self) -> None:
        check(cu.cuCtxSynchronize)  # Frees that are still queued hold their memory.
        sweep_returns()
        check(cu.cuMemPoolTrimTo, self.handle, 0)

    def figure(self, name: str) -> int:
        key = getattr(cu.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{name}")
        return int(check(cu.cuMemPoolGetAttribute, self.handle, key))


class CudaMemory(Memory, Finalized):
    usage: Usage
    # Once exported, it may be in use on streams that we know nothing of.
    exported = False


class PooledMemory(CudaMemory):
    def __init__(self, backend: Backend, pool: Pool, nbytes: int, queue: CudaQueue) -> None:
        self.backend = backend
        self.ptr = pool.take(nbytes, queue) if nbytes else 0
        self.usage = Usage(queue)
        self._nbytes = nbytes
        if nbytes:
            self.context = queue.context

    def release(self) -> None:
        self.backend.released(self._nbytes)
        queue = next(reversed(self.usage.uses))
        if self.exported:
            queue.wait_for_device()
        elif len(self.usage.uses) > 1:
            queue.follow(self.usage.uses)
        check(cu.cuMemFreeAsync, self.ptr, queue.stream)


class Workspace(Finalized):
    """Scratch memory that only one thread uses, on one stream."""

    def __init__(self, pool: Pool, nbytes: int, queue: CudaQueue) -> None:
        self.ptr = pool.take(nbytes, queue)
        self.nbytes = nbytes
        self.queue = queue
        self.context = queue.context

    def release(self) -> None:
        check(cu.cuMemFreeAsync, self.ptr, self.queue.stream)


class ForeignMemory(CudaMemory):
    """Its library would reuse it the moment `owner` is dropped, whatever we have queued."""

    foreign = True

    def __init__(self, backend: Backend, ptr: int, owner: object, queue: CudaQueue) -> None:
        self.backend = backend
        self.ptr = ptr
        self.usage = Usage(queue)
        self._owner = owner
        self.context = queue.context

    def release(self) -> None:
        for queue in self.usage.uses:
            if queue.is_busy():
                done = Event(queue.context).record(queue.stream)
                returns.append((done, self._owner))
