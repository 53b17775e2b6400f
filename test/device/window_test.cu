#include <cuda_fp16.h>

#include <cmath>
#include <functional>
#include <kerf/device/window.cuh>
#include <numeric>

#include "block/window_model.cuh"
#include "support/images.cuh"

namespace {

using kerf::device::window_box;
using kerf::device::window_rows;
using test::check_refused;
using test::placing;
using window_model::rule;

/// An image amid other values, which must stay as they are.
template <class T>
class placed_image {
 public:
  placed_image(const std::vector<T>& packed, size_t rows, placing where, const T& filler)
      : rows_(rows), cols_(packed.size() / rows), where_(where), filler_(filler), memory_(spread(packed)) {}

  auto view() { return where_.view(memory_.data(), rows_, cols_); }

  std::string difference_from(const std::vector<T>& packed) const {
    return test::first_difference(memory_.to_host(), spread(packed));
  }

 private:
  std::vector<T> spread(const std::vector<T>& packed) const {
    std::vector<T> all(at(packed.size() - 1) + 1, filler_);
    for (size_t i = 0; i < packed.size(); ++i) all[at(i)] = packed[i];
    return all;
  }

  size_t at(size_t i) const { return where_.index(i / cols_, i % cols_); }

  size_t rows_;
  size_t cols_;
  placing where_;
  T filler_;
  test::device_vector<T> memory_;
};

/// Packed, pitched, one channel of several, or column after column.
placing random_placement(std::mt19937_64& engine, size_t rows, size_t cols) {
  const auto offset = test::uniform<size_t>(engine, 0, 3);
  const placing choices[] = {{0, cols, 1}, {offset, cols + 5, 1}, {offset, 3 * cols, 3}, {offset, 1, rows + 1}};
  return choices[test::uniform(engine, 0, 3)];
}

struct problem {
  int rows;
  int cols;
  int radius_y;
  int radius_x;
  rule which;
};

/// Wide with a long reach along the rows, tall with a long reach down the columns, or modest both ways.
/// The last three kinds have windows that are too long to be staged.
problem random_problem(std::mt19937_64& engine) {
  const auto up_to = [&](int most) { return window_model::random_scale(engine, most); };
  const rule which = window_model::rules[test::uniform(engine, 0, 2)];
  const int kind = test::uniform(engine, 0, 5);
  if (kind == 0) return {1 + up_to(2), 1 + up_to(3000), 0, up_to(500), which};
  if (kind == 1) return {1 + up_to(400), 1 + up_to(3), up_to(300), up_to(1), which};
  if (kind == 2) return {test::uniform(engine, 1, 30), test::uniform(engine, 1, 70), up_to(9), up_to(12), which};
  const int least = which == rule::skip ? 502 : 1;  // a window that skips is no longer than its line
  if (kind == 3) return {1 + up_to(1), least + up_to(2500), 0, 501 + up_to(800), which};
  if (kind == 4) return {least + up_to(400), 1 + up_to(1), 501 + up_to(200), up_to(1), which};
  return {26 + up_to(150), test::uniform(engine, 32, 40), 25 + up_to(100), 0, which};  // only sums are scanned here
}

/// `accumulated` is `values` as the accumulator sees them.
template <class In, class Out, class Op, class... Options>
void check_boxes(std::mt19937_64& engine, const problem& given, const std::vector<In>& values,
                 const std::vector<Out>& accumulated, Op op, Options... options) {
  INFO(given.rows, " x ", given.cols, ", radii ", given.radius_y, " and ", given.radius_x, ", border ",
       static_cast<int>(given.which));
  const auto rows = static_cast<size_t>(given.rows);
  const auto cols = static_cast<size_t>(given.cols);
  placed_image<In> in(values, rows, random_placement(engine, rows, cols), values.back());
  placed_image<Out> out(std::vector<Out>(values.size(), accumulated[0]), rows, random_placement(engine, rows, cols),
                        accumulated[0]);
  const auto edges = window_model::option_for(given.which);
  test::run(given.radius_y == 0 && test::uniform(engine, 0, 1) == 0
                ? window_rows(in.view(), out.view(), given.radius_x, edges, options...)
                : window_box(in.view(), out.view(), given.radius_y, given.radius_x, edges, options...));
  CHECK(out.difference_from(
            window_model::boxes(accumulated, given.rows, given.radius_y, given.radius_x, given.which, op)) == "");
}

/// Whole numbers, so that every sum is exact.
void check_float_sums(std::mt19937_64& engine, const problem& given) {
  const auto numbers = test::random_values<short>(engine, static_cast<size_t>(given.rows * given.cols), -99, 99);
  const std::vector<float> values(numbers.begin(), numbers.end());
  check_boxes(engine, given, values, values, std::plus<>{});
}

template <class Out, class In, class... Options>
std::vector<Out> row_windows(const std::vector<In>& values, int radius, Options... options) {
  const test::device_vector<In> in(values);
  test::device_vector<Out> out(values.size());
  test::run(window_rows(in, out, radius, options...));
  return out.to_host();
}

/// A map from each number.
struct to_map {
  __host__ __device__ test::affine operator()(unsigned x) const { return {x | 1, x * x}; }
};

}  // namespace

