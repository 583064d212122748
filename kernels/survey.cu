// What prepare.cu does for a float32 tile, in pairs of floats: one float64 operation for each value
// with the moments, and none without them.
#include "pairs.cuh"
#include "place.cuh"

// Each row's scale and pivot, either of which may be null, as a `Row`.
template <int THREADS>
__global__ void pack_rows(index_t rows, const double* row_pivot, const double* row_scale, float* packed_rows) {
    const index_t row = index_t(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= rows) return;
    const Pair scale = row_scale ? usual_factor(row_scale[row], SCALE_REACH) : Pair{1.0f, 0.0f};
    reinterpret_cast<Row*>(packed_rows)[row] = {scale, row_pivot ? usual_pivot(row_pivot[row]) : 0.0f, 0.0f};
}

// Any pointer but `x` may be null. `partials` is gridDim.y × 3 × columns: sums, squares and peaks.
template <class In>
__global__ void __launch_bounds__(256, 2)
survey(const In* x, index_t rows, index_t columns, index_t row_stride, index_t column_stride,
       const double* pivot, const double* row_scale, const double* column_scale, const double* row_pivot,
       const float* packed_rows, int across, int column_major, float* tile, double* partials) {
    constexpr int LOADS = 8;  // in flight for each thread
    const Place place(across, column_major);
    const int down = place.down;

    double sum = 0, square = 0, peak = 0;
    float single_peak = 0;
    if (place.column < columns) {
        const Column column(pivot ? pivot[place.column] : 0.0, column_scale ? column_scale[place.column] : 1.0, SCALE_REACH);
        const index_t stride = index_t(gridDim.y) * down * LOADS, tile_stride = column_major ? 1 : columns;
        const index_t tile_start = column_major ? place.column * rows : place.column;
        x += place.column * column_stride;
        for (index_t first = index_t(blockIdx.y) * down * LOADS + place.i; first < rows; first += stride) {
            const int left = int(min(rows - first, index_t(down * LOADS)));
            const In* source = x + first * row_stride;
            In stored[LOADS] = {};
#pragma unroll
            for (int s = 0; s < LOADS; ++s, source += down * row_stride)
                if (s * down < left) stored[s] = *source;

            Pair sums = {}, squares = {};
            float size = 0, largest = 0;
            unsigned differs = 0;  // by bits, which also show a subnormal
#pragma unroll
            for (int s = 0; s < LOADS; ++s) {
                if (s * down >= left) break;
                const Row row = row_at(packed_rows, first + s * down);
                const float single = as_float(stored[s]);
                const Pair value = column.paired(single, row, row_scale);
                if (row.scale.high != 0) differs |= __float_as_uint(single) ^ __float_as_uint(column.single_pivot + row.pivot);
                size = __fadd_rn(size, fabsf(value.high));
                if (tile) tile[tile_start + (first + s * down) * tile_stride] = __fadd_rn(value.high, value.low);
                if (!partials) continue;
                sums = plus(sums, row_scale ? times(value, row.scale) : value);
                squares = plus(squares, times(value, value));
                largest = fmaxf(largest, fabsf(value.high));
            }
            // Between these sizes no square overflows, and nothing that was flushed matters.
            if ((size >= 0x1p-36f && size <= 0x1p60f) || (size == 0 && differs << 1 == 0)) {
                if (!partials) continue;
                sum += widen(sums.high) + widen(sums.low);
                square += widen(squares.high) + widen(squares.low);
                single_peak = fmaxf(single_peak, largest);
                continue;
            }
#pragma unroll 1
            for (index_t row = first; row < first + left; row += down) {
                const double scale = row_scale ? row_scale[row] : 1.0;
                const double value = column.wide(x[row * row_stride], row_pivot, scale, row);
                if (tile) tile[tile_start + row * tile_stride] = float(value);
                sum += value * scale;
                square += value * value;
                peak = fmax(peak, fabs(value));
            }
        }
    }
    if (partials) place.reduce({sum, square, fmax(peak, widen(single_peak))}, columns, partials);
}
