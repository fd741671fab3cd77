// Factors, solves or inverts matrices up to 32 x 32, as solve.cuh says, with partial pivoting.
//
// While it factors, each lane of a team keeps one row in registers. Rows never move: a lane only
// notes where its row would now be. While it solves, each lane keeps one right side in registers,
// or one element if there are very few sides.
//
// Macros: SIZE (of a team: a power of two from n to 32), and those of solve.cuh and team.cuh.

#include "pivots.cuh"
#include "solve.cuh"

constexpr int QUADS = SIZE / 4;
constexpr int QUADS_UNROLLED = QUADS <= 2 ? QUADS : 1;

// Four elements, which move in loads and stores of 16 bytes.
struct alignas(16) Quad {
    Element of[4];
};

// A row or a right side in registers, which only constants can index. Unrolling every loop would
// take seconds to compile. So a loop works on the quad at one end, and then turns the next one
// there.
struct Line {
    Quad quads[QUADS];

    __device__ Element& operator[](int at) { return quads[at / 4].of[at % 4]; }

    __device__ void turn(int by) {
        const Line before = *this;
#pragma unroll
        for (int at = 0; at < QUADS; ++at) quads[at] = before.quads[(at + by + QUADS) % QUADS];
    }
};

struct Factors {
    struct {
        Line line;
        char padding[16];  // keeps rows apart in the banks
    } rows[SIZE];
    Divisor divisors[SIZE];
    int order[SIZE];  // The row that is now at k was at order[k].

    __device__ Element& at(int row, int column) {
        return reinterpret_cast<Element*>(rows + row)[column];
    }
    __device__ Quad& quad(int row, int index) { return rows[row].line.quads[index]; }
};

// Copies a matrix, padded with zeros, and tells if it is finite.
__device__ inline bool load(const Parameters& params, long long matrix, Lanes lanes,
                            Factors& factors) {
    constexpr int AT_ONCE = SIZE < 32 ? SIZE : 8;  // All of 32 would be slow to compile.
    Element given[AT_ONCE];  // so that these loads are in flight together
    int exponent = 0;
    const auto fetch = [&](int index, int row, int column, Element* element) {
        given[index] = row < params.n && column < params.n ? *element : Element::of(0);
    };
    const auto keep = [&](int index, int row, int column, Element*) {
        exponent = max(exponent, exponent_of(given[index]));
        factors.at(row, column) = given[index].conjugated(params.conjugate_a);
    };
#pragma unroll 1
    for (int first = 0; first < SIZE; first += AT_ONCE) {
        params.a.visit_square<AT_ONCE>(matrix, lanes.own, fetch, first);
        params.a.visit_square<AT_ONCE>(matrix, lanes.own, keep, first);
    }
    __syncwarp();
    return Scale{lanes.largest(exponent)}.is_finite();
}

struct Eliminated {
    bool is_singular;
    int pivot;  // of the step that has the lane's own number
};

__device__ inline Eliminated eliminate(int n, Lanes lanes, Factors& factors) {
    Line row = factors.rows[lanes.own].line;
    __syncwarp();
    Eliminated result = {false, 0};
    int place = lanes.own;
#pragma unroll QUADS_UNROLLED
    for (int first = 0; first < QUADS; ++first, row.turn(1)) {
#pragma unroll
        for (int own = 0; own < 4; ++own) {
            const int k = 4 * first + own;
            if (k >= n) break;
            const int found =
                first_largest(lanes, k <= place && place < n ? pivot_size(row[own]) : -1, place);
            if (lanes.own == k) result.pivot = found;
            place = place == found ? k : place == k ? found : place;
#pragma unroll
            for (int ahead = 0; ahead < QUADS; ++ahead) {
                if (place == k && 4 * (first + ahead) < n)
                    factors.quad(k, first + ahead) = row.quads[ahead];
            }
            __syncwarp();
            const Element pivot = factors.at(k, k);
            const Divisor divisor = Divisor::of(pivot);
            result.is_singular |= pivot.is_zero();
            if (place == k) factors.divisors[k] = divisor;
            if (place <= k) continue;
            row[own] = multiplier(row[own], pivot, divisor);
#pragma unroll
            for (int ahead = 0; ahead < QUADS; ++ahead) {
                if (4 * (first + ahead) >= n) break;
                const Quad u = factors.quad(k, first + ahead);
#pragma unroll
                for (int j = 4 * ahead; j < 4 * ahead + 4; ++j) {
                    if (j > own) row[j] = row[j].less(row[own], u.of[j % 4]);
                }
            }
        }
    }
    __syncwarp();
    factors.rows[place].line = row;
    factors.order[place] = lanes.own;
    if (place >= n) factors.divisors[place] = Divisor::of(Element::of(1));
    __syncwarp();
    return result;
}

// Returns x minus the products of two quads' elements from `first` and under `stop`.
__device__ inline Element less(Element x, Quad a, const Quad& b, int first = 0, int stop = 4) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
        if (first <= j && j < stop) x = x.less(a.of[j], b.of[j]);
    }
    return x;
}

