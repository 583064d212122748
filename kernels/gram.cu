// The float64 Gram of diag(row_scale)·(X − pivot), with its column sums and squares, in one read of X.
//
// In XᵀX both operands of `mma` want the same thing from a lane: row lane % 4 and column lane / 4 of
// a 4 × 8 patch of X. So values go from memory to the tensor cores without being rearranged, and a
// patch is four or eight whole sectors in either memory order.
//
// Each thread block writes a partial result of (SIDE + 2) × SIDE: its part of the Gram, then the
// sums, then the squares. `gram_reduce` adds these in a fixed order, so results repeat bit for bit.
#include "common.cuh"

// Up to 32 columns: each warp keeps the whole upper triangle in registers and takes its own rows.
template <class In, int SIDE>
__global__ void __launch_bounds__(256, 2)
gram_narrow(const In* x, index_t rows, int columns, index_t row_stride, index_t column_stride,
            const double* pivot, const double* row_scale, double* partials) {
    constexpr int GROUPS = SIDE / 8, BANDS = (GROUPS + 1) / 2, WARPS = 8;
    constexpr int STEPS = (sizeof(In) > 4 || (MMA_ARCH >= 1000 && SIDE == 32) ? 8 : 16) / GROUPS;  // loads in flight, short of spilling
    __shared__ double total[SIDE + 2][SIDE];
    const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;

    const In* source[GROUPS];
    double centre[GROUPS], sums[GROUPS] = {}, squares[GROUPS] = {}, gram[BANDS][GROUPS][4] = {};
#pragma unroll
    for (int j = 0; j < GROUPS; ++j) {
        const int column = min(8 * j + g, columns - 1);  // columns past the end repeat the last
        source[j] = x + column * column_stride;
        centre[j] = pivot ? pivot[column] : 0.0;
    }

    const index_t stride = index_t(gridDim.x) * WARPS * STEPS * 4;
    for (index_t first = (index_t(blockIdx.x) * WARPS + warp) * STEPS * 4; first < rows; first += stride) {
        const int left = int(min(rows - first, index_t(STEPS * 4))) - t;
        In stored[STEPS][GROUPS] = {};
#pragma unroll
        for (int s = 0; s < STEPS; ++s)
#pragma unroll
            for (int j = 0; j < GROUPS; ++j)
                if (4 * s < left) stored[s][j] = source[j][(first + 4 * s + t) * row_stride];
#pragma unroll
        for (int s = 0; s < STEPS; ++s) {
            double scale = 4 * s < left, value[GROUPS];
            if (row_scale && 4 * s < left) scale = row_scale[first + 4 * s + t];
#pragma unroll
            for (int j = 0; j < GROUPS; ++j) {
                value[j] = minus(stored[s][j], centre[j]) * scale;
                sums[j] += value[j] * scale;
                squares[j] += value[j] * value[j];
            }
#pragma unroll
            for (int i = 0; i < BANDS; ++i)
#pragma unroll
                for (int j = 2 * i; j < GROUPS; ++j)
                    mma(gram[i][j], value[2 * i], value[min(2 * i + 1, GROUPS - 1)], value[j]);
        }
    }

    for (int e = threadIdx.x; e < (SIDE + 2) * SIDE; e += 256) total[e / SIDE][e % SIDE] = 0;
#pragma unroll
    for (int j = 0; j < GROUPS; ++j) {
        sums[j] = quad_sum(sums[j]);
        squares[j] = quad_sum(squares[j]);
    }
    for (int turn = 0; turn < WARPS; ++turn) {
        __syncthreads();
        if (turn != warp) continue;
#pragma unroll
        for (int j = 0; j < GROUPS; ++j) {
#pragma unroll
            for (int i = 0; i <= j / 2; ++i)
#pragma unroll
                for (int e = 0; e < 4; ++e)
                    if (2 * i + e / 2 < GROUPS)
                        total[16 * i + e / 2 * 8 + g][8 * j + 2 * t + e % 2] += gram[i][j][e];
            if (t == 0) {
                total[SIDE][8 * j + g] += sums[j];
                total[SIDE + 1][8 * j + g] += squares[j];
            }
        }
    }
    __syncthreads();
    double* partial = partials + index_t(blockIdx.x) * (SIDE + 2) * SIDE;
    for (int e = threadIdx.x; e < (SIDE + 2) * SIDE; e += 256) partial[e] = total[e / SIDE][e % SIDE];
}

// Blocks of the upper triangle are numbered column by column.
__device__ __forceinline__ int block_number(int i, int j) { return j * (j + 1) / 2 + i; }

