// Window sums beside a copy of the image. window_peers.py times CuPy and NPP on the same shapes.
#include <algorithm>
#include <string>
#include <vector>

#include "support/report.cuh"
#include "support/timing.cuh"
#include "window/workload.cuh"

namespace {

constexpr int side = 8192;
constexpr size_t most_pixels = size_t{side} * side;

using input = kerf::image_view<const float>;
using output = kerf::image_view<float>;

/// Whole numbers below 16, so that sums of up to 2^20 are exact and any order gives the same bits.
struct random_level {
  __device__ float operator()(size_t i) const { return static_cast<float>(bench::random_bits(i) % 16); }
};

struct plus {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct greater_of {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

struct shape {
  int rows;
  int cols;
  int radius_y;
  int radius_x;
  bool clamps = false;  // or else it skips the border

  [[nodiscard]] size_t pixels() const { return static_cast<size_t>(rows) * static_cast<size_t>(cols); }
  [[nodiscard]] auto border() const { return clamps ? kerf::border::clamp : kerf::border::skip; }
};

/// The direct loop along one axis, whose items are `stride` apart. Levels are not negative, so 0 is an identity.
template <class Op>
struct direct_window {
  const float* pixels;
  size_t stride;
  int size;
  int radius;
  bool clamps;

  __device__ float operator()(size_t i) const {
    const int centre = static_cast<int>(i / stride % static_cast<size_t>(size));
    const float* line = pixels + (i - (centre * stride));
    float total = 0;
    for (int place = centre - radius; place <= centre + radius; ++place) {
      const int nearest = place < 0 ? 0 : (place < size ? place : size - 1);
      if (clamps || nearest == place) total = Op{}(total, line[nearest * stride]);
    }
    return total;
  }
};

__global__ void count_differences(cuda::std::span<const float> got, const float* expected, unsigned* differences) {
  const size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i < got.size() && got[i] != expected[i]) atomicAdd(differences, 1);
}

__host__ __device__ auto plan(int radius) { return kerf::array<float>(kerf::window_cells<float>(radius)); }

__global__ void row_in_each_block(input in, output out, int radius) {
  kerf::block_window window(plan(radius).carve(), radius, kerf::synced);
  window.reduce_range(kerf::row(in, blockIdx.x), kerf::row(out, blockIdx.x), kerf::synced);
}

template <class... Options>
auto rows_call(const shape& image, Options... options) {
  return [=](input in, output out) {
    return kerf::device::window_rows(in, out, image.radius_x, image.border(), options...);
  };
}

class window_bench {
 public:
  explicit window_bench(bench::report& report) : report_(&report) { bench::fill(in_.span(), random_level{}); }

  template <class Op = plus, class... Options>
  void rows(const std::string& name, const shape& image, Options... options) {
    add<Op>("rows " + name, image, rows_call(image, options...));
  }

  template <class... Options>
  void box(const std::string& name, const shape& image, Options... options) {
    add<plus>("box " + name, image, [&](input in, output out) {
      return kerf::device::window_box(in, out, image.radius_y, image.radius_x, image.border(), options...);
    });
  }

  void block(const std::string& name, const shape& image, unsigned threads) {
    add<plus>("block_window " + name, image, [&](input in, output out) {
      return kerf::launch(row_in_each_block, static_cast<unsigned>(image.rows), threads, plan(image.radius_x), nullptr,
                          in, out, image.radius_x);
    });
  }

  /// The fastest and the slowest of all radii up to `most`.
  void every_radius(int most) {
    const std::string name = "rows, every radius from 1 to " + std::to_string(most);
    if (!report_->wants(name)) return;
    std::vector<double> times;
    for (int radius = 1; radius <= most; ++radius) {
      const shape image = {side, side, 0, radius};
      times.push_back(time_us(image, rows_call(image), 5));
      // The direct loop would take most of the run, so it checks the first rows.
      check<plus>(name, {64, side, 0, radius});
    }
    const auto [fastest, slowest] = std::minmax_element(times.begin(), times.end());
    report_->add(name, {{"fastest_us", *fastest},
                        {"slowest_us", *slowest},
                        {"slowest_radius", static_cast<double>(slowest - times.begin() + 1)}});
  }

