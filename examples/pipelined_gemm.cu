// A half-precision matrix product on tensor cores, for sm_80 and later: C = A * transpose(B), with sums in float.
//
// cp.async fills a ring of stages with tiles of A and B, while ldmatrix and mma.sync work on the oldest stage. The ring
// has as many stages as fit on the card. In the end its bytes hold the tile of C, so that whole rows can be stored.
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

constexpr int tile_size = 128;  // a block makes this many rows and columns of C
constexpr int tile_depth = 64;  // a stage has this many columns of A and B
constexpr int warp_tile = 64;   // each of four warps makes a quarter of the block's tile
constexpr int threads = 128;
constexpr int vector_items = 8;                         // in 16 bytes
constexpr int row_threads = tile_depth / vector_items;  // that copy one row of a stage
constexpr int rows_at_once = threads / row_threads;
constexpr int most_stages = 8;

__host__ __device__ auto plan(int stages) {
  const auto operand = kerf::swizzled<half, 128>(tile_size, tile_depth);
  const auto ring = kerf::repeat(stages, kerf::layout(operand, operand));
  return kerf::guarded(kerf::phases(ring, kerf::padded<half, 16>(tile_size, tile_size)));
}

using operand_tile = kerf::swizzled_view<half, 128>;

// A thread's share of its warp's tile: four sums for each piece of 16 x 8.
using accumulators = float[warp_tile / 16][warp_tile / 8][4];

// ldmatrix: loads four matrices of 8 x 8. Lanes 0 to 7 point to the rows of the first, 8 to 15 of the second, and so
// on.
__device__ void load_fragments(unsigned (&fragments)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row)))
               : "memory");
}

// mma.sync: adds the product of 16 x 16 items of A and 8 x 16 of B.
__device__ void multiply_add([[maybe_unused]] float (&sums)[4], [[maybe_unused]] const unsigned* a,
                             [[maybe_unused]] const unsigned* b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  __trap();
#endif
}

template <class T>
__device__ bool has_aligned_rows(kerf::image_view<T> matrix) {
  return (reinterpret_cast<std::uintptr_t>(matrix.data_handle()) | (matrix.stride(0) * sizeof(T))) % 16 == 0;
}

// Fills a vector from a row that has `count` more items, and then with zeros. cp.async needs a whole, aligned vector.
// Single items are much slower, so give large matrices rows that are aligned to 16 bytes.
__device__ void copy_vector(half* to, const half* from, int count) {
  if (count >= vector_items && reinterpret_cast<std::uintptr_t>(from) % 16 == 0) {
    __pipeline_memcpy_async(to, from, 16);
  } else {
#pragma unroll
    for (int i = 0; i < vector_items; ++i) to[i] = i < count ? from[i] : half{};
  }
}

// Starts to copy the tile of `from` whose first item is at (top, left). A thread takes a vector of every 16th row.
__device__ void copy_tile(operand_tile to, kerf::image_view<const half> from, int top, int left) {
  const int y = static_cast<int>(threadIdx.x / row_threads);
  const int x = static_cast<int>(threadIdx.x % row_threads) * vector_items;
  const int rows = static_cast<int>(from.extent(0)) - top;
  const int cols = static_cast<int>(from.extent(1)) - left;
  const half* source = from.data_handle() + ((top + y) * from.stride(0)) + left + x;
  if (rows >= tile_size && cols >= tile_depth && has_aligned_rows(from)) {
#pragma unroll
    for (int down = 0; down < tile_size; down += rows_at_once, source += rows_at_once * from.stride(0)) {
      __pipeline_memcpy_async(&to(y + down, x), source, 16);
    }
  } else {
#pragma unroll 1
    for (int down = 0; down < tile_size; down += rows_at_once, source += rows_at_once * from.stride(0)) {
      copy_vector(&to(y + down, x), source, y + down < rows ? cols - x : 0);
    }
  }
}

// Where this warp's tile starts in the block's.
__device__ int warp_top() { return static_cast<int>(threadIdx.x / 64) * warp_tile; }
__device__ int warp_left() { return static_cast<int>(threadIdx.x / 32 % 2) * warp_tile; }

