// Reads back through a swizzled matrix what real TMA wrote into it. The emulator has no TMA, so this runs on a GPU
// alone.
#include <cuda.h>

#include <cstdint>
#include <cuda/barrier>
#include <kerf/device/launch.cuh>
#include <limits>

#include "support/support.cuh"

namespace {

using barrier = cuda::barrier<cuda::thread_scope_block>;

constexpr unsigned threads = 96;

/// `copies` matrices of `rows` by `cols`. In global memory they lie one below another.
struct shape {
  int copies;
  int rows;
  int cols;
};

template <class T, int Bytes>
__host__ __device__ auto plan(shape size) {
  return kerf::layout(kerf::object<barrier>(),
                      kerf::repeat(size.copies, kerf::swizzled<T, Bytes>(size.rows, size.cols)));
}

template <class T, int Bytes>
__device__ void copy_through_shared([[maybe_unused]] const CUtensorMap& from, [[maybe_unused]] shape size,
                                    [[maybe_unused]] T* to) {
#if __CUDA_ARCH__ >= 900
  auto [full, matrices] = plan<T, Bytes>(size).carve();
  if (threadIdx.x == 0) {
    constexpr int panel_cols = Bytes / sizeof(T);
    const auto address = [](const void* pointer) { return static_cast<unsigned>(__cvta_generic_to_shared(pointer)); };
    init(&full, 1);
    asm volatile("fence.proxy.async;" : : : "memory");  // TMA must see the barrier too
    // TMA fills up a panel that is cut short, and counts those bytes too.
    const int panels = (size.cols + panel_cols - 1) / panel_cols;
    static_cast<void>(cuda::device::barrier_arrive_tx(full, 1, size.copies * panels * size.rows * Bytes));
    for (int copy = 0; copy < size.copies; ++copy) {
      for (int x = 0; x < size.cols; x += panel_cols) {
        asm volatile(
            "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
            :
            : "r"(address(&matrices[copy](0, x))), "l"(&from), "r"(x), "r"(copy * size.rows),
              "r"(address(cuda::device::barrier_native_handle(full)))
            : "memory");
      }
    }
  }
  __syncthreads();  // the barrier is ready
  full.wait_parity(false);
  for (int i = static_cast<int>(threadIdx.x); i < size.copies * size.rows * size.cols; i += threads) {
    const int row = i / size.cols;
    to[i] = matrices[row / size.rows](row % size.rows, i % size.cols);
  }
#endif
}

template <class T, int Bytes>
__global__ void read_back(const __grid_constant__ CUtensorMap from, shape size, T* to) {
  copy_through_shared<T, Bytes>(from, size, to);
}

/// The static array moves the start of dynamic shared memory off the swizzle's alignment.
__global__ void read_back_beside_static(const __grid_constant__ CUtensorMap from, shape size, std::uint16_t* to) {
  __shared__ unsigned ranks[threads];
  ranks[threadIdx.x] = threadIdx.x;
  copy_through_shared<std::uint16_t, 128>(from, size, to);
  __syncthreads();
  const unsigned other = threads - 1 - threadIdx.x;
  if (ranks[other] != other) __trap();
}

bool has_tma() {
  cudaFuncAttributes compiled{};
  REQUIRE(cudaFuncGetAttributes(&compiled, read_back_beside_static) == cudaSuccess);
  if (compiled.ptxVersion < 90) MESSAGE("skipped: TMA needs sm_90");
  return compiled.ptxVersion >= 90;
}

/// A map whose box is one panel of one copy.
template <class T, int Bytes>
CUtensorMap tensor_map(T* items, shape size, size_t pitch) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  REQUIRE(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault) ==
          cudaSuccess);
#else
  REQUIRE(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault) == cudaSuccess);
#endif
  REQUIRE(function != nullptr);
  constexpr auto type = sizeof(T) == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                        : sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                        : sizeof(T) == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                         : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  constexpr auto swizzle = Bytes == 32   ? CU_TENSOR_MAP_SWIZZLE_32B
                           : Bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                         : CU_TENSOR_MAP_SWIZZLE_128B;
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(size.cols), static_cast<cuuint64_t>(size.copies * size.rows)};
  const cuuint64_t pitch_bytes = pitch * sizeof(T);
  const cuuint32_t box[] = {Bytes / sizeof(T), static_cast<cuuint32_t>(size.rows)};
  const cuuint32_t item_steps[] = {1, 1};
  CUtensorMap map{};
  const CUresult result = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function)(
      &map, type, 2, items, sizes, &pitch_bytes, box, item_steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  REQUIRE(result == CUDA_SUCCESS);
  return map;
}

template <class T, int Bytes>
void check_read_back(shape size, void (*kernel)(CUtensorMap, shape, T*) = read_back<T, Bytes>) {
  INFO(size.copies, " of ", size.rows, " x ", size.cols, ", items of ", sizeof(T), " bytes, a swizzle of ", Bytes);
  const size_t rows = size.copies * size.rows;
  const size_t cols = size.cols;
  const size_t pitch = (cols + 15) / 16 * 16;  // TMA needs rows that are aligned to 16 bytes
  auto engine = test::random_engine(22);
  const auto items = test::random_values<T>(engine, rows * pitch, 0, std::numeric_limits<T>::max());
  std::vector<T> expected;
  for (size_t i = 0; i < rows * cols; ++i) expected.push_back(items[(i / cols * pitch) + (i % cols)]);

  test::device_vector<T> in(items);
  test::device_vector<T> out(expected.size());
  test::run(kerf::launch(kernel, 1, threads, plan<T, Bytes>(size), nullptr,
                         tensor_map<T, Bytes>(in.data(), size, pitch), size, out.data()));
  CHECK(test::first_difference(out.to_host(), expected) == "");
}

template <class T, int Bytes>
void check_shapes() {
  constexpr int panel_cols = Bytes / sizeof(T);
  check_read_back<T, Bytes>({1, 8, panel_cols});
  check_read_back<T, Bytes>({1, 64, 3 * panel_cols});
  check_read_back<T, Bytes>({1, 13, 4 * panel_cols});        // each panel has spare rows
  check_read_back<T, Bytes>({3, 21, (2 * panel_cols) + 3});  // and the last is cut short, in a repeat
  check_read_back<T, Bytes>({5, 1, 2 * panel_cols});
}

template <class T>
void check_widths() {
  check_shapes<T, 32>();
  check_shapes<T, 64>();
  check_shapes<T, 128>();
}

}  // namespace

TEST_CASE("a swizzled matrix reads what TMA wrote, at each width and size of item") {
  if (!has_tma()) return;
  check_widths<std::uint8_t>();
  check_widths<std::uint16_t>();
  check_widths<std::uint32_t>();
  check_widths<std::uint64_t>();
}

TEST_CASE("a tile of 16 x 64 items of 16 bits reads right after a barrier of 8 bytes") {
  if (!has_tma()) return;
  static_assert(sizeof(barrier) == 8);
  check_read_back<std::uint16_t, 128>({1, 16, 64});
}

TEST_CASE("a swizzled matrix reads what TMA wrote beside static shared memory") {
  if (!has_tma()) return;
  check_read_back<std::uint16_t, 128>({1, 16, 64}, read_back_beside_static);
  check_read_back<std::uint16_t, 128>({3, 21, 131}, read_back_beside_static);
}
