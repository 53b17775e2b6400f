// Top-k sampling in one kernel: each block selects the k largest logits of its row, and draws one of them with the
// probabilities of their softmax. The row is read once, and the winners never leave shared memory.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <numeric>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

constexpr int threads = 256;

// The scan runs after the selection, so the two share their memory.
__host__ __device__ auto plan(size_t k) {
  return kerf::layout(
      kerf::array<int>(k), kerf::array<float>(k),
      kerf::overlay(kerf::array<unsigned>(kerf::select_cells(k)), kerf::object<kerf::scan_storage<float, threads>>()));
}

// `uniforms` holds a number in [0, 1) for each row. k is from 1 to the width, and each row has a finite maximum.
__global__ __launch_bounds__(threads, 4) void sample_top_k(kerf::image_view<const float> logits, size_t k,
                                                           float temperature, span<const float> uniforms,
                                                           span<int> drawn) {
  auto [tokens, scores, in_turn] = plan(k).carve();
  auto [cells, storage] = in_turn;
  const kerf::block_select select(cells);
  select.top_k(kerf::row(logits, blockIdx.x), tokens, kerf::values_to(scores), kerf::best_first);

  const kerf::block_scan scan(storage);
  const auto weight =
      kerf::transform([most = scores[0], temperature](float x) { return expf((x - most) / temperature); });
  size_t place = scan.find(scores, uniforms[blockIdx.x] * scan.reduce_range(scores, weight), weight).index;
  // The two calls round differently, so a draw near 1 may pass the end. It then takes the last weight that is not 0.
  if (place == k) place = scan.find(scores, 0, weight, kerf::reverse).index;
  if (threadIdx.x == 0) drawn[blockIdx.x] = tokens[place];
}

// Whether a serial sort and search could have drawn `token`, within rounding.
bool is_fair_draw(const float* row, size_t width, size_t k, double temperature, double uniform, int token) {
  std::vector<int> order(width);
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.data(), order.data() + k, order.data() + width,
                    [row](int a, int b) { return row[a] > row[b] || (row[a] == row[b] && a < b); });
  double total = 0;
  double before = 0;
  double own = 0;
  for (size_t i = 0; i < k; ++i) {
    const double weight = std::exp((row[order[i]] - row[order[0]]) / temperature);
    if (order[i] == token) {
      before = total;
      own = weight;
    }
    total += weight;
  }
  const double past_start = (uniform * total) - before;
  return own > 0 && past_start > -1e-5 * total && past_start < own + (1e-5 * total);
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
  constexpr size_t rows = 3;
  constexpr size_t width = 50'257;
  constexpr float temperature = 0.8F;
  std::mt19937 engine(4);
  std::normal_distribution<float> normal(0, 3);
  managed_vector<float> logits(rows * width);
  for (size_t i = 0; i < width; ++i) {
    logits[i] = normal(engine);
    logits[width + i] = std::round(normal(engine));                        // many ties
    logits[(2 * width) + i] = i % 5000 == 0 ? normal(engine) : -INFINITY;  // mostly masked
  }
  const managed_vector<float> uniforms = {0.6F, 0.9F, std::nextafter(1.0F, 0.0F)};

  for (const size_t k : {1U, 50U, 2048U}) {
    managed_vector<int> drawn(rows);
    require(kerf::launch(sample_top_k, rows, threads, plan(k), nullptr, kerf::image(logits.data(), rows, width), k,
                         temperature, uniforms, drawn));
    require(cudaDeviceSynchronize());
    for (size_t y = 0; y < rows; ++y) {
      require(is_fair_draw(&logits[y * width], width, k, temperature, uniforms[y], drawn[y]),
              "a draw differs from a serial one");
    }
    std::printf("%zu draws from the top %zu of %zu: equal to a serial sort and search\n", rows, k, width);
  }
  return EXIT_SUCCESS;
}
