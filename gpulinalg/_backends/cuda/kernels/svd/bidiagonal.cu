// The SVD of one real upper bidiagonal matrix (bdsdc), by Gu and Eisenstat's divide and conquer
// from global memory. merge_tree.cuh has the record and the order of the work.
//
// A part is a run of columns, with the rows that lie wholly in them. Unless it ends its segment, it
// thus has one row too few, and its last right vector is a null vector. A merge adds the row
// between two halves. In their bases that row is z, and the matrix is z on top of diag(0, sigma_j).
// The zero is the pole of the upper half's null vector. A rotation first gives it the lower null
// vector's share of z too, and leaves the null vector of the merged part.
//
// The squared singular values solve the secular equation of secular.cuh, whose poles are the
// squares of the halves' values. Rounding a square changes the value only by its own rounding
// error, so squaring loses nothing.
//
// Macros: those of eigh_team.cuh.

#include "merge_tree.cuh"

// A row's elements are under 2 on their segment's scale, and z^T z must be at most 2.
constexpr double Z_SCALE = 0.5, RHO = 4;

struct Rotation {
    double cosine, sine;
};

// The merge that column k takes part in.
struct Join {
    Merge merge;
    Level level;
    int zero, null;  // the columns of the zero pole, and of the null vector or else merge.stop

    __device__ Join(const Parameters& params, int at, int k)
        : merge(params.merge_of(at, k)), level(params.at(at)), zero(merge.middle - 1),
          null(merge.stop - (merge.stop < params.segments()[k].stop)) {}

    __device__ bool has_null() const { return null < merge.stop; }
    __device__ bool has_root(int k) const { return merge.rho != 0 && k != null; }
    __device__ Merge secular() const { return {merge.start, merge.middle, null, RHO}; }

    // The null vector has no root, which leaves room for this.
    __device__ Rotation& stored_rotation() const { return *(Rotation*)&level.posed.roots[null]; }
    __device__ Rotation rotation() const { return has_null() ? stored_rotation() : Rotation{1, 0}; }

    // The ends of a half's right vector, once it is padded with zeros to the length of the merge.
    __device__ Ends ends(int j) const {
        return j <= zero ? Ends{level.ends[j].first, 0} : Ends{0, level.ends[j].last};
    }

    // The same of a combination of the halves' null vectors.
    __device__ Ends null_ends(double upper, double lower) const {
        return {upper * level.ends[zero].first, has_null() ? lower * level.ends[null].last : 0};
    }

    __device__ double square_of(Root root) const {
        return level.posed.gap(int(root.pole), zero) + root.offset;
    }
};

// The values that `refine` starts from. They borrow the room of the order.
__device__ inline double* rough_values(const Parameters& params) { return (double*)params.order(); }

// Gives a part's squared value k, and the ends of its right vector, to the level above.
__device__ inline void hand_on(const Parameters& params, int level, int k, double square,
                               Ends ends) {
    if (level == 0) {
        rough_values(params)[k] = sqrt(square);
        return;
    }
    params.at(level - 1).posed.poles[k] = square;
    params.at(level - 1).ends[k] = ends;
}

extern "C" __global__ void __launch_bounds__(THREADS) find_segments(const Parameters params) {
    write_segments(params);
}

// Makes parts of one column. Only the last of a segment has a row, whose sign goes to its vector.
extern "C" __global__ void __launch_bounds__(THREADS) divide(const Parameters params) {
    const int j = warp_in_grid();
    if (j >= params.size || own_lane()) return;
    const double element = j + 1 == params.segments()[j].stop ? params.values()[j] : 0;
    const double sign = element < 0 ? -1 : 1;
    hand_on(params, params.levels, j, element * element, {sign, sign});
}

// Sets pole j and z_j, apart and nonzero as secular.cuh needs them.
extern "C" __global__ void __launch_bounds__(THREADS) pose(const Parameters params) {
    const int j = warp_in_grid();
    if (j >= params.n || own_lane()) return;
    const Join join(params, params.level, j);
    if (!join.has_root(j)) return;
    const auto z_of = [&](int k) {
        const Ends ends = join.level.ends[k];
        const double inner = k <= join.zero ? params.values()[join.zero] * ends.last
                                            : params.couplings()[join.zero] * ends.first;
        return copysign(fmax(fabs(inner) * Z_SCALE, MIN_Z), inner);
    };
    double z = z_of(j), &pole = join.level.posed.poles[j];
    if (j == join.zero && join.has_null()) {
        const double lower = z_of(join.null), length = sqrt(z * z + lower * lower);
        join.stored_rotation() = {z / length, lower / length};
        z = length;
    }
    join.level.posed.z[j] = z;
    pole = j == join.zero ? 0 : fmax(rint(pole / QUANTUM), 1.0) * QUANTUM;
}

extern "C" __global__ void __launch_bounds__(THREADS) find_roots(const Parameters params) {
    const int k = warp_in_grid();
    if (k >= params.n) return;
    const Join join(params, params.level, k);
    if (!join.has_root(k)) return;
    const Root root = join.level.posed.root_above(join.secular(), k);
    if (own_lane() == 0) join.level.posed.roots[k] = root;
}

extern "C" __global__ void __launch_bounds__(THREADS) find_z(const Parameters params) {
    const int j = warp_in_grid();
    if (j >= params.n) return;
    const Join join(params, params.level, j);
    if (!join.has_root(j)) return;
    const double size = join.level.posed.exact_z(join.secular(), j);
    if (own_lane() == 0) join.level.exact_z[j] = copysign(size, join.level.posed.z[j]);
}

