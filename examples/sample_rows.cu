// Draws one column from each row of probabilities, which need not add up to 1: one block for each row.
//
// `find` never picks a zero, so a masked token is never drawn, however the sums round.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <numeric>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

// `uniforms` holds a number in [0, 1) for each row. A row of zeros draws its width.
__global__ void sample(span<const float> probabilities, span<const float> uniforms, span<size_t> drawn) {
  __shared__ kerf::scan_storage<float> storage;
  kerf::block_scan scan(storage);
  const auto rows = kerf::image(probabilities.data(), drawn.size(), probabilities.size() / drawn.size());
  const auto row = kerf::row(rows, blockIdx.x);
  size_t column = scan.find(row, uniforms[blockIdx.x] * scan.reduce_range(row)).index;
  // The two calls round differently, so a draw near 1 may pass the end. It then takes the last column that is not 0.
  if (column == row.size()) column = scan.find(row, 0, kerf::reverse).index;
  if (threadIdx.x == 0) drawn[blockIdx.x] = column;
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
  constexpr size_t rows = 16;
  constexpr size_t width = 32'003;
  std::mt19937 engine(6);
  std::uniform_real_distribution<float> uniform(0, 1);
  managed_vector<float> probabilities(rows * width);
  for (float& each : probabilities) each = engine() % 4 == 0 ? std::pow(uniform(engine), 8.0F) : 0;
  managed_vector<float> uniforms = {0, std::nextafter(1.0F, 0.0F)};
  while (uniforms.size() < rows) uniforms.push_back(uniform(engine));

  managed_vector<size_t> drawn(rows);
  require(kerf::launch(sample, rows, 256, kerf::layout(), nullptr, probabilities, uniforms, drawn));
  require(cudaDeviceSynchronize());

  for (size_t y = 0; y < rows; ++y) {
    const float* row = &probabilities[y * width];
    require(drawn[y] < width && row[drawn[y]] > 0, "a column of probability 0 was drawn");
    const double total = std::accumulate(row, row + width, 0.0);
    const double before = std::accumulate(row, row + drawn[y], 0.0);
    const double past_start = (uniforms[y] * total) - before;
    const double rounding = 1e-6 * total;
    require(past_start > -rounding && past_start < row[drawn[y]] + rounding, "a draw differs from a serial search's");
  }
  std::printf("%zu draws from rows of %zu: equal to a serial search, within rounding\n", rows, width);
}
