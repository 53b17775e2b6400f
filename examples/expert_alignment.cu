// Mixture-of-experts alignment: sorts tokens by expert, and pads each expert's tokens to whole tiles, in one kernel.
//
// The number of experts is known only at run time. The counts are scanned in place, so that `claim` then hands out
// places in the sorted order. A token whose id is no expert's is skipped.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

using cuda::std::span;

constexpr int threads = 1024;
constexpr unsigned no_token = ~0U;

// Rounds up to a multiple of `size`, a power of two.
struct whole_tiles {
  unsigned size;
  __host__ __device__ unsigned operator()(unsigned count) const { return (count + size - 1) & ~(size - 1); }
};

__host__ __device__ auto plan(size_t experts) {
  return kerf::layout(kerf::array<unsigned>(experts), kerf::object<kerf::scan_storage<unsigned, threads>>());
}

// Expert e's tiles end at ends[e] in `sorted`. They hold its tokens in any order, and then no_token.
__global__ void align_tokens(span<const int> ids, whole_tiles padded, span<unsigned> ends, span<unsigned> sorted) {
  auto [cells, storage] = plan(ends.size()).carve();
  kerf::block_scan scan(storage, kerf::synced);
  kerf::block_histogram histogram(cells, kerf::synced);
  histogram.add_range(ids, kerf::synced);
  const auto places = histogram.counts();
  scan.exclusive_range(places, places, kerf::transform(padded), kerf::synced);
  for (unsigned token = threadIdx.x; token < ids.size(); token += threads) {
    if (const unsigned place = histogram.claim(ids[token]); place != no_token) sorted[place] = token;
  }
  const auto filled = histogram.counts();
  for (unsigned expert = threadIdx.x; expert < ends.size(); expert += threads) {
    const unsigned end = ends[expert] = padded(filled[expert]);
    for (unsigned place = filled[expert]; place < end; ++place) sorted[place] = no_token;
  }
}

// Whether the kernel's outputs are those of a serial sort, whatever the order within an expert.
bool is_aligned(const std::vector<int>& ids, whole_tiles padded, const std::vector<unsigned>& ends,
                std::vector<unsigned> sorted) {
  std::vector<std::vector<unsigned>> tokens(ends.size());
  for (unsigned token = 0; token < ids.size(); ++token) {
    if (const auto expert = static_cast<size_t>(ids[token]); expert < ends.size()) tokens[expert].push_back(token);
  }
  unsigned* first = sorted.data();
  for (size_t expert = 0; expert < ends.size(); ++expert) {
    std::vector<unsigned>& expected = tokens[expert];
    std::sort(first, first + expected.size());
    expected.resize(padded(static_cast<unsigned>(expected.size())), no_token);
    if (!std::equal(expected.begin(), expected.end(), first)) return false;
    first += expected.size();
    if (first != sorted.data() + ends[expert]) return false;
  }
  return true;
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
  constexpr whole_tiles padded = {16};
  std::mt19937 engine(3);
  for (const int experts : {8, 257, 4096}) {
    std::uniform_int_distribution<int> any_id(-1, experts);
    managed_vector<int> ids(20'001);
    for (int& id : ids) id = any_id(engine);
    managed_vector<unsigned> ends(static_cast<size_t>(experts));
    managed_vector<unsigned> sorted(ids.size() + (ends.size() * padded.size));

    require(kerf::launch(align_tokens, 1, threads, plan(ends.size()), nullptr, ids, padded, ends, sorted));
    require(cudaDeviceSynchronize());

    require(is_aligned({ids.begin(), ids.end()}, padded, {ends.begin(), ends.end()}, {sorted.begin(), sorted.end()}),
            "the tokens differ from a serial sort");
    std::printf("%d experts: %u tiles, equal to a serial sort\n", experts, ends.back() / padded.size);
  }
  return EXIT_SUCCESS;
}
