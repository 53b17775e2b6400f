// Moves the positive values of each row to its front, in their order: one block for each row.
//
// A scan tells each thread how many values the earlier threads keep, which is where its own go. They pass through
// shared memory, so that neighbouring threads write neighbouring values.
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
constexpr size_t tile = size_t{threads} * items;

// In place: a tile is read before it is written, and is written at or before its own place.
__global__ __launch_bounds__(threads) void keep_positive(span<float> values, span<int> lengths) {
  __shared__ kerf::scan_storage<int, threads> storage;
  __shared__ float gathered[tile];
  kerf::block_scan scan(storage, kerf::synced);
  const auto row = kerf::row(kerf::image(values.data(), lengths.size(), values.size() / lengths.size()), blockIdx.x);
  int length = 0;
  for (size_t first = 0; first < row.size(); first += tile) {
    float own[items];
    kerf::load(row.subspan(first), own, kerf::fill(0));
    int positives = 0;
    for (const float value : own) positives += value > 0 ? 1 : 0;
    auto [place, kept] = scan.exclusive(positives);
    for (const float value : own) {
      if (value > 0) gathered[place++] = value;
    }
    __syncthreads();
    for (int i = kerf::thread_rank(); i < kept; i += threads) row[static_cast<size_t>(length + i)] = gathered[i];
    length += kept;
    __syncthreads();
  }
  if (threadIdx.x == 0) lengths[blockIdx.x] = length;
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
  constexpr size_t rows = 5;
  constexpr size_t width = 10'007;
  std::mt19937 engine(7);
  std::normal_distribution<float> normal;
  std::vector<float> original(rows * width);
  for (float& value : original) value = normal(engine);

  managed_vector<float> values(original.begin(), original.end());
  managed_vector<int> lengths(rows);
  require(kerf::launch(keep_positive, rows, threads, kerf::layout(), nullptr, values, lengths));
  require(cudaDeviceSynchronize());

  for (size_t y = 0; y < rows; ++y) {
    const float* row = &original[y * width];
    std::vector<float> expected;
    std::copy_if(row, row + width, std::back_inserter(expected), [](float value) { return value > 0; });
    const float* kept = &values[y * width];
    require(std::equal(expected.begin(), expected.end(), kept, kept + lengths[y]),
            "a row differs from a serial filter's");
  }
  std::printf("%zu rows of %zu: equal to a serial filter\n", rows, width);
}
