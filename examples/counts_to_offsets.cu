// n counts to n + 1 offsets, as for the rows of a sparse matrix: list i lies from offsets[i] to offsets[i + 1].
//
// An exclusive scan gives the first n, and its total is the last. The offsets are wider than the counts, and the scan
// adds in the output's type, so it does not wrap at 2^32.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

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
  constexpr size_t lists = 50'000;
  std::minstd_rand engine(1);
  managed_vector<std::uint32_t> counts(lists);
  for (std::uint32_t& count : counts) count = static_cast<std::uint32_t>(engine() % 1'000'000);

  managed_vector<std::uint64_t> offsets(lists + 1);
  require(kerf::device::exclusive_scan(counts, offsets, kerf::total_to(&offsets[lists])));
  require(cudaDeviceSynchronize());

  require(offsets[0] == 0, "the first offset is not 0");
  for (size_t i = 0; i < lists; ++i) require(offsets[i + 1] == offsets[i] + counts[i], "an offset is wrong");
  std::printf("%zu lists hold %llu entries\n", lists, static_cast<unsigned long long>(offsets[lists]));
}
