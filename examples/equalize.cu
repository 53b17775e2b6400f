// equalize [in.png out.png]
//
// Spreads a picture's brightness over the whole range: counts the pixels, scans the counts into a look-up table in
// carved shared memory, and maps the pixels through it. With no arguments it draws a dull picture of its own, and
// writes equalized.png.
//
// It reads PNG and JPEG, takes colour as grey, and writes 8 bits. A 16-bit picture is counted in 65,536 bins. Alpha is
// kept, and fully transparent pixels are not counted. A camera's orientation tag is ignored.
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
using deep_pixel = unsigned short;
constexpr unsigned levels = 256;
constexpr unsigned deep_levels = 65536;

// The new brightness of a level, from the number of pixels up to and including it. The darkest level that occurs
// becomes black and the brightest white; a picture of one level keeps it, or its high byte if it needs 16 bits.
__host__ __device__ pixel equalized(unsigned level, unsigned up_to_level, unsigned darkest, unsigned total) {
  if (darkest == total || up_to_level < darkest) return static_cast<pixel>(level < levels ? level : level >> 8);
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
    table[level] = equalized(level, running[level], darkest, total);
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
    table[level] = equalized(level, counts[level], darkest, total);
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

struct picture {
  int width;
  int height;
  bool deep;                        // 16 bits, not 8
  std::vector<deep_pixel> visible;  // the pixels whose alpha is not 0, at the file's own depth
  std::vector<pixel> alpha;         // for every pixel
};

picture read_picture(const std::string& path) {
  picture read{};
  read.deep = stbi_is_16_bit(path.c_str()) != 0;
  // This gives grey and alpha for each pixel. It widens an 8-bit value by repeating the byte.
  deep_pixel* pairs = stbi_load_16(path.c_str(), &read.width, &read.height, nullptr, 2);
  if (pairs == nullptr) require(false, ("cannot read " + path + ": " + stbi_failure_reason()).c_str());
  for (ptrdiff_t i = 0; i < ptrdiff_t{read.width} * read.height; ++i) {
    read.alpha.push_back(static_cast<pixel>(pairs[(2 * i) + 1] >> 8));
    if (read.alpha.back() != 0) read.visible.push_back(static_cast<deep_pixel>(pairs[2 * i] >> (read.deep ? 0 : 8)));
  }
  stbi_image_free(pairs);
  return read;
}

// Writes `in` with new values for its visible pixels. An opaque picture gets no alpha channel.
void write_picture(const std::string& path, const picture& in, const managed_vector<pixel>& visible) {
  const bool opaque = std::all_of(in.alpha.begin(), in.alpha.end(), [](pixel alpha) { return alpha == 255; });
  std::vector<pixel> samples;
  auto next = visible.begin();
  for (const pixel alpha : in.alpha) {
    samples.push_back(alpha != 0 ? *next++ : pixel{0});
    if (!opaque) samples.push_back(alpha);
  }
  require(stbi_write_png(path.c_str(), in.width, in.height, opaque ? 1 : 2, samples.data(), 0) != 0,
          ("cannot write " + path).c_str());
}

// Ripples on a slope, all in a narrow band of greys.
picture draw_picture() {
  picture drawn = {641, 479, false, {}, {}};
  for (int y = 0; y < drawn.height; ++y) {
    for (int x = 0; x < drawn.width; ++x) {
      const double ripple = std::cos(std::hypot(x - 250, y - 200) / 12);
      drawn.visible.push_back(static_cast<pixel>(110 + (8 * ripple) + ((x + y) / 50.0)));
      drawn.alpha.push_back(255);
    }
  }
  return drawn;
}

managed_vector<pixel> equalize_on_device(const picture& in) {
  managed_vector<pixel> pixels(in.visible.size());
  if (pixels.empty()) return pixels;
  managed_vector<unsigned> counts(in.deep ? deep_levels : levels);
  if (in.deep) {
    const managed_vector<deep_pixel> deep(in.visible.begin(), in.visible.end());
    managed_vector<pixel> table(deep_levels);
    require(equalize_deep({deep.data(), deep.size()}, {pixels.data(), pixels.size()}, {counts.data(), counts.size()},
                          {table.data(), table.size()}));
    require(cudaDeviceSynchronize());
  } else {
    std::transform(in.visible.begin(), in.visible.end(), pixels.begin(),
                   [](deep_pixel value) { return static_cast<pixel>(value); });
    require(equalize({pixels.data(), pixels.size()}, {counts.data(), counts.size()}));
    require(cudaDeviceSynchronize());
  }
  return pixels;
}

std::vector<pixel> equalize_serially(const std::vector<deep_pixel>& in) {
  std::vector<pixel> out(in.size());
  if (in.empty()) return out;
  std::vector<unsigned> running(deep_levels);
  for (const deep_pixel value : in) ++running[value];
  const unsigned darkest = running[*std::min_element(in.begin(), in.end())];
  for (unsigned level = 1; level < deep_levels; ++level) running[level] += running[level - 1];
  for (size_t i = 0; i < in.size(); ++i) out[i] = equalized(in[i], running[in[i]], darkest, running.back());
  return out;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 1 || argc == 3, "usage: equalize [in.png out.png]");
  const picture in = argc == 3 ? read_picture(argv[1]) : draw_picture();
  const std::string out_path = argc == 3 ? argv[2] : "equalized.png";

  const managed_vector<pixel> pixels = equalize_on_device(in);
  require(std::equal(pixels.begin(), pixels.end(), equalize_serially(in.visible).begin()),
          "the pixels differ from the serial result");
  write_picture(out_path, in, pixels);
  std::printf("wrote %s: %d x %d pixels, equal to the serial result\n", out_path.c_str(), in.width, in.height);
}
