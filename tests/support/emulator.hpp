// Runs a CUDA kernel on one CPU thread, for the tests of a machine with no GPU.
//
// Each CUDA thread is a coroutine, which runs until its next barrier or shuffle. A thread that
// meets another kind of barrier than the rest of its warp, or that never arrives, ends the launch
// with an error. Running the threads in both orders shows most missing barriers.
#include <sched.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

using std::copysign, std::fabs, std::fmax, std::fmin, std::ldexp, std::log, std::max, std::min,
    std::isfinite, std::sqrt;

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static unsigned char* dynamic_shared;
// Blocks that wait for each other each run in their own copy of the library, at the same time.
int only_block = -1;

namespace emulator {

enum Wait { READY, BLOCK_BARRIER, WARP_BARRIER, WARP_EXCHANGE, FINISHED };
enum Outcome { DONE, OUT_OF_STEP, OVERRUN };

constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 16, GUARD_BYTES = 4096;

struct Thread {
    jmp_buf resume;
    Wait wait;
    long long posted, shown;  // `posted` is copied to `shown` once all have arrived.
    char stack[STACK_BYTES];
};

static Thread threads[MOST_THREADS];
static jmp_buf scheduler;
static void (*body)();

// Not inlined, so that the compiler keeps no memory in a register across it.
__attribute__((noipa)) static void pause(Wait wait, long long value = 0) {
    Thread& own = threads[threadIdx.x];
    own.wait = wait;
    own.posted = value;
    if (!_setjmp(own.resume)) _longjmp(scheduler, 1);
}

static void thread_main() {
    for (;;) {
        pause(FINISHED);
        body();
    }
}

__attribute__((noipa)) static void create(Thread& thread) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {thread.stack, 0, STACK_BYTES};
    makecontext(&context, thread_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((noipa)) static void resume(unsigned index) {
    if (threads[index].wait != READY) return;
    threadIdx.x = index;
    if (!_setjmp(scheduler)) _longjmp(threads[index].resume, 1);
}

// Lets some threads go on if they all wait for `wait`.
static bool release(Thread* first, int count, Wait wait) {
    if (!std::all_of(first, first + count, [&](Thread& x) { return x.wait == wait; })) return false;
    for (Thread* thread = first; thread < first + count; ++thread) {
        thread->wait = READY;
        thread->shown = thread->posted;
    }
    return true;
}

// A thread that polls another block's message pauses, but stays ready.
static bool is_polling(int count) {
    if (only_block >= 0) sched_yield();
    return std::any_of(threads, threads + count, [](Thread& x) { return x.wait == READY; });
}

// Each warp runs as far as it can before the next starts, which is the worst order for a race.
static bool run_block(bool backwards) {
    const int count = blockDim.x;
    for (int index = 0; index < count; ++index) threads[index].wait = READY;
    do {
        for (int turn = 0; turn < count; turn += 32) {
            const int first = backwards ? count - 32 - turn : turn;
            do {
                for (int lane = 0; lane < 32; ++lane)
                    resume(first + (backwards ? 31 - lane : lane));
            } while (release(threads + first, 32, WARP_BARRIER) ||
                     release(threads + first, 32, WARP_EXCHANGE));
        }
    } while (release(threads, count, BLOCK_BARRIER) || is_polling(count));
    return release(threads, count, FINISHED);
}

static Outcome launch(void (*kernel)(), int blocks, int count, int shared_bytes, bool backwards) {
    for (threadIdx.x = 0; int(threadIdx.x) < count; ++threadIdx.x) create(threads[threadIdx.x]);
    body = kernel;
    gridDim.x = blocks;
    blockDim.x = count;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
        if (only_block >= 0 && only_block != int(blockIdx.x)) continue;
        // All bits set are NaN, which shows a read of what was never written.
        std::vector<unsigned char> memory(shared_bytes + 2 * GUARD_BYTES, 0xff);
        dynamic_shared = memory.data() + GUARD_BYTES;
        if (!run_block(backwards)) return OUT_OF_STEP;
        std::fill_n(dynamic_shared, shared_bytes, 0xff);
        if (std::count(memory.begin(), memory.end(), 0xff) != long(memory.size())) return OVERRUN;
    }
    return DONE;
}

template <typename To, typename From>
To same_bits(From value) {
    To result = 0;
    std::memcpy(&result, &value, min(sizeof(To), sizeof(From)));
    return result;
}

template <typename T>
T unfused(T product) {
    asm volatile("" : "+m"(product));
    return product;
}

}  // namespace emulator

// Barriers, and exchanges within a warp

static void __syncthreads() { emulator::pause(emulator::BLOCK_BARRIER); }
static void __threadfence() { __sync_synchronize(); }
static void __syncwarp() { emulator::pause(emulator::WARP_BARRIER); }

static bool __syncthreads_or(bool holds) {
    static bool any;
    __syncthreads();
    any = false;
    __syncthreads();
    any |= holds;
    __syncthreads();
    return any;
}

template <typename T>
T __shfl_xor_sync(unsigned, T value, int distance) {
    emulator::pause(emulator::WARP_EXCHANGE, emulator::same_bits<long long>(value));
    return emulator::same_bits<T>(emulator::threads[threadIdx.x ^ distance].shown);
}

