// Random selections from ranges and rows. harness.cuh says how to run more of them.
#include <cuda_bf16.h>

#include <climits>
#include <cmath>
#include <numeric>

#include "harness.cuh"

namespace {

using namespace random_test;

struct shape {
  size_t rows;
  size_t cols;
  size_t k;
};

enum class best { largest, smallest };
enum class sorted { by_index, best_first };

constexpr size_t most_best_first = 4096;

/// A range is drawn as an image, and only its first row is kept.
shape draw_shape(trial& t, size_t score_bytes, sorted order, bool one_row = false) {
  const size_t multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  const size_t listed = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) / (score_bytes == 8 ? 16 : 11);
  const size_t long_row = (512 << 10) / score_bytes;
  const extent shapes[][3] = {
      {up_to(300), up_to(2048), up_to(600)},
      {exactly(1100), up_to(40), up_to(8)},
      {up_to(40), up_to(1 << 25), up_to(100)},
      {up_to(8), up_to(1 << 20), up_to(1 << 17)},
      {around(1024), around(8 << t.at_most(4)), around(2 << t.at_most(3))},       // a subwarp for a row
      {around(257), around(256 << t.at_most(2)), up_to(600)},                     // a warp for a row
      {around(257), up_to(1024), around(t.one_of({12, 16, 32, 64, 512}))},        // the most winners of a warp
      {around(16384), around(128), up_to(9)},                                     // the shortest transposed rows
      {around(1024 << (2 * t.at_most(1))), around(1024), up_to(9)},               // the fewest
      {around(2 * multiprocessors), up_to(8192), up_to(2048)},                    // the most rows in blocks' registers
      {around(256), around(128 << t.at_most(2)), around(t.one_of({4, 12, 16}))},  // short rows in blocks
      {up_to(8), around(t.one_of({4096, 10'240, 16'384})),
       around(t.one_of({16, 52, 64, 2048}))},  // the longest rows there
      {around(multiprocessors << t.at_most(2)), around(8192 << (2 * t.at_most(2))),
       up_to(64)},                                                          // the most work for few winners
      {around(multiprocessors << t.at_most(3)), around(2048), up_to(100)},  // blocks that share a multiprocessor
      {up_to(multiprocessors), around(t.one_of({8192, 10'240, 32'768})),
       up_to(200)},                                               // the shortest row in a cluster's registers
      {up_to(8), around(1 << 18), around(64)},                    // the longest
      {up_to(4), around(long_row << t.at_most(4)), up_to(3000)},  // a row in several parts
      {up_to(4), up_to(1 << 18), around(most_best_first)},
      {up_to(4), around(long_row), around(listed)},  // the most winners in shared memory
  };
  for (;;) {
    const auto& chosen = t.one_of(shapes);
    shape drawn = {t.size(chosen[0]), t.size(chosen[1]), t.size(chosen[2])};
    if (one_row) drawn.rows = 1;
    if (t.one_in(16)) drawn.k = t.size(around(drawn.cols));
    if (order == sorted::best_first) drawn.k = std::min(drawn.k, most_best_first);
    if (t.affords(drawn.rows * (drawn.cols + drawn.k + 1))) return drawn;
  }
}

/// Numbers of any magnitude. In half of the cases there are also NaNs, infinities, zeros and subnormals of both signs.
template <class T>
void fill_with_floats(trial& t, const buffer<T>& scores) {
  const auto most = static_cast<long long>(t.any_magnitude(1 << 30));
  const double unit = std::ldexp(1 + 0x1p-40, static_cast<int>(t.between(-40, 40)));
  const std::uint64_t rarity = t.one_in(2) ? t.any_magnitude(1000) : UINT64_MAX;
  t.fill(scores, -most, most, [&](long long n) {
    if (!t.one_in(rarity)) return T(static_cast<double>(n) * unit);
    return T(t.one_of({NAN, -NAN, INFINITY, -INFINITY, 0.F, -0.F, 0x1p-130F, -0x1p-130F}));
  });
}

