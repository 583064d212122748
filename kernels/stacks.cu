// Stacks of small matrices, in float64. gpupca/backends/stacks.py says what each result means.
//
// `moments` is 4 × n × count: the pivot, sums, squares and magnitudes. `roots` and `heaviest` are
// null without weights.
#include "common.cuh"

constexpr int TILE_ROWS = 64, MOST_SWEEPS = 60;  // as in stacks.py
constexpr int MOST_PAIRS = 256;                  // so Jacobi's method takes orders up to 512

struct CompensatedSum {
    double total = 0, lost = 0;
    __device__ __forceinline__ void add(double x) {
        const double term = x - lost, after = total + term;
        lost = (after - total) - term;
        total = after;
    }
};

// The rotation that clears `off` in a symmetric 2 × 2 matrix. It is the identity if `off` is within
// the rounding of its own diagonal, so small columns are resolved as well as large ones.
struct Rotation {
    double tangent = 0, cosine = 1, sine = 0;
    __device__ __forceinline__ bool aim(double upper, double lower, double off) {
        if (!(off * off > 0x1p-104 * fabs(upper * lower) + 1e-200)) return false;
        const double half = (lower - upper) / 2;
        tangent = (half > 0 ? off : -off) / (fabs(half) + sqrt(half * half + off * off));
        cosine = 1 / sqrt(1 + tangent * tangent);
        sine = tangent * cosine;
        return true;
    }
};

__device__ __forceinline__ void turn(double& x, double& y, double cosine, double sine) {
    const double first = cosine * x - sine * y;
    y = sine * x + cosine * y;
    x = first;
}

__device__ __forceinline__ double not_a_number() { return __hiloint2double(0x7ff80000, 0); }

// The sum over each `team` of neighbouring lanes. All of them get the same bits.
__device__ __forceinline__ double team_sum(double x, int team) {
    for (int step = 1; step < team; step *= 2) x += __shfl_xor_sync(ALL_LANES, x, step);
    return x;
}