 private:
  template <class Op, class Call>
  void add(const std::string& name, const shape& image, Call call) {
    if (!report_->wants(name)) return;
    const double copy = bench::median_us([&] {
      bench::check(cudaMemcpyAsync(out_.data(), in_.data(), image.pixels() * sizeof(float), cudaMemcpyDefault));
    });
    const double ours = time_us(image, call, 15);
    check<Op>(name, image);
    report_->add(name, {{"copy_us", copy}, {"kerf_us", ours}, {"percent_of_copy", 100 * copy / ours}});
  }

  template <class Call>
  double time_us(const shape& image, Call call, int repeats) {
    const input in = kerf::image(in_.data(), image.rows, image.cols);
    const output out = kerf::image(out_.data(), image.rows, image.cols);
    out_.poison();
    return bench::median_us([&] { bench::check(call(in, out)); }, repeats);
  }

  template <class Op>
  void check(const std::string& name, const shape& image) {
    const size_t pixels = image.pixels();
    bench::fill(along_.span().first(pixels),
                direct_window<Op>{in_.data(), 1, image.cols, image.radius_x, image.clamps});
    bench::fill(expected_.span().first(pixels), direct_window<Op>{along_.data(), static_cast<size_t>(image.cols),
                                                                  image.rows, image.radius_y, image.clamps});
    const bench::buffer<unsigned> differences(std::vector<unsigned>(1));
    bench::check(kerf::launch(count_differences, static_cast<unsigned>((pixels + 255) / 256), 256, kerf::layout(),
                              nullptr, out_.span().first(pixels), expected_.data(), differences.data()));
    bench::check(differences.to_host()[0] == 0, name + ": the windows differ from the direct loop");
  }

  bench::report* report_;
  bench::buffer<float> in_{most_pixels};
  bench::buffer<float> out_{most_pixels};
  bench::buffer<float> along_{most_pixels};
  bench::buffer<float> expected_{most_pixels};
};

/// Other widths, types and strides, on 256 MiB with the border skipped, each beside a plain kernel.
class shape_bench {
 public:
  explicit shape_bench(bench::report& report) : report_(&report) {}

  template <class Kind>
  void rows(const std::string& name, size_t cols, windows::sides along, windows::placing in = {},
            windows::placing out = {}) {
    add<Kind, false>("rows of " + name, {0, cols, {}, along, windows::rule::skip, in, out});
  }

  template <class Kind>
  void box(const std::string& name, int radius, windows::placing in = {}, windows::placing out = {}) {
    const windows::sides reach = {radius, radius};
    add<Kind, true>("box of " + name, {0, side, reach, reach, windows::rule::skip, in, out});
  }

 private:
  template <class Kind, bool Box>
  void add(const std::string& name, windows::workload work) {
    if (!report_->wants(name)) return;
    work.rows = most_pixels * sizeof(float) / sizeof(typename Kind::item) / work.cols;
    memory_.release_all();
    const survey::result measured = windows::measure<Kind, Box>(name.c_str(), work, memory_);
    const size_t bytes = measured.bytes_read;
    const double copy = bench::copy_us(memory_.take<char>(bytes).data(), memory_.take<char>(bytes).data(), bytes);
    report_->add(name, {{"copy_us", copy},
                        {"kerf_us", measured.kerf_us},
                        {"plain_us", measured.plain_us},
                        {"percent_of_copy", 100 * copy / measured.kerf_us}});
  }

