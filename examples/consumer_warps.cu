// Scans each row in a warp-specialised pipeline: one warp copies tiles into a ring, and eight others scan them.
//
// The eight are a group with a named barrier of their own, so their scan never waits for the producer. From sm_90 on,
// each tile is one bulk copy by the tensor memory accelerator (TMA).
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cuda/barrier>
#include <kerf/kerf.cuh>
#include <numeric>
#include <random>
#include <vector>

namespace {

using barrier = cuda::barrier<cuda::thread_scope_block>;
using cuda::std::span;

constexpr int consumer_warps = 8;
constexpr int consumers = consumer_warps * 32;
constexpr int threads = consumers + 32;
constexpr int items = 12;  // an odd number of 16-byte vectors is read from shared memory without bank conflicts
constexpr size_t tile = size_t{consumers} * items;
constexpr size_t stages = 4;

__host__ __device__ auto plan() {
  return kerf::layout(kerf::matrix<int, 128>(stages, tile), kerf::array<barrier>(stages), kerf::array<barrier>(stages),
                      kerf::object<kerf::scan_storage<int, consumers>>());
}

// The stages, and for each a barrier that says when it is full and one that says when it is empty again.
struct ring {
  kerf::image_view<int> tiles;
  span<barrier> full;
  span<barrier> empty;

  // For the whole block.
  __device__ void open() const {
    if (threadIdx.x < stages) {
      init(&full[threadIdx.x], 1);
      init(&empty[threadIdx.x], consumers);
#if __CUDA_ARCH__ >= 900
      asm volatile("fence.proxy.async;" : : : "memory");  // the copy engine must see the barriers too
#endif
    }
    __syncthreads();
  }

  // For one thread. `row` is whole vectors of 16 bytes.
  __device__ void produce(span<const int> row) const {
    for (unsigned turn = 0; turn * tile < row.size(); ++turn) {
      const unsigned stage = turn % stages;
      if (turn >= stages) empty[stage].wait_parity((turn / stages) % 2 == 0);
      const size_t left = row.size() - (turn * tile);
      const cuda::aligned_size_t<16> bytes((left < tile ? left : tile) * sizeof(int));
#if __CUDA_ARCH__ >= 900
      static_cast<void>(cuda::device::barrier_arrive_tx(full[stage], 1, static_cast<ptrdiff_t>(bytes)));
      cuda::device::memcpy_async_tx(&tiles(stage, 0), &row[turn * tile], bytes, full[stage]);
#else
      cuda::memcpy_async(&tiles(stage, 0), &row[turn * tile], bytes, full[stage]);
      static_cast<void>(full[stage].arrive());
#endif
    }
  }

  // These two are for every consumer.
  [[nodiscard]] __device__ span<int> await(unsigned turn) const {
    full[turn % stages].wait_parity((turn / stages) % 2 == 1);
    return kerf::row(tiles, turn % stages);
  }

  __device__ void release(unsigned turn) const { static_cast<void>(empty[turn % stages].arrive()); }
};

__global__ __launch_bounds__(threads) void scan_rows(kerf::image_view<const int> in, kerf::image_view<int> out) {
  auto [tiles, full, empty, storage] = plan().carve();
  const ring pipeline = {tiles, full, empty};
  pipeline.open();
  if (threadIdx.x >= consumers) {
    if (threadIdx.x == consumers) pipeline.produce(kerf::row(in, blockIdx.x));
    return;
  }
  const auto group = kerf::warps<consumer_warps>(0, 1);  // from warp 0 on, at named barrier 1
  kerf::block_scan scan(group, storage, kerf::synced);
  const auto results = kerf::row(out, blockIdx.x);
  int carry = 0;
  for (unsigned turn = 0; turn * tile < results.size(); ++turn) {
    int own[items];
    kerf::load(group, pipeline.await(turn), own, kerf::fill(0), kerf::length(results.size() - (turn * tile)));
    pipeline.release(turn);
    carry = scan.inclusive(own, kerf::init(carry));
    kerf::store(group, own, results.subspan(turn * tile));
  }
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

}  // namespace

int main() {
  constexpr size_t rows = 6;
  constexpr size_t width = 50'004;
  std::mt19937 engine(9);
  managed_vector<int> values(rows * width);
  for (int& value : values) value = static_cast<int>(engine() % 100);

  managed_vector<int> sums(values.size());
  require(kerf::launch(scan_rows, rows, threads, plan(), nullptr, kerf::image(values.data(), rows, width),
                       kerf::image(sums.data(), rows, width)));
  require(cudaDeviceSynchronize());

  for (size_t y = 0; y < rows; ++y)
    std::partial_sum(&values[y * width], &values[y * width] + width, &values[y * width]);
  require(std::equal(sums.begin(), sums.end(), values.begin()), "the sums differ from a serial loop's");
  std::printf("%zu rows of %zu: equal to a serial loop\n", rows, width);
  return EXIT_SUCCESS;
}