// Finds the length and the ends of each merged right vector.
extern "C" __global__ void __launch_bounds__(THREADS) conquer(const Parameters params) {
    const int k = warp_in_grid();
    if (k >= params.n) return;
    const Join join(params, params.level, k);
    const Secular solved = join.level.solved();
    if (join.merge.rho == 0) {
        if (own_lane() == 0) hand_on(params, params.level, k, solved.poles[k], join.level.ends[k]);
        return;
    }
    const Rotation turn = join.rotation();
    if (k == join.null) {
        const Ends ends = join.null_ends(-turn.sine, turn.cosine);
        if (own_lane() == 0) hand_on(params, params.level, k, 0, ends);
        return;
    }
    const Root root = solved.roots[k];
    const Ends of_zero = join.null_ends(turn.cosine, turn.sine);
    double first = 0, last = 0, squares = 0;
#pragma unroll 4
    for (int j = join.merge.start + own_lane(); j < join.null; j += 32) {
        const double element = solved.element(j, root);
        const Ends ends = j == join.zero ? of_zero : join.ends(j);
        squares += element * element;
        first += element * ends.first;
        last += element * ends.last;
    }
    const double unit = 1 / sqrt(warp_sum(squares));
    const Ends ends = {warp_sum(first) * unit, warp_sum(last) * unit};
    if (own_lane()) return;
    join.level.units[k] = unit;
    hand_on(params, params.level, k, join.square_of(root), ends);
}

// Counts a segment's singular values under x, by the pivots of its Golub-Kahan matrix less x.
__device__ inline int count_under(Tridiagonal t, Segment segment, double x) {
    const double scale = segment.scale();
    double pivot = -x;
    int negative = 1;
    const auto eliminate = [&](double element) {
        pivot = -x - element * (element / pivot);
        if (pivot == 0) pivot = -x * ROUNDING;
        negative += pivot < 0;
    };
    for (int j = segment.start; j < segment.stop; ++j) {
        eliminate(t.diagonal[j] * scale);
        if (j + 1 < segment.stop) eliminate(t.couplings[j] * scale);
    }
    return negative - (segment.stop - segment.start);
}

// A value far under its segment's rounding error shows a graded or singular matrix, and the merges
// may have moved it. Multisection finds it again, to its own last digits, or as zero.
extern "C" __global__ void __launch_bounds__(THREADS) refine(const Parameters params) {
    constexpr double SMALL = 0x1p-60, LOWEST = 0x1p-960, HIGHEST = 0x1p-30;
    const int k = warp_in_grid();
    if (k >= params.n) return;
    const Segment segment = params.segments()[k];
    const double* const rough = rough_values(params);
    double value = rough[k];
    if (value < SMALL) {
        int lower = 0;
        for (int j = segment.start + own_lane(); j < segment.stop; j += 32) {
            lower += rough[j] < value || (rough[j] == value && j < k);
        }
        const int rank = int(warp_sum(lower));
        // Positive numbers are in the order of their bits.
        long long low = __double_as_longlong(LOWEST), span = __double_as_longlong(HIGHEST) - low;
        while (span > 1) {
            span = (span + 31) / 32;
            const double x = __longlong_as_double(low + (own_lane() + 1) * span);
            low += span * int(warp_sum(count_under(params.t, segment, x) <= rank));
        }
        value = low == __double_as_longlong(LOWEST) ? 0 : __longlong_as_double(low);
    }
    if (own_lane() == 0) params.values()[k] = value / segment.scale();
}

extern "C" __global__ void __launch_bounds__(THREADS) sort(const Parameters params) {
    write_sorted(params);
}

// The left factors are padded with the identity, so the added row is left vector `zero`.
struct SingularVector : Join {
    bool is_left, is_null;
    Rotation turn = {};
    Root root = {};
    double unit = 0;

    __device__ SingularVector(const Parameters& params, int at, int k)
        : Join(params, at, k), is_left(params.is_left), is_null(k == null) {
        if (merge.rho != 0) turn = rotation();
        if (!has_root(k)) return;
        root = level.posed.roots[k];
        unit = is_left ? level.units[k] / sqrt(square_of(root)) : level.units[k];
    }

    __device__ double element(int j) const { return is_left ? left(j) : right(j); }

    __device__ double right(int j) const {
        if (is_null) return j == zero ? -turn.sine : j == null ? turn.cosine : 0;
        const double weight = j == zero ? turn.cosine : j == null ? turn.sine : 1;
        return weight * level.solved().element(j == null ? zero : j, root) * unit;
    }

    // The matrix times the right vector, over the value. The secular equation gives the -1.
    __device__ double left(int j) const {
        if (is_null || j == null) return is_null && j == null;
        if (j == zero) return -unit;
        return sqrt(level.posed.gap(j, zero)) * level.solved().element(j, root) * unit;
    }

    static __device__ double single(const Parameters& params, int j) {
        return params.is_left ? 1 : params.at(params.levels - 1).ends[j].first;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) leaf_vectors(const Parameters params) {
    write_leaf_vectors<SingularVector>(params);
}

extern "C" __global__ void __launch_bounds__(THREADS) merge_vectors(const Parameters params) {
    write_merge_vectors<SingularVector>(params);
}