TEST_CASE("a huge value touches only the windows that hold it") {
  const std::vector<float> in = {1e8F, 1, 1, 1, 0, 0, 0};
  CHECK(row_windows<float>(in, 1) == std::vector<float>{1e8F, 1e8F, 3, 2, 1, 0, 0});
}

TEST_CASE("a radius larger than the image follows each border") {
  const std::vector<float> in = {1, 2, 4};
  CHECK(row_windows<float>(in, 4, kerf::border::skip) == std::vector<float>{7, 7, 7});
  CHECK(row_windows<float>(in, 4, kerf::border::clamp) == std::vector<float>{19, 22, 25});
  CHECK(row_windows<float>(in, 4, kerf::border::mirror) == std::vector<float>{19, 20, 22});
}

TEST_CASE("the largest radii work") {
  const test::device_vector<float> in = {1, 2, 4};
  CHECK(row_windows<float>(in.to_host(), 65536, kerf::border::clamp) == std::vector<float>{327679, 327682, 327685});
  test::device_vector<float> out(3);
  test::run(window_box(kerf::image(in.data(), 3, 1), kerf::image(out.data(), 3, 1), 4096, 0, kerf::border::clamp));
  CHECK(out.to_host() == std::vector<float>{20479, 20482, 20485});
}

TEST_CASE("141-wide windows of an image with pixel i = i equal the serial sums in double") {
  constexpr int cols = 512;
  // The emulator takes the last rows, whose sums a float cannot hold; examples/window_sums.cu gives it all 1024.
  constexpr int rows = test::on_gpu ? 1024 : 8;
  std::vector<float> pixels(size_t{rows} * cols);
  std::iota(pixels.begin(), pixels.end(), static_cast<float>((1024 - rows) * cols));
  const test::device_vector<float> in(pixels);
  test::device_vector<double> out(pixels.size());
  test::run(window_rows(kerf::image(in.data(), rows, cols), kerf::image(out.data(), rows, cols), 70));
  const std::vector<double> exact(pixels.begin(), pixels.end());
  CHECK(test::first_difference(out.to_host(), window_model::boxes(exact, rows, 0, 70, rule::skip, std::plus<>{})) ==
        "");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address that a memory checker took for misaligned
  CHECK(kerf::is_aligned<float>(reinterpret_cast<const void*>(0xb09630d40)));
}

TEST_CASE("16-bit floats are summed in float, and rounded once") {
  const std::vector<__half> in = {2048.0F, 1.0F, 1.0F, 1.0F, 1.0F};
  // In 16 bits, 2048 + 1 is 2048.
  const std::vector<__half> expected(5, 2052.0F);
  CHECK(test::first_difference(row_windows<__half>(in, 4), expected) == "");
  CHECK(test::first_difference(row_windows<__half>(in, 4, kerf::accumulator<float>), expected) == "");
}

TEST_CASE("a NaN touches only the boxes that hold it") {
  constexpr int side = 40;
  std::vector<float> pixels(size_t{side} * side, 1);
  pixels[(17 * side) + 9] = NAN;
  const test::device_vector<float> in(pixels);
  test::device_vector<float> out(pixels.size());
  test::run(
      window_box(kerf::image(in.data(), side, side), kerf::image(out.data(), side, side), 2, 5, kerf::border::mirror));
  const auto sums = out.to_host();
  int wrong = 0;
  for (int i = 0; i < side * side; ++i) {
    const bool holds_it = std::abs((i / side) - 17) <= 2 && std::abs((i % side) - 9) <= 5;
    const float sum = sums[static_cast<size_t>(i)];
    wrong += (holds_it ? std::isnan(sum) : sum == 55) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("sums equal the direct loop for any shape, placement, radius and border") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(60); ++round) check_float_sums(engine, random_problem(engine));
}

