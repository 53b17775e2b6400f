#include <cmath>
#include <functional>
#include <kerf/block/block_window.cuh>
#include <kerf/device/launch.cuh>

#include "block/window_model.cuh"

namespace {

using cuda::std::span;
using window_model::border;
using window_model::rule;

struct setup {
  dim3 block;
  int radius;
  rule which;
  int shift = 0;  // of the cells, from a multiple of 16 bytes
  int spare = 0;  // cells
};

template <class A>
__host__ __device__ auto plan(const setup& given) {
  return kerf::array<A>(kerf::window_cells<A>(given.radius) + static_cast<size_t>(given.shift + given.spare));
}

template <class A, class In, class... Options>
__global__ void __launch_bounds__(1024)
    reduce(span<const In> in, span<A> out, setup given, border edges, Options... options) {
  kerf::block_window window(plan<A>(given).carve().subspan(static_cast<size_t>(given.shift)), given.radius);
  window.reduce_range(in, out, edges, options...);
}

template <class A, class In, class... Options>
std::vector<A> windows_of(const std::vector<In>& values, const setup& given, Options... options) {
  const test::device_vector<In> in(values);
  test::device_vector<A> out(values.size());
  test::run(kerf::launch(reduce<A, In, Options...>, 1, given.block, plan<A>(given), nullptr, in, out, given,
                         window_model::option_for(given.which), options...));
  return out.to_host();
}

setup random_setup(std::mt19937_64& engine, int most_radius) {
  return {test::random_block(engine), window_model::random_scale(engine, most_radius),
          window_model::rules[test::uniform(engine, 0, 2)], test::uniform(engine, 0, 3),
          test::uniform(engine, 0, 1) * test::uniform(engine, 0, 3000)};
}

std::string describe(const setup& given, size_t size) {
  return std::to_string(given.block.x * given.block.y * given.block.z) + " threads, " + std::to_string(size) +
         " items, radius " + std::to_string(given.radius) + ", border " + std::to_string(static_cast<int>(given.which));
}

struct wrapping_sum {
  __device__ int operator()(int a, int b) const { return a + b; }
};

struct square {
  __host__ __device__ double operator()(unsigned char x) const { return x * x; }
};

// Smooths a signal in shared memory again and again, with a new window on the same cells and no barrier of its own.
__global__ void smooth(span<unsigned> signal, int most_radius) {
  auto [cells, even, odd] = kerf::layout(kerf::array<unsigned>(kerf::window_cells<unsigned>(most_radius)),
                                         kerf::array<unsigned>(signal.size()), kerf::array<unsigned>(signal.size()))
                                .carve();
  const auto rank = static_cast<size_t>(kerf::thread_rank());
  const auto threads = static_cast<size_t>(kerf::block_size());
  for (size_t i = rank; i < signal.size(); i += threads) even[i] = signal[i];
  for (int radius = most_radius; radius > 0; radius /= 16) {
    kerf::block_window window(cells, radius, kerf::synced);
    for (int pass = 0; pass < 2; ++pass) window.reduce_range(pass == 0 ? even : odd, pass == 0 ? odd : even);
  }
  for (size_t i = rank; i < signal.size(); i += threads) signal[i] = even[i];
}

}  // namespace

TEST_CASE("a huge value touches only the windows that hold it") {
  const std::vector<float> in = {1e8F, 1, 1, 1, 0, 0, 0};
  CHECK(windows_of<float>(in, {32, 1, rule::skip}) == std::vector<float>{1e8F, 1e8F, 3, 2, 1, 0, 0});
}

TEST_CASE("a radius larger than the range follows each border") {
  const std::vector<float> in = {1, 2, 4};
  CHECK(windows_of<float>(in, {64, 4, rule::skip}) == std::vector<float>{7, 7, 7});
  CHECK(windows_of<float>(in, {64, 4, rule::clamp}) == std::vector<float>{19, 22, 25});
  CHECK(windows_of<float>(in, {64, 4, rule::mirror}) == std::vector<float>{19, 20, 22});
}

