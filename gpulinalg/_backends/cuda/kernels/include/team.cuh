// How a team of threads works on one matrix of a batch, from its load to its store.
//
// A team is a part of a warp, a warp or a whole block. Its size and the matrix's are arguments, so
// one compiled kernel serves every shape. The teams of one warp stay in step: all of them reach
// every barrier and shuffle together, whatever their matrices hold.
//
// Macros: MAX_THREADS (in a block), IN_SHARED (1 if the working matrices are in shared memory, and
// 0 if they are in global memory), and those of matrices.cuh.
#pragma once

#include "slices.cuh"

constexpr unsigned WHOLE_WARP = 0xffffffff;

// What every such kernel is told about its launch. Rooms count elements.
struct Teams {
    int* flag;  // in the host's memory
    long long count;
    Element* scratch;
    int size_bits;  // The size of a team is 2 to this power.
    int shared_room, scratch_room;  // of each team
};

// The neighbouring threads of one warp that share a slice. There are 2^bits of them.
struct Lanes {
    int own, bits;

    // In shared memory a lane takes a run of elements, whose addresses then need no arithmetic. An
    // odd length keeps the runs in different banks. In global memory the lanes take turns.
    __device__ int run_for(int length) const {
        return bits ? (length + (1 << bits) - 1) >> bits | 1 : length;
    }

    __device__ Slice share_of(Slice x) const {
        if (IN_SHARED) {
            const int run = run_for(x.length);
            return {x.data + own * run * x.stride, x.stride, min(run, x.length - own * run)};
        }
        return {x.data + own * x.stride, x.stride * (1 << bits),
                (x.length - own + (1 << bits) - 1) >> bits};
    }

    // The index in `x` of an element of this lane's share.
    __device__ int index_in(Slice x, int at) const {
        return IN_SHARED ? own * run_for(x.length) + at : (at << bits) + own;
    }

    // Joins the lanes' values. Each gets the same bits, if `join` commutes.
    template <typename T, typename Join>
    __device__ T reduce(T value, Join join) const {
#if IS_COMPACT
#pragma unroll 1
#else
#pragma unroll
#endif
        for (int bit = 0; bit < 5; ++bit) {
            if (bit >= bits) break;
            value = join(value, __shfl_xor_sync(WHOLE_WARP, value, 1 << bit));
        }
        return value;
    }

    __device__ Real sum(Real value) const {
        return reduce(value, [](Real a, Real b) { return a + b; });
    }

    __device__ Element sum(Element value) const {
        return Element::of(sum(value.re()), PARTS == 2 ? sum(value.im()) : 0);
    }

    // Returns the value that one lane has.
    __device__ Element from(int lane, Element value) const {
        for (Real& part : value.parts) part = __shfl_sync(WHOLE_WARP, part, lane, 1 << bits);
        return value;
    }

    __device__ int largest(int value) const {
#if __CUDA_ARCH__ >= 800
        if (bits == 5) return __reduce_max_sync(WHOLE_WARP, value);
#endif
        return reduce(value, [](int a, int b) { return max(a, b); });
    }
};

// The smallest power of two that is at least `count` has this exponent.
__device__ inline int bits_to_hold(int count) { return 32 - __clz(max(count, 1) - 1); }

struct Team {
    int own, bits;
    Element *unused_shared, *unused_scratch;

    __device__ int size() const { return 1 << bits; }
    __device__ bool is_leader() const { return own == 0; }

    // The team's part of its first warp does the work on single columns.
    __device__ bool is_in_first_warp() const { return __any_sync(WHOLE_WARP, own < 32); }
    __device__ Lanes first_warp() const { return {own, min(bits, 5)}; }

    __device__ void sync() const {
        if (bits > 5) __syncthreads(); else __syncwarp();
    }

    // A barrier, which tells if `holds` is true in this team or in any that is in step with it.
    __device__ bool sync_any(bool holds) const {
        if (bits > 5) return __syncthreads_or(holds);
        __syncwarp();
        return __any_sync(WHOLE_WARP, holds);
    }

    // Returns the largest of the threads' values, and is a barrier.
    __device__ int largest(int value) const {
        __shared__ int of_warps[MAX_THREADS / 32];
        value = first_warp().largest(value);
        if (bits > 5 && own % 32 == 0) of_warps[own / 32] = value;
        sync();
        if (bits <= 5) return value;
        for (int warp = 0; warp < size() / 32; ++warp) value = max(value, of_warps[warp]);
        sync();
        return value;
    }

