// Mixture-of-experts alignment: sorts tokens by expert, pads each expert's tokens to whole tiles, and
// gives each tile's expert. That is what a grouped GEMM needs.
//
// The order is the same in every run: an expert's tokens ascend. A token whose id is no expert's is skipped.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

constexpr size_t tile = 16;
constexpr int no_token = -1;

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

bool is_aligned(const managed_vector<int>& ids, const managed_vector<int>& sorted, const managed_vector<int>& starts,
                const managed_vector<int>& tile_experts) {
  std::vector<std::vector<int>> tokens(starts.size() - 1);
  for (size_t token = 0; token < ids.size(); ++token) {
    const auto expert = static_cast<size_t>(ids[token]);
    if (expert < tokens.size()) tokens[expert].push_back(static_cast<int>(token));
  }
  for (size_t expert = 0; expert < tokens.size(); ++expert) {
    std::vector<int>& expected = tokens[expert];
    expected.resize((expected.size() + tile - 1) / tile * tile, no_token);
    if (!std::equal(expected.begin(), expected.end(), sorted.begin() + starts[expert],
                    sorted.begin() + starts[expert + 1])) {
      return false;
    }
    for (int slot = starts[expert]; slot < starts[expert + 1]; slot += int{tile}) {
      if (tile_experts[slot / tile] != static_cast<int>(expert)) return false;
    }
  }
  return starts[0] == 0;
}

}  // namespace

int main() {
  std::mt19937 engine(3);
  for (const size_t experts : {8U, 257U, 4096U}) {
    std::uniform_int_distribution<int> any_id(-1, static_cast<int>(experts));
    managed_vector<int> ids(20'001);
    for (int& id : ids) id = any_id(engine);
    managed_vector<int> sorted(ids.size() + (experts * (tile - 1)));
    managed_vector<int> starts(experts + 1);
    managed_vector<int> tile_experts(sorted.size() / tile);

    // Expert e gets sorted[starts[e]] up to sorted[starts[e + 1]]: its tokens, and then no_token.
    // There are starts.back() / tile tiles, and tile t belongs to tile_experts[t].
    require(
        kerf::device::sort_by_bin(ids, sorted, starts, kerf::pad_to(tile, no_token), kerf::tile_bins_to(tile_experts)));
    require(cudaDeviceSynchronize());

    require(is_aligned(ids, sorted, starts, tile_experts), "the tokens differ from a serial sort");
    std::printf("%zu experts: %d tiles, equal to a serial sort\n", experts, starts.back() / int{tile});
  }
  return EXIT_SUCCESS;
}