// Up to N columns: the Gram and its eigenpairs, in registers. `team` lanes share a matrix's rows.
// `values` is n × count, and `vectors` n × n × count.
template <class In, int N>
__global__ void __launch_bounds__(128, 1)
stack_spectra(const In* x, index_t count, index_t m, int n, index_t matrix_stride, index_t row_stride,
              index_t column_stride, int center, const double* roots, const index_t* heaviest,
              double* moments, const double* totals, int scaled, int team, double* values, double* vectors) {
    const index_t thread = index_t(blockIdx.x) * blockDim.x + threadIdx.x;
    const index_t matrix = min(thread / team, count - 1);  // spare lanes must still join the shuffles
    const int member = thread % team;
    x += matrix * matrix_stride;
    const In* first = x + (heaviest ? heaviest[matrix] : 0) * row_stride;
    double pivot[N], magnitudes[N] = {}, a[N][N] = {};  // only a's upper triangle is used
    CompensatedSum sums[N];
#pragma unroll
    for (int j = 0; j < N; ++j) pivot[j] = center && j < n ? widen(first[j * column_stride]) : 0;

    for (index_t top = member; top < m; top += TILE_ROWS * team) {
        double part[N][N] = {};
        const index_t end = min(m, top + TILE_ROWS * team);
        for (index_t row = top; row < end; row += team) {
            const double root = roots ? roots[matrix * m + row] : 1;
            double line[N];
#pragma unroll
            for (int j = 0; j < N; ++j) {
                line[j] = j < n ? minus(x[row * row_stride + j * column_stride], pivot[j]) * root : 0;
                sums[j].add(line[j] * root);
                magnitudes[j] += fabs(line[j]);
#pragma unroll
                for (int i = 0; i <= j; ++i) part[i][j] += line[i] * line[j];
            }
        }
#pragma unroll
        for (int j = 0; j < N; ++j)
#pragma unroll
            for (int i = 0; i <= j; ++i) a[i][j] += part[i][j];
    }
#pragma unroll
    for (int j = 0; j < N; ++j) {
        sums[j].total = team_sum(sums[j].total, team);
        magnitudes[j] = team_sum(magnitudes[j], team);
#pragma unroll
        for (int i = 0; i <= j; ++i) a[i][j] = team_sum(a[i][j], team);
    }
    if (member || thread / team >= count) return;

    double largest = 0, factors[N], v[N][N];
#pragma unroll
    for (int j = 0; j < N; ++j) {
        if (j < n) {
            double* out = moments + j * count + matrix;
            const index_t next = n * count;
            out[0] = pivot[j], out[next] = sums[j].total, out[2 * next] = a[j][j], out[3 * next] = magnitudes[j];
        }
        largest = fmax(largest, a[j][j]);
    }
#pragma unroll
    for (int j = 0; j < N; ++j) {
        const double mean = center ? sums[j].total / totals[matrix] : 0;
#pragma unroll
        for (int i = 0; i <= j; ++i) a[i][j] -= sums[i].total * mean;
        const double square = scaled ? a[j][j] : largest;
        factors[j] = square ? 1 / sqrt(square) : 1;
#pragma unroll
        for (int i = 0; i <= j; ++i) a[i][j] = a[i][j] * factors[j] * factors[i];
#pragma unroll
        for (int i = 0; i < N; ++i) v[i][j] = i == j;
    }

    bool turned = true;
    for (int sweep = 0; turned && sweep < MOST_SWEEPS; ++sweep) {
        turned = false;
#pragma unroll
        for (int p = 0; p < N; ++p)
#pragma unroll
            for (int q = 0; q < N; ++q) {
                Rotation r;
                if (q <= p || !r.aim(a[p][p], a[q][q], a[p][q])) continue;
                turned = true;
                a[p][p] -= r.tangent * a[p][q];
                a[q][q] += r.tangent * a[p][q];
                a[p][q] = 0;
#pragma unroll
                for (int i = 0; i < N; ++i) {
                    if (i != p && i != q)
                        turn(a[i < p ? i : p][i < p ? p : i], a[i < q ? i : q][i < q ? q : i], r.cosine, r.sine);
                    turn(v[p][i], v[q][i], r.cosine, r.sine);
                }
            }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
        if (i >= n) continue;
        int place = 0;
#pragma unroll
        for (int j = 0; j < N; ++j) place += j < n && (a[j][j] > a[i][i] || (a[j][j] == a[i][i] && j < i));
        values[place * count + matrix] = turned ? not_a_number() : a[i][i];
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (j < n) vectors[(place * n + j) * count + matrix] = v[i][j];
    }
}