/// NaNs are equal, and above all numbers.
template <class Score>
bool is_below(Score a, Score b) {
  return std::isnan(b) ? !std::isnan(a) : a < b;
}

/// The serial loop, for row `y` of the indices. It returns the winners.
template <class Index, class ScoreOf>
std::vector<size_t> serial_top_k(size_t count, ScoreOf score_of, best wanted, sorted order,
                                 const buffer<Index>& indices, size_t y) {
  std::vector<size_t> winners(count);
  std::iota(winners.begin(), winners.end(), 0);
  const auto beats = [&](size_t a, size_t b) {
    const auto of_a = score_of(a);
    const auto of_b = score_of(b);
    if (is_below(of_a, of_b)) return wanted == best::smallest;
    if (is_below(of_b, of_a)) return wanted == best::largest;
    return a < b;
  };
  const std::function<bool(size_t, size_t)> goes_first = beats;  // so that the sorts are compiled once
  const size_t k = std::min(indices.cols, count);
  std::nth_element(winners.data(), winners.data() + k, winners.data() + count, std::cref(goes_first));
  winners.resize(k);
  if (order == sorted::best_first) {
    std::sort(winners.data(), winners.data() + k, std::cref(goes_first));
  } else {
    std::sort(winners.begin(), winners.end());
  }
  for (size_t i = 0; i < indices.cols; ++i) indices(y, i) = static_cast<Index>(i < k ? winners[i] : SIZE_MAX);
  return winners;
}

/// best_first does not change which kernels are compiled, so it is cheap to have both orders.
template <sorted Order>
void rows_of_floats(trial& t) {
  const shape size = draw_shape(t, sizeof(float), Order);
  const auto scores = t.input<float>("scores", t.input_strides(size.rows, size.cols));
  const auto indices = t.output<int>("indices", t.strides(size.rows, size.k));
  const auto values = t.output<float>("values", t.strides(size.rows, size.k));
  fill_with_floats(t, scores);
  t.run([&](auto... more) {
    if constexpr (Order == sorted::best_first) {
      return kerf::device::top_k_rows(scores.image(), indices.image(), kerf::values_to(values.image()),
                                      kerf::best_first, more...);
    } else {
      return kerf::device::top_k_rows(scores.image(), indices.image(), kerf::values_to(values.image()), more...);
    }
  });
  for (size_t y = 0; y < size.rows; ++y) {
    const auto winners =
        serial_top_k(size.cols, [&](size_t x) { return scores(y, x); }, best::largest, Order, indices, y);
    for (size_t i = 0; i < winners.size(); ++i) values(y, i) = scores(y, winners[i]);
  }
}

void smallest_floats(trial& t) {
  const shape size = draw_shape(t, sizeof(float), sorted::by_index, true);
  const auto scores = t.input<float>("scores", size.cols);
  const auto indices = t.output<unsigned long long>("indices", size.k);
  const long long length = t.note("length", t.length(size.cols));
  fill_with_floats(t, scores);
  t.run([&](auto... more) {
    return kerf::device::top_k(scores.span(), indices.span(), kerf::smallest, kerf::length(length), more...);
  });
  serial_top_k(
      clamped(length, size.cols), [&](size_t i) { return scores[i]; }, best::smallest, sorted::by_index, indices, 0);
}