    // Takes shared memory. The kernel's plan must count what this and `take_matrix` take.
    template <typename T>
    __device__ T* take(int count) {
        T* const taken = reinterpret_cast<T*>(unused_shared);
        unused_shared += (count * sizeof(T) + sizeof(Element) - 1) / sizeof(Element);
        return taken;
    }

    // An odd distance between columns keeps both rows and columns free of bank conflicts.
    __device__ Matrix take_matrix(int rows, int columns) {
        Element*& unused = IN_SHARED ? unused_shared : unused_scratch;
        const Matrix taken = {unused, rows, columns, 1, rows | 1};
        unused += taken.across * columns;
        return taken;
    }

    // Calls action(lanes, column, index) with the lanes that take each column of `a`. The fewer the
    // columns, the more lanes each gets. Spare lanes of a busy warp get an empty first column, so
    // that `action` may shuffle.
    template <typename Action>
    __device__ void for_each_column(Matrix a, Action action) const {
        int lane_bits = min(bits - bits_to_hold(a.columns), bits_to_hold(a.rows) - 1);
        if (!IN_SHARED && a.down == 1) lane_bits = max(lane_bits, 4);  // for coalesced accesses
        lane_bits = max(min(lane_bits, min(bits, 5)), 0);
        const Lanes lanes = {own & ((1 << lane_bits) - 1), lane_bits};
        const int groups = size() >> lane_bits;
        int group = own >> lane_bits;
        if (IN_SHARED && groups >= 32) {
            // To meet no bank conflict, a warp's columns must be as far apart as each has lanes.
            group = (group & ~31) + (own % 32 - lanes.own) + own / 32 % (1 << lane_bits);
        }
#pragma unroll 1
        for (int index = group; __any_sync(WHOLE_WARP, index < a.columns); index += groups) {
            const bool is_spare = index >= a.columns;
            Slice column = a.column(is_spare ? 0 : index);
            if (is_spare) column.length = 0;
            action(lanes, column, is_spare ? 0 : index);
        }
    }

    // Calls action(row, column) for each element, with neighbouring threads along rows or columns.
    // AT_ONCE calls are unrolled, so that their loads from global memory are in flight together.
    template <int AT_ONCE = IS_COMPACT ? 1 : UNROLL, typename Action>
    __device__ void for_each_element(int rows, int columns, bool by_rows, Action action) const {
        const int count = (rows * columns - own + size() - 1) >> bits;
        if (count <= 0) return;
        const unsigned length = by_rows ? columns : rows;
        const unsigned lines_ahead = size() / length, places_ahead = size() % length;
        unsigned line = own / length, place = own % length;
#pragma unroll AT_ONCE
        for (int done = 0; done < count; ++done) {
            action(int(by_rows ? line : place), int(by_rows ? place : line));
            line += lines_ahead + (place + places_ahead >= length);
            place += places_ahead - (place + places_ahead >= length ? length : 0);
        }
    }

    // Calls action(index) for each index under `count`.
    template <typename Action>
    __device__ void for_each(int count, Action action) const {
#pragma unroll 1
        for (int index = own; index < count; index += size()) action(index);
    }

    // Writes value(row, column) to each element of the first matrix of `target`.
    template <typename Value>
    __device__ void store(StridedBatch target, int rows, int columns, Value value) const {
        for_each_element<1>(rows, columns, target.by_rows(), [&](int row, int column) {
            target.at(0, row, column) = value(row, column);
        });
    }
};

// Calls work(team, matrix) for each matrix of the batch. If the batch ends inside a warp, the spare
// teams repeat its last matrix, and store the same bits.
template <typename Work>
__device__ void for_each_matrix(const Teams& teams, Work work) {
    const int bits = teams.size_bits, slot = threadIdx.x >> bits, slots = blockDim.x >> bits;
    const long long place = (long long)blockIdx.x * slots + slot;
    // The vote shows the compiler that a warp stays together, so that it need not check at each
    // shuffle.
    for (long long matrix = place; __any_sync(WHOLE_WARP, matrix < teams.count);
         matrix += (long long)gridDim.x * slots) {
        Team team = {int(threadIdx.x) & ((1 << bits) - 1), bits,
                     reinterpret_cast<Element*>(dynamic_shared) + slot * teams.shared_room,
                     teams.scratch + place * teams.scratch_room};
        work(team, min(matrix, teams.count - 1));
        team.sync();
    }
}

// Where several teams share the right sides of each matrix, the batch counts all their parts.
struct Task {
    long long matrix;
    int part;
};

// A batch that is cut into parts is short, so 32 bits serve for the division.
__device__ inline Task task_at(long long index, int parts) {
    return parts == 1 ? Task{index, 0} : Task{int(index) / parts, int(index) % parts};
}
