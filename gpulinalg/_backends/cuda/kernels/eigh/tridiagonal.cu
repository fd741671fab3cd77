// The eigenproblem of one large real symmetric tridiagonal matrix (stedc), by divide and conquer
// from global memory. secular.cuh has the mathematics of a merge, and merge_tree.cuh the rest.
//
// `divide` makes 1 x 1 parts. Each level then takes `find_roots`, `find_z` and `conquer`.
//
// Macros: those of eigh_team.cuh.

#include "merge_tree.cuh"

// Gives eigenpair k of one level's part to the level above, or to `sort`.
__device__ inline void hand_on(const Parameters& params, int level, int k, double value,
                               Ends ends) {
    if (level == 0) {
        params.values()[k] = value / params.segments()[k].scale();
        return;
    }
    const Level next = params.at(level - 1);
    const Merge merge = params.merge_of(level - 1, k);
    if (merge.rho == 0) next.posed.poles[k] = value;
    else next.posed.pose(merge, k, value, ends, params.couplings()[merge.middle - 1]);
    next.ends[k] = ends;
}

extern "C" __global__ void __launch_bounds__(THREADS) find_segments(const Parameters params) {
    write_segments(params);
}

// Takes out of the diagonal what the merges will put back.
extern "C" __global__ void __launch_bounds__(THREADS) divide(const Parameters params) {
    const int j = warp_in_grid();
    if (j >= params.size || own_lane()) return;
    const double* const couplings = params.couplings();
    const double taken = fabs(couplings[j]) + (j ? fabs(couplings[j - 1]) : 0);
    hand_on(params, params.levels, j, params.values()[j] - taken, {1, 1});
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
        if (own_lane() == 0) hand_on(params, params.level, k, solved.poles[k], level.ends[k]);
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
    hand_on(params, params.level, k, solved.value_of(root), ends);
}

extern "C" __global__ void __launch_bounds__(THREADS) sort(const Parameters params) {
    write_sorted(params);
}

struct Eigenvector {
    Merge merge;
    Secular solved;
    Root root = {};
    double unit = 0;

    __device__ Eigenvector(const Parameters& params, int level, int k)
        : merge(params.merge_of(level, k)), solved(params.at(level).solved()) {
        if (merge.rho != 0) root = solved.roots[k], unit = params.at(level).units[k];
    }

    __device__ double element(int j) const { return solved.element(j, root) * unit; }
    static __device__ double single(const Parameters&, int) { return 1; }
};

extern "C" __global__ void __launch_bounds__(THREADS) leaf_vectors(const Parameters params) {
    write_leaf_vectors<Eigenvector>(params);
}

extern "C" __global__ void __launch_bounds__(THREADS) merge_vectors(const Parameters params) {
    write_merge_vectors<Eigenvector>(params);
}