  bench::report* report_;
  survey::arena memory_;
};

std::string with_radius(int radius) { return "radius " + std::to_string(radius); }

void time_shapes(bench::report& report) {
  using floats = windows::sum_of<float>;
  using bytes = windows::sum_of<unsigned char>;
  using byte_maximum = windows::maximum_of<unsigned char>;
  const windows::placing by_columns = {true};
  shape_bench shapes(report);

  for (const size_t cols : {3, 8, 16, 17, 33, 64, 100, 1025, 4097}) {
    shapes.rows<floats>("f32, " + std::to_string(cols) + " wide", cols, {8, 8});
  }
  for (const size_t cols : {16, 17, 33, 100, 1921, side}) {
    shapes.rows<bytes>("u8, " + std::to_string(cols) + " wide", cols, {8, 8});
  }
  shapes.rows<floats>("f32, misaligned", side, {8, 8}, {false, 1, 1}, {false, 3, 2});
  shapes.rows<bytes>("u8, misaligned", side, {8, 8}, {false, 1, 1}, {false, 3, 2});
  for (const int radius : {1, 70}) shapes.rows<bytes>("u8, " + with_radius(radius), side, {radius, radius});
  shapes.rows<byte_maximum>("u8, maximum", side, {8, 8});
  shapes.rows<windows::sum_of<__half, float>>("f16", side, {8, 8});
  for (const int radius : {8, 70, 256, 512}) {
    const std::string name = "f32, " + with_radius(radius);
    shapes.rows<floats>(name + ", column-major", side, {radius, radius}, by_columns, by_columns);
    shapes.rows<floats>(name + ", transposed input", side, {radius, radius}, by_columns);
  }

  for (const int radius : {2, 3, 4, 5, 6, 7, 16}) shapes.box<floats>("f32, " + with_radius(radius), radius);
  for (const int radius : {1, 8, 70}) {
    shapes.box<floats>("f32, " + with_radius(radius) + ", column-major", radius, by_columns, by_columns);
  }
  shapes.box<floats>("f32, radius 8, transposed input", 8, by_columns);
  for (const int radius : {1, 8}) shapes.box<byte_maximum>("u8, maximum, " + with_radius(radius), radius);
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  window_bench images(report);
  constexpr auto in_double = kerf::accumulator<double>;

  for (const int radius : {0, 1, 8, 70, 256, 512, 2048}) images.rows(with_radius(radius), {side, side, 0, radius});
  images.every_radius(512);
  images.rows("radius 70, clamp", {side, side, 0, 70, true});
  for (const int radius : {70, 512})
    images.rows(with_radius(radius) + ", in double", {side, side, 0, radius}, in_double);
  images.rows<greater_of>("radius 70, maximum", {side, side, 0, 70}, kerf::op(greater_of{}));
  for (const int cols : {32, 128, 256, 512, 1920}) {
    images.rows(std::to_string(cols) + " wide, radius 8", {static_cast<int>(most_pixels) / cols, cols, 0, 8});
  }
  images.rows("of one, radius 70", {1, static_cast<int>(most_pixels), 0, 70});
  images.rows("1024 x 512, radius 70", {1024, 512, 0, 70, true});
  images.rows("1024 x 512, radius 70, in double", {1024, 512, 0, 70, true}, in_double);

  const bench::buffer<char> scratch((most_pixels * sizeof(float)) + 255);
  const auto workspace = kerf::workspace(scratch);
  for (const int radius : {1, 8, 70, 200, 500})
    images.box(with_radius(radius), {side, side, radius, radius}, workspace);
  images.box("radius 70, columns only", {side, side, 70, 0}, workspace);
  images.box("radius 512, columns only", {side, side, 512, 0}, workspace);
  images.box("radius 70, in double", {side, side, 70, 70}, workspace, in_double);
  images.box("radius 70, no workspace", {side, side, 70, 70});
  images.box("1024 x 512, radius 70, no workspace", {1024, 512, 70, 70, true});

  for (const unsigned threads : {128U, 256U}) {
    images.block("radius 70, " + std::to_string(threads) + " threads", {side, side, 0, 70}, threads);
  }
  time_shapes(report);
  report.finish();
}