template <typename T>
T __shfl_sync(unsigned, T value, int lane, int width = 32) {
    emulator::pause(emulator::WARP_EXCHANGE, emulator::same_bits<long long>(value));
    return emulator::same_bits<T>(emulator::threads[threadIdx.x / width * width + lane].shown);
}

template <typename T>
T __reduce_max_sync(unsigned, T value) {
    emulator::pause(emulator::WARP_EXCHANGE, value);
    for (int lane = 0; lane < 32; ++lane)
        value = max(value, T(emulator::threads[threadIdx.x / 32 * 32 + lane].shown));
    return value;
}

static unsigned __ballot_sync(unsigned, bool holds) {
    emulator::pause(emulator::WARP_EXCHANGE, holds);
    unsigned lanes = 0;
    for (int lane = 0; lane < 32; ++lane)
        lanes |= emulator::threads[threadIdx.x / 32 * 32 + lane].shown << lane;
    return lanes;
}

static bool __any_sync(unsigned lanes, bool holds) { return __ballot_sync(lanes, holds); }

// CUDA's other built-in functions

// Only blocks that run one after another use this, so it needs no care.
template <typename T>
T atomicAdd(T* counter, int step) { return (*counter += step) - step; }

static double rsqrt(double x) { return 1 / sqrt(x); }
static int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static int __float_as_int(float x) { return emulator::same_bits<int>(x); }
static float __int_as_float(int x) { return emulator::same_bits<float>(x); }
static int __double2hiint(double x) { return emulator::same_bits<long long>(x) >> 32; }
static int __double2loint(double x) { return emulator::same_bits<int>(x); }
static double __hiloint2double(int high, int low) {
    return emulator::same_bits<double>((long long)high << 32 | unsigned(low));
}
static long long __double_as_longlong(double x) { return emulator::same_bits<long long>(x); }
static double __longlong_as_double(long long x) { return emulator::same_bits<double>(x); }
static float __fmul_rn(float a, float b) { return emulator::unfused(a * b); }
static double __dmul_rn(double a, double b) { return emulator::unfused(a * b); }
#define sincospif(x, sine, cosine) sincosf(float(M_PI * (x)), sine, cosine)

// In place of hardware.cuh

#define opaque_address(global) (global)
static void let_next_kernel_start() {}
static void await_previous_kernel() {}
static void store_for_other_blocks(double* word, double value) { *word = value; }
static double load_from_other_block(const double* word) { return *word; }

template <typename T>
T load_past_l1(const T* global) { return *global; }

// A copy arrives only when its thread waits for it, which is the worst order.
enum Fetch { PAST_L1 };
struct Copy { void* shared; const void* global; int bytes; };
static std::vector<Copy> open_copies[emulator::MOST_THREADS];
static std::deque<std::vector<Copy>> copy_groups[emulator::MOST_THREADS];

template <int BYTES, Fetch>
void copy_async(void* shared, const void* global) {
    if ((size_t(shared) | size_t(global)) % BYTES) std::abort();
    open_copies[threadIdx.x].push_back({shared, global, BYTES});
}

static void close_copy_group() {
    copy_groups[threadIdx.x].push_back({});
    copy_groups[threadIdx.x].back().swap(open_copies[threadIdx.x]);
}

template <int PENDING>
void await_copy_groups() {
    for (auto& groups = copy_groups[threadIdx.x]; groups.size() > PENDING; groups.pop_front())
        for (const Copy& copy : groups.front()) std::memcpy(copy.shared, copy.global, copy.bytes);
}

static void store_pairs(void* global, const unsigned (&words)[4]) {
    for (int at : {0, 1}) ((volatile long long*)global)[at] = ((const long long*)words)[at];
}

static void poll_pairs(const void* global, unsigned (&words)[4]) {
    emulator::pause(emulator::READY);
    for (int at : {0, 1}) ((long long*)words)[at] = ((const volatile long long*)global)[at];
}

static void mma(double (&d)[2], double a, double b) {
    static double lefts[emulator::MOST_THREADS], rights[emulator::MOST_THREADS];
    const int own = threadIdx.x, warp = own / 32 * 32;
    lefts[own] = a;
    rights[own] = b;
    __syncwarp();
    for (int at = 0; at < 8; ++at) {
        const int odd = at / 4, term = at % 4, column = own % 4 * 2 + odd;
        d[odd] += lefts[own / 4 * 4 + term] * rights[warp + 4 * column + term];
    }
    __syncwarp();
}

static void mma_pair(double (&d0)[2], double (&d1)[2], double a0, double a1, double b) {
    mma(d0, a0, b);
    mma(d1, a1, b);
}

// In place of estimates.cuh, with errors as large as the hardware's

template <typename T>
T estimate_rsqrt(T x) { return (1 + T(0x1p-22)) / sqrt(x); }
static float estimate_reciprocal(float x) { return (1 + 0x1p-24) / x; }
static double estimate_reciprocal(double x) { return (1 + 0x1p-19) / x; }
