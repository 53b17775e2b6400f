// adaptive_equalize [in.png out.png]
//
// Contrast-limited adaptive equalisation (CLAHE), as OpenCV defines it, with 8 x 8 tiles and a clip limit of 2. One
// kernel counts each tile, clips its counts and scans them into a look-up table; a second blends the four tables around
// each pixel. A picture keeps its colours, and one with 16 bits or with transparent pixels is refused. With no
// arguments it draws a picture of its own, and writes no file.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <string>
#include <vector>

#include "picture.h"

namespace {

using cuda::std::span;
using pictures::picture;
using pixel = unsigned char;
constexpr int levels = 256;
constexpr int tiles = 8;       // each way
constexpr int clip_limit = 2;  // times the mean count

// The picture is padded to a whole number of tiles.
struct tiling {
  int width;
  int height;

  __host__ __device__ int pitch() const { return tiles * width; }
  __host__ __device__ int area() const { return width * height; }
  __host__ __device__ int most_in_a_level() const {
    return clip_limit * area() < levels ? 1 : clip_limit * area() / levels;
  }
  __host__ __device__ pixel brightness(int up_to_level) const {
    return static_cast<pixel>(rintf(static_cast<float>(up_to_level) * (255.0F / static_cast<float>(area()))));
  }
};

// A level's part of what was clipped: an equal share, and one of the remainder at even steps.
__host__ __device__ int share_of(int clipped, int level) {
  const int remainder = clipped % levels;
  const int step = remainder == 0 ? 1 : levels / remainder;
  return (clipped / levels) + (level % step == 0 && level / step < remainder ? 1 : 0);
}

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<int>(kerf::histogram_cells<int>(levels)),
                      kerf::object<kerf::scan_storage<int, levels>>());
}

// A block for each tile, and a thread for each level.
__global__ void make_tables(span<const pixel> pixels, tiling tile, span<pixel> tables) {
  auto [cells, storage] = plan().carve();
  kerf::block_histogram histogram(cells, levels);
  kerf::block_scan scan(storage);
  const size_t corner =
      (size_t{blockIdx.y} * tiles * static_cast<size_t>(tile.area())) + (blockIdx.x * static_cast<size_t>(tile.width));
  histogram.add_range(kerf::image(&pixels[corner], tile.height, tile.width, tile.pitch()));

  const int count = histogram.counts()[threadIdx.x];
  const int kept = min(count, tile.most_in_a_level());
  const int clipped = scan.reduce(count - kept);
  const int up_to_level = scan.inclusive(kept + share_of(clipped, kerf::thread_rank())).value;
  tables[(((blockIdx.y * tiles) + blockIdx.x) * levels) + threadIdx.x] = tile.brightness(up_to_level);
}

// The two tiles whose centres lie around a place, and the weight of the second.
struct between {
  int first;
  int second;
  float weight;

  __host__ __device__ between(int place, int tile_size) {
    const float position = (static_cast<float>(place) * (1.0F / static_cast<float>(tile_size))) - 0.5F;
    const auto before = static_cast<int>(floorf(position));
    first = before < 0 ? 0 : before;
    second = before + 1 < tiles ? before + 1 : tiles - 1;
    weight = position - static_cast<float>(before);
  }

  __host__ __device__ float blend(float a, float b) const { return (a * (1 - weight)) + (b * weight); }
};

__host__ __device__ pixel blended(const pixel* tables, tiling tile, size_t index, pixel level) {
  const auto pitch = static_cast<size_t>(tile.pitch());
  const between down(static_cast<int>(index / pitch), tile.height);
  const between across(static_cast<int>(index % pitch), tile.width);
  const auto in_row = [&](int row) {
    const pixel* entries = tables + (row * tiles * levels) + level;
    return across.blend(entries[across.first * levels], entries[across.second * levels]);
  };
  return static_cast<pixel>(rintf(down.blend(in_row(down.first), in_row(down.second))));
}

__global__ void map_pixels(span<const pixel> tables, tiling tile, span<pixel> pixels) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < pixels.size(); i += step) {
    pixels[i] = blended(tables.data(), tile, i, pixels[i]);
  }
}

