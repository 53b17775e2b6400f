// Windows that are not centred, on both layers.
#include <kerf/block/block_window.cuh>
#include <kerf/device/window.cuh>

#include "block/window_model.cuh"

namespace {

using cuda::std::span;
using test::affine;
using window_model::rule;

struct sides {
  int before;
  int after;

  [[nodiscard]] __host__ __device__ auto reach() const { return kerf::reach(before, after); }
};

/// Often trailing or leading, and of even and odd lengths alike.
sides random_sides(std::mt19937_64& engine, int most) {
  const auto side = [&] { return test::uniform(engine, 0, 2) == 0 ? 0 : window_model::random_scale(engine, most); };
  const int before = side();
  return {before, side()};
}

template <class T, class Op>
std::vector<T> serial_boxes(const std::vector<T>& image, int rows, sides down, sides along, rule which, Op op) {
  const int cols = static_cast<int>(image.size()) / rows;
  std::vector<T> windows = image;
  for (int i = 0; i < rows * cols; ++i) {
    bool started = false;
    for (int dy = -down.before; dy <= down.after; ++dy) {
      const int y = window_model::source_of((i / cols) + dy, rows, which);
      for (int dx = -along.before; y >= 0 && dx <= along.after; ++dx) {
        const int x = window_model::source_of((i % cols) + dx, cols, which);
        if (x < 0) continue;
        windows[i] = started ? op(windows[i], image[(y * cols) + x]) : image[(y * cols) + x];
        started = true;
      }
    }
  }
  return windows;
}

__host__ __device__ auto plan(sides along) { return kerf::array<affine>(kerf::window_cells<affine>(along.reach())); }

__global__ __launch_bounds__(1024) void in_block(span<const affine> in, span<affine> out, sides along,
                                                 window_model::border border) {
  kerf::block_window(plan(along).carve(), along.reach()).reduce_range(in, out, kerf::op(test::compose{}), border);
}

/// It is never copied implicitly.
struct sample {
  int value;

  explicit sample(const sample&) = default;
  sample& operator=(const sample&) = default;
};

struct value_of {
  __host__ __device__ int operator()(const sample& x) const { return x.value; }
};

}  // namespace

TEST_CASE("a trailing window of two") {
  const test::device_vector<float> in{1, 2, 4, 8};
  test::device_vector<float> out(4);
  test::run(kerf::device::window_rows(in, out, kerf::reach(1, 0)));
  CHECK(out.to_host() == std::vector<float>{1, 3, 6, 12});
  test::check_refused(kerf::device::window_rows(in, out, kerf::reach(3, -1)),
                      "the radius is a reach, and each of its sides must be from 0 to");
  test::check_refused(kerf::device::window_box(in, out, kerf::reach(4097, 0), 1), "must be from 0 to 4096");
}

TEST_CASE("items may have an explicit copy constructor") {
  const test::device_vector<int> in{1, 2, 4, 8};
  test::device_vector<int> out(4);
  test::run(kerf::device::window_rows(span(reinterpret_cast<const sample*>(in.data()), 4), out, 1,
                                      kerf::transform(value_of{})));
  CHECK(out.to_host() == std::vector<int>{3, 7, 14, 12});
}

TEST_CASE("windows of any reach equal the direct loop") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(45); ++round) {
    const rule which = window_model::rules[round % 3];
    const int size = 1 + window_model::random_scale(engine, 3000);
    const sides along = random_sides(engine, round % 5 == 0 ? 2600 : 300);
    INFO(size, " items, reach ", along.before, " and ", along.after, ", border ", round % 3);
    const auto maps = window_model::random_maps<unsigned>(engine, size);
    const auto expected = serial_boxes(maps, 1, {0, 0}, along, which, test::compose{});
    const test::device_vector<affine> in(maps);
    test::device_vector<affine> on_device(maps.size());
    test::device_vector<affine> in_kernel(maps.size());
    const auto border = window_model::option_for(which);
    test::run(kerf::device::window_rows(in, on_device, along.reach(), kerf::op(test::compose{}), border));
    test::run(kerf::launch(in_block, 1, round % 2 == 0 ? 7 : 96, plan(along), nullptr, in.span(), in_kernel.span(),
                           along, border));
    CHECK(test::first_difference(on_device.to_host(), expected) == "");
    CHECK(test::first_difference(in_kernel.to_host(), expected) == "");
  }
}

TEST_CASE("sums over boxes of any reach equal the direct loop") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(24); ++round) {
    const rule which = window_model::rules[round % 3];
    const int rows = 1 + window_model::random_scale(engine, 200);
    const int cols = 1 + window_model::random_scale(engine, round % 2 == 0 ? 40 : 400);
    const sides down = random_sides(engine, round % 2 == 0 ? 200 : 5);
    const sides along = random_sides(engine, round % 2 == 0 ? 5 : 60);
    INFO(rows, " x ", cols, ", ", down.before, " ", down.after, " by ", along.before, " ", along.after);
    const auto pixels = test::random_values(engine, static_cast<size_t>(rows) * cols, -99, 99);
    const test::device_vector<int> in(pixels);
    test::device_vector<int> out(pixels.size());
    const auto from = kerf::image(in.data(), rows, cols);
    const auto to = kerf::image(out.data(), rows, cols);
    test::run(kerf::device::window_box(from, to, down.reach(), along.reach(), window_model::option_for(which)));
    CHECK(test::first_difference(out.to_host(), serial_boxes(pixels, rows, down, along, which, std::plus<>{})) == "");
  }
}

TEST_CASE("windows of a row that is repeated") {
  const test::device_vector<int> in{1, 2, 4};
  test::device_vector<int> out(6);
  test::run(kerf::device::window_box(kerf::image(in.data(), 2, 3, 0, 1), kerf::image(out.data(), 2, 3),
                                     kerf::reach(1, 0), kerf::reach(0, 1)));
  CHECK(out.to_host() == std::vector<int>{3, 6, 4, 6, 12, 8});
}
