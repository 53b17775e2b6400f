// Copies the positive values of an array, in their order, in one pass over it and one kernel.
//
// Each block takes a tile and counts what it keeps. The carry tells it how many the earlier tiles keep, which is where
// its own go. They pass through shared memory, so that neighbouring threads write neighbouring values.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

constexpr int threads = 256;
constexpr int items = 12;
constexpr size_t half_tile = size_t{threads} * items;
constexpr size_t tile = 2 * half_tile;  // loaded in halves, so that six blocks have enough registers to wait at once

// A gap after each 32 values spreads the threads over the banks, even if each keeps all its values.
__host__ __device__ unsigned with_gaps(unsigned place) { return place + (place / 32); }

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<float>(with_gaps(tile)), kerf::object<kerf::scan_storage<unsigned, threads>>());
}

// `out` is as long as `in`, which has fewer than 2^32 values. `count` is set to how many were kept.
__global__ __launch_bounds__(threads, 6) void keep_positive(span<const float> in, span<float> out, unsigned* count,
                                                            kerf::grid_carry<unsigned> carry) {
  auto [gathered, storage] = plan().carve();
  kerf::block_scan scan(storage, kerf::synced);
  const size_t first = carry.take_tile(scan) * tile;
  unsigned kept = 0;
  for (size_t start = first; start < first + tile && start < in.size(); start += half_tile) {
    float own[items];
    kerf::load(in.subspan(start), own, kerf::fill(0), kerf::prefetch);
    unsigned positives = 0;
    for (const float value : own) positives += value > 0 ? 1 : 0;
    auto [place, total] = scan.exclusive(positives, kerf::init(kept));
    for (const float value : own) {
      if (value > 0) gathered[with_gaps(place++)] = value;
    }
    kept = total;
  }
  const unsigned end = scan.reduce(kept, kerf::length(1), kerf::carry(carry));
  __syncthreads();
  // Counted so that each warp writes whole lines of memory.
  for (unsigned i = (threadIdx.x - (end - kept)) % threads; i < kept; i += threads) {
    out[end - kept + i] = gathered[with_gaps(i)];
  }
  if (threadIdx.x == 0 && first + tile >= in.size()) *count = end;
}

// `kerf::launch` finds and clears the carry's scratch. One block runs even for no values, to set the count.
kerf::status compact(span<const float> in, span<float> out, unsigned* count) {
  const auto tiles = static_cast<unsigned>(std::max<size_t>((in.size() + tile - 1) / tile, 1));
  return kerf::launch(keep_positive, tiles, threads, plan(), nullptr, in, out, count, {});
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
  std::mt19937 engine(8);
  std::normal_distribution<float> normal;
  managed_vector<float> values(100'003);
  for (float& value : values) value = normal(engine);

  managed_vector<float> kept(values.size());
  managed_vector<unsigned> count(1);
  require(compact({values.data(), values.size()}, {kept.data(), kept.size()}, count.data()));
  require(cudaDeviceSynchronize());

  std::vector<float> expected;
  std::copy_if(values.begin(), values.end(), std::back_inserter(expected), [](float value) { return value > 0; });
  require(std::equal(expected.begin(), expected.end(), kept.begin(), kept.begin() + count[0]),
          "the result differs from a serial filter's");
  std::printf("kept %u of %zu: equal to a serial filter\n", count[0], values.size());
  return EXIT_SUCCESS;
}