std::vector<pixel> make_tables_serially(const std::vector<pixel>& pixels, tiling tile) {
  std::vector<pixel> tables;
  for (int which = 0; which < tiles * tiles; ++which) {
    const auto picture = kerf::image(pixels.data(), tiles * tile.height, tile.pitch());
    int counts[levels] = {};
    for (int i = 0; i < tile.area(); ++i) {
      ++counts[picture((which / tiles * tile.height) + (i / tile.width),
                       (which % tiles * tile.width) + (i % tile.width))];
    }
    int clipped = 0;
    for (const int count : counts) clipped += std::max(count - tile.most_in_a_level(), 0);
    for (int level = 0, running = 0; level < levels; ++level) {
      running += std::min(counts[level], tile.most_in_a_level()) + share_of(clipped, level);
      tables.push_back(tile.brightness(running));
    }
  }
  return tables;
}

void require(bool condition, const std::string& otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise.c_str());
  std::exit(EXIT_FAILURE);
}

void require(cudaError_t code) { require(code == cudaSuccess, cudaGetErrorString(code)); }
void require(const kerf::status& status) { require(status.ok(), status.message()); }

// Memory that host and device can both use.
span<pixel> managed(size_t size) {
  pixel* memory = nullptr;
  require(cudaMallocManaged(&memory, size));
  return {memory, size};
}

// Faint ripples under uneven light.
picture draw_picture() {
  picture drawn = {203, 157, 8, {}};
  for (int y = 0; y < drawn.height; ++y) {
    for (int x = 0; x < drawn.width; ++x)
      drawn.pixels.push_back(pictures::grey(static_cast<int>(20 + x + (6 * std::cos(x * y / 90.0)))));
  }
  return drawn;
}

// As in OpenCV, both sides grow unless both divide evenly, and the new pixels mirror the old.
tiling tiling_of(const picture& in) {
  const int extra = in.width % tiles == 0 && in.height % tiles == 0 ? 0 : 1;
  return {(in.width / tiles) + extra, (in.height / tiles) + extra};
}

std::vector<pixel> padded_brightness(const picture& in, tiling tile) {
  const auto mirror = [](int place, int size) {
    const int period = std::max(2 * (size - 1), 1);
    return std::min(place % period, period - (place % period));
  };
  const auto pixels = kerf::image(in.pixels.data(), in.height, in.width);
  std::vector<pixel> out;
  for (int y = 0; y < tiles * tile.height; ++y) {
    for (int x = 0; x < tile.pitch(); ++x)
      out.push_back(static_cast<pixel>(pixels(mirror(y, in.height), mirror(x, in.width)).brightness()));
  }
  return out;
}

picture with_brightness(picture in, span<const pixel> padded, tiling tile) {
  const auto brightness = kerf::image(padded.data(), in.height, in.width, tile.pitch());
  auto next = in.pixels.begin();
  for (int y = 0; y < in.height; ++y) {
    for (int x = 0; x < in.width; ++x, ++next) *next = pictures::with_brightness(*next, in.bits, brightness(y, x));
  }
  return in;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 1 || argc == 3, "usage: adaptive_equalize [in.png out.png]");
  const picture in = argc == 3 ? pictures::read_opaque_8_bits(argv[1]) : draw_picture();
  if (argc == 3) pictures::require_format(argv[2], in);
  const tiling tile = tiling_of(in);
  const std::vector<pixel> before = padded_brightness(in, tile);
  const span<pixel> pixels = managed(before.size());
  const span<pixel> tables = managed(size_t{tiles} * tiles * levels);
  std::copy(before.begin(), before.end(), pixels.begin());

  require(kerf::launch(make_tables, dim3(tiles, tiles), levels, plan(), nullptr, pixels, tile, tables));
  const auto blocks = static_cast<unsigned>((pixels.size() / 2048) + 1);
  require(kerf::launch(map_pixels, blocks, 256, kerf::layout(), nullptr, tables, tile, pixels));
  require(cudaDeviceSynchronize());

  require(std::equal(tables.begin(), tables.end(), make_tables_serially(before, tile).begin()),
          "the tables differ from the serial result");
  for (size_t i = 0; i < before.size(); ++i) {
    // The GPU fuses multiplications and additions, so a blend may round the other way.
    if (std::abs(pixels[i] - blended(tables.data(), tile, i, before[i])) > 1)
      require(false, "a pixel differs from the serial result");
  }
  if (argc == 3) pictures::write(argv[2], with_brightness(in, pixels, tile));
  std::printf("%d x %d pixels agree with the serial result\n", in.width, in.height);
  require(cudaFree(pixels.data()));
  require(cudaFree(tables.data()));
}
