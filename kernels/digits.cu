// A Gram from the integer tensor cores. docs/accuracy.md gives the method and its bound.
//
// Each column is divided by a power of two, its step, and rounded at random to a whole number of two
// to five int8 digits. cuBLAS multiplies the digits without error, and `join_digits` adds them up.
#include "pairs.cuh"
#include "place.cuh"

// The value of the lowest of `count` digits. Balanced digits reach a little less than 2^(8·count − 1).
__device__ __forceinline__ double digit_step(double peak, int count) {
    const int exponent = __double2hiint(peak * 1.02) >> 20;
    return peak == 0 ? 1.0 : __hiloint2double(max(exponent + 2 - 8 * count, 1) << 20, 0);
}

// Two rounds of multiplying and folding, by the fractional bits of the golden ratio and of √3.
__device__ __forceinline__ unsigned scramble(unsigned x, unsigned key) {
    x *= 0x9e3779b9u;
    x = (x ^ (x >> 16) ^ key) * 0xbb67ae85u;
    return (x ^ (x >> 15)) * 0x9e3779b9u;
}

// Takes the nearest whole number of `unit`s off x, which must hold fewer than 2²² of them. Adding
// 1.5·2²³ leaves that number in the low bits of the sum, faster than a conversion would find it.
__device__ __forceinline__ int take_whole(float& x, float unit) {
    const float sum = __fmaf_rn(x, 1 / unit, 0x1.8p23f);
    x = __fmaf_rn(__fadd_rn(sum, -0x1.8p23f), -unit, x);
    return int(__float_as_uint(sum) - 0x4b400000u);
}

// One of the two whole numbers beside `value`, with the chances that make its mean exact.
__device__ __forceinline__ index_t round_at_random(Pair value, unsigned random, float& error) {
    float rest = value.high;
    const int high = take_whole(rest, 0x1p20f);
    int low = take_whole(rest, 1.0f);
    rest = __fadd_rn(rest, value.low);
    low += take_whole(rest, 1.0f);
    const bool away = __uint_as_float(0x3f800000u | random >> 9) - 1.0f < fabsf(rest);
    error = (away ? copysignf(1.0f, rest) : 0.0f) - rest;
    return index_t(high) * (1 << 20) + (low + (away ? (rest > 0 ? 1 : -1) : 0));
}

// The same byte of four words, as one word. Bytes 0 and 1 share their first step, as do 2 and 3.
__device__ __forceinline__ unsigned gather_byte(const unsigned (&words)[4], int byte) {
    const unsigned half = byte < 2 ? 0x5140 : 0x7362;
    return __byte_perm(__byte_perm(words[0], words[1], half), __byte_perm(words[2], words[3], half), byte % 2 ? 0x7632 : 0x5410);
}

struct alignas(16) Sixteen { unsigned words[4]; };

// `digits` is slabs × side × slab_rows, since cuBLAS wants the summed index contiguous. Line
// count·column + place holds one digit of one column, lowest first, and zeros past the last row. A sum
// may take its terms in any order, so a thread writes its 16 rows side by side, wherever they were.
//
// `partials` is gridDim.y × 2 × columns: the errors' squares and weighted sums, in steps.
template <class In>
__global__ void __launch_bounds__(256, 2)
split_digits(const In* x, index_t rows, index_t columns, index_t row_stride, index_t column_stride,
             const double* pivot, const double* row_scale, const double* column_scale, const double* row_pivot,
             const float* packed_rows, int across, int column_major, const double* sums, const double* peaks,
             int count, unsigned seed, int slabs, int side, int slab_rows, signed char* digits, double* partials) {
    constexpr int LOADS = 16, MOST_DIGITS = 5;
    const Place place(across, column_major);
    const int down = place.down, chunks_in_slab = slab_rows / (down * LOADS);

    float squares = 0, drift = 0;
    double wide_drift = 0;
    if (place.column < columns) {
        const double scale = column_scale ? column_scale[place.column] : 1.0;
        const Column column(pivot ? pivot[place.column] : 0.0, scale / digit_step(peaks[place.column], count), 0x1p80f);
        // With the column's sum in the key, other rows in the same positions round independently too.
        const unsigned key = scramble(unsigned(place.column) + scramble(seed, 0), __double2hiint(sums[place.column]));
        const unsigned offset = scramble(key, __double2loint(sums[place.column]));
        x += place.column * column_stride;
        for (int chunk = blockIdx.y; chunk < slabs * chunks_in_slab; chunk += gridDim.y) {
            const index_t first = index_t(chunk) * down * LOADS + place.i;
            const int left = int(min(rows - first, index_t(down * LOADS)));
            const In* source = x + first * row_stride;
            In stored[LOADS] = {};
#pragma unroll
            for (int s = 0; s < LOADS; ++s, source += down * row_stride)
                if (s * down < left) stored[s] = *source;

            auto round_row = [&](int s) {
                const index_t at = first + s * down;
                const Row row = row_at(packed_rows, at);
                Pair value = column.paired(as_float(stored[s]), row, row_scale);
                const bool usual = fabsf(value.high) + fabsf(value.low) < 0x1p40f;
                if (!usual) value = pair_of(column.wide(stored[s], row_pivot, row_scale ? row_scale[at] : 1.0, at));
                float error;
                const index_t whole = round_at_random(value, scramble(unsigned(at) + offset, key), error);
                squares += error * error;
                if (usual || !row_scale) drift += error * row.scale.high;
                else wide_drift += widen(error) * row_scale[at];
                return whole;
            };
            Sixteen packed[MOST_DIGITS];
#pragma unroll
            for (int word = 0; word < LOADS / 4; ++word) {
                // Adding 128 to each byte and taking it off again gives digits in −128..127.
                unsigned low[4], high[4];
#pragma unroll
                for (int k = 0; k < 4; ++k) {
                    const index_t raised = ((4 * word + k) * down < left ? round_row(4 * word + k) : 0) + 0x8080808080;
                    low[k] = unsigned(raised), high[k] = unsigned(raised >> 32);
                }
#pragma unroll
                for (int d = 0; d < MOST_DIGITS; ++d) packed[d].words[word] = gather_byte(d < 4 ? low : high, d % 4) ^ 0x80808080u;
            }
            const index_t line = index_t(chunk / chunks_in_slab) * side + count * place.column;
            signed char* target = digits + line * slab_rows + (chunk % chunks_in_slab * down + place.i) * LOADS;
#pragma unroll
            for (int d = 0; d < MOST_DIGITS; ++d, target += slab_rows)
                if (d < count) *reinterpret_cast<Sixteen*>(target) = packed[d];
        }
    }
    place.reduce({widen(squares), widen(drift) + wide_drift}, columns, partials);
}

