// Sums the 141-wide windows of a float image in double, twice: inside a kernel of one's own with kerf::block_window,
// and with the one call kerf::device::window_rows. The image is 512 wide and 1024 high, and pixel i is i.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <numeric>
#include <vector>

namespace {

constexpr int width = 512;
constexpr int height = 1024;
constexpr int radius = 70;

__host__ __device__ auto plan() { return kerf::array<double>(kerf::window_cells<double>(radius)); }

// A block takes a row. The cells are doubles, so that is what the floats are summed in.
__global__ void sum_windows(kerf::image_view<const float> pixels, kerf::image_view<double> sums) {
  const auto cells = plan().carve();
  kerf::block_window window(cells, radius);
  window.reduce_range(kerf::row(pixels, blockIdx.x), kerf::row(sums, blockIdx.x));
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

std::vector<double> sum_serially(const float* pixels) {
  std::vector<double> sums;
  for (const float* row = pixels; row < pixels + (width * height); row += width) {
    for (int x = 0; x < width; ++x) {
      sums.push_back(std::accumulate(row + std::max(x - radius, 0), row + std::min(x + radius + 1, width), 0.0));
    }
  }
  return sums;
}

}  // namespace

int main() {
  managed_vector<float> pixels(size_t{width} * height);
  std::iota(pixels.begin(), pixels.end(), 0.0F);
  managed_vector<double> by_block(pixels.size());
  managed_vector<double> by_device(pixels.size());

  const kerf::image_view<const float> image = kerf::image(pixels.data(), height, width);
  require(kerf::launch(sum_windows, height, 96, plan(), nullptr, image, kerf::image(by_block.data(), height, width)));
  require(kerf::device::window_rows(image, kerf::image(by_device.data(), height, width), radius));
  require(cudaDeviceSynchronize());

  const std::vector<double> expected = sum_serially(pixels.data());
  require(std::equal(expected.begin(), expected.end(), by_block.begin()), "block_window differs from the serial sums");
  require(std::equal(expected.begin(), expected.end(), by_device.begin()), "window_rows differs from the serial sums");
  std::printf("%zu windows equal the serial sums; the last whole one is %.0f\n", expected.size(),
              by_device[expected.size() - 1 - radius]);
}
