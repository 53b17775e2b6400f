// Mixture-of-experts routing: each token's best experts, best first, with the softmax of their logits as weights.
//
// A warp holds a token's logits in its registers, so the kernel needs no shared memory and no barrier.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <numeric>
#include <random>
#include <vector>

namespace {

constexpr int chosen = 8;
constexpr unsigned tokens_in_block = 4;

// Serves up to 32 * InLane experts.
template <int InLane>
__global__ void route(kerf::image_view<const float> logits, kerf::image_view<int> experts,
                      kerf::image_view<float> weights) {
  const size_t token = (size_t{blockIdx.x} * tokens_in_block) + (threadIdx.x / 32);
  if (token >= logits.extent(0)) return;

  float own[InLane] = {};
  const int count = kerf::load(kerf::this_warp(), kerf::row(logits, token), own);
  // Lane j gets winner j. The lanes after the last winner get the index -1.
  const auto [logit, expert] = kerf::warp_select().top_k(own, chosen, kerf::best_first, kerf::length(count));

  const float largest = __shfl_sync(0xffffffff, logit, 0);
  const float share = expert < 0 ? 0 : expf(logit - largest);
  const float total = kerf::warp_scan<float, chosen>().reduce(share);
  if (const unsigned lane = threadIdx.x % 32; lane < chosen) {
    experts(token, lane) = expert;
    weights(token, lane) = share / total;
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

bool is_routed(const float* logits, size_t count, const int* experts, const float* weights) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return logits[a] > logits[b]; });
  float total = 0;
  for (size_t i = 0; i < chosen; ++i) total += std::exp(logits[order[i]]);
  for (size_t i = 0; i < chosen; ++i) {
    if (experts[i] != order[i] || !(std::abs(weights[i] - (std::exp(logits[order[i]]) / total)) < 1e-5F)) return false;
  }
  return true;
}

template <int InLane>
void route_and_check(size_t count) {
  constexpr unsigned tokens = 61;
  std::mt19937 engine(5);
  std::normal_distribution<float> any_logit;
  managed_vector<float> logits(tokens * count);
  for (float& logit : logits) logit = std::round(16 * any_logit(engine)) / 16;  // so that some tie
  managed_vector<int> experts(size_t{tokens} * chosen);
  managed_vector<float> weights(experts.size());

  require(kerf::launch(route<InLane>, (tokens + tokens_in_block - 1) / tokens_in_block, 32 * tokens_in_block,
                       kerf::layout(), nullptr, kerf::image(logits.data(), tokens, count),
                       kerf::image(experts.data(), tokens, chosen), kerf::image(weights.data(), tokens, chosen)));
  require(cudaDeviceSynchronize());

  for (size_t token = 0; token < tokens; ++token) {
    require(is_routed(&logits[token * count], count, &experts[token * chosen], &weights[token * chosen]),
            "the routing differs from a serial sort and softmax");
  }
  std::printf("%zu experts: the best %d of each token, equal to a serial sort\n", count, chosen);
}

}  // namespace

int main() {
  route_and_check<8>(256);
  route_and_check<8>(160);
  route_and_check<12>(384);
  return EXIT_SUCCESS;
}
