// A peer's Gram of CSR rows: a block for each row adds its pairs of entries with float32 atomics.
extern "C" __global__ void row_pairs(const int* indptr, const int* indices, const float* data,
                                     int columns, float* upper) {
    const int start = indptr[blockIdx.x], stop = indptr[blockIdx.x + 1];
    for (int one = start; one < stop; ++one) {
        float* row = upper + (long long)indices[one] * columns;
        for (int other = one + threadIdx.x; other < stop; other += blockDim.x)
            atomicAdd(row + indices[other], data[one] * data[other]);
    }
}
