// Enough of CUDA C++ for g++ to build the kernels. Each CUDA thread is a fiber.
//
// Blocks run in turn. Within one, a warp runs as far as the next barrier before another starts, in
// an order that alternates between blocks, so a missing barrier gives a wrong answer every time.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define EXPORTED extern "C" [[gnu::visibility("default")]]
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

// The float64 instructions that have run, in a build that counts them.
extern "C" { [[gnu::used]] long float64_count; }
EXPORTED long take_float64_count() { return std::exchange(float64_count, 0); }

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

enum Stop { WARP, BARRIER, EXIT };
constexpr int MOST_THREADS = 1024, STACK_BYTES = 65536 + 320, GUARD_BYTES = 65536, GARBAGE = 0xff;

struct Fiber { void* context[5]; Stop stop; int exchanges; };
static Fiber fibers[MOST_THREADS], launcher;
static int fibers_made, threads, warp_step;
static long block_serial;
static const char* fault;
static void (*body)(void**);
static void** arguments;
alignas(16) static unsigned char dynamic_shared[228 * 1024 + GUARD_BYTES];

[[gnu::noinline]] static void resume(Fiber& fiber) { __builtin_longjmp(fiber.context, 1); }

[[gnu::noinline]] static void transfer(Fiber& from, Fiber& to) {
    if (!__builtin_setjmp(from.context)) resume(to);
}

static int first_live(int from, int end) {
    while (from < end && fibers[from].stop == EXIT) ++from;
    return from;
}

// The thread that runs after `thread` has stopped, or -1 when the block is over.
static int successor(int thread) {
    const int warp = thread / 32, warps = threads / 32, begin = 32 * warp, end = begin + 32;
    if (const int next = first_live(thread + 1, end); next < end) return next;
    int waiting[3] = {};
    for (int lane = begin; lane < end; ++lane) ++waiting[fibers[lane].stop];
    if (waiting[WARP] == 32) return begin;
    if (waiting[WARP]) {
        fault = "only part of a warp reached a warp-wide operation";
        return -1;
    }
    for (int turn = 1; turn <= warps; ++turn) {
        const int other = (warp + warps + turn * warp_step) % warps * 32;
        if (const int next = first_live(other, other + 32); next < other + 32) return next;
    }
    return -1;
}

[[gnu::noinline]] static void stop_at(Stop stop) {
    Fiber& self = fibers[threadIdx.x];
    self.stop = stop;
    const int next = successor(threadIdx.x);
    threadIdx.x = next;
    transfer(self, next < 0 ? launcher : fibers[next]);
}

static void fiber_main() {
    transfer(fibers[fibers_made], launcher);
    for (;;) {
        body(arguments);
        stop_at(EXIT);
    }
}

// ucontext only gives a fiber its stack: switching with it would cost a system call.
[[gnu::noinline]] static void make_fiber() {
    static char* stacks[MOST_THREADS];
    static ucontext_t context;
    if (!stacks[fibers_made]) stacks[fibers_made] = static_cast<char*>(malloc(STACK_BYTES));
    getcontext(&context);
    context.uc_stack = {stacks[fibers_made], 0, STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    if (!__builtin_setjmp(launcher.context)) setcontext(&context);
}

static void run_block(int shared_bytes) {
    memset(dynamic_shared, GARBAGE, shared_bytes);
    for (int thread = 0; thread < threads; ++thread) fibers[thread].stop = BARRIER, fibers[thread].exchanges = 0;
    ++block_serial;
    warp_step = (blockIdx.x + blockIdx.y + blockIdx.z) % 2 ? -1 : 1;
    threadIdx.x = warp_step > 0 ? 0 : threads - 32;
    transfer(launcher, fibers[threadIdx.x]);
}

// Returns what went wrong, or null.
static const char* launch(void (*kernel)(void**), const unsigned* shape, void** passed) {
    const int shared_bytes = shape[4];
    gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], 1, 1};
    threads = shape[3], body = kernel, arguments = passed, fault = nullptr;
    for (; fibers_made < threads; ++fibers_made) make_fiber();
    unsigned char* guard = dynamic_shared + shared_bytes;
    memset(guard, GARBAGE, GUARD_BYTES);
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x && !fault; ++blockIdx.x) run_block(shared_bytes);
    if (fault) fibers_made = 0;  // they were left in the middle of the kernel
    else if (guard[0] != GARBAGE || memcmp(guard, guard + 1, GUARD_BYTES - 1))
        fault = "it wrote past the end of its dynamic shared memory";
    return fault;
}

