// Rows, columns and blocks of a working matrix, and one thread's loops over them.
#pragma once

#include "matrices.cuh"

// A kernel whose time is not in these loops may define this as 1, and then compiles much sooner.
#ifndef IS_COMPACT
#define IS_COMPACT 0
#endif

// The loads that a thread has in flight at once.
constexpr int UNROLL = IS_COMPACT ? 2 : 4;

// A row or a column, or one thread's share of it. The length may be zero or less.
struct Slice {
    Element* data;
    int stride, length;

    __device__ Element& operator[](int at) const { return data[at * stride]; }
    __device__ Slice from(int first) const {
        return {data + first * stride, stride, length - first};
    }
    __device__ Slice reversed() const { return {data + (length - 1) * stride, -stride, length}; }

    // Sets each element to change(index, element). Several are loaded before any is stored, which
    // the compiler could not do itself, since it must assume that they overlap.
    template <typename Change>
    __device__ void update(Change change) const {
        int at = 0;
#pragma unroll 1
        for (; at + UNROLL <= length; at += UNROLL) {
            Element changed[UNROLL];
#pragma unroll
            for (int k = 0; k < UNROLL; ++k) changed[k] = change(at + k, (*this)[at + k]);
#pragma unroll
            for (int k = 0; k < UNROLL; ++k) (*this)[at + k] = changed[k];
        }
        Element changed[UNROLL - 1];
#pragma unroll
        for (int k = 0; k < UNROLL - 1; ++k) {
            if (at + k < length) changed[k] = change(at + k, (*this)[at + k]);
        }
#pragma unroll
        for (int k = 0; k < UNROLL - 1; ++k) {
            if (at + k < length) (*this)[at + k] = changed[k];
        }
    }

    __device__ void subtract_multiple(Slice x, Element factor) const {
        update([&](int at, Element element) { return element.less(x[at], factor); });
    }

    // Returns minus the sum of conj(x[i]) times element i.
    __device__ Element negated_dot(Slice x) const {
        Element sums[2] = {};
        int at = 0;
#pragma unroll 1
        for (; at + UNROLL <= length; at += UNROLL) {
#pragma unroll
            for (int k = 0; k < UNROLL; ++k) {
                sums[k % 2] = sums[k % 2].less(x[at + k].conjugated(true), (*this)[at + k]);
            }
        }
#pragma unroll
        for (int k = 0; k < UNROLL - 1; ++k) {
            if (at + k < length)
                sums[k % 2] = sums[k % 2].less(x[at + k].conjugated(true), (*this)[at + k]);
        }
        return sums[0].plus(sums[1]);
    }
};

// The strides lead to the next row and the next column.
struct Matrix {
    Element* data;
    int rows, columns, down, across;

    __device__ Element& at(int row, int column) const { return data[row * down + column * across]; }
    __device__ Slice column(int index) const { return {&at(0, index), down, rows}; }
    __device__ Slice row(int index) const { return {&at(index, 0), across, columns}; }
    __device__ Matrix transposed() const { return {data, columns, rows, across, down}; }

    // The block below and to the right of an element, which is its first.
    __device__ Matrix from(int row, int column) const {
        return {&at(row, column), rows - row, columns - column, down, across};
    }

    __device__ Matrix top_left(int height, int width) const {
        return {data, height, width, down, across};
    }

    // The same matrix with its rows and its columns in reverse order.
    __device__ Matrix reversed() const {
        return {&at(rows - 1, columns - 1), rows, columns, -down, -across};
    }
};
