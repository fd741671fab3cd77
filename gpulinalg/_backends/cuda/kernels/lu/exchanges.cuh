// The row exchanges that a user's pivots stand for (laswp). Step k exchanges rows k and pivots[k].
#pragma once

// A pivot that getrf cannot have given sets the flag, and exchanges nothing.
__device__ inline int checked_pivot(int pivot, int k, int n, int* flag) {
    if (k <= pivot && pivot < n) return pivot;
    *flag = 1;
    return k;
}

// Follows a row backwards through `count` steps from step `first`, and returns where it was before.
__device__ inline int row_before(int row, const int* pivots, int first, int count) {
#pragma unroll 8
    for (int index = count - 1; index >= 0; --index) {
        const int one = first + index, other = pivots[index];
        row = row == one ? other : row == other ? one : row;
    }
    return row;
}
