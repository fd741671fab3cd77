// The eigenproblem of one large real symmetric tridiagonal matrix (stedc), by divide and conquer
// from global memory. secular.cuh has the mathematics of a merge.
//
// The eigenvalues need only the first and last rows of each part's eigenvectors. `find_segments`
// and `divide` make 1 x 1 parts. Each level then takes `find_roots`, `find_z` and `conquer`, and
// `sort` ends. All that they find stays in a record, from which `leaf_vectors` and `merge_vectors`
// write the factors of the eigenvectors. The caller multiplies those.
//
// The matrix is padded with uncoupled rows to `size`, so that the upper levels' parts are equal.
// Level 0 is the last merge, and level s has 2^s merges. Each launch has one warp for each row or
// column, and no block waits for another.
//
// Macros: those of eigh_team.cuh.

#include "secular.cuh"

// What the record keeps for each level, in vectors of `size` doubles.
struct Level {
    static constexpr int VECTORS = 8;
    Secular posed;
    double* exact_z;
    double* units;  // for each root, what normalises its eigenvector
    Ends* ends;     // of the halves' eigenvectors

    __device__ Secular solved() const { return {posed.poles, exact_z, posed.roots}; }
};

struct Parameters {
    Tridiagonal t;
    double* record;
    double* target;  // the sorted values, or a packed column-major block of a factor
    int n, size, levels, level;
    int first_row, first_column, rows, columns;  // of that block

    // The record, whose length the caller knows as MergeTree.record_length.
    __device__ double* vector(int index) const { return record + index * size; }
    __device__ Segment* segments() const { return (Segment*)vector(0); }
    __device__ double* couplings() const { return vector(1); }  // on their segments' scales
    __device__ double* values() const { return vector(2); }     // in no order
    __device__ int* order() const { return (int*)vector(3); }   // their indices, ascending

    __device__ Level at(int level) const {
        const int first = 4 + level * Level::VECTORS;
        const Secular posed = {vector(first), vector(first + 1), (Root*)vector(first + 2)};
        return {posed, vector(first + 4), vector(first + 5), (Ends*)vector(first + 6)};
    }

    // Part i of a level starts at row floor(i size / 2^level).
    __device__ int start_of(int level, int part) const { return part * size >> level; }
    __device__ int part_of(int level, int j) const { return (((j + 1) << level) - 1) / size; }

    // The merge that row j takes part in. It is all zeros if the row's segment lies in one half.
    __device__ Merge merge_of(int level, int j) const {
        const Segment own = segments()[j];
        const int part = part_of(level, j), middle = start_of(level + 1, 2 * part + 1);
        const int start = max(start_of(level, part), int(own.start));
        const int stop = min(start_of(level, part + 1), int(own.stop));
        if (middle <= start || middle >= stop) return {};
        return {start, middle, stop, fabs(couplings()[middle - 1])};
    }

    // Gives eigenpair k of one level's part to the level above, or to `sort`.
    __device__ void hand_on(int level, int k, double value, Ends ends) const {
        if (level == 0) {
            values()[k] = value / segments()[k].scale();
            return;
        }
        const Level next = at(level - 1);
        const Merge merge = merge_of(level - 1, k);
        if (merge.rho == 0) next.posed.poles[k] = value;
        else next.posed.pose(merge, k, value, ends, couplings()[merge.middle - 1]);
        next.ends[k] = ends;
    }
};

__device__ inline int warp_in_grid() { return blockIdx.x * ROWS + own_warp(); }

__device__ inline double warp_max(double value) {
    return across_warp(value, [](double a, double b) { return fmax(a, b); });
}

// The last row of j's segment in a direction, which is 1 or -1.
__device__ inline int end_of_segment(Tridiagonal t, int n, int j, int direction) {
    for (int row = j + direction * own_lane();; row += direction * 32) {
        const int coupling = direction > 0 ? row : row - 1;
        const bool is_end = coupling < 0 || coupling >= n - 1 || splits_after(t, coupling);
        if (__any_sync(0xffffffff, is_end)) {
            return -direction * int(warp_max(is_end ? -direction * row : -n));
        }
    }
}

// Finds the segments. One that is not finite falls apart into rows whose values are NaN.
extern "C" __global__ void __launch_bounds__(THREADS) find_segments(const Parameters params) {
    const int j = warp_in_grid(), n = params.n;
    if (j >= params.size) return;
    const Tridiagonal t = params.t;
    int start = j, stop = j + 1;
    double largest = 0, zero_or_nan = 0;
    if (j < n) {
        start = end_of_segment(t, n, j, -1);
        stop = end_of_segment(t, n, j, 1) + 1;
        for (int row = start + own_lane(); row < stop; row += 32) {
            const double value = t.diagonal[row], coupling = row + 1 < stop ? t.couplings[row] : 0;
            largest = fmax(largest, fmax(fabs(value), fabs(coupling)));
            zero_or_nan += value * 0 + coupling * 0;
        }
    }
    largest = warp_max(largest);
    zero_or_nan = warp_sum(zero_or_nan);
    if (own_lane()) return;
    if (zero_or_nan != 0) start = j, stop = j + 1, largest = 1;
    const Segment own = Segment::of(start, stop, largest);
    params.segments()[j] = own;
    params.values()[j] = j < n ? t.diagonal[j] * own.scale() + zero_or_nan : 0;
    const double coupling = j + 1 < stop ? t.couplings[j] * own.scale() : 0;
    params.couplings()[j] = j + 1 < stop ? copysign(fmax(fabs(coupling), QUANTUM), coupling) : 0;
}

