// The histograms of one node of a boosted tree: for each feature and bin, the sums of its rows' gradients and Hessians.
//
// The sums are in fixed point, so every run gives the same bits. A block takes as many features as the card can hold.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

constexpr int bins = 256;
constexpr int threads = 1024;
constexpr int rows_in_flight = 8;  // that a thread loads before it adds any; with one, it mostly waits for memory

struct alignas(16) gradient_pair {
  long long gradient;
  long long hessian;
};

__host__ __device__ auto plan(int features) { return kerf::histogram_set<long long, 2>(features, bins); }

// `table` has a bin for each row and feature. Each block takes `in_block` of the features, and some of the node's rows.
__global__ __launch_bounds__(threads, 1) void sum_gradients(kerf::image_view<const unsigned char> table,
                                                            span<const gradient_pair> pairs, span<const int> node,
                                                            int in_block, span<long long> sums) {
  const int first = static_cast<int>(blockIdx.y) * in_block;
  const int features = min(in_block, static_cast<int>(table.extent(1)) - first);
  const auto cells = plan(features).carve();
  const kerf::block_histogram_set histograms(cells);

  // Neighbouring threads take neighbouring features of one row. That suits both the table and the histograms.
  const int feature = kerf::thread_rank() % in_block;
  const int teams = threads / in_block;  // each takes its own rows
  const int team = (static_cast<int>(blockIdx.x) * teams) + (kerf::thread_rank() / in_block);
  const int size = feature < features ? static_cast<int>(node.size()) : 0;
  for (int i = team * rows_in_flight; i < size; i += static_cast<int>(gridDim.x) * teams * rows_in_flight) {
    int bin[rows_in_flight];
    gradient_pair pair[rows_in_flight];
    for (int j = 0; j < rows_in_flight; ++j) {
      const int row = node[min(i + j, size - 1)];
      bin[j] = table(row, first + feature);
      pair[j] = pairs[row];
    }
    for (int j = 0; j < rows_in_flight; ++j) {
      histograms.add(feature, i + j < size ? bin[j] : -1, pair[j].gradient, pair[j].hessian);  // -1 is dropped
    }
  }
  histograms.flush_to(sums.subspan(static_cast<size_t>(first) * bins * 2));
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
  constexpr int rows = 10'000;
  constexpr int features = 50;
  std::minstd_rand engine(3);
  managed_vector<unsigned char> cells(size_t{rows} * features);
  for (unsigned char& bin : cells) bin = static_cast<unsigned char>(engine() % bins);
  const auto table = kerf::image<const unsigned char>(cells.data(), rows, features);

  // The logistic loss, whose gradients and Hessians are at most 1 in magnitude. The node has about half the rows.
  const kerf::fixed_point format(rows);
  managed_vector<gradient_pair> pairs(rows);
  managed_vector<int> node;
  for (int row = 0; row < rows; ++row) {
    const double predicted = std::uniform_real_distribution<double>()(engine);
    const double label = engine() % 2 == 0 ? 0 : 1;
    pairs[row] = {format.encode(predicted - label), format.encode(predicted * (1 - predicted))};
    if (table(row, 0) < bins / 2) node.push_back(row);
  }

  int in_block = 32;  // at most; fit lowers it to a power of two on a card with less shared memory
  require(kerf::fit(sum_gradients, threads, plan, in_block));
  const dim3 grid(4, (features + in_block - 1) / in_block);
  managed_vector<long long> sums(size_t{features} * bins * 2);
  require(kerf::launch(sum_gradients, grid, threads, plan(in_block), nullptr, table, pairs, node, in_block, sums));
  require(cudaDeviceSynchronize());

  managed_vector<long long> expected(sums.size());
  for (const int row : node) {
    for (size_t feature = 0; feature < features; ++feature) {
      const size_t place = ((feature * bins) + table(row, feature)) * 2;
      expected[place] += pairs[row].gradient;
      expected[place + 1] += pairs[row].hessian;
    }
  }
  require(sums == expected, "the sums differ from a serial loop");
  std::printf("equal to a serial loop, with %d features in a block; the first bin's gradient is %g\n", in_block,
              format.decode(sums[0]));
}