// How many ranges of rows a block is split into. Blocks on the diagonal or in the last column cost
// less, so they take fewer, longer ranges. `counts` holds the four cases, 16 bits each.
__device__ __forceinline__ int split_count(index_t counts, int i, int j, int side, int columns) {
    const bool last = (j + 1) * side >= columns;
    return int(counts >> 16 * ((i == j) + 2 * last)) & 0xffff;
}

// One SIDE × SIDE block of the Gram over `length` rows. Each warp owns a 32 × 32 tile of it.
//
// A stage is two panels of 16 rows in shared memory. Off the diagonal they are the block's two column
// ranges. On it they are successive rows: tiles above the diagonal take the first panel and tiles
// below it the second, so no warp idles and no product is formed twice. `gram_reduce` adds the halves.
template <class In, int SIDE, bool DIAGONAL>
__device__ __forceinline__ void
gram_block(const In* x, int length, int columns, index_t row_stride, index_t column_stride,
           const double* pivot, const double* row_scale, int block_i, int block_j, double* partials) {
    constexpr int TILES = SIDE / 32, OWN = 4 / TILES, RANGES = DIAGONAL ? 1 : 2;
    constexpr int STEPS = 8 / RANGES, STAGE_ROWS = 4 * STEPS;
    constexpr int PATCH = 32, SLICE = SIDE / 8 * PATCH, PANEL = 4 * SLICE, STAGE = 2 * PANEL;
    extern __shared__ double stages[];  // [2 stages][2 panels][4 slices][SIDE / 8 patches][32 lanes]
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
    // A Latin square: each of an SM's four schedulers gets one tile of every row, column and diagonal.
    const int tile_j = warp / TILES;
    const int tile_i = TILES == 4 ? (warp % 4) ^ ((0x78 >> 2 * tile_j) & 3) : warp % TILES;
    const bool needed = block_i * SIDE + 32 * tile_i < columns && block_j * SIDE + 32 * tile_j < columns;
    const int panel = DIAGONAL && tile_i > tile_j ? PANEL : 0;
    const int a_offset = panel + 4 * tile_i * PATCH + lane;
    const int b_offset = (DIAGONAL ? panel : PANEL) + 4 * tile_j * PATCH + lane;

    const In* source[RANGES][OWN];
    double centre[RANGES][OWN], sums[OWN] = {}, squares[OWN] = {}, gram[2][4][4] = {};
#pragma unroll
    for (int r = 0; r < RANGES; ++r)
#pragma unroll
        for (int o = 0; o < OWN; ++o) {
            const int column = min((r ? block_j : block_i) * SIDE + 8 * (warp * OWN + o) + g, columns - 1);
            source[r][o] = x + column * column_stride + t * row_stride;
            centre[r][o] = pivot ? pivot[column] : 0.0;
        }

    // Values wait in registers for a whole stage, which hides the latency of memory.
    In stored[RANGES][STEPS][OWN] = {};
    const index_t step = 4 * row_stride;
    double scales;  // lane i holds the scale of the stage's row i, which is zero past the end
    auto load = [&](int start) {
        scales = start + lane >= length ? 0.0 : row_scale ? row_scale[start + lane] : 1.0;
#pragma unroll
        for (int s = 0; s < STEPS; ++s)
#pragma unroll
            for (int r = 0; r < RANGES; ++r)
#pragma unroll
                for (int o = 0; o < OWN; ++o) {
                    if (4 * s < length - start - t) stored[r][s][o] = *source[r][o];
                    source[r][o] += step;
                }
    };
    auto store = [&](double* stage, bool scaled) {
#pragma unroll
        for (int s = 0; s < STEPS; ++s) {
            const double scale = scaled ? __shfl_sync(ALL_LANES, scales, 4 * s + t) : 1.0;
#pragma unroll
            for (int r = 0; r < RANGES; ++r)
#pragma unroll
                for (int o = 0; o < OWN; ++o) {
                    const double value = minus(stored[r][s][o], centre[r][o]) * scale;
                    if (DIAGONAL) {
                        sums[o] += value * scale;
                        squares[o] += value * value;
                    }
                    stage[(r * STEPS + s) * SLICE + (warp * OWN + o) * PATCH + lane] = value;
                }
        }
    };
    auto refill = [&](int start, double* stage) {
        if (row_scale || start + STAGE_ROWS > length) store(stage, true);
        else store(stage, false);
        load(start + STAGE_ROWS);
    };
    auto multiply = [&](const double* a, const double* b, int slices, bool upper_only) {
        constexpr int TIMES = DIAGONAL && MMA_ARCH >= 900 && sizeof(In) <= 4 ? 2 : 1;  // short of spilling
#pragma unroll TIMES
        for (int s = 0; s < slices; ++s, a += SLICE, b += SLICE) {
            double left[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) left[i] = a[i * PATCH];
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                const double right = upper_only ? left[j] : b[j * PATCH];
                mma(gram[0][j], left[0], left[1], right);
                if (!upper_only || j >= 2) mma(gram[1][j], left[2], left[3], right);
            }
        }
    };

    load(0);
    refill(0, stages);
    for (int start = 0; start < length; start += STAGE_ROWS) {
        __syncthreads();
        const int current = start / STAGE_ROWS % 2 * STAGE;
        const double *a = stages + current + a_offset, *b = stages + current + b_offset;
        if (needed && DIAGONAL && tile_i == tile_j) multiply(a, b, 8, true);
        else if (needed) multiply(a, b, 4, false);
        refill(start + STAGE_ROWS, stages + (current ^ STAGE));
    }

    double* partial = partials + (index_t(blockIdx.y) * gridDim.x + blockIdx.x) * (SIDE + 2) * SIDE;