__device__ void multiply_tiles(accumulators& sums, operand_tile a, operand_tile b) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  const int upper_half = (lane & 16) / 2;  // 8 for the lanes that point to the last two matrices
#pragma unroll
  for (int k = 0; k < tile_depth; k += 16) {
    // Each load takes 16 x 16 items. mma.sync wants the quarters of A column by column, and those of B row by row.
    unsigned of_a[warp_tile / 16][4];
    unsigned of_b[warp_tile / 16][4];
#pragma unroll
    for (int i = 0; i < warp_tile / 16; ++i) {
      load_fragments(of_a[i], &a(warp_top() + (16 * i) + (lane % 16), k + upper_half));
      load_fragments(of_b[i], &b(warp_left() + (16 * i) + upper_half + (lane % 8), k + (lane & 8)));
    }
#pragma unroll
    for (int i = 0; i < warp_tile / 16; ++i) {
#pragma unroll
      for (int j = 0; j < warp_tile / 8; ++j) multiply_add(sums[i][j], of_a[i], &of_b[j / 2][j % 2 * 2]);
    }
  }
}

// Of each piece of 16 x 8, a thread has two neighbours in one row, and the two that are eight rows below them.
__device__ void write_sums(kerf::image_view<half> to, const accumulators& sums) {
  const int lane = static_cast<int>(threadIdx.x % 32);
#pragma unroll
  for (int i = 0; i < warp_tile / 16; ++i) {
#pragma unroll
    for (int j = 0; j < warp_tile / 8; ++j) {
      const int y = warp_top() + (16 * i) + (lane / 4);
      const int x = warp_left() + (8 * j) + (lane % 4 * 2);
      reinterpret_cast<half2&>(to(y, x)) = __floats2half2_rn(sums[i][j][0], sums[i][j][1]);
      reinterpret_cast<half2&>(to(y + 8, x)) = __floats2half2_rn(sums[i][j][2], sums[i][j][3]);
    }
  }
}

// Stores a tile at (top, left), as far as `to` reaches.
__device__ void store_tile(kerf::image_view<half> to, kerf::image_view<half> from, int top, int left) {
  const int rows = min(static_cast<int>(to.extent(0)) - top, tile_size);
  const int cols = static_cast<int>(to.extent(1)) - left;
  if (cols >= tile_size && has_aligned_rows(to)) {
    constexpr int row_vectors = tile_size / vector_items;
    const int x = static_cast<int>(threadIdx.x % row_vectors) * vector_items;
    for (int y = static_cast<int>(threadIdx.x / row_vectors); y < rows; y += threads / row_vectors) {
      reinterpret_cast<uint4&>(to(top + y, left + x)) = reinterpret_cast<const uint4&>(from(y, x));
    }
  } else if (const int x = static_cast<int>(threadIdx.x); x < cols) {
    static_assert(threads == tile_size, "each thread takes one column");
    for (int y = 0; y < rows; ++y) to(top + y, left + x) = from(y, x);
  }
}

// Waits for this thread's copies into the oldest stage. The instruction takes a constant, and a choice among three is
// faster than the table that a run-time argument makes.
__device__ void wait_for_oldest(int stages) {
  if (stages >= 3) {
    __pipeline_wait_prior(2);
  } else if (stages == 2) {
    __pipeline_wait_prior(1);
  } else {
    __pipeline_wait_prior(0);
  }
}

