// The exclusive scan of an array in dynamic shared memory, for any length and any block size.
//
// This replaces the textbook up-sweep and down-sweep tree, which needs a power of two of items, half as many threads,
// and two barriers for each level. The work is still linear in the length.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <vector>

namespace {

__host__ __device__ auto plan(size_t length) {
  return kerf::layout(kerf::array<int>(length), kerf::object<kerf::scan_storage<int>>());
}

__global__ void scan_in_shared(cuda::std::span<int> values) {
  auto [items, storage] = plan(values.size()).carve();
  kerf::block_scan scan(storage);
  for (size_t i = threadIdx.x; i < items.size(); i += blockDim.x) items[i] = values[i];
  scan.exclusive_range(items, items);
  for (size_t i = threadIdx.x; i < items.size(); i += blockDim.x) values[i] = items[i];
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

void scan_ones(size_t length, unsigned threads) {
  managed_vector<int> values(length, 1);
  require(kerf::launch(scan_in_shared, 1, threads, plan(length), nullptr, values));
  require(cudaDeviceSynchronize());
  for (size_t i = 0; i < length; ++i) require(values[i] == static_cast<int>(i), "the scan of ones does not count up");
  std::printf("%zu ones, %u threads: 0, 1, ..., %d\n", length, threads, values.back());
}

}  // namespace

int main() {
  scan_ones(16, 8);
  scan_ones(1000, 50);
  scan_ones(15000, 1024);
}
