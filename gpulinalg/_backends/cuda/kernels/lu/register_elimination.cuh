// Gaussian elimination with partial pivoting (getf2), with the matrix in the registers of a block.
//
// The warps take the columns in turn, and the lanes the rows. So one warp finds a pivot and its
// multipliers, and after one barrier each warp updates its own columns. Rows never move: a lane
// only notes where its rows would now be.
//
// Macros: ROWS (of each lane), and MAX_THREADS, which is the size of the team.
#pragma once

#include "elimination.cuh"

constexpr int WARPS = MAX_THREADS / 32, COLUMNS = 32 * ROWS / WARPS;

// A warp's part of the pivot's row, by which its lanes share that. It moves 16 bytes at a time.
struct alignas(16) PivotRow {
    Element of[COLUMNS];
};

// One thread's elements. Only constants can index registers, so the loops over them are unrolled.
struct Tile {
    Element of[ROWS][COLUMNS];
    int places[ROWS];  // -1 for a row past the matrix

    static __device__ int row(int i) { return 32 * i + threadIdx.x % 32; }
    static __device__ int column(int j) { return WARPS * j + threadIdx.x / 32; }

    // Does the first half of step k, in the warp whose column j that is. Column k of `a` gets the
    // multipliers, and zeros in the rows that are done. Returns whether the pivot is zero.
    __device__ bool take_pivot(int k, int j, Matrix a, Steps steps, PivotRow& shared) {
        Real largest = -1;
        int place = k;  // which wins if all are NaN
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const Real size = places[i] >= k ? pivot_size(of[i][j]) : -2;
            const bool is_better = size > largest || (size == largest && places[i] < place);
            largest = is_better ? size : largest;
            place = is_better ? places[i] : place;
        }
        const int found = first_largest({row(0), 5}, largest, place);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            if (places[i] == found) shared.of[j] = of[i][j];
        }
        __syncwarp();
        const Element pivot = shared.of[j];
        const Divisor divisor = Divisor::of(pivot);
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const bool remains = places[i] >= k && places[i] != found;
            const Element quotient = multiplier(of[i][j], pivot, divisor);
            if (remains) of[i][j] = quotient;
            if (places[i] >= 0) a.at(row(i), k) = remains ? quotient : Element::of(0);
        }
        if (row(0) == 0) steps.pivots[k] = found, steps.divisors[k] = divisor;
        return pivot.is_zero();
    }

    // Does the second half of step k, on the columns from `first`.
    __device__ void update(int k, int first, Matrix a, Steps steps, PivotRow& shared) {
        const int found = steps.pivots[k];
        Element multipliers[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            multipliers[i] = places[i] >= 0 ? a.at(row(i), k) : Element::of(0);
            places[i] = places[i] == found ? k : places[i] == k ? found : places[i];
            if (places[i] != k) continue;
#pragma unroll
            for (int j = first; j < COLUMNS; ++j) shared.of[j] = of[i][j];
        }
        __syncwarp();
#pragma unroll
        for (int j = first; j < COLUMNS; ++j) {
            if (j > first && j % 4 == 0 && WARPS * j >= a.columns) break;
            const Element u = j > first || column(j) > k ? shared.of[j] : Element::of(0);
#pragma unroll
            for (int i = 0; i < ROWS; ++i) of[i][j] = of[i][j].less(multipliers[i], u);
        }
    }
};

// Does as `eliminate` for a square matrix, after a barrier. It tells one warp of a zero pivot.
__device__ inline bool eliminate_in_registers(Matrix a, Steps steps, PivotRow* of_warps) {
    const int n = a.rows, warp = threadIdx.x / 32;
    Tile tile;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int row = Tile::row(i);
        tile.places[i] = row < n ? row : -1;
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) {
            const int column = Tile::column(j);
            tile.of[i][j] = row < n && column < n ? a.at(row, column) : Element::of(0);
        }
    }
    bool is_singular = false;
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) {
#pragma unroll 1
        for (int k = WARPS * j; k < min(WARPS * (j + 1), n); ++k) {
            // The vote shows the compiler that the warp stays together.
            if (__any_sync(WHOLE_WARP, Tile::column(j) == k))
                is_singular |= tile.take_pivot(k, j, a, steps, of_warps[warp]);
            __syncthreads();
            tile.update(k, j, a, steps, of_warps[warp]);
        }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        if (tile.places[i] < 0) continue;
        if (warp == 0) steps.order[tile.places[i]] = Tile::row(i);
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) {
            if (Tile::column(j) < n) a.at(tile.places[i], Tile::column(j)) = tile.of[i][j];
        }
    }
    __syncthreads();
    return is_singular;
}
