// A walk maps an element's flat index to its byte offsets in several arrays of any strides.
//
// Macros: MAX_AXES, and ARRAYS if there are not three.
#pragma once

#ifndef ARRAYS
#define ARRAYS 3
#endif

struct Axis {
    long long length, strides[ARRAYS];
};

struct Offsets {
    long long in[ARRAYS];
};

struct Walk {
    long long size, axis_count;
    Axis axes[MAX_AXES];  // innermost first

    __device__ Offsets at(long long index) const {
        // 64-bit division costs several times as much, so it is kept for arrays that need it.
        return size <= 0xffffffffLL ? by<unsigned>(index) : by<unsigned long long>(index);
    }

   private:
    template <typename Index>
    __device__ Offsets by(Index index) const {
        Offsets offsets = {};
#pragma unroll
        for (int axis = 0; axis < MAX_AXES; ++axis) {
            const bool outermost = axis + 1 >= axis_count;
            const Index outer = outermost ? 0 : index / Index(axes[axis].length);
            const long long position = index - outer * Index(axes[axis].length);
#pragma unroll
            for (int array = 0; array < ARRAYS; ++array) {
                offsets.in[array] += position * axes[axis].strides[array];
            }
            if (outermost) break;
            index = outer;
        }
        return offsets;
    }
};

template <typename T>
__device__ T& element(char* array, long long offset) {
    return *reinterpret_cast<T*>(array + offset);
}
