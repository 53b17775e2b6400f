// equalize [in.png out.png]
//
// Spreads a picture's brightness over the whole range: counts the pixels, scans the counts into a look-up table in
// carved shared memory, and maps the pixels through it. With no arguments it draws a dull picture of its own, and
// writes equalized.png.
//
// It reads and writes PNG and JPEG, and writes 8 bits. A 16-bit picture is counted in 65,536 bins. Colours and alpha
// are kept, and fully transparent pixels are not counted. picture.h has all that concerns files.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <string>
#include <vector>

#include "picture.h"

namespace {

using pixel = unsigned char;
using deep_pixel = unsigned short;
constexpr unsigned levels = 256;
constexpr unsigned deep_levels = 65536;

// The new brightness of a level of `bits` bits, from the number of pixels up to and including it. The darkest level
// that occurs becomes black and the brightest white. A picture of one level keeps that level's highest 8 bits.
__host__ __device__ pixel equalized(unsigned level, int bits, unsigned up_to_level, unsigned darkest, unsigned total) {
  if (darkest == total || up_to_level < darkest) return static_cast<pixel>(level >> (bits - 8));
  return static_cast<pixel>((((up_to_level - darkest) * 255ULL) + ((total - darkest) / 2)) / (total - darkest));
}

constexpr unsigned threads = 256;
constexpr unsigned items = 16;  // as many pixels as one load moves
constexpr size_t tile = size_t{threads} * items;

// Sets each pixel of `out` to the table's entry for that of `in`. The blocks take the tiles in turn.
template <class Pixel>
__device__ void look_up(cuda::std::span<const pixel> table, cuda::std::span<const Pixel> in,
                        cuda::std::span<pixel> out) {
  for (size_t first = blockIdx.x * tile; first < in.size(); first += gridDim.x * tile) {
    Pixel own[items];
    kerf::load(in.subspan(first), own, kerf::fill(0));
    for (Pixel& value : own) value = table[value];
    kerf::store(own, out.subspan(first));
  }
}

unsigned blocks_for(size_t pixels) {
  constexpr size_t pixels_a_block = 16 * tile;
  return static_cast<unsigned>((pixels + pixels_a_block - 1) / pixels_a_block);
}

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
    table[level] = equalized(level, 8, running[level], darkest, total);
  }
  __syncthreads();
  look_up<pixel>(table, pixels, pixels);
}

// `pixels` is not empty. `counts` is 256 of scratch.
kerf::status equalize(cuda::std::span<pixel> pixels, cuda::std::span<unsigned> counts) {
  if (const kerf::status counted = kerf::device::histogram(pixels, counts); !counted.ok()) return counted;
  return kerf::launch(map_pixels, blocks_for(pixels.size()), threads, plan(), nullptr, counts, pixels);
}

// The counts of a 16-bit picture do not fit in shared memory, so one block scans them where they are.
__global__ void __launch_bounds__(1024)
    make_deep_table(cuda::std::span<unsigned> counts, cuda::std::span<pixel> table) {
  kerf::block_scan scan(kerf::object<kerf::scan_storage<unsigned>>().carve());
  const unsigned darkest = counts[scan.find(counts, 0).index];
  const unsigned total = scan.inclusive_range(counts, counts);
  for (unsigned level = threadIdx.x; level < deep_levels; level += blockDim.x) {
    table[level] = equalized(level, 16, counts[level], darkest, total);
  }
}

__global__ void map_deep_pixels(cuda::std::span<const pixel> table, cuda::std::span<const deep_pixel> in,
                                cuda::std::span<pixel> out) {
  look_up(table, in, out);
}

// `in` is not empty. `counts` and `table` are 65,536 of scratch each.
kerf::status equalize_deep(cuda::std::span<const deep_pixel> in, cuda::std::span<pixel> out,
                           cuda::std::span<unsigned> counts, cuda::std::span<pixel> table) {
  if (const kerf::status counted = kerf::device::histogram(in, counts); !counted.ok()) return counted;
  const auto storage = kerf::object<kerf::scan_storage<unsigned>>();
  if (const kerf::status made = kerf::launch(make_deep_table, 1, 1024, storage, nullptr, counts, table); !made.ok())
    return made;
  return kerf::launch(map_deep_pixels, blocks_for(in.size()), threads, kerf::layout(), nullptr, table, in, out);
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

// Ripples on a slope, all in a narrow band of greys.
pictures::picture draw_picture() {
  pictures::picture drawn = {641, 479, 8, {}};
  for (int y = 0; y < drawn.height; ++y) {
    for (int x = 0; x < drawn.width; ++x) {
      const double ripple = std::cos(std::hypot(x - 250, y - 200) / 12);
      drawn.pixels.push_back(pictures::grey(static_cast<int>(110 + (8 * ripple) + ((x + y) / 50.0))));
    }
  }
  return drawn;
}

managed_vector<pixel> equalize_on_device(const std::vector<deep_pixel>& in, int bits) {
  managed_vector<pixel> pixels(in.size());
  if (pixels.empty()) return pixels;
  managed_vector<unsigned> counts(size_t{1} << bits);
  if (bits == 16) {
    const managed_vector<deep_pixel> deep(in.begin(), in.end());
    managed_vector<pixel> table(deep_levels);
    require(equalize_deep({deep.data(), deep.size()}, {pixels.data(), pixels.size()}, {counts.data(), counts.size()},
                          {table.data(), table.size()}));
    require(cudaDeviceSynchronize());
  } else {
    std::transform(in.begin(), in.end(), pixels.begin(), [](deep_pixel value) { return static_cast<pixel>(value); });
    require(equalize({pixels.data(), pixels.size()}, {counts.data(), counts.size()}));
    require(cudaDeviceSynchronize());
  }
  return pixels;
}

std::vector<pixel> equalize_serially(const std::vector<deep_pixel>& in, int bits) {
  std::vector<pixel> out(in.size());
  if (in.empty()) return out;
  std::vector<unsigned> running(deep_levels);
  for (const deep_pixel value : in) ++running[value];
  const unsigned darkest = running[*std::min_element(in.begin(), in.end())];
  for (unsigned level = 1; level < deep_levels; ++level) running[level] += running[level - 1];
  for (size_t i = 0; i < in.size(); ++i) out[i] = equalized(in[i], bits, running[in[i]], darkest, running.back());
  return out;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 1 || argc == 3, "usage: equalize [in.png out.png]");
  const pictures::picture in = argc == 3 ? pictures::read(argv[1]) : draw_picture();
  const std::string out_path = argc == 3 ? argv[2] : "equalized.png";
  pictures::require_format(out_path, in);

  std::vector<deep_pixel> before;  // the brightness of each visible pixel
  for (const pictures::pixel each : in.pixels) {
    if (each.alpha != 0) before.push_back(each.brightness());
  }
  const managed_vector<pixel> after = equalize_on_device(before, in.bits);
  require(std::equal(after.begin(), after.end(), equalize_serially(before, in.bits).begin()),
          "the pixels differ from the serial result");

  pictures::picture out = {in.width, in.height, 8, {}};
  auto next = after.begin();
  for (const pictures::pixel each : in.pixels) {
    out.pixels.push_back(each.alpha != 0 ? with_brightness(each, in.bits, *next++) : pictures::pixel{0, 0, 0, 0});
  }
  pictures::write(out_path, out);
  std::printf("wrote %s: %d x %d pixels, equal to the serial result\n", out_path.c_str(), out.width, out.height);
}
