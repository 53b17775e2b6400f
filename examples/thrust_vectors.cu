// A thrust::device_vector is a range: it goes as it is to the device layer, and to a kernel's span parameter.
// This counts the rolls of a die, and scans the counts into the number of rolls below each face.
#include <thrust/device_vector.h>

#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <vector>

namespace {

constexpr int faces = 6;

__global__ void count_below(cuda::std::span<const unsigned> counts, cuda::std::span<unsigned> below) {
  __shared__ kerf::scan_storage<unsigned> storage;
  kerf::block_scan(storage).exclusive_range(counts, below);
}

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void require(const kerf::status& status) { require(status.ok(), status.message()); }

}  // namespace

int main() {
  std::vector<int> host_rolls(10'000);
  std::vector<unsigned> expected(faces);
  for (int i = 0; i < static_cast<int>(host_rolls.size()); ++i) {
    host_rolls[i] = i * i % 1009 % faces;
    for (int face = host_rolls[i] + 1; face < faces; ++face) ++expected[face];
  }

  const thrust::device_vector<int> rolls = host_rolls;
  thrust::device_vector<unsigned> counts(faces);
  thrust::device_vector<unsigned> below(faces);
  require(kerf::device::histogram(rolls, counts));
  require(kerf::launch(count_below, 1, 32, kerf::layout(), nullptr, counts, below));

  for (int face = 0; face < faces; ++face) require(below[face] == expected[face], "a count is wrong");
  std::printf("%u of %zu rolls are below the highest face\n", expected.back(), rolls.size());
}