#pragma unroll
    for (int i = 0; i < 2; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j)
#pragma unroll
            for (int e = 0; e < 4; ++e) {
                const int row = 32 * tile_i + 16 * i + e / 2 * 8 + g;
                partial[row * SIDE + 32 * tile_j + 8 * j + 2 * t + e % 2] = gram[i][j][e];
            }
#pragma unroll
    for (int o = 0; o < OWN * DIAGONAL; ++o) {
        const double sum = quad_sum(sums[o]), square = quad_sum(squares[o]);
        if (t == 0) {
            partial[SIDE * SIDE + 8 * (warp * OWN + o) + g] = sum;
            partial[(SIDE + 1) * SIDE + 8 * (warp * OWN + o) + g] = square;
        }
    }
}

// Any number of columns: blockIdx.x picks a block of the upper triangle, blockIdx.y a range of rows.
// A SIDE of 64 is for matrices that are one block.
template <class In, int SIDE>
__global__ void __launch_bounds__(SIDE * SIDE / 32, SIDE == 128 ? 1 : 3)
gram_blocked(const In* x, index_t rows, int columns, index_t row_stride, index_t column_stride,
             const double* pivot, const double* row_scale, double* partials, index_t counts) {
    int j = 0;
    while (block_number(0, j + 1) <= int(blockIdx.x)) ++j;
    const int i = blockIdx.x - block_number(0, j);
    const index_t splits = split_count(counts, i, j, SIDE, columns);
    if (blockIdx.y >= splits) return;
    const index_t share = (rows + 32 * splits - 1) / (32 * splits) * 32, first = share * blockIdx.y;
    const int length = int(max(index_t(0), min(share, rows - first)));
    x += first * row_stride;
    if (row_scale) row_scale += first;
    if (SIDE < 128 || i == j)
        gram_block<In, SIDE, true>(x, length, columns, row_stride, column_stride, pivot, row_scale, i, j, partials);
    else
        gram_block<In, SIDE, false>(x, length, columns, row_stride, column_stride, pivot, row_scale, i, j, partials);
}

// Adds the partial results into (columns + 2) × columns: the symmetric Gram, the sums, the squares.
template <int SIDE>
__global__ void gram_reduce(const double* partials, index_t counts, int columns, double* out) {
    const index_t entry = index_t(blockIdx.x) * blockDim.x + threadIdx.x;
    const int i = int(entry / columns), j = int(entry % columns);
    const bool moment = i >= columns;
    if (i >= columns + 2 || (!moment && i > j)) return;
    const int block_j = j / SIDE, block_i = moment ? block_j : i / SIDE;
    const int row = moment ? SIDE + i - columns : i % SIDE, column = j % SIDE;
    const bool halved = !moment && block_i == block_j && row / 32 != column / 32;
    const index_t size = (SIDE + 2) * SIDE, stride = size * block_number(0, (columns + SIDE - 1) / SIDE);

    const double* partial = partials + size * block_number(block_i, block_j);
    const int splits = split_count(counts, block_i, block_j, SIDE, columns);
    double total = 0, lost = 0;  // Kahan's sum
#pragma unroll 8
    for (int split = 0; split < splits; ++split, partial += stride) {
        const double term = partial[row * SIDE + column] + (halved ? partial[column * SIDE + row] : 0.0) - lost;
        const double next = total + term;
        lost = (next - total) - term;
        total = next;
    }
    out[entry] = total;
    if (!moment) out[index_t(j) * columns + i] = total;
}