TEST_CASE("a NaN touches only the windows that hold it") {
  std::vector<float> in(1000, 1);
  in[400] = NAN;
  const auto out = windows_of<float>(in, {96, 70, rule::clamp});
  int wrong = 0;
  for (int i = 0; i < 1000; ++i) {
    const float sum = out[static_cast<size_t>(i)];
    wrong += (std::abs(i - 400) <= 70 ? std::isnan(sum) : sum == 141) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a skipped border keeps the sign of a zero") {
  const std::vector<float> in(5, -0.0F);
  CHECK(test::first_difference(windows_of<float>(in, {32, 2, rule::skip}), in) == "");
}

TEST_CASE("float sums have the same bits wherever the cells are") {
  auto engine = test::random_engine(1);
  const auto in = test::random_values<float>(engine, 3000, -1, 1);
  CHECK(test::first_difference(windows_of<float>(in, {320, 200, rule::skip, 0, 700}),
                               windows_of<float>(in, {320, 200, rule::skip, 3, 700})) == "");
}

TEST_CASE("the largest radius works with one thread and with 1024") {
  const std::vector<unsigned char> in = {1, 2, 4};
  for (const unsigned threads : {1U, 1024U}) {
    // Window i has 65,537 - i copies of the 1, the 2, and 65,535 + i copies of the 4, in a sum that wraps at 256.
    CHECK(windows_of<unsigned char>(in, {threads, 65536, rule::clamp}, kerf::op(wrapping_sum{})) ==
          std::vector<unsigned char>{255, 2, 5});
  }
}

TEST_CASE("a bad radius makes a layout that cannot be launched") {
  static_assert(kerf::array<double>(kerf::window_cells<double>(2048)).bytes() < 16 * 1024);
  CHECK(kerf::array<char>(kerf::window_cells<char>(65536)).valid());
  CHECK_FALSE(kerf::array<char>(kerf::window_cells<char>(65537)).valid());
  CHECK_FALSE(kerf::array<float>(kerf::window_cells<float>(-1)).valid());
  CHECK_FALSE(kerf::array<float>(kerf::window_cells<float>((1LL << 32) + 1)).valid());
}

TEST_CASE("sums of transformed bytes in a wider accumulator equal the direct loop") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(40); ++round) {
    const setup given = random_setup(engine, 600);
    const auto size = static_cast<size_t>(window_model::random_scale(engine, 3000));
    const auto in = test::random_values<unsigned char>(engine, size, 0, 255);
    std::vector<double> squares(size);
    std::transform(in.begin(), in.end(), squares.begin(), square{});
    INFO(describe(given, size));
    CHECK(test::first_difference(windows_of<double>(in, given, kerf::transform(square{})),
                                 window_model::boxes(squares, 1, 0, given.radius, given.which, std::plus<>{})) == "");
  }
}

TEST_CASE("an operator that is not commutative sees the items in order") {
  using map = test::affine_map<unsigned short>;
  auto engine = test::random_engine(3);
  for (int round = 0; round < test::rounds(60); ++round) {
    const setup given = random_setup(engine, 600);
    const auto in = window_model::random_maps<unsigned short>(engine, window_model::random_scale(engine, 3000));
    INFO(describe(given, in.size()));
    CHECK(test::first_difference(windows_of<map>(in, given, kerf::op(test::compose{})),
                                 window_model::boxes(in, 1, 0, given.radius, given.which, test::compose{})) == "");
  }
}

TEST_SUITE("races") {
  TEST_CASE("windows follow one another on the same cells with no barrier by the caller") {
    constexpr int most_radius = 520;
    auto engine = test::random_engine(4);
    const auto in = test::random_values<unsigned>(engine, 1100, 0, ~0U);
    auto expected = in;
    for (int radius = most_radius; radius > 0; radius /= 16) {
      for (int pass = 0; pass < 2; ++pass)
        expected = window_model::boxes(expected, 1, 0, radius, rule::skip, std::plus<>{});
    }
    const auto layout = kerf::layout(kerf::array<unsigned>(kerf::window_cells<unsigned>(most_radius)),
                                     kerf::array<unsigned>(2 * in.size()));
    for (const unsigned threads : {7U, 70U}) {
      test::device_vector<unsigned> signal(in);
      test::run(kerf::launch(smooth, 1, threads, layout, nullptr, signal, most_radius));
      CHECK(test::first_difference(signal.to_host(), expected) == "");
    }
  }
}
