/* Matrix product, float16, tensor cores with float32 sums. Generated from templates/cuda/matmul.cu.j2.
 * Target: sm_90. Tile 128x256x64 in 4 stages; 256 threads, 64x64 sums a warp. */

#include <cuda_fp16.h>
#include <mma.h>

typedef __half operand;

constexpr int THREADS = 256, STAGES = 4;
constexpr int TILE_M = 128, TILE_N = 256, TILE_K = 64;
constexpr int MICRO_M = 64, MICRO_N = 64;
constexpr int BAND = 8; /* rows of tiles that consecutive blocks share, for the sake of L2 */

/* A stage is a tile of A, then one of B. Rows are padded against bank conflicts. */
constexpr int A_PITCH = 72, B_PITCH = 264;
constexpr int STAGE = 26112;
constexpr int VECTOR = 16 / sizeof(operand);
extern __shared__ __align__(128) unsigned char shared[]; /* 208896 bytes */

static __device__ __forceinline__ int clamp(long long count, int most)
{
    return count < 0 ? 0 : count > most ? most : (int)count;
}

/* Starts to fill 16 bytes of shared memory: the first `bytes` from global memory, then zeros. */
static __device__ __forceinline__ void copy(unsigned to, const operand *from, int bytes)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 : : "r"(to), "l"(from), "r"(bytes) : "memory");
}

/* Starts to copy a ROWS x COLUMNS tile, of which only rows x columns exist: the rest becomes zero
 * and is not read. Each row of the source must start on a 16-byte boundary. */
template <int ROWS, int COLUMNS, int PITCH>
static __device__ __forceinline__ void copy_tile(
    operand *tile, const operand *source, long long stride, int rows, int columns)
{
    constexpr int ACROSS = COLUMNS / VECTOR, DOWN = THREADS / ACROSS;
    static_assert(THREADS % ACROSS == 0 && ROWS % DOWN == 0, "threads must share a tile evenly");
    const int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * VECTOR;
    const unsigned to = (unsigned)__cvta_generic_to_shared(tile + row * PITCH + column);
    const operand *from = source + (row * stride + column);
    if (rows == ROWS && columns == COLUMNS) {
#pragma unroll
        for (int i = 0; i < ROWS; i += DOWN, from += DOWN * stride)
            copy(to + i * PITCH * sizeof(operand), from, 16);
        return;
    }
#pragma unroll 1
    for (int i = 0; i < ROWS; i += DOWN, from += DOWN * stride) {
        const int bytes = row + i < rows ? clamp(columns - column, VECTOR) * sizeof(operand) : 0;
        copy(to + i * PITCH * sizeof(operand), bytes ? from : source, bytes);
    }
}

/* Walks K: fetch(stage, k) starts the copies of a stage, and use(stage, k) runs once they have
 * landed. Every step commits a group, even an empty one, so that the count to wait for is fixed. */
template <class Fetch, class Use>
static __device__ __forceinline__ void pipeline(long long depth, Fetch fetch, Use use)
{
    operand *const ring = reinterpret_cast<operand *>(shared);
#pragma unroll 1
    for (int slot = 0; slot < STAGES - 1; slot++) {
        if (slot * TILE_K < depth)
            fetch(ring + slot * STAGE, slot * TILE_K);
        asm volatile("cp.async.commit_group;" : : : "memory");
    }
    int slot = 0, spare = STAGES - 1;
#pragma unroll 1
    for (long long k = 0; k < depth; k += TILE_K) {
        asm volatile("cp.async.wait_group 2;" : : : "memory");
        __syncthreads(); /* all of this stage has landed, and nobody still reads the spare one */
        if (k + (STAGES - 1) * TILE_K < depth)
            fetch(ring + spare * STAGE, k + (STAGES - 1) * TILE_K);
        asm volatile("cp.async.commit_group;" : : : "memory");
        use(ring + slot * STAGE, k);
        spare = slot;
        slot = slot + 1 < STAGES ? slot + 1 : 0;
    }
    __syncthreads(); /* shared memory is free for its next use */
}

using namespace nvcuda;

/* WMMA wants fragments that start on 32-byte boundaries, with rows a multiple of 16 bytes apart. */
constexpr int SIDE = 16, DOWN = MICRO_M / SIDE, ACROSS = MICRO_N / SIDE;
constexpr int PATCH_PITCH = MICRO_N + 8;
static_assert(A_PITCH % 8 == 0 && B_PITCH % 8 == 0 && STAGE % 16 == 0, "WMMA's alignment");
static_assert(THREADS / 32 * SIDE * PATCH_PITCH * sizeof(float) <= STAGES * STAGE * sizeof(operand),
              "the stages must have room for the patches");