TEST_CASE("an operator that is not commutative sees a box row after row, transformed once") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(60); ++round) {
    const problem given = random_problem(engine);
    const auto values = test::random_values<unsigned>(engine, static_cast<size_t>(given.rows * given.cols), 0, ~0U);
    std::vector<test::affine> maps;
    for (const unsigned value : values) maps.push_back(to_map{}(value));
    check_boxes(engine, given, values, maps, test::compose{}, kerf::op(test::compose{}), kerf::transform(to_map{}));
  }
}

TEST_CASE("an empty image succeeds, and a longer range keeps its tail") {
  float* none = nullptr;
  test::run(window_rows(kerf::image(none, 0, 5), kerf::image(none, 0, 5), 3));
  test::run(window_box(kerf::image(none, 5, 0), kerf::image(none, 5, 0), 3, 3));
  const test::device_vector<float> in = {1, 2};
  test::device_vector<float> out = {9, 9, 9};
  test::run(window_rows(in, out, 1));
  CHECK(out.to_host() == std::vector<float>{3, 3, 9});
}

TEST_CASE("a box needs one image of scratch at most, and works in the caller's") {
  const test::device_vector<float> pixels(std::vector<float>(600, 1));
  test::device_vector<float> sums(600);
  const auto in = kerf::image(pixels.data(), 20, 30);
  const auto out = kerf::image(sums.data(), 20, 30);
  size_t bytes = 1;
  test::run(window_rows(in, out, 2, kerf::workspace_size_to(bytes)));
  CHECK(bytes == 0);
  const auto unallocated = kerf::image(static_cast<float*>(nullptr), 20, 30);
  test::run(window_box(unallocated, unallocated, 2, 0, kerf::workspace_size_to(bytes)));
  CHECK(bytes == 0);
  // Asking for the size reads no memory.
  float* const far = sums.data() + (size_t{1} << 26);
  test::run(window_box(kerf::image(sums.data(), 8192, 8192), kerf::image(far, 8192, 8192), 70, 70,
                       kerf::workspace_size_to(bytes)));
  CHECK(bytes < (64 << 20) + 256);
  test::run(window_box(in, out, 2, 1, kerf::workspace_size_to(bytes)));
  CHECK(bytes < (600 * sizeof(float)) + 256);

  test::device_vector<char> scratch(bytes + 1);
  check_refused(window_box(in, out, 2, 1, kerf::workspace(scratch.span().first(bytes - 1))), "the workspace has");
  CHECK(test::first_difference(sums.to_host(), test::device_vector<float>(600).to_host()) == "");
  test::run(window_box(in, out, 2, 1, kerf::border::clamp, kerf::workspace(scratch.span().subspan(1))));
  CHECK(sums.to_host() == std::vector<float>(600, 15));
}

TEST_CASE("a refusal names its cause, and writes nothing") {
  const std::vector<float> before(48, 1);
  test::device_vector<float> memory(before);
  const auto in = kerf::image(memory.data(), 4, 6);
  const auto out = kerf::image(memory.data() + 24, 4, 6);
  check_refused(window_rows(in, out, -1), "the radius is -1, and must be from 0 to 65536");
  check_refused(window_rows(in, out, 65537), "the radius is 65537");
  check_refused(window_rows(in, out, (1LL << 32) + 1), "the radius is 4294967297");
  check_refused(window_box(in, out, -2, 1), "radius_y is -2");
  check_refused(window_box(in, out, 4097, 1), "radius_y is 4097, and must be from 0 to 4096");
  check_refused(window_box(in, out, 1, -3), "radius_x is -3");
  check_refused(window_rows(in, kerf::image(out.data_handle(), 6, 4), 1), "the input is 4 x 6 and the output 6 x 4");
  check_refused(window_box(in, kerf::image(out.data_handle(), 3, 6), 1, 1), "the shapes differ");
  check_refused(window_rows(memory.span().first(25), memory.span().last(23), 1),
                "the input is 1 x 25 and the output 1 x 23");
  check_refused(window_rows(in, in, 1), "overlaps the input");
  check_refused(window_box(in, kerf::image(memory.data() + 23, 4, 6), 1, 1), "overlaps the input");
  check_refused(window_rows(in, kerf::image(out.data_handle(), 4, 6, 5), 1), "overlap at a pitch of 5");
  check_refused(window_rows(kerf::image(static_cast<float*>(nullptr), 4, 6), out, 1), "the input: 24 elements at null");
  const auto bytes = cuda::std::as_writable_bytes(memory.span());
  check_refused(window_box(in, out, 1, 1, kerf::workspace(bytes.last(4))), "the workspace overlaps the output");
  CHECK(memory.to_host() == before);
}

