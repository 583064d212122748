// Shifting a value with no float64 arithmetic, which most cards run 32 to 64 times slower.
//
// A `Pair` of floats holds about 48 bits. CuPy flushes float32 subnormals and floats overflow early,
// so whatever is not of a usual size is marked with a NaN. That reaches the result, and the kernel
// then works that value out again in float64. The `_rn` intrinsics are never fused or reordered.
#pragma once
#include "common.cuh"

struct Pair { float high, low; };

__device__ __forceinline__ Pair two_sum(float a, float b) {
    const float sum = __fadd_rn(a, b), from_b = __fadd_rn(sum, -a);
    return {sum, __fadd_rn(__fadd_rn(a, __fadd_rn(from_b, -sum)), __fadd_rn(b, -from_b))};
}

__device__ __forceinline__ Pair plus(Pair a, Pair b) {
    const Pair sum = two_sum(a.high, b.high);
    return {sum.high, __fadd_rn(a.low, __fadd_rn(sum.low, b.low))};
}

__device__ __forceinline__ Pair times(Pair a, Pair b) {
    const float high = __fmul_rn(a.high, b.high);
    return {high, __fmaf_rn(a.high, b.low, __fmaf_rn(a.low, b.high, __fmaf_rn(a.high, b.high, -high)))};
}

__device__ __forceinline__ Pair pair_of(double x) {
    const float high = float(x);
    return {high, float(x - widen(high))};
}

__device__ __forceinline__ float unusual() { return __uint_as_float(0x7fc00000u); }

// A factor that is zero, or between 1/reach and reach.
__device__ __forceinline__ Pair usual_factor(double factor, float reach) {
    const Pair pair = pair_of(factor);
    const bool usual = (pair.high <= reach && pair.high * reach >= 1.0f) || factor == 0;
    return {usual ? pair.high : unusual(), pair.low};
}

// A pivot that a float holds exactly, and whose differences from other floats are not subnormal.
__device__ __forceinline__ float usual_pivot(double pivot) {
    const float single = float(pivot);
    return (widen(single) == pivot && fabsf(single) >= 0x1p-60f) || pivot == 0 ? single : unusual();
}

template <class In> __device__ __forceinline__ float as_float(In x) { return float(x); }

template <> __device__ __forceinline__ float as_float(bfloat16 x) {
    return __uint_as_float(unsigned(x.bits) << 16);
}

template <> __device__ __forceinline__ float as_float(float16 x) {
    // Move the fields to a float's places. A subnormal is given a leading one, which is then taken off.
    const unsigned fields = (x.bits & 0x7fffu) << 13;
    float size = __uint_as_float(fields + (112u << 23));
    if (fields < 1u << 23) size = __uint_as_float(fields + (113u << 23)) - 0x1p-14f;
    if (fields >= 31u << 23) size = unusual();
    return x.bits & 0x8000u ? -size : size;
}

constexpr float SCALE_REACH = 0x1p20f;

// A row's part of the shift, as `pack_rows` writes it. Only a transposed matrix has row pivots.
struct alignas(16) Row { Pair scale; float pivot, unused; };

__device__ __forceinline__ Row row_at(const float* packed_rows, index_t row) {
    return packed_rows ? reinterpret_cast<const Row*>(packed_rows)[row] : Row{{1.0f, 0.0f}, 0.0f, 0.0f};
}

// One column of diag(row_scale)·(X − pivot)·factor.
struct Column {
    double pivot, factor;
    float single_pivot;
    Pair paired_factor;

    __device__ __forceinline__ Column(double pivot, double factor, float reach)
        : pivot(pivot), factor(factor), single_pivot(usual_pivot(pivot)), paired_factor(usual_factor(factor, reach)) {}

    __device__ __forceinline__ Pair paired(float x, const Row& row, bool scaled) const {
        const Pair difference = two_sum(x, -(single_pivot + row.pivot));  // one of the pivots is zero
        return times(scaled ? times(difference, row.scale) : difference, paired_factor);
    }

    template <class In>
    __device__ __forceinline__ double wide(In x, const double* row_pivot, double scale, index_t row) const {
        return minus(x, row_pivot ? row_pivot[row] : pivot) * scale * factor;
    }
};