// A is M x K, B is N x K, and C is M x N.
__global__ __launch_bounds__(threads, 2) void gemm(int stages, kerf::image_view<const half> a,
                                                   kerf::image_view<const half> b, kerf::image_view<half> c) {
  const auto shared = plan(stages).carve();
  const int top = static_cast<int>(blockIdx.y) * tile_size;
  const int left = static_cast<int>(blockIdx.x) * tile_size;
  const int steps = (static_cast<int>(a.extent(1)) + tile_depth - 1) / tile_depth;

  const auto ring = shared.enter<0>();
  accumulators sums = {};
  // The copies run `stages - 1` steps ahead, so the first turns only copy.
  for (int step = 1 - stages, stage = 0; step < steps; ++step) {
    if (const int ahead = step + stages - 1; ahead < steps) {
      const auto [a_tile, b_tile] = ring[stage];
      copy_tile(a_tile, a, top, ahead * tile_depth);
      copy_tile(b_tile, b, left, ahead * tile_depth);
    }
    __pipeline_commit();                         // also when it is empty, so that each turn makes one group of copies
    stage = stage + 1 < stages ? stage + 1 : 0;  // the oldest, which the next turn fills again
    if (step < 0) continue;

    wait_for_oldest(stages);
    __syncthreads();  // the other threads' copies have arrived too
    const auto [a_tile, b_tile] = ring[stage];
    multiply_tiles(sums, a_tile, b_tile);
    __syncthreads();  // every warp has read the stage
  }

  // `enter` does not wait for copies, but the last step has waited for the last of them.
  const auto c_tile = shared.enter<1>();
  write_sums(c_tile, sums);
  __syncthreads();
  store_tile(c, c_tile, top, left);
}

dim3 grid_for(kerf::image_view<half> c) {
  const auto tiles = [](size_t size) { return static_cast<unsigned>((size + tile_size - 1) / tile_size); };
  return {tiles(c.extent(1)), tiles(c.extent(0))};
}

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void require(cudaError_t code) { require(code == cudaSuccess, cudaGetErrorString(code)); }
void require(const kerf::status& status) { require(status.ok(), status.message()); }

// Memory that host and device can both use.
template <class T>
struct managed {
  using value_type = T;
  static T* allocate(size_t count) {
    T* memory = nullptr;
    require(cudaMallocManaged(&memory, count * sizeof(T)));
    return memory;
  }
  static void deallocate(T* memory, size_t /*count*/) { cudaFree(memory); }
};

template <class T>
using managed_vector = std::vector<T, managed<T>>;

// Multiplies small whole numbers, whose sums are exact in any order.
void check_product(int stages, size_t m, size_t n, size_t k) {
  std::mt19937 engine(22);
  std::vector<int> numbers((m + n) * k);  // the rows of A, and then those of B
  for (int& number : numbers) number = static_cast<int>(engine() % 9) - 4;
  const managed_vector<half> operands(numbers.begin(), numbers.end());
  managed_vector<half> product(m * n);

  const auto c = kerf::image(product.data(), m, n);
  require(kerf::launch(gemm, grid_for(c), threads, plan(stages), nullptr, stages, kerf::image(operands.data(), m, k),
                       kerf::image(&operands[m * k], n, k), c));
  require(cudaDeviceSynchronize());

  for (size_t y = 0; y < m; ++y) {
    for (size_t x = 0; x < n; ++x) {
      int sum = 0;
      for (size_t i = 0; i < k; ++i) sum += numbers[(y * k) + i] * numbers[((m + x) * k) + i];
      require(__half2float(c(y, x)) == __half2float(half(sum)), "the product differs from a serial loop's");
    }
  }
}

}  // namespace

int main() {
  cudaFuncAttributes compiled{};
  require(cudaFuncGetAttributes(&compiled, gemm));
  if (compiled.ptxVersion < 80) {
    std::puts("This example needs a card of sm_80 or later, and must be compiled for it.");
    return 77;
  }

  // With two blocks on a multiprocessor, one multiplies while the other waits at a barrier.
  int stages = most_stages;
  require(kerf::fit(gemm, threads, plan, stages, kerf::resident(2)));
  std::printf("%s\n", kerf::describe(plan(stages)).c_str());

  for (int tried = stages; tried >= 1; --tried) {  // a smaller card would get fewer
    check_product(tried, 256, 128, 512);
    check_product(tried, 131, 136, 328);  // aligned rows, but no whole number of tiles
    check_product(tried, 129, 67, 203);   // rows that are not aligned
    check_product(tried, 1, 3, 5);
    std::printf("%d stages: equal to a serial loop\n", tried);
  }
  return EXIT_SUCCESS;
}
