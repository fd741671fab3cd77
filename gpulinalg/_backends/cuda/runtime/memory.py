"""Device memory: our stream-ordered pool, and memory borrowed from other libraries."""

from collections import deque
from collections.abc import Callable
from functools import partial

from gpulinalg._backends.cuda.runtime import borrowed
from gpulinalg._backends.cuda.runtime.driver import Context, Finalized, check, cu, failure
from gpulinalg._backends.cuda.runtime.ordering import Usage
from gpulinalg._backends.cuda.runtime.quarantine import Quarantine
from gpulinalg._backends.cuda.runtime.streams import CudaQueue, Event, clock
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import Memory


class Pool:
    """A driver pool of our own, which keeps freed memory until it is trimmed."""

    # For larger blocks the driver's time is negligible beside the work, even in a call that waits.
    _LARGEST_SPARE = 256 << 20
    # A factorisation or an expression has several results, so more small blocks are kept.
    _LARGEST_SMALL_SPARE, _SMALL_SPARES = 12 << 20, 8
    # A loop over small arrays has results of many sizes, so tiny blocks are kept by their size.
    _LARGEST_TINY_SPARE, _TINY_SIZES = 512 << 10, 32

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spare: deque[Block] = deque(maxlen=1)
        self._small_spares: deque[Block] = deque(maxlen=self._SMALL_SPARES)
        self._tiny_spares: dict[int, deque[Block]] = {}
        self.quarantine = Quarantine()
        self._untrimmable_bytes = 0
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = context.ordinal
        self.handle = check(cu.cuMemPoolCreate, properties)
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        check(cu.cuMemPoolSetAttribute, self.handle, threshold, cu.cuuint64_t(2**64 - 1))

    def block(self, nbytes: int, queue: CudaQueue) -> "Block":
        spares = self._small_spares if nbytes <= self._LARGEST_SMALL_SPARE else self._spare
        spares = self._tiny_spares.get(nbytes, spares)
        for spare in spares.copy():
            if spare.nbytes == nbytes and spare.queue is queue:
                try:
                    spares.remove(spare)
                except ValueError:  # Another thread has just taken it.
                    continue
                spare.usage.uses[queue] = spare.usage.writes[queue] = next(clock)
                return spare
            del spare
        self._spare.clear()  # The driver can then reuse its memory.
        return Block(self, nbytes, queue)

    def allocator(self, backend: Backend, nbytes: int) -> Callable[[], Memory]:
        """Return `backend.allocate` for one size, in less host time if a spare block has it."""
        if not 0 < nbytes <= self._LARGEST_SMALL_SPARE:
            return partial(backend.allocate, nbytes)
        mixed = None if nbytes <= self._LARGEST_TINY_SPARE else self._small_spares
        by_size, thread, lock = self._tiny_spares, backend.thread, backend._used_bytes_lock
        needs, new = Finalized._needs, object.__new__

        def allocate() -> Memory:
            spares, queue = by_size.get(nbytes, mixed), thread.queue
            if not spares or queue.handle or backend.limit_bytes is not None:
                return backend.allocate(nbytes)
            try:
                block = spares.popleft()
            except IndexError:  # Another thread has just taken it.
                return backend.allocate(nbytes)
            if block.nbytes != nbytes or block.queue is not queue:
                spares.appendleft(block)
                del block  # It must be free to go if memory is short.
                return backend.allocate(nbytes)
            memory = new(PooledMemory)
            memory.backend, memory._pool, memory.ptr = backend, self, block.ptr
            memory.usage = usage = block.usage
            usage.uses[queue] = usage.writes[queue] = next(clock)
            needs[id(memory)] = memory._block = block
            with lock:
                backend.used_bytes, memory.counted = backend.used_bytes + nbytes, nbytes
            return memory

        return allocate

    def keep_spare(self, block: "Block") -> None:
        """Keep a dropped block. A loop's next result usually fits it, saving two driver calls."""
        if (spares := self._tiny_spares.get(block.nbytes)) is not None:
            spares.appendleft(block)
        elif block.nbytes <= self._LARGEST_TINY_SPARE:
            for oldest in list(self._tiny_spares)[: -self._TINY_SIZES]:
                self._tiny_spares.pop(oldest, None)
            self._tiny_spares[block.nbytes] = deque([block], maxlen=self._SMALL_SPARES)
        elif block.nbytes <= self._LARGEST_SMALL_SPARE:
            self._small_spares.appendleft(block)
        elif block.nbytes <= self._LARGEST_SPARE:
            self._spare.append(block)

    def drop_spares(self) -> None:
        self._spare.clear()
        self._small_spares.clear()
        self._tiny_spares.clear()

    def spare_bytes(self) -> int:
        """Return the bytes that the driver counts as in use, though no array has them."""
        lists = self._spare, self._small_spares, *self._tiny_spares.copy().values()
        spares = [kept.copy() for kept in lists]
        return sum(block.nbytes for kept in spares for block in kept) + self.quarantine.nbytes()

    def take(self, nbytes: int, queue: CudaQueue) -> int:
        status, address = cu.cuMemAllocFromPoolAsync(nbytes, self.handle, queue.stream)
        if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError
        if status:
            raise failure(cu.cuMemAllocFromPoolAsync, status)
        return int(address)

    def drain(self) -> None:
        """Wait for the whole device, and release everything that was held for its queued work."""
        self.quarantine.free(CudaQueue(self._context, 0))
        owners = borrowed.gathered[self._context.ordinal].copy()
        self._context.drain()
        borrowed.drop_gathered(self._context.ordinal, owners)
        borrowed.give_back()

    def trim(self) -> None:
        self.drop_spares()
        self.drain()  # Frees that are still queued hold their memory.
        check(cu.cuMemPoolTrimTo, self.handle, 0)

    def keep_within(self, limit: int, backend: Backend, anew: bool) -> None:
        """Trim the pool if it holds more than `limit`.

        What the last trim left in addition to the arrays (workspaces and partly used pages) is
        allowed on top of the limit. `anew` resets that allowance.
        """
        if anew:
            self._untrimmable_bytes = 0
        if self.figure("RESERVED_MEM_CURRENT") > limit + self._untrimmable_bytes:
            self.trim()
            self._untrimmable_bytes = self.figure("RESERVED_MEM_CURRENT") - backend.used_bytes

    def figure(self, name: str) -> int:
        key = getattr(cu.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{name}")
        return int(check(cu.cuMemPoolGetAttribute, self.handle, key))


class Block(Finalized):
    """A block of pool memory, which is freed on `queue` after the work that uses it."""

    def __init__(self, pool: Pool, nbytes: int, queue: CudaQueue) -> None:
        with queue.context:
            self.ptr = pool.take(nbytes, queue)
        self.nbytes = nbytes
        self.queue = queue
        # Set if the block was exported, and so may be in use on streams unknown to us.
        self.quarantine: Quarantine | None = None
        # A spare block keeps its usage for its next owner, since all its work was on one stream.
        self.usage = Usage(queue)
        self.needs_at_release(queue, self.usage)
        self.context = queue.context

    def release(self) -> None:
        if self.quarantine:
            self.quarantine.add(self.ptr, self.nbytes)
        else:
            self.queue.follow(self.usage.uses)
            check(cu.cuMemFreeAsync, self.ptr, self.queue.stream)


class CudaMemory(Memory, Finalized):
    backend: Backend
    usage: Usage
    # For each export, the stream of ours that it names and that must outlive it, or else None.
    exported_on: frozenset[CudaQueue | None] = frozenset()


class PooledMemory(CudaMemory):
    _block: Block | None = None

    def __init__(self, backend: Backend, pool: Pool, nbytes: int, queue: CudaQueue) -> None:
        self.backend = backend
        self._pool = pool
        block = pool.block(nbytes, queue) if nbytes else None
        self.ptr, self.usage = (block.ptr, block.usage) if block else (0, Usage(queue))
        self._needs[id(self)] = self._block = block

    def __del__(self, *_: object) -> None:
        """Drop the block, which frees itself unless the pool keeps it. This needs no context."""
        self._needs.pop(id(self), None)
        block, self._block = self._block, None
        if block is None:
            return
        self.backend.released(self.counted)
        uses = self.usage.uses
        if self.exported_on:
            block.quarantine = self._pool.quarantine
        elif len(uses) != 1 or block.queue not in uses:
            # A workspace's uses are not recorded, so it must be freed on its own stream.
            if self.counted:
                block.queue = next(reversed(uses), block.queue)
        elif block.queue.handle == 0:  # A spare must not keep a user's stream alive.
            self._pool.keep_spare(block)


class ForeignMemory(CudaMemory):
    foreign = True

    def __init__(
        self, backend: Backend, ptr: int, nbytes: int, owner: object, queue: CudaQueue
    ) -> None:
        self.backend = backend
        self.ptr = ptr
        self.usage = Usage(queue)
        self._nbytes = nbytes
        self._owner = owner
        self.needs_at_release(self.usage)
        self.context = queue.context

    def release(self) -> None:
        for queue in self.usage.uses:
            if queue.is_busy():
                done = Event(queue.context).record(queue.stream)
                borrowed.held.append(borrowed.Held(done, self._owner, self._nbytes))


class SmallForeignMemory(ForeignMemory):
    """A small array that was imported on the default stream.

    Dropped ones gather, and one event then stands for them all. That saves most driver calls.
    """

    def __del__(self, *_: object) -> None:
        if self.context is None:
            return
        gathered, uses = borrowed.gathered[self.context.ordinal], self.usage.uses
        if len(gathered) < borrowed.MAX_GATHERED and len(uses) == 1 and not next(iter(uses)).handle:
            gathered[next(clock)] = self._owner
            self._needs.pop(id(self), None)
        else:
            super().__del__()

    def release(self) -> None:
        assert self.context is not None
        super().release()
        if owners := borrowed.gathered[self.context.ordinal].copy():
            done = Event(self.context).record(cu.CUstream(0))
            borrowed.held.append(borrowed.Held(done, owners, len(owners) * borrowed.SMALL_BYTES))
            borrowed.drop_gathered(self.context.ordinal, owners)