// What `join_digits` needs of each column, in the rows of `terms`.
enum Term { STEP, TILT, MIDDLE, BIAS };

// Rounding moved the columns' sums s by δ, which centring would turn into a first-order error. So the
// Gram is that of the digits with their errors centred: less (s·δᵀ + δ·sᵀ + δ·δᵀ) / weight.
// `weight` is null where rows are not scaled. `moments` gets its rows but the third: see `Tile.gram`.
template <int THREADS>
__global__ void weigh_errors(const double* sums, const double* squares, const double* peaks, const double* errors,
                             const double* weight, index_t rows, int columns, int count, int centred,
                             double* terms, double* moments) {
    const int j = blockIdx.x * THREADS + threadIdx.x;
    if (j >= columns) return;
    const double step = digit_step(peaks[j], count), total = weight ? *weight : double(rows);
    const double variance = errors[j] * step * step, drift = errors[columns + j] * step;
    terms[STEP * columns + j] = step;
    terms[TILT * columns + j] = centred && total > 0 ? drift / total : 0.0;
    terms[MIDDLE * columns + j] = centred ? sums[j] + drift / 2 : 0.0;
    terms[BIAS * columns + j] = centred ? variance * (1 - 1 / double(rows)) : variance;
    const double widest = errors[j] > 0 ? step * step / 4 : 0.0;  // the most that one error's variance can be
    moments[j] = sums[j];
    moments[columns + j] = squares[j];
    moments[3 * columns + j] = widest * widest;
    moments[4 * columns + j] = widest * (variance + widest);
}

// Rows `first` up to `last` of the Gram's upper triangle, and their mirror image. `products` is
// slabs × height × width, from line DIGITS·first in both directions. A warp takes 4 × 8 entries, so
// it writes whole sectors both ways.
template <int DIGITS>
__global__ void __launch_bounds__(256, 2)
join_digits(const int* products, int slabs, int height, int width, int first, int last, int columns,
            const double* terms, double* gram, double* moments) {
    const int down = blockIdx.y * 8 + threadIdx.x / 128 * 4 + threadIdx.x % 32 / 8;
    const int along = blockIdx.x * 32 + threadIdx.x / 32 % 4 * 8 + threadIdx.x % 8;
    const int i = first + down, j = first + along;
    if (i >= last || j >= columns || i > j) return;

    constexpr int GROUPS = (2 * DIGITS + 1) / 3;
    index_t groups[GROUPS] = {};  // three places each, which 64 bits hold for 2³⁰ rows
    products += DIGITS * (index_t(down) * width + along);
#pragma unroll 2
    for (int slab = 0; slab < slabs; ++slab, products += index_t(height) * width)
#pragma unroll
        for (int a = 0; a < DIGITS; ++a)
#pragma unroll
            for (int b = 0; b < DIGITS; ++b)
                groups[(a + b) / 3] += index_t(products[index_t(a) * width + b]) * (1 << 8 * ((a + b) % 3));
    double total = double(groups[GROUPS - 1]);
#pragma unroll
    for (int g = GROUPS - 2; g >= 0; --g) total = total * 0x1p24 + double(groups[g]);

    auto term = [&](Term kind, int column) { return terms[kind * columns + column]; };
    double excess = term(TILT, i) * term(MIDDLE, j) + term(MIDDLE, i) * term(TILT, j);
    if (i == j) excess += term(BIAS, i);
    total = total * term(STEP, i) * term(STEP, j) - excess;
    gram[index_t(i) * columns + j] = gram[index_t(j) * columns + i] = total;
    if (i == j) moments[2 * columns + j] = total;
}