TEST_SUITE("races") {
  TEST_CASE("warp tiles and rounds pass their totals on safely") {
    auto engine = test::random_engine(3);
    check_float_sums(engine, {1, 4000, 0, 2400, rule::skip});
    check_float_sums(engine, {2, 1200, 0, 501, rule::mirror});
    check_float_sums(engine, {200, 32, 90, 0, rule::clamp});
  }
}

#ifdef __CUDACC__
TEST_CASE("a box can be captured in a graph and replayed") {
  const test::device_vector<float> in(std::vector<float>(600, 1));
  test::device_vector<float> out(600);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  kerf::status captured;
  test::replay_as_graph(stream, 1, [&] {
    captured = window_box(kerf::image(in.data(), 20, 30), kerf::image(out.data(), 20, 30), 200, 200,
                          kerf::border::clamp, kerf::stream(stream));
  });
  test::run(captured);
  CHECK(out.to_host() == std::vector<float>(600, 401 * 401));
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_SUITE("large") {
  TEST_CASE("more rows than a grid is high") {
    auto engine = test::random_engine(4);
    check_float_sums(engine, {300'001, 3, 1, 1, rule::mirror});
    check_float_sums(engine, {11'000'000, 1, 1, 0, rule::skip});
    check_float_sums(engine, {70'001, 1, 0, 501, rule::clamp});
  }

  TEST_CASE("an image of several bands") {
    // Each pixel is a number of its row plus one of its column, so the boxes follow from two lines' windows.
    constexpr int rows = 17'000;
    constexpr int cols = 1100;
    constexpr int radius = 30;
    auto engine = test::random_engine(6);
    const auto of_rows = test::random_values(engine, rows, 0, 99);
    const auto of_cols = test::random_values(engine, cols, 0, 99);
    const auto down = window_model::boxes(of_rows, 1, 0, radius, rule::mirror, std::plus<>{});
    const auto along = window_model::boxes(of_cols, 1, 0, radius, rule::mirror, std::plus<>{});
    std::vector<float> pixels(size_t{rows} * cols);
    std::vector<float> expected(pixels.size());
    for (size_t i = 0; i < pixels.size(); ++i) {
      pixels[i] = static_cast<float>(of_rows[i / cols] + of_cols[i % cols]);
      expected[i] = static_cast<float>(((2 * radius) + 1) * (down[i / cols] + along[i % cols]));
    }
    const test::device_vector<float> in(pixels);
    test::device_vector<float> out(pixels.size());
    test::run(window_box(kerf::image(in.data(), rows, cols), kerf::image(out.data(), rows, cols), radius, radius,
                         kerf::border::mirror));
    CHECK(test::first_difference(out.to_host(), expected) == "");
  }

  TEST_CASE("a row of more than 2^32 items") {
    constexpr size_t size = (size_t{1} << 32) + 1000;
    if (!test::has_free_memory(5 * size)) return;
    test::device_vector<__half> in(size);
    test::device_vector<__half> out(size);
    const std::vector<__half> tail(2000, 1.0F);
    const size_t tail_bytes = tail.size() * sizeof(__half);
    REQUIRE(cudaMemset(in.data(), 0, size * sizeof(__half)) == cudaSuccess);
    REQUIRE(cudaMemcpy(in.data() + size - tail.size(), tail.data(), tail_bytes, cudaMemcpyDefault) == cudaSuccess);
    test::run(window_rows(in, out, 70));
    std::vector<__half> last(tail.size());
    REQUIRE(cudaMemcpy(last.data(), out.data() + size - tail.size(), tail_bytes, cudaMemcpyDefault) == cudaSuccess);
    const auto sums = window_model::boxes(std::vector<float>(tail.size(), 1), 1, 0, 70, rule::skip, std::plus<>{});
    CHECK(test::first_difference(last, std::vector<__half>(sums.begin(), sums.end())) == "");
  }
}
#endif