typedef wmma::fragment<wmma::accumulator, SIDE, SIDE, SIDE, float> Sums[DOWN][ACROSS];

static __device__ __forceinline__ int warp_row()
{
    return threadIdx.x / 32 / (TILE_N / MICRO_N) * MICRO_M;
}

static __device__ __forceinline__ int warp_column()
{
    return threadIdx.x / 32 % (TILE_N / MICRO_N) * MICRO_N;
}

static __device__ __forceinline__ void clear(Sums &sums)
{
#pragma unroll
    for (int i = 0; i < DOWN * ACROSS; i++)
        wmma::fill_fragment(sums[i / ACROSS][i % ACROSS], 0.0f);
}

static __device__ __forceinline__ void multiply(Sums &sums, const operand *a, const operand *b)
{
    a += warp_row() * A_PITCH;
    b += warp_column();
#pragma unroll 2
    for (int k = 0; k < TILE_K; k += SIDE) {
        wmma::fragment<wmma::matrix_a, SIDE, SIDE, SIDE, operand, wmma::row_major> left[DOWN];
        wmma::fragment<wmma::matrix_b, SIDE, SIDE, SIDE, operand, wmma::row_major> right;
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            wmma::load_matrix_sync(left[i], a + i * SIDE * A_PITCH + k, A_PITCH);
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            wmma::load_matrix_sync(right, b + k * B_PITCH + j * SIDE, B_PITCH);
#pragma unroll
            for (int i = 0; i < DOWN; i++)
                wmma::mma_sync(sums[i][j], left[i], right, sums[i][j]);
        }
    }
}

/* Which thread holds which entry of a fragment is unspecified, so the sums pass through the
 * warp's own patch of shared memory, where they can be clipped to the edge and rounded. */
static __device__ __forceinline__ void store(
    const Sums &sums, operand *c, long long ldc, int rows, int columns)
{
    float *const patch = reinterpret_cast<float *>(shared) + threadIdx.x / 32 * SIDE * PATCH_PITCH;
#pragma unroll
    for (int i = 0; i < DOWN; i++) {
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            wmma::store_matrix_sync(patch + j * SIDE, sums[i][j], PATCH_PITCH, wmma::mem_row_major);
        __syncwarp();
#pragma unroll 4
        for (int at = threadIdx.x % 32; at < SIDE * MICRO_N; at += 32) {
            const int y = at / MICRO_N, x = at % MICRO_N;
            const int row = warp_row() + i * SIDE + y, column = warp_column() + x;
            if (row < rows && column < columns)
                c[row * ldc + column] = operand(patch[y * PATCH_PITCH + x]);
        }
        __syncwarp();
    }
}

static __device__ __forceinline__ void accumulate(
    Sums &sums, const operand *a, long long lda, const operand *b, long long ldb,
    int rows, int columns, long long k)
{
    clear(sums);
    pipeline(
        k,
        [&](operand *stage, long long at) {
            const int depth = clamp(k - at, TILE_K);
            copy_tile<TILE_M, TILE_K, A_PITCH>(stage, a + at, lda, rows, depth);
            copy_tile<TILE_K, TILE_N, B_PITCH>(
                stage + TILE_M * A_PITCH, b + at * ldb, ldb, depth, columns);
        },
        [&](const operand *stage, long long) { multiply(sums, stage, stage + TILE_M * A_PITCH); });
}

/* C = A B, all row-major, with C dense and k > 0. One block computes one tile of one matrix.
 * For a batch, offsets holds where each matrix's A and B start, in pairs; else it is null. */
extern "C" __global__ void __launch_bounds__(THREADS, 1)
kg_matmul_float16_sm_90_product(
    const __half *a, long long lda, const __half *b, long long ldb, __half *c,
    long long m, long long n, long long k, const long long *offsets)
{
    const unsigned down = (m + TILE_M - 1) / TILE_M, across = (n + TILE_N - 1) / TILE_N;
    const unsigned matrix = blockIdx.x / (down * across), tile = blockIdx.x % (down * across);
    const unsigned top = tile / across / BAND * BAND, height = clamp(down - top, BAND);
    const unsigned within = tile - top * across;
    const long long row = (long long)(top + within % height) * TILE_M;
    const long long column = (long long)(within / height) * TILE_N;
    const int rows = clamp(m - row, TILE_M), columns = clamp(n - column, TILE_N);

    a += (offsets ? offsets[2LL * matrix] : 0) + row * lda;
    b += (offsets ? offsets[2LL * matrix + 1] : 0) + column;
    c += (matrix * m + row) * n + column;

    Sums sums;
    accumulate(sums, a, lda, b, ldb, rows, columns, k);
    store(sums, c, n, rows, columns);
}
