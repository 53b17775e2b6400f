// The histograms of short rows and of columns, which a block counts several at a time.
#include <kerf/device/histogram.cuh>

#include "histogram_sizes.cuh"
#include "support/images.cuh"
#include "support/skewed_ids.cuh"
#include "support/support.cuh"

namespace {

using test::device_vector;

/// Rows or, if `turned`, columns. They are aligned for vectors if `aligned`, and otherwise lie anywhere.
test::placing random_placing(std::mt19937_64& engine, size_t rows, size_t cols, bool turned, bool aligned) {
  const size_t pitch = (turned ? rows : cols) + (test::uniform<size_t>(engine, 0, 2) * (aligned ? 16 : 1));
  return {aligned ? 0 : test::uniform<size_t>(engine, 0, 16), turned ? 1 : pitch, turned ? pitch : 1};
}

/// The bits of `round` choose columns, aligned samples, transposed counts, and whether the counts are kept.
template <class T, class Count>
void check_batches(std::mt19937_64& engine, int round, size_t most_rows, size_t most_cols) {
  constexpr bool weighted = std::is_floating_point_v<Count>;
  const bool turned = (round & 1) != 0;
  const bool aligned = (round & 2) != 0;
  const bool keep = round % 3 == 0;
  const size_t step = aligned ? 16 : 1;
  const size_t rows = step * test::uniform<size_t>(engine, aligned ? 3 : 33, most_rows / step);
  const size_t cols = step * test::uniform<size_t>(engine, 1, most_cols / step);
  const auto bins = test::uniform<size_t>(engine, 1, 40);
  const auto in = random_placing(engine, rows, cols, turned, aligned);
  const auto out = random_placing(engine, rows, bins, (round & 4) != 0, false);
  const auto ids = test::skewed_ids(engine, in.index(rows - 1, cols - 1) + 1, static_cast<int>(bins), round);
  const std::vector<T> values(ids.begin(), ids.end());
  const auto amounts = test::random_values<int>(engine, ids.size(), -9, 9);

  // What lies between the counts stays as it is.
  std::vector<Count> expected(out.index(rows - 1, bins - 1) + 1, 5);
  device_vector<Count> counts(expected);
  for (size_t y = 0; y < rows; ++y) {
    for (size_t bin = 0; bin < bins && !keep; ++bin) expected[out.index(y, bin)] = 0;
    for (size_t x = 0; x < cols; ++x) {
      const auto bin = static_cast<size_t>(ids[in.index(y, x)]);
      if (bin < bins) expected[out.index(y, bin)] += weighted ? static_cast<Count>(amounts[in.index(y, x)]) : 1;
    }
  }
  const device_vector<T> samples(values);
  const device_vector<int> weights(amounts);
  const auto count = [&](auto... options) {
    const test::scoped_shared_memory small(8);
    const auto from = in.view(samples.data(), rows, cols);
    const auto to = out.view(counts.data(), rows, bins);
    test::run(keep ? kerf::device::histogram_rows(from, to, kerf::keep_counts, options...)
                   : kerf::device::histogram_rows(from, to, options...));
  };
  if constexpr (weighted) {
    count(kerf::weights(in.view(weights.data(), rows, cols)));
  } else {
    count();
  }
  CAPTURE(round);
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

struct only_ones {
  __device__ int operator()(unsigned short x) const {
    if (x != 1) __trap();
    return 0;
  }
};

/// It can be assigned and moved, but not copied by a constructor.
struct level {
  unsigned short value;

  level() = default;
  level(const level&) = delete;
  level(level&&) = default;
  level& operator=(const level&) = default;
  level& operator=(level&&) = default;
  ~level() = default;
};

struct value_by_reference {
  __host__ __device__ int operator()(const level& x) const { return x.value; }
};

}  // namespace

TEST_CASE("short rows and columns of bytes each get their own histogram") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(12); ++round) {
    check_batches<unsigned char, unsigned>(engine, round, test::on_gpu ? 30'000 : 300, round % 5 < 2 ? 200 : 20);
  }
}

TEST_CASE("rows and columns of 16-bit samples are read in vectors at any address") {
  auto engine = test::random_engine(6);
  for (const int round : {0, 1, 4, 5}) check_batches<unsigned short, unsigned>(engine, round, 200, 90);
}

TEST_CASE("one load may hold several rows of bytes") {
  auto engine = test::random_engine(5);
  for (int round = 0; round < test::rounds(32); round += 4)
    check_batches<unsigned char, unsigned>(engine, round, 300, 7);
}

TEST_CASE("long rows of bytes with no gaps end inside a load") {
  constexpr size_t rows = test::on_gpu ? 5000 : 144;
  constexpr size_t cols = 2051;
  constexpr size_t bins = 7;
  const test::scoped_multiprocessors few_blocks(1);
  auto engine = test::random_engine(7);
  const auto values = test::random_values<unsigned char>(engine, rows * cols, 0, bins - 1);
  std::vector<unsigned> expected(rows * bins);
  for (size_t i = 0; i < values.size(); ++i) ++expected[(i / cols * bins) + values[i]];
  const device_vector<unsigned char> samples(values);
  device_vector<unsigned> counts(expected.size());
  test::run(
      kerf::device::histogram_rows(kerf::image(samples.data(), rows, cols), kerf::image(counts.data(), rows, bins)));
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

TEST_CASE("a binner never sees what lies between rows") {
  constexpr size_t rows = test::on_gpu ? 20'000 : 40;
  constexpr size_t cols = 37;
  constexpr size_t pitch = 45;
  const test::scoped_multiprocessors few_blocks(1);
  std::vector<unsigned short> values(rows * pitch);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % pitch < cols ? 1 : 0;
  const device_vector<unsigned short> samples(values);
  device_vector<unsigned> counts(rows);
  test::run(kerf::device::histogram_rows(kerf::image(samples.data(), rows, cols, pitch), only_ones{},
                                         kerf::image(counts.data(), rows, 1)));
  CHECK(counts.to_host() == std::vector<unsigned>(rows, cols));
}

TEST_CASE("samples need no copy constructor") {
  // Rows of the numbers 0 to 36, with a gap after each.
  constexpr size_t rows = test::on_gpu ? 20'000 : 40;
  constexpr size_t cols = 37;
  constexpr size_t pitch = 40;
  std::vector<unsigned short> values(rows * pitch);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<unsigned short>(i % pitch);
  const device_vector<unsigned short> samples(values);
  device_vector<unsigned> counts(rows * cols);
  test::run(kerf::device::histogram_rows(kerf::image(reinterpret_cast<const level*>(samples.data()), rows, cols, pitch),
                                         value_by_reference{}, kerf::image(counts.data(), rows, cols)));
  CHECK(counts.to_host() == std::vector<unsigned>(rows * cols, 1));
}

TEST_CASE("short rows and columns each sum their own weights") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(8); ++round) {
    check_batches<int, float>(engine, round, test::on_gpu ? 10'000 : 100, round % 5 < 2 ? 100 : 20);
  }
}

TEST_CASE("several blocks share long columns") {
  auto engine = test::random_engine(3);
  for (int round = 1; round < test::rounds(8); round += 2) {
    check_batches<unsigned char, unsigned>(engine, round, 64, test::on_gpu ? 100'000 : 1500);
  }
}

TEST_SUITE("races") {
  TEST_CASE("one batch does not race with the next") {
    const test::scoped_multiprocessors few_blocks(1);
    auto engine = test::random_engine(4);
    for (int round = 1; round < 3; ++round) check_batches<unsigned char, unsigned>(engine, round, 400, 16);
  }
}