// Any number of columns. A block of 256 threads forms one square of one Gram's lower triangle, and
// mirrors it. Blocks that share a matrix are neighbours, so they meet in the L2 cache.
// `grams` is count × n × n.
template <class In, int SIDE>
__global__ void __launch_bounds__(256, 1)
stack_gram(const In* x, index_t count, index_t m, int n, index_t matrix_stride, index_t row_stride,
           index_t column_stride, int center, const double* roots, const index_t* heaviest,
           double* moments, double* grams) {
    constexpr int EACH = SIDE / 16, STAGE = TILE_ROWS / 2, LOADERS = 256 / SIDE;
    __shared__ double left[STAGE][SIDE], right[STAGE][SIDE];
    const int across = (n + SIDE - 1) / SIDE, squares = across * (across + 1) / 2;
    const index_t matrix = blockIdx.x / squares;
    int down = 0, along = blockIdx.x % squares;
    while (along > down) along -= ++down;
    const bool on_diagonal = along == down;
    const double(*other)[SIDE] = on_diagonal ? left : right;

    x += matrix * matrix_stride;
    const In* first = x + (heaviest ? heaviest[matrix] : 0) * row_stride;
    const int column = threadIdx.x % SIDE, loader = threadIdx.x / SIDE;
    const int left_column = down * SIDE + column, right_column = along * SIDE + column;
    const double left_pivot = center && left_column < n ? widen(first[left_column * column_stride]) : 0;
    const double right_pivot = center && !on_diagonal ? widen(first[right_column * column_stride]) : 0;
    const int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
    CompensatedSum sum;
    double magnitude = 0, total[EACH][EACH] = {};

    for (index_t tile = 0; tile < m; tile += TILE_ROWS) {
        double part[EACH][EACH] = {};
        for (index_t top = tile; top < min(m, tile + TILE_ROWS); top += STAGE) {
#pragma unroll
            for (int step = 0; step < STAGE; step += LOADERS) {
                const int line = step + loader;
                const bool inside = top + line < m;
                const In* row = x + (top + line) * row_stride;
                const double root = roots && inside ? roots[matrix * m + top + line] : 1;
                const double value =
                    inside && left_column < n ? minus(row[left_column * column_stride], left_pivot) * root : 0;
                left[line][column] = value;
                sum.add(value * root);
                magnitude += fabs(value);
                if (!on_diagonal)
                    right[line][column] = inside ? minus(row[right_column * column_stride], right_pivot) * root : 0;
            }
            __syncthreads();
#pragma unroll 4
            for (int line = 0; line < STAGE; ++line)
#pragma unroll
                for (int i = 0; i < EACH; ++i)
#pragma unroll
                    for (int j = 0; j < EACH; ++j) part[i][j] += left[line][ty + 16 * i] * other[line][tx + 16 * j];
            __syncthreads();
        }
#pragma unroll
        for (int i = 0; i < EACH; ++i)
#pragma unroll
            for (int j = 0; j < EACH; ++j) total[i][j] += part[i][j];
    }

    const index_t next = n * count;
    grams += matrix * n * n, moments += matrix;
#pragma unroll
    for (int i = 0; i < EACH; ++i)
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            const int p = down * SIDE + ty + 16 * i, q = along * SIDE + tx + 16 * j;
            if (p >= n || q >= n) continue;
            grams[p * n + q] = total[i][j];
            if (!on_diagonal) grams[q * n + p] = total[i][j];
            if (p == q) moments[2 * next + p * count] = total[i][j];
        }
    left[loader][column] = sum.total, right[loader][column] = magnitude;
    __syncthreads();
    if (!on_diagonal || loader || left_column >= n) return;
    for (int i = 1; i < LOADERS; ++i) sum.add(left[i][column]), magnitude += right[i][column];
    moments += left_column * count;
    moments[0] = left_pivot, moments[next] = sum.total, moments[3 * next] = magnitude;
}