template <class... Types, size_t... I>
void unpack(void (*kernel)(Types...), void** passed, std::index_sequence<I...>) {
    kernel(*static_cast<Types*>(passed[I])...);
}
template <class... Types> void call(void (*kernel)(Types...), void** passed) {
    unpack(kernel, passed, std::index_sequence_for<Types...>{});
}
template <class... Types> const char* signature(void (*)(Types...)) { return __PRETTY_FUNCTION__; }

// Shared memory starts each block as garbage.
template <class... Arrays> void spoil(long& serial, Arrays&... arrays) {
    if (serial != block_serial) (memset(&arrays, GARBAGE, sizeof arrays), ...);
    serial = block_serial;
}

// Every lane's `mine`. There are two tables because lane 0 moves on before lane 31 has read.
template <class T> const T* exchange(const T& mine) {
    static T tables[2][32];
    T* table = tables[fibers[threadIdx.x].exchanges++ % 2];
    table[threadIdx.x % 32] = mine;
    stop_at(WARP);
    return table;
}

// mma.sync.aligned.m{M}n8k{K}.row.col in float64, with the fragment layouts of the PTX manual.
template <int M, int K> struct Fragments { double a[M * K / 32], b[K / 4]; };

template <int M, int K>
[[gnu::noinline]] void mma(double* const (&d)[M / 4], const Fragments<M, K>& mine, const double (&c)[M / 4]) {
    const Fragments<M, K>* lanes = exchange(mine);
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int i = 0; i < M / 4; ++i) {
        double sum = c[i];
        for (int k = 0; k < K; ++k)
            sum += lanes[4 * g + k % 4].a[k / 4 * (M / 8) + i / 2] * lanes[4 * (2 * t + i % 2) + k % 4].b[k / 4];
        *d[i] = sum;
    }
}

template <class To, class From> To bits_as(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace emulator

// -fsanitize=alignment calls this. A CPU would forgive the access, and a GPU would not.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) { emulator::fault = "misaligned address"; }

inline void __syncthreads() { emulator::stop_at(emulator::BARRIER); }
inline void __syncwarp(unsigned = ~0u) { emulator::stop_at(emulator::WARP); }

template <class T> T __shfl_sync(unsigned, T x, int lane, int width = 32) {
    return emulator::exchange(x)[threadIdx.x % 32 / width * width + (lane & (width - 1))];
}
template <class T> T __shfl_xor_sync(unsigned mask, T x, int bits) { return __shfl_sync(mask, x, threadIdx.x ^ bits); }
template <class T> T __shfl_down_sync(unsigned mask, T x, unsigned by) {
    return __shfl_sync(mask, x, threadIdx.x + (threadIdx.x % 32 + by < 32 ? by : 0));
}

template <class A, class B> constexpr auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> constexpr auto max(A a, B b) { return a < b ? b : a; }
template <class T> T __ldg(const T* address) { return *address; }
inline int __double2hiint(double x) { return emulator::bits_as<long long>(x) >> 32; }
inline int __double2loint(double x) { return emulator::bits_as<long long>(x); }
inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    unsigned picked = 0;
    for (int i = 0; i < 4; ++i) picked |= (((unsigned long long)y << 32 | x) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}
// CuPy compiles with -ftz=true.
inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline float __fadd_rn(float a, float b) { return flushed(flushed(a) + flushed(b)); }
inline float __fmul_rn(float a, float b) { return flushed(flushed(a) * flushed(b)); }
inline float __fmaf_rn(float a, float b, float c) { return flushed(fmaf(flushed(a), flushed(b), flushed(c))); }
inline float __uint_as_float(unsigned x) { return emulator::bits_as<float>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
inline double __hiloint2double(int high, int low) {
    return emulator::bits_as<double>((unsigned long long)unsigned(high) << 32 | unsigned(low));
}
