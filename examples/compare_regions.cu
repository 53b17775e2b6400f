// compare_regions [left.png right.png out.png [truth.png]]
//
// Finds how far each pixel of a stereo pair's left picture has moved in the right one. For each shift from 0 to 63 it
// sums the squared differences over a box around every pixel, and keeps the shift with the least sum. The result is a
// grey picture with 4 levels for each pixel of shift. Given the true shifts in that form, with black for unknown, it
// says how many are close. A picture with 16 bits or with transparent pixels is refused. With no arguments it draws a
// pair of its own, and writes shifts.png.
#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <kerf/kerf.cuh>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "picture.h"

namespace {

using cuda::std::span;
using level = unsigned char;

constexpr int channels = 3;
constexpr int most_shifts = 64;
constexpr int levels_a_shift = 4;
constexpr int radius = 5;

// Between pixel i of the left picture and the one `shift` to its left in the right picture, or the first in that row.
__host__ __device__ unsigned squared_difference(const level* left, const level* right, int width, int i, int shift) {
  const int moved = i % width < shift ? i - (i % width) : i - shift;
  int sum = 0;
  for (int channel = 0; channel < channels; ++channel) {
    const int difference = left[(i * channels) + channel] - right[(moved * channels) + channel];
    sum += difference * difference;
  }
  return static_cast<unsigned>(sum);
}

__global__ void subtract(const level* left, const level* right, int width, int shift, span<unsigned> squares) {
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i < squares.size()) squares[i] = squared_difference(left, right, width, static_cast<int>(i), shift);
}

__global__ void keep_best(span<const unsigned> sums, int shift, span<unsigned> least, span<level> best) {
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i >= sums.size() || sums[i] >= least[i]) return;
  least[i] = sums[i];
  best[i] = static_cast<level>(shift * levels_a_shift);
}

void require(bool condition, const std::string& otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise.c_str());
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

struct stereo_pair {
  int width;
  int height;
  int shifts;
  std::vector<level> left;
  std::vector<level> right;
  std::vector<level> truth;  // may be empty

  [[nodiscard]] size_t pixels() const { return left.size() / channels; }
};

std::vector<level> match(const stereo_pair& pair) {
  const managed_vector<level> left(pair.left.begin(), pair.left.end());
  const managed_vector<level> right(pair.right.begin(), pair.right.end());
  managed_vector<unsigned> squares(pair.pixels());
  managed_vector<unsigned> sums(pair.pixels());
  managed_vector<unsigned> least(pair.pixels(), UINT_MAX);
  managed_vector<level> best(pair.pixels());

  constexpr unsigned threads = 256;
  const auto blocks = static_cast<unsigned>((pair.pixels() + threads - 1) / threads);
  for (int shift = 0; shift < pair.shifts; ++shift) {
    require(kerf::launch(subtract, blocks, threads, kerf::layout(), nullptr, left.data(), right.data(), pair.width,
                         shift, squares));
    require(kerf::device::window_box(kerf::image(squares.data(), pair.height, pair.width),
                                     kerf::image(sums.data(), pair.height, pair.width), radius, radius));
    require(kerf::launch(keep_best, blocks, threads, kerf::layout(), nullptr, sums, shift, least, best));
  }
  require(cudaDeviceSynchronize());
  return {best.begin(), best.end()};
}

std::vector<level> match_serially(const stereo_pair& pair) {
  std::vector<unsigned> squares(pair.pixels());
  std::vector<unsigned> least(pair.pixels(), UINT_MAX);
  std::vector<level> best(pair.pixels());
  for (int shift = 0; shift < pair.shifts; ++shift) {
    for (size_t i = 0; i < squares.size(); ++i) {
      squares[i] = squared_difference(pair.left.data(), pair.right.data(), pair.width, static_cast<int>(i), shift);
    }
    for (size_t i = 0; i < squares.size(); ++i) {
      const int y = static_cast<int>(i) / pair.width;
      const int x = static_cast<int>(i) % pair.width;
      unsigned sum = 0;
      for (int v = std::max(y - radius, 0); v <= std::min(y + radius, pair.height - 1); ++v) {
        const unsigned* row = squares.data() + (v * pair.width);
        sum = std::accumulate(row + std::max(x - radius, 0), row + std::min(x + radius + 1, pair.width), sum);
      }
      if (sum >= least[i]) continue;
      least[i] = sum;
      best[i] = static_cast<level>(shift * levels_a_shift);
    }
  }
  return best;
}

// The first picture sets the pair's size, and the others must have it.
std::vector<level> read_picture(const std::string& path, int levels_a_pixel, stereo_pair& pair) {
  const pictures::picture in = pictures::read_opaque_8_bits(path);
  require(pair.width == 0 || (in.width == pair.width && in.height == pair.height),
          path + " differs in size from the left picture");
  pair.width = in.width;
  pair.height = in.height;
  std::vector<level> read;
  for (const pictures::pixel each : in.pixels) {
    if (levels_a_pixel == 1) {
      read.push_back(static_cast<level>(each.brightness()));
    } else {
      for (const int channel : {each.red, each.green, each.blue}) read.push_back(static_cast<level>(channel));
    }
  }
  return read;
}

stereo_pair read_pair(const char* left, const char* right, const char* truth) {
  stereo_pair pair = {0, 0, most_shifts, {}, {}, {}};
  pair.left = read_picture(left, channels, pair);
  pair.right = read_picture(right, channels, pair);
  if (truth != nullptr) pair.truth = read_picture(truth, 1, pair);
  return pair;
}

// A speckled square in front of a speckled wall.
stereo_pair draw_pair() {
  stereo_pair pair = {96, 48, 8, {}, {}, {}};
  std::minstd_rand speckles;
  std::generate_n(std::back_inserter(pair.right), pair.width * pair.height * channels,
                  [&] { return static_cast<level>(speckles() >> 8); });
  for (int y = 0; y < pair.height; ++y) {
    for (int x = 0; x < pair.width; ++x) {
      const int shift = std::abs(x - 48) < 16 && std::abs(y - 24) < 16 ? 7 : 2;
      const auto seen = pair.right.begin() + (((y * pair.width) + std::max(x - shift, 0)) * channels);
      pair.left.insert(pair.left.end(), seen, seen + channels);
      pair.truth.push_back(static_cast<level>(shift * levels_a_shift));
    }
  }
  return pair;
}

void report_accuracy(const std::vector<level>& best, const std::vector<level>& truth) {
  size_t known = 0;
  size_t close = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    if (truth[i] == 0) continue;
    ++known;
    if (std::abs(best[i] - truth[i]) <= 2 * levels_a_shift) ++close;
  }
  if (known == 0) return;
  std::printf("%.1f%% of the %zu pixels whose true shift is known are within 2 of it\n",
              100.0 * static_cast<double>(close) / static_cast<double>(known), known);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 1 || argc == 4 || argc == 5, "usage: compare_regions [left.png right.png out.png [truth.png]]");
  const stereo_pair pair = argc == 1 ? draw_pair() : read_pair(argv[1], argv[2], argv[4]);
  const std::string out_path = argc == 1 ? "shifts.png" : argv[3];
  pictures::picture out = {pair.width, pair.height, 8, {}};
  pictures::require_format(out_path, out);

  const std::vector<level> best = match(pair);
  require(best == match_serially(pair), "the shifts differ from the serial result");
  for (const level shift : best) out.pixels.push_back(pictures::grey(shift));
  pictures::write(out_path, out);
  std::printf("wrote %s: %d x %d shifts, equal to the serial result\n", out_path.c_str(), pair.width, pair.height);
  report_accuracy(best, pair.truth);
}
