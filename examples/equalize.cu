// equalize [in.png out.png]
//
// Spreads a picture's brightness over the whole range: counts the pixels, scans the counts into a look-up table in
// carved shared memory, and maps the pixels through it. A colour picture is read as grey. With no arguments it draws
// a dull picture of its own, and writes equalized.png.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <string>
#include <vector>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_NO_SIMD
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>
#include <stb_image_write.h>

namespace {

using pixel = unsigned char;
constexpr unsigned levels = 256;

// The new brightness of a level, from the number of pixels up to and including it. The darkest level that occurs
// becomes black and the brightest white; a picture of one level stays as it is.
__host__ __device__ pixel equalized(unsigned level, unsigned up_to_level, unsigned darkest, unsigned total) {
  if (darkest == total || up_to_level < darkest) return static_cast<pixel>(level);
  return static_cast<pixel>((((up_to_level - darkest) * 255ULL) + ((total - darkest) / 2)) / (total - darkest));
}

// As many pixels as one load moves.
struct alignas(16) pixel_pack {
  pixel at[16];
};

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<unsigned>(levels), kerf::array<pixel>(levels),
                      kerf::object<kerf::scan_storage<unsigned>>());
}

// Every block builds the table for itself, which costs less than a launch, and maps its share of the pixels.
__global__ void map_pixels(cuda::std::span<const unsigned> counts, cuda::std::span<pixel> pixels) {
  auto [running, table, storage] = plan().carve();
  kerf::block_scan scan(storage);
  const unsigned total = scan.inclusive_range(counts, running);
  const unsigned darkest = counts[scan.find(counts, 0).index];
  for (unsigned level = threadIdx.x; level < levels; level += blockDim.x) {
    table[level] = equalized(level, running[level], darkest, total);
  }
  __syncthreads();

  const size_t packed = pixels.size() - (pixels.size() % sizeof(pixel_pack));
  const auto packs = kerf::view_as<pixel_pack>(pixels.first(packed));
  const size_t first = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  for (size_t i = first; i < packs.size(); i += size_t{gridDim.x} * blockDim.x) {
    pixel_pack pack = packs[i];
    for (pixel& value : pack.at) value = table[value];
    packs[i] = pack;
  }
  if (packed + first < pixels.size()) pixels[packed + first] = table[pixels[packed + first]];
}

// `pixels` is not empty, and starts at a multiple of 16 bytes as any allocation does. `counts` is 256 of scratch.
kerf::status equalize(cuda::std::span<pixel> pixels, cuda::std::span<unsigned> counts) {
  constexpr unsigned threads = 256;
  constexpr size_t pixels_a_block = size_t{threads} * 16 * sizeof(pixel_pack);
  if (const kerf::status counted = kerf::device::histogram(pixels, counts); !counted.ok()) return counted;
  const auto blocks = static_cast<unsigned>((pixels.size() + pixels_a_block - 1) / pixels_a_block);
  return kerf::launch(map_pixels, blocks, threads, plan(), nullptr, counts, pixels);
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

struct picture {
  int width;
  int height;
  std::vector<pixel> pixels;
};

picture read_picture(const std::string& path) {
  picture read{};
  pixel* pixels = stbi_load(path.c_str(), &read.width, &read.height, nullptr, 1);
  if (pixels == nullptr) require(false, ("cannot read " + path + ": " + stbi_failure_reason()).c_str());
  read.pixels.assign(pixels, pixels + (ptrdiff_t{read.width} * read.height));
  stbi_image_free(pixels);
  return read;
}

// Ripples on a slope, all in a narrow band of greys.
picture draw_picture() {
  picture drawn = {641, 479, {}};
  for (int y = 0; y < drawn.height; ++y) {
    for (int x = 0; x < drawn.width; ++x) {
      const double ripple = std::cos(std::hypot(x - 250, y - 200) / 12);
      drawn.pixels.push_back(static_cast<pixel>(110 + (8 * ripple) + ((x + y) / 50.0)));
    }
  }
  return drawn;
}

std::vector<pixel> equalize_serially(std::vector<pixel> pixels) {
  unsigned running[levels] = {};
  for (const pixel value : pixels) ++running[value];
  const unsigned darkest = running[*std::min_element(pixels.begin(), pixels.end())];
  for (unsigned level = 1; level < levels; ++level) running[level] += running[level - 1];
  for (pixel& value : pixels) value = equalized(value, running[value], darkest, running[levels - 1]);
  return pixels;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 1 || argc == 3, "usage: equalize [in.png out.png]");
  const picture in = argc == 3 ? read_picture(argv[1]) : draw_picture();
  const std::string out_path = argc == 3 ? argv[2] : "equalized.png";

  managed_vector<pixel> pixels(in.pixels.begin(), in.pixels.end());
  managed_vector<unsigned> counts(levels);
  require(equalize({pixels.data(), pixels.size()}, {counts.data(), counts.size()}));
  require(cudaDeviceSynchronize());

  require(std::equal(pixels.begin(), pixels.end(), equalize_serially(in.pixels).begin()),
          "the pixels differ from the serial result");
  require(stbi_write_png(out_path.c_str(), in.width, in.height, 1, pixels.data(), 0) != 0,
          ("cannot write " + out_path).c_str());
  std::printf("wrote %s: %d x %d pixels, equal to the serial result\n", out_path.c_str(), in.width, in.height);
}
