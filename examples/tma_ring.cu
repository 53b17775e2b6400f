// Transposes a matrix, while the tensor memory accelerator (TMA) fills a ring of swizzled stages. For sm_90 and later.
//
// A block takes a band of rows, tile by tile. Its threads read each tile down the columns, which the swizzle spreads
// over all banks. Each stage has a barrier that counts the bytes as they arrive.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cuda/barrier>
#include <kerf/kerf.cuh>
#include <numeric>
#include <vector>

namespace {

using barrier = cuda::barrier<cuda::thread_scope_block>;

constexpr int tile_size = 64;
constexpr int swizzle_bytes = 128;
constexpr int panel_cols = swizzle_bytes / sizeof(float);  // one copy is no wider than the swizzle
constexpr int threads = 256;
constexpr int most_stages = 8;

// The barriers are kept apart from the tiles. Between them, each would take a tile's alignment of 1,024 bytes.
__host__ __device__ auto plan(int stages) {
  return kerf::guarded(kerf::layout(kerf::repeat(stages, kerf::swizzled<float, swizzle_bytes>(tile_size, tile_size)),
                                    kerf::repeat(stages, kerf::object<barrier>())));
}

#if __CUDA_ARCH__ >= 900
using tile_view = kerf::swizzled_view<float, swizzle_bytes>;

__device__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// For one thread. Starts to copy the tile at (top, left). What lies outside the matrix arrives as zeros, and counts.
__device__ void fetch(tile_view tile, barrier& full, const CUtensorMap& from, int top, int left) {
  static_cast<void>(cuda::device::barrier_arrive_tx(full, 1, sizeof(float) * tile_size * tile_size));
  for (int x = 0; x < tile_size; x += panel_cols) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
        :
        : "r"(shared_address(&tile(0, x))), "l"(&from), "r"(left + x), "r"(top),
          "r"(shared_address(cuda::device::barrier_native_handle(full)))
        : "memory");
  }
}

// Neighbouring threads read 16 bytes from neighbouring rows, and so write neighbouring items of four rows.
__device__ void store_transposed(kerf::image_view<float> to, tile_view tile, int top, int left) {
  const int y = static_cast<int>(threadIdx.x % tile_size);
  if (top + y >= static_cast<int>(to.extent(1))) return;
  for (int x = static_cast<int>(threadIdx.x / tile_size) * 4; x < tile_size; x += threads / tile_size * 4) {
    const float4 vector = reinterpret_cast<const float4&>(tile(y, x));
    const float items[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (left + x + i < static_cast<int>(to.extent(0))) to(left + x + i, top + y) = items[i];
    }
  }
}
#endif

__global__ __launch_bounds__(threads) void transpose([[maybe_unused]] int stages,
                                                     [[maybe_unused]] const __grid_constant__ CUtensorMap in,
                                                     [[maybe_unused]] kerf::image_view<float> out) {
#if __CUDA_ARCH__ >= 900
  const auto [tiles, full] = plan(stages).carve();
  const int top = static_cast<int>(blockIdx.x) * tile_size;
  const int steps = (static_cast<int>(out.extent(0)) + tile_size - 1) / tile_size;

  if (threadIdx.x == 0) {
    for (int stage = 0; stage < stages; ++stage) init(&full[stage], 1);
    asm volatile("fence.proxy.async;" : : : "memory");  // TMA must see the barriers too
    for (int step = 0; step < min(stages, steps); ++step) fetch(tiles[step], full[step], in, top, step * tile_size);
  }
  __syncthreads();  // the barriers are ready

  for (int step = 0; step < steps; ++step) {
    const int stage = step % stages;
    full[stage].wait_parity(step / stages % 2 == 1);  // a barrier's parity flips with each lap of the ring
    store_transposed(out, tiles[stage], top, step * tile_size);
    __syncthreads();  // every thread has read the stage
    if (threadIdx.x == 0 && step + stages < steps)
      fetch(tiles[stage], full[stage], in, top, (step + stages) * tile_size);
  }
#endif
}

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void require(cudaError_t code) { require(code == cudaSuccess, cudaGetErrorString(code)); }
void require(const kerf::status& status) { require(status.ok(), status.message()); }

// Tells TMA how to copy one panel of a tile. The matrix's rows must be aligned to 16 bytes.
CUtensorMap tensor_map(kerf::image_view<float> matrix) {
  // The runtime finds the driver's function, so the program need not link to the driver.
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  require(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault));
#else
  require(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault));
#endif
  require(function != nullptr, "the driver has no cuTensorMapEncodeTiled");
  const auto encode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);

  const cuuint64_t sizes[] = {matrix.extent(1), matrix.extent(0)};  // columns come first
  const cuuint64_t pitch = matrix.stride(0) * sizeof(float);
  const cuuint32_t box[] = {panel_cols, tile_size};
  const cuuint32_t item_steps[] = {1, 1};
  CUtensorMap map{};
  require(encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix.data_handle(), sizes, &pitch, box, item_steps,
                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS,
          "the driver refused the tensor map");
  return map;
}

}  // namespace

int main() {
  cudaFuncAttributes compiled{};
  require(cudaFuncGetAttributes(&compiled, transpose));
  if (compiled.ptxVersion < 90) {
    std::puts("This example needs a card of sm_90 or later, and must be compiled for it.");
    return 77;
  }

  int stages = most_stages;
  require(kerf::fit(transpose, threads, plan, stages, kerf::resident(2)));

  constexpr size_t height = 333;
  constexpr size_t width = 2001;
  constexpr size_t pitch = 2004;
  std::vector<float> values(height * pitch);
  std::iota(values.begin(), values.end(), 1.0F);
  std::vector<float> transposed(width * height);
  float* in = nullptr;
  float* out = nullptr;
  require(cudaMalloc(&in, values.size() * sizeof(float)));
  require(cudaMalloc(&out, transposed.size() * sizeof(float)));
  require(cudaMemcpy(in, values.data(), values.size() * sizeof(float), cudaMemcpyDefault));

  require(kerf::launch(transpose, (height + tile_size - 1) / tile_size, threads, plan(stages), nullptr, stages,
                       tensor_map(kerf::image(in, height, width, pitch)), kerf::image(out, width, height)));
  require(cudaMemcpy(transposed.data(), out, transposed.size() * sizeof(float), cudaMemcpyDefault));
  require(cudaFree(in));
  require(cudaFree(out));

  for (size_t y = 0; y < height; ++y) {
    for (size_t x = 0; x < width; ++x) {
      require(transposed[(x * height) + y] == values[(y * pitch) + x], "the transpose differs from a serial loop's");
    }
  }
  std::printf("%zu x %zu through %d stages: equal to a serial loop\n", height, width, stages);
  return EXIT_SUCCESS;
}
