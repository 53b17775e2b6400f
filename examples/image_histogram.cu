// A 256-bin histogram of a float image, for any number of pixels and any block size.
//
// Written by hand, this kernel invites a flush that runs past the last bin, threads that return before a barrier, and
// a pixel that lands beyond the bins. Here no thread returns early, and a pixel in no bin is dropped.
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <random>
#include <vector>

namespace {

constexpr int bins = 256;

__host__ __device__ auto plan() { return kerf::array<unsigned>(kerf::histogram_cells<unsigned>(bins)); }

// The bin of a brightness in [0, 1). Scaling by a power of two is exact.
struct brightness_bin {
  __host__ __device__ int operator()(float pixel) const {
    return pixel >= 0 && pixel < 1 ? static_cast<int>(pixel * bins) : -1;
  }
};

__global__ void count_pixels(cuda::std::span<const float> pixels, cuda::std::span<unsigned> counts) {
  const size_t first = pixels.size() * blockIdx.x / gridDim.x;
  const size_t end = pixels.size() * (blockIdx.x + 1) / gridDim.x;
  const auto cells = plan().carve();
  kerf::block_histogram histogram(cells, bins);
  histogram.add_range(pixels.subspan(first, end - first), brightness_bin{});
  histogram.flush_to(counts);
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
  std::mt19937 engine(1);
  std::uniform_real_distribution<float> brightness(-0.05F, 1.05F);
  managed_vector<float> pixels(size_t{641} * 479);
  managed_vector<unsigned> expected(bins);
  for (float& pixel : pixels) {
    pixel = brightness(engine);
    if (const int bin = brightness_bin{}(pixel); bin >= 0) ++expected[static_cast<size_t>(bin)];
  }

  for (const unsigned threads : {1024U, 256U, 100U}) {
    managed_vector<unsigned> counts(bins);
    require(kerf::launch(count_pixels, 7, threads, plan(), nullptr, pixels, counts));
    require(cudaDeviceSynchronize());
    require(counts == expected, "the counts differ from a serial count");
    std::printf("%zu pixels, %u threads a block: equal to a serial count\n", pixels.size(), threads);
  }
}