// A block diagonalises one of `grams` in place, turning disjoint pairs at once in round-robin order.
// `work` is as large. `values` is count × n, and `vectors` count × n × n.
__global__ void __launch_bounds__(1024)
stack_jacobi(double* grams, int n, double* work, double* values, double* vectors) {
    __shared__ double cosines[MOST_PAIRS], sines[MOST_PAIRS];
    __shared__ int firsts[MOST_PAIRS], seconds[MOST_PAIRS], last_turned[1];
    const index_t offset = index_t(blockIdx.x) * n * n;
    double *a = grams + offset, *v = work + offset;
    const int pairs = (n + 1) / 2, rounds = 2 * pairs - 1;  // if n is odd, index n sits out
    for (int i = threadIdx.x; i < n * n; i += blockDim.x) v[i] = i / n == i % n;
    if (!threadIdx.x) last_turned[0] = -1;
    __syncthreads();

    bool turned = true;
    for (int sweep = 0; turned && sweep < MOST_SWEEPS; ++sweep) {
        for (int round = 0; round < rounds; ++round) {
            for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
                const int p = (round + pair) % rounds, q = pair ? (round + rounds - pair) % rounds : rounds;
                Rotation r;
                if (q < n && r.aim(a[p * n + p], a[q * n + q], a[p * n + q])) {
                    a[p * n + p] -= r.tangent * a[p * n + q];
                    a[q * n + q] += r.tangent * a[p * n + q];
                    a[p * n + q] = a[q * n + p] = 0;
                    last_turned[0] = sweep;
                }
                firsts[pair] = p, seconds[pair] = q, cosines[pair] = r.cosine, sines[pair] = r.sine;
            }
            __syncthreads();
            turned = last_turned[0] == sweep;
            // Where two pairs cross, four entries turn both ways. Only pair 0 can hold index n.
            for (int item = threadIdx.x; item < pairs * pairs; item += blockDim.x) {
                const int one = item / pairs, two = item % pairs;
                if (one >= two || (!sines[one] && !sines[two])) continue;
                const int p = firsts[one], q = seconds[one], r = firsts[two], s = seconds[two];
                double pr = a[p * n + r], ps = a[p * n + s];
                double qr = q < n ? a[q * n + r] : 0, qs = q < n ? a[q * n + s] : 0;
                turn(pr, qr, cosines[one], sines[one]), turn(ps, qs, cosines[one], sines[one]);
                turn(pr, ps, cosines[two], sines[two]), turn(qr, qs, cosines[two], sines[two]);
                a[p * n + r] = a[r * n + p] = pr, a[p * n + s] = a[s * n + p] = ps;
                if (q < n) a[q * n + r] = a[r * n + q] = qr, a[q * n + s] = a[s * n + q] = qs;
            }
            for (int item = threadIdx.x; item < pairs * n; item += blockDim.x) {
                const int pair = item / n, j = item % n;
                if (sines[pair]) turn(v[firsts[pair] * n + j], v[seconds[pair] * n + j], cosines[pair], sines[pair]);
            }
            __syncthreads();
        }
    }
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        const double value = a[i * n + i];
        int place = 0;
        for (int j = 0; j < n; ++j) place += a[j * n + j] > value || (a[j * n + j] == value && j < i);
        values[index_t(blockIdx.x) * n + place] = turned ? not_a_number() : value;
        for (int j = 0; j < n; ++j) vectors[offset + place * n + j] = v[i * n + j];
    }
}

// A warp reflects `line` by I − u·uᵀ, where u is zero before entry `from`.
__device__ __forceinline__ void reflect(double* line, const double* u, int from, int n) {
    double along = 0;
    for (int j = from + threadIdx.x % 32; j < n; j += 32) along += u[j] * line[j];
    along = team_sum(along, 32);
    for (int j = from + threadIdx.x % 32; j < n; j += 32) line[j] -= along * u[j];
    __syncwarp();
}

// Householder's QR of the k rows of one of `vectors`, which become the reflectors. A warp takes a row.
__global__ void __launch_bounds__(256) stack_orthonormal(double* vectors, int k, int n, double* out) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    const index_t length = n;
    vectors += blockIdx.x * length * k, out += blockIdx.x * length * k;
    for (int i = 0; i < k; ++i) {
        double* u = vectors + i * length;
        if (!warp) {
            double squares = 0;
            for (int j = i + lane; j < n; j += 32) squares += u[j] * u[j];
            const double lead = u[i], norm = sqrt(team_sum(squares, 32));
            const double factor = norm > 1e-140 ? 1 / sqrt(norm * (norm + fabs(lead))) : 0;
            __syncwarp();
            for (int j = i + lane; j < n; j += 32) u[j] = (j == i ? lead + copysign(norm, lead) : u[j]) * factor;
        }
        __syncthreads();
        for (int later = i + 1 + warp; later < k; later += warps) reflect(vectors + later * length, u, i, n);
        __syncthreads();
    }
    for (int i = warp; i < k; i += warps) {
        for (int j = lane; j < n; j += 32) out[i * length + j] = j == i;
        __syncwarp();
        for (int earlier = i; earlier >= 0; --earlier) reflect(out + i * length, vectors + earlier * length, earlier, n);
    }
}
