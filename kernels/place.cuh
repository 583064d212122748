// Where a thread stands in the kernels that go down columns.
#pragma once
#include "common.cuh"

// A block covers `across` columns and `down` rows at a time. A thread keeps one column, and
// neighbouring threads touch neighbouring memory.
struct Place {
    int down, i, j;
    index_t column;

    __device__ __forceinline__ Place(int across, int column_major) : down(256 / across) {
        i = column_major ? threadIdx.x % down : threadIdx.x / across;
        j = column_major ? threadIdx.x / down : threadIdx.x % across;
        column = index_t(blockIdx.x) * across + j;
    }

    // Write the sums of each column's first two results, and the largest of any others, in a fixed
    // order. `partials` is gridDim.y × COUNT × columns.
    template <int COUNT>
    __device__ __forceinline__ void reduce(const double (&results)[COUNT], index_t columns, double* partials) const {
        __shared__ double table[COUNT][256];
        const int slot = j * down + i;
#pragma unroll
        for (int k = 0; k < COUNT; ++k) table[k][slot] = results[k];
        for (int half = down / 2; half > 0; half /= 2) {
            __syncthreads();
            if (i >= half) continue;
#pragma unroll
            for (int k = 0; k < COUNT; ++k) {
                const double mine = table[k][slot], other = table[k][slot + half];
                table[k][slot] = k < 2 ? mine + other : fmax(mine, other);
            }
        }
        if (i == 0 && column < columns)
            for (int k = 0; k < COUNT; ++k) partials[(COUNT * index_t(blockIdx.y) + k) * columns + column] = table[k][slot];
    }
};
