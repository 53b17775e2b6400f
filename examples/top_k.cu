// The k largest logits of each row, in any order, by radix selection: one block for each row.
//
// Each of three passes counts one digit of the logits that match the digits found so far, and `find` walks the counts
// from the top to the digit that holds the k-th largest. A last pass collects the winners. Ties are broken arbitrarily.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

constexpr int threads = 1024;
constexpr int digit_bits = 11;
constexpr unsigned digits = 1U << digit_bits;

// An integer that is ordered as the floats are, from -infinity to +infinity.
__device__ unsigned key_of(float logit) {
  const unsigned bits = __float_as_uint(logit);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

// The digit at `shift`, for keys that share their higher digits with `prefix`. Other keys fall outside the bins.
struct digit_of {
  unsigned prefix;
  int shift;
  __device__ unsigned operator()(float logit) const { return (key_of(logit) ^ prefix) >> shift; }
};

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<unsigned>(kerf::histogram_cells<unsigned>(digits)),
                      kerf::object<kerf::scan_storage<unsigned, threads>>());
}

// `logits` and `winners` have one row for each block. A row of `winners` gets k column numbers, for k from 1 to the
// width.
__global__ __launch_bounds__(threads, 2) void top_k(span<const float> logits, span<unsigned> winners) {
  const auto row = kerf::row(kerf::image(logits.data(), gridDim.x, logits.size() / gridDim.x), blockIdx.x);
  const auto out = kerf::row(kerf::image(winners.data(), gridDim.x, winners.size() / gridDim.x), blockIdx.x);
  const auto k = static_cast<unsigned>(out.size());
  auto [cells, storage] = plan().carve();
  kerf::block_scan scan(storage);

  unsigned threshold = 0;  // the key of the k-th largest, as far as it is known
  unsigned above = 0;      // how many keys are known to be larger
  for (int known = 32; known > 0; known -= digit_bits) {
    const int shift = max(known - digit_bits, 0);
    kerf::block_histogram histogram(cells, 1U << (known - shift));
    histogram.add_range(row, digit_of{threshold, shift});
    const auto [digit, before] = scan.find(histogram.counts(), k - 1, kerf::init(above), kerf::reverse);
    threshold |= static_cast<unsigned>(digit) << shift;
    above = before;
  }

  // Bin 0 hands out places to the keys above the threshold, and bin 1 the remaining ones to those that equal it.
  kerf::block_histogram places(cells, 2);
  for (unsigned column = threadIdx.x; column < row.size(); column += threads) {
    const unsigned key = key_of(row[column]);
    if (key < threshold) continue;
    const unsigned place = key > threshold ? places.claim(0) : above + places.claim(1);
    if (place < k) out[place] = column;
  }
}

// Whether `columns` are distinct, and hold the row's largest values.
bool holds_largest(std::vector<float> row, std::vector<unsigned> columns) {
  std::sort(columns.begin(), columns.end());
  if (columns.back() >= row.size() || std::adjacent_find(columns.begin(), columns.end()) != columns.end()) return false;
  std::vector<float> picked(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) picked[i] = row[columns[i]];
  std::sort(picked.begin(), picked.end(), std::greater<>());
  std::partial_sort(row.data(), row.data() + picked.size(), row.data() + row.size(), std::greater<>());
  return std::equal(picked.begin(), picked.end(), row.begin());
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
  constexpr size_t rows = 4;
  constexpr size_t width = 128'256;
  std::mt19937 engine(4);
  std::normal_distribution<float> normal(0, 3);
  managed_vector<float> logits(rows * width);
  for (size_t i = 0; i < width; ++i) {
    logits[i] = normal(engine);
    logits[width + i] = std::round(normal(engine));                                   // many ties
    logits[(2 * width) + i] = i % 100 == 0 ? -std::fabs(normal(engine)) : -INFINITY;  // negative, and mostly masked
    logits[(3 * width) + i] = i % 9000 == 0 ? INFINITY : normal(engine);
  }

  for (const size_t k : {1U, 50U, 2048U}) {
    managed_vector<unsigned> winners(rows * k, ~0U);
    require(kerf::launch(top_k, rows, threads, plan(), nullptr, logits, winners));
    require(cudaDeviceSynchronize());
    for (size_t y = 0; y < rows; ++y) {
      const float* row = &logits[y * width];
      const unsigned* columns = &winners[y * k];
      require(holds_largest({row, row + width}, {columns, columns + k}), "the winners differ from a serial sort's");
    }
    std::printf("top %zu of %zu rows of %zu: equal to a serial sort\n", k, rows, width);
  }
  return EXIT_SUCCESS;
}