__device__ inline void solve_with_l(int n, Factors& factors, Line& x) {
#pragma unroll QUADS_UNROLLED
    for (int first = 0; first < QUADS; ++first, x.turn(1)) {
#pragma unroll
        for (int ahead = 0; ahead < QUADS; ++ahead) {
            if (4 * (first + ahead) >= n) break;
#pragma unroll
            for (int i = 4 * ahead; i < 4 * ahead + 4; ++i) {
                x[i] = less(x[i], factors.quad(4 * first + i, first), x.quads[0], 0, i);
            }
        }
    }
}

__device__ inline void solve_with_u(int n, Factors& factors, Line& x) {
#pragma unroll QUADS_UNROLLED
    for (int last = QUADS - 1; last >= 0; --last, x.turn(-1)) {
        if (4 * last >= n) continue;
        // An Inf has made NaN of the padding, which must not come back.
#pragma unroll
        for (int i = 1; i < 4; ++i) {
            if (4 * last + i >= n) x.quads[QUADS - 1].of[i] = Element::of(0);
        }
#pragma unroll
        for (int back = 0; back < QUADS; ++back) {
            if (back > last) break;
#pragma unroll
            for (int i = 3; i >= 0; --i) {
                const int row = 4 * (last - back) + i;
                Element& own = x.quads[QUADS - 1 - back].of[i];
                own = less(own, factors.quad(row, last), x.quads[QUADS - 1], back ? 0 : i + 1);
                if (!back) own = factors.divisors[row].divide(own);
            }
        }
    }
}

// Solves for one right side, of which each lane has one element.
__device__ inline Element solve_together(int n, Lanes lanes, Factors& factors, Element x) {
    const int row = lanes.own;
#pragma unroll 4
    for (int k = 0; k < n - 1; ++k) {
        const Element lower = factors.at(row, k), solved = lanes.from(k, x);
        if (row > k) x = x.less(lower, solved);
    }
    const Divisor divisor = factors.divisors[row];
#pragma unroll 4
    for (int k = n - 1; k > 0; --k) {
        const Element upper = factors.at(row, k), solved = lanes.from(k, divisor.divide(x));
        if (row < k) x = x.less(upper, solved);
    }
    return divisor.divide(x);
}

// With more sides than this, it is quicker to give each a lane.
constexpr int MAX_SIDES_TOGETHER = SIZE / 10;

// This leaves a thread 128 or 255 registers.
constexpr int MIN_BLOCKS = sizeof(Line) <= 256 ? 8 : 4;

extern "C" __global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    solve(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const Task task = task_at(index, params.parts);
        const long long matrix = task.matrix;
        const int n = params.n;
        const Lanes lanes = {team.own, SIZE == 4 ? 2 : SIZE == 8 ? 3 : SIZE == 16 ? 4 : 5};
        Factors& factors = *team.take<Factors>(1);

        const bool is_finite = load(params, matrix, lanes, factors);
        const Eliminated eliminated = eliminate(n, lanes, factors);
        if (SOLVES && eliminated.is_singular && is_finite) *params.teams.flag = 1;
        if (params.factors.data && task.part == 0 && lanes.own < n) {
            const bool is_kept = SOLVES || is_finite;
            params.pivots.at(matrix, lanes.own, 0) = is_kept ? eliminated.pivot : lanes.own;
#pragma unroll(SOLVES ? 1 : 4)
            for (int row = 0; row < n; ++row) {
                params.factors.at(matrix, row, lanes.own) =
                    is_kept ? factors.at(row, lanes.own) : not_a_number();
            }
        }
        if (!SOLVES && params.signs.data) {
            store_determinant(
                lanes, n, is_finite, &params.signs.at(matrix, 0, 0), params.logarithm(matrix),
                [&](int k) { return factors.at(k, k).scaled(eliminated.pivot == k ? 1 : -1); });
        }

        if (SOLVES && params.sides <= MAX_SIDES_TOGETHER) {
#pragma unroll 1
            for (int side = 0; side < params.sides; ++side) {
                const bool has_row = lanes.own < n;
                Element x = Element::of(0);
                if (has_row) x = params.side(matrix, factors.order[lanes.own], side);
                x = solve_together(n, lanes, factors, x);
                if (has_row) params.x.at(matrix, lanes.own, side) = is_finite ? x : not_a_number();
            }
            return;
        }
#pragma unroll 1
        for (int side = task.part * SIZE + lanes.own; SOLVES && side < params.sides;
             side += params.parts * SIZE) {
            Line x;
#pragma unroll
            for (int i = 0; i < SIZE; ++i)
                x[i] = i < n ? params.side(matrix, factors.order[i], side) : Element::of(0);
            solve_with_l(n, factors, x);
            solve_with_u(n, factors, x);
            Element* target = &params.x.at(matrix, 0, side);
#pragma unroll
            for (int i = 0; i < SIZE; ++i, target += params.x.down) {
                if (i < n) *target = is_finite ? x[i] : not_a_number();
            }
        }
    });
}
