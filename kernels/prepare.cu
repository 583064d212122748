// tile = diag(row_scale)·(X − pivot)·diag(column_scale), from any strides and type, ready for cuBLAS,
// with each column's sum, sum of squares and largest magnitude in float64.
// Any pointer but `x` may be null. `partials` is gridDim.y × 3 × columns.
#include "place.cuh"

template <class In, class Out>
__global__ void __launch_bounds__(256, sizeof(In) > 1 ? 3 : 2)  // with three blocks, bytes spill
prepare(const In* x, index_t rows, index_t columns, index_t row_stride, index_t column_stride,
        const double* pivot, const double* row_scale, const double* column_scale,
        int across, int column_major, Out* tile, double* partials) {
    constexpr int LOADS = 8;  // in flight for each thread
    const Place place(across, column_major);
    const int down = place.down, i = place.i;
    const index_t column = place.column;

    double sum = 0, square = 0, peak = 0;
    if (column < columns) {
        const double centre = pivot ? pivot[column] : 0.0;
        const double factor = column_scale ? column_scale[column] : 1.0;
        const index_t stride = index_t(gridDim.y) * down * LOADS, tile_stride = column_major ? 1 : columns;
        for (index_t first = index_t(blockIdx.y) * down * LOADS + i; first < rows; first += stride) {
            const int left = int(min(rows - first, index_t(down * LOADS)));
            const In* source = x + column * column_stride + first * row_stride;
            In stored[LOADS] = {};
#pragma unroll
            for (int s = 0; s < LOADS; ++s, source += down * row_stride)
                if (s * down < left) stored[s] = *source;
            index_t at = (column_major ? column * rows : column) + first * tile_stride;
#pragma unroll
            for (int s = 0; s < LOADS; ++s, at += down * tile_stride) {
                if (s * down >= left) break;
                const double scale = row_scale ? row_scale[first + s * down] : 1.0;
                const double value = minus(stored[s], centre) * scale * factor;
                if (tile) tile[at] = Out(value);
                sum += value * scale;
                square += value * value;
                peak = fmax(peak, fabs(value));
            }
        }
    }
    if (partials) place.reduce({sum, square, peak}, columns, partials);
}
