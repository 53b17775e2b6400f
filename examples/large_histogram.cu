// 10,240,000 values in 1,024 bins, in one call.
//
// Blocks that each copy a global histogram in and write it back overwrite one another. device::histogram counts in
// shared memory, and adds each block's totals atomically.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <numeric>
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
  constexpr unsigned bins = 1024;
  std::minstd_rand engine(2);
  managed_vector<unsigned> values(10'240'000);
  managed_vector<unsigned> expected(bins);
  for (unsigned& value : values) {
    value = static_cast<unsigned>(engine() % bins);
    ++expected[value];
  }

  managed_vector<unsigned> counts(bins);
  require(kerf::device::histogram(values, counts));
  require(cudaDeviceSynchronize());

  require(counts == expected, "the counts differ from a serial count");
  std::printf("equal to a serial count; the bins add up to %u\n", std::accumulate(counts.begin(), counts.end(), 0U));
}
