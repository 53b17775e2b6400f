// Device-wide histograms at the ends of their types: bytes with the top bit, tiny weights, and nearly full counters.
#include <cmath>
#include <kerf/device/histogram.cuh>
#include <limits>

#include "histogram_sizes.cuh"
#include "support/images.cuh"
#include "support/support.cuh"

namespace {

using test::device_vector;

/// Rows and bins that are counted in shared memory, by global atomics, and in a batch.
constexpr std::pair<size_t, size_t> row_shapes[] = {{1, 2}, {1, test::many_bins}, {2, 2}};

}  // namespace

TEST_CASE("plain chars are counted as bytes from 0 to 255") {
  const device_vector<char> text(std::vector<char>(10, '\xC3'));
  std::vector<unsigned> expected(256);
  expected[195] = 10;
  device_vector<unsigned> counts(256);
  test::run(kerf::device::histogram(text, counts));
  CHECK(counts.to_host() == expected);
  device_vector<unsigned> in_batch(2 * 256);
  test::run(kerf::device::histogram_rows(test::repeated(text, 2), kerf::image(in_batch.data(), 2, 256)));
  expected.resize(2 * 256);
  expected[256 + 195] = 10;
  CHECK(in_batch.to_host() == expected);
}

TEST_CASE("subnormal weights are kept, alone and among ordinary ones") {
  std::vector<int> ids(10, 0);
  std::vector<float> values(10, 1e-40F);
  ids.insert(ids.end(), {1, 1, 1});
  values.insert(values.end(), {1e-40F, 2, 1e-40F});
  const device_vector<int> samples(ids);
  const device_vector<float> weights(values);
  for (const auto& [rows, bins] : row_shapes) {
    device_vector<float> sums(std::vector<float>(rows * bins));
    for (const float calls : {1.0F, 2.0F}) {
      test::run(kerf::device::histogram_rows(test::repeated(samples, rows), kerf::image(sums.data(), rows, bins),
                                             kerf::weights(test::repeated(weights, rows)), kerf::keep_counts));
      CHECK(sums.to_host()[0] == calls * 10 * 1e-40F);
      CHECK(sums.to_host()[1] == calls * 2);
    }
  }
}

TEST_CASE_TEMPLATE("kept counts may reach the most that their type holds", Count, float, int) {
  constexpr auto most = static_cast<Count>(std::is_integral_v<Count> ? std::numeric_limits<int>::max() : 1 << 24);
  const test::scoped_small_card small;
  const device_vector<int> ids(test::padded_for_partition({0, 1, 0, 0}));
  for (const int bins : {2, test::many_bins, test::partitioned_bins}) {
    std::vector<Count> values = {most - 3, -5};
    values.resize(bins);
    device_vector<Count> counts(values);
    const auto samples = ids.span().first(bins == test::partitioned_bins ? ids.size() : 4);
    test::run(kerf::device::histogram(samples, counts, kerf::keep_counts));
    values[0] = most;
    values[1] = -4;
    CHECK(test::first_difference(counts.to_host(), values) == "");
  }
}

TEST_CASE("fixed point sums up to twice its bound, and ignores the weights of samples in no bin") {
  const kerf::fixed_point format(10);
  std::vector<int> ids(600, -1);
  std::vector<float> values(ids.size(), 30);
  values[100] = std::nanf("");
  for (size_t i = 0; i < 8; ++i) {
    ids[i * 3] = static_cast<int>(i % 2);
    values[i * 3] = i % 2 == 0 ? 5 : -5;
  }
  const device_vector<int> samples(ids);
  const device_vector<float> weights(values);
  for (const auto& [rows, bins] : row_shapes) {
    device_vector<long long> sums(rows * bins);
    test::run(kerf::device::histogram_rows(test::repeated(samples, rows), kerf::image(sums.data(), rows, bins),
                                           kerf::weights(test::repeated(weights, rows), format)));
    CHECK(format.decode(sums.to_host()[0]) == 20);
    CHECK(format.decode(sums.to_host()[1]) == -20);
  }
}
