// Sorting by counting, which needs no barrier: each thread finds the place of its own value.
#pragma once

// The position of values[k] in ascending order. Equal values keep their order.
template <typename T>
__device__ int rank_of(const T* values, int n, int k) {
    int rank = 0;
    for (int j = 0; j < n; ++j) rank += values[j] < values[k] || (values[j] == values[k] && j < k);
    return rank;
}
