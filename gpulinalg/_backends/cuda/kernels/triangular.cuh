// What the triangular kernels share. They know only a lower triangle: an upper one is that with
// both axes reversed, which the launcher does through the strides.
#pragma once

#include "stack.cuh"

// X A = B for `count` matrices, where A is n x n and X has `rows` rows. B's first
// `identity_rows` rows are those of the identity, and X holds the others.
struct Job {
    Stack a, x;
    long long count, rows;
    int n, identity_rows, unit;
};
