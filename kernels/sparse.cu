// Compressed lines (the rows of CSR, or the columns of CSC), read as they are stored.
//
// A line's entries lie from its start to its stop, and their indices ascend strictly from `first`.
// One thread owns each sum and adds its terms in order, so there are no atomics. Dense arrays are
// C-contiguous.
#include "common.cuh"

#define EACH(at, count)                                                             \
    for (index_t at = index_t(blockIdx.x) * blockDim.x + threadIdx.x; at < (count); \
         at += index_t(gridDim.x) * blockDim.x)

constexpr int WARP = 32;

template <class In> __device__ __forceinline__ void read_as(In x, double& out) { out = widen(x); }
__device__ __forceinline__ void read_as(float x, float& out) { out = x; }

// Kahan's step: a long running sum of like terms would round the same way each time.
template <class Real> __device__ __forceinline__ void add(Real term, Real& sum, Real& lost) {
    const Real owed = term - lost, next = sum + owed;
    lost = (next - sum) - owed;
    sum = next;
}

// With `moments`, the width is 2 and `dense` is one scale s for each row, or null for ones. The
// terms are then s²·x and (s·x)².
template <class Real>
__device__ __forceinline__ Real factor_of(const Real* dense, index_t row, int width, int column, int moments) {
    return !moments ? dense[row * width + column] : dense ? dense[row] : Real(1);
}
template <class In, class Real>
__device__ __forceinline__ Real term_of(In stored, Real factor, int column, int moments) {
    Real x;
    read_as(stored, x);
    x *= factor;
    return !moments ? x : x * (column ? x : factor);
}

// The first entry at or after `index`.
template <class Index>
__device__ __forceinline__ index_t find(const Index* indices, index_t start, index_t stop, index_t index) {
    while (start < stop) {
        const index_t middle = start + (stop - start) / 2;
        if (indices[middle] < index) start = middle + 1;
        else stop = middle;
    }
    return start;
}

// sums[split] = lines·dense, over one of gridDim.y equal shares of each line. Neighbouring threads
// share a line and read neighbouring values of `dense`.
template <class In, class Index, class Real>
__global__ void sparse_gather(const In* data, const Index* indices, const Index* starts, const Index* stops,
                              index_t lines, index_t first, const Real* dense, int width, int moments,
                              Real* sums) {
    EACH(at, lines * width) {
        const index_t start = starts[at / width], length = stops[at / width] - start;
        const index_t stop = start + length * (blockIdx.y + 1) / gridDim.y;
        const int column = at % width;
        Real sum = 0, lost = 0;
#pragma unroll 4
        for (index_t entry = start + length * blockIdx.y / gridDim.y; entry < stop; ++entry) {
            const Real factor = factor_of(dense, indices[entry] - first, width, column, moments);
            add(term_of(data[entry], factor, column, moments), sum, lost);
        }
        sums[blockIdx.y * lines * width + at] = sum;
    }
}

// sums[split] += linesᵀ·dense, over one of gridDim.y shares of the lines. `lost` is like `sums`.
//
// A block is one warp, which owns one of gridDim.x bands of indices and 32 columns of `dense`. Its
// lanes find the band in 32 lines at once, and then each adds up a column of its own.
template <class In, class Index, class Real>
__global__ void sparse_scatter(const In* data, const Index* indices, const Index* starts, const Index* stops,
                               index_t lines, index_t first, index_t extent, const Real* dense, int width,
                               int moments, Real* sums, Real* lost) {
    __shared__ index_t from[WARP], to[WARP];
    const index_t low = first + extent * blockIdx.x / gridDim.x;
    const index_t high = first + extent * (blockIdx.x + 1) / gridDim.x;
    const index_t end = lines * (blockIdx.y + 1) / gridDim.y;
    const int lane = threadIdx.x, column = blockIdx.z * WARP + lane;
    const index_t own = (blockIdx.y * extent - first) * width + column;
    for (index_t top = lines * blockIdx.y / gridDim.y; top < end; top += WARP) {
        if (top + lane < end) {
            from[lane] = find(indices, starts[top + lane], stops[top + lane], low);
            to[lane] = find(indices, from[lane], stops[top + lane], high);
        }
        __syncthreads();
        for (int line = 0; column < width && line < WARP && top + line < end; ++line) {
            if (from[line] == to[line]) continue;
            const Real factor = factor_of(dense, top + line, width, column, moments);
            for (index_t entry = from[line]; entry < to[line]; ++entry) {
                const index_t at = own + index_t(indices[entry]) * width;
                add(term_of(data[entry], factor, column, moments), sums[at], lost[at]);
            }
        }
        __syncthreads();
    }
}

template <class Real>
__global__ void sparse_join(const Real* sums, int splits, index_t size, double* out) {
    EACH(at, size) {
        Real sum = 0, lost = 0;
        for (int split = 0; split < splits; ++split) add(sums[split * size + at], sum, lost);
        out[at] = widen(sum);
    }
}

// The lines as rows of `out`, which holds zeros. Each has a warp.
template <class Bits, class Index>
__global__ void sparse_spread(const Bits* data, const Index* indices, const Index* starts, const Index* stops,
                              index_t lines, index_t first, index_t extent, Bits* out) {
    EACH(at, lines * WARP) {
        const index_t line = at / WARP, stop = stops[line];
        for (index_t entry = starts[line] + at % WARP; entry < stop; entry += WARP)
            out[line * extent + indices[entry] - first] = data[entry];
    }
}

// Each line's values at the `wanted` indices.
template <class Bits, class Index>
__global__ void sparse_pick(const Bits* data, const Index* indices, const Index* starts, const Index* stops,
                            index_t lines, const Index* wanted, index_t count, Bits* out) {
    EACH(at, lines * count) {
        const index_t stop = stops[at / count], index = wanted[at % count];
        const index_t entry = find(indices, starts[at / count], stop, index);
        out[at] = entry < stop && indices[entry] == index ? data[entry] : Bits(0);
    }
}

template <class Index>
__global__ void sparse_search(const Index* indices, const Index* starts, const Index* stops, index_t lines,
                              index_t index, Index* out) {
    EACH(line, lines) out[line] = find(indices, starts[line], stops[line], index);
}

// Raises flags[0] if indices repeat or fall, and flags[1] if anything points outside the matrix.
// Each line has a warp. Threads that race all write the same value.
template <class Index>
__global__ void sparse_check(const Index* indices, const Index* starts, const Index* stops, index_t lines,
                             index_t extent, index_t entries, int* flags) {
    EACH(at, lines * WARP) {
        const index_t start = starts[at / WARP], stop = stops[at / WARP];
        if (start < 0 || stop < start || stop > entries) {
            flags[1] = 1;
            continue;
        }
        for (index_t entry = start + at % WARP; entry < stop; entry += WARP) {
            if (entry > start && indices[entry] <= indices[entry - 1]) flags[0] = 1;
            if (indices[entry] < 0 || indices[entry] >= extent) flags[1] = 1;
        }
    }
}