// Takes out of the diagonal what the merges will put back.
extern "C" __global__ void __launch_bounds__(THREADS) divide(const Parameters params) {
    const int j = warp_in_grid();
    if (j >= params.size || own_lane()) return;
    const double* const couplings = params.couplings();
    const double taken = fabs(couplings[j]) + (j ? fabs(couplings[j - 1]) : 0);
    params.hand_on(params.levels, j, params.values()[j] - taken, {1, 1});
}

extern "C" __global__ void __launch_bounds__(THREADS) find_roots(const Parameters params) {
    const int k = warp_in_grid();
    if (k >= params.n) return;
    const Merge merge = params.merge_of(params.level, k);
    if (merge.rho == 0) return;
    const Secular posed = params.at(params.level).posed;
    const Root root = posed.root_above(merge, k);
    if (own_lane() == 0) posed.roots[k] = root;
}

extern "C" __global__ void __launch_bounds__(THREADS) find_z(const Parameters params) {
    const int j = warp_in_grid();
    if (j >= params.n) return;
    const Merge merge = params.merge_of(params.level, j);
    if (merge.rho == 0) return;
    const Level level = params.at(params.level);
    const double size = level.posed.exact_z(merge, j);
    if (own_lane() == 0) level.exact_z[j] = copysign(size, level.posed.z[j]);
}

// Finds the length and the ends of each merged eigenvector.
extern "C" __global__ void __launch_bounds__(THREADS) conquer(const Parameters params) {
    const int k = warp_in_grid();
    if (k >= params.n) return;
    const Merge merge = params.merge_of(params.level, k);
    const Level level = params.at(params.level);
    const Secular solved = level.solved();
    if (merge.rho == 0) {
        if (own_lane() == 0) params.hand_on(params.level, k, solved.poles[k], level.ends[k]);
        return;
    }
    const Root root = solved.roots[k];
    double first = 0, last = 0, squares = 0;
#pragma unroll 4
    for (int j = merge.start + own_lane(); j < merge.stop; j += 32) {
        const double element = solved.element(j, root);
        squares += element * element;
        first += element * level.ends[j].first;
        last += element * level.ends[j].last;
    }
    const double unit = 1 / sqrt(warp_sum(squares));
    const Ends ends = {warp_sum(first) * unit, warp_sum(last) * unit};
    if (own_lane()) return;
    level.units[k] = unit;
    params.hand_on(params.level, k, solved.value_of(root), ends);
}

// An integer that sorts as the number does, and gives NaN a place too.
__device__ inline long long key_of(double value) {
    const long long bits = __double_as_longlong(value);
    return bits < 0 ? bits ^ 0x7fffffffffffffff : bits;
}

extern "C" __global__ void __launch_bounds__(THREADS) sort(const Parameters params) {
    const int k = warp_in_grid();
    if (k >= params.n) return;
    const double* const values = params.values();
    const long long own = key_of(values[k]);
    int lower = 0;
#pragma unroll 4
    for (int j = own_lane(); j < params.n; j += 32) {
        const long long other = key_of(values[j]);
        lower += other < own || (other == own && j < k);
    }
    const int rank = int(warp_sum(lower));
    if (own_lane()) return;
    params.target[rank] = values[k];
    params.order()[rank] = k;
}

// Writes the eigenvectors of a level's parts, one under the other. A part has at most 32 rows, so
// that a warp can hold a row and take it through all the levels below.
extern "C" __global__ void __launch_bounds__(THREADS) leaf_vectors(const Parameters params) {
    const int row = warp_in_grid(), width = params.columns;
    if (row >= params.size) return;
    const int start = row - row % width, k = start + min(own_lane(), width - 1);
    double own = k == row;
    for (int level = params.levels - 1; level >= params.level; --level) {
        const Merge merge = params.merge_of(level, k), of_row = params.merge_of(level, row);
        const Secular solved = params.at(level).solved();
        const bool changes = merge.rho != 0 && merge.start == of_row.start;
        const Root root = changes ? solved.roots[k] : Root{};
        double sum = 0;
        for (int j = of_row.start; j < of_row.stop; ++j) {
            const double element = __shfl_sync(0xffffffff, own, j - start);
            if (changes) sum += element * solved.element(j, root);
        }
        if (changes) own = sum * params.at(level).units[k];
    }
    if (own_lane() < width) params.target[own_lane() * params.size + row] = own;
}

// Writes the eigenvectors of a level's merges, one under the other. Level 0 has its columns in the
// order of the values. A warp takes one column of one merge.
extern "C" __global__ void __launch_bounds__(THREADS) merge_vectors(const Parameters params) {
    const int part = warp_in_grid() / params.columns, column = warp_in_grid() % params.columns;
    if (part >= 1 << params.level) return;
    const int start = params.start_of(params.level, part);
    const int k = params.level ? start + column : params.order()[params.first_column + column];
    const int stop = min(params.start_of(params.level, part + 1), params.first_row + params.rows);
    const Merge merge = params.merge_of(params.level, k);
    const Level level = params.at(params.level);
    const Root root = merge.rho == 0 ? Root{} : level.posed.roots[k];
    const double unit = merge.rho == 0 ? 0 : level.units[k];
    double* const target = params.target + (long long)column * params.rows - params.first_row;
#pragma unroll 4
    for (int j = max(start, params.first_row) + own_lane(); j < stop; j += 32) {
        const bool is_merged = merge.start <= j && j < merge.stop;
        target[j] = is_merged ? level.solved().element(j, root) * unit : j == k;
    }
}