void ragged_rows_of_bfloat16(trial& t) {
  const shape size = draw_shape(t, sizeof(__nv_bfloat16), sorted::best_first);
  const auto scores = t.input<__nv_bfloat16>("scores", t.input_strides(size.rows, size.cols));
  const auto indices = t.output<long long>("indices", t.strides(size.rows, size.k));
  const auto values = t.output<float>("values", t.strides(size.rows, size.k));
  const auto lengths = t.input<int>("lengths", size.rows);
  fill_with_floats(t, scores);
  for (size_t y = 0; y < size.rows; ++y) lengths[y] = static_cast<int>(t.length(size.cols));
  t.run([&](auto... more) {
    return kerf::device::top_k_rows(scores.image(), indices.image(), kerf::length_from(lengths.device), kerf::smallest,
                                    kerf::best_first, kerf::values_to(values.image()), more...);
  });
  for (size_t y = 0; y < size.rows; ++y) {
    const auto score = [&](size_t x) { return static_cast<float>(scores(y, x)); };
    const auto winners =
        serial_top_k(clamped(lengths[y], size.cols), score, best::smallest, sorted::best_first, indices, y);
    for (size_t i = 0; i < winners.size(); ++i) values(y, i) = score(winners[i]);
  }
}

void rows_of_bytes(trial& t) {
  const shape size = draw_shape(t, sizeof(signed char), sorted::by_index);
  const auto scores = t.input<signed char>("scores", t.input_strides(size.rows, size.cols));
  const auto indices = t.output<unsigned>("indices", t.strides(size.rows, size.k));
  t.fill(scores, -128, 127);
  t.run([&](auto... more) { return kerf::device::top_k_rows(scores.image(), indices.image(), more...); });
  for (size_t y = 0; y < size.rows; ++y) {
    serial_top_k(size.cols, [&](size_t x) { return scores(y, x); }, best::largest, sorted::by_index, indices, y);
  }
}

void rows_of_doubles(trial& t) {
  const shape size = draw_shape(t, sizeof(double), sorted::best_first);
  const auto scores = t.input<double>("scores", t.input_strides(size.rows, size.cols));
  const auto indices = t.output<int>("indices", t.strides(size.rows, size.k));
  fill_with_floats(t, scores);
  t.run([&](auto... more) {
    return kerf::device::top_k_rows(scores.image(), indices.image(), kerf::best_first, more...);
  });
  for (size_t y = 0; y < size.rows; ++y) {
    serial_top_k(size.cols, [&](size_t x) { return scores(y, x); }, best::largest, sorted::best_first, indices, y);
  }
}

struct complement {
  __host__ __device__ long long operator()(long long x) const { return ~x; }
};

void generated_and_transformed(trial& t) {
  const shape size = draw_shape(t, sizeof(long long), sorted::by_index, true);
  const auto items = t.input<long long>("items", size.cols);
  const auto indices = t.output<int>("indices", size.k);
  const auto values = t.output<long long>("values", size.k);
  const long long most = t.one_in(4) ? LLONG_MAX : static_cast<long long>(t.any_magnitude(LLONG_MAX));
  t.fill(items, -most - 1, most);
  t.run([&](auto... more) {
    return kerf::device::top_k(kerf::generate(size.cols, read_from<long long>{items.device}), indices.span(),
                               kerf::transform(complement{}), kerf::values_to(values.span()), more...);
  });
  const auto score = [&](size_t i) { return complement{}(items[i]); };
  const auto winners = serial_top_k(size.cols, score, best::largest, sorted::by_index, indices, 0);
  for (size_t i = 0; i < winners.size(); ++i) values[i] = score(winners[i]);
}

}  // namespace

TEST_CASE("random selections give what a serial loop gives") {
  run_round("top_k", {112},
            {{"top_k_rows of float, with values_to", rows_of_floats<sorted::by_index>},
             {"top_k_rows of float, with values_to and best_first", rows_of_floats<sorted::best_first>},
             {"top_k of float, with smallest and length", smallest_floats},
             {"top_k_rows of bfloat16, with length_from, smallest, best_first and values_to", ragged_rows_of_bfloat16},
             {"top_k_rows of signed bytes", rows_of_bytes},
             {"top_k_rows of double, with best_first", rows_of_doubles},
             {"top_k of generated long long, with transform and values_to", generated_and_transformed}});
}
