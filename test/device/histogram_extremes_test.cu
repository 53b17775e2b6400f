// Device-wide histograms at the ends of their types: bytes with the top bit, tiny weights, and nearly full counters.
#include <cmath>
#include <kerf/device/histogram.cuh>
#include <limits>

#include "support/support.cuh"

namespace {

using kerf::detail::force;
using kerf::detail::histogram_strategy;
using test::device_vector;

constexpr histogram_strategy row_strategies[] = {histogram_strategy::shared, histogram_strategy::global,
                                                 histogram_strategy::batched};

template <class T>
auto one_row(T& values) {
  return kerf::image(values.data(), 1, values.size());
}

}  // namespace

TEST_CASE("plain chars are counted as bytes from 0 to 255") {
  const device_vector<char> text(std::vector<char>(10, '\xC3'));
  std::vector<unsigned> expected(256);
  expected[195] = 10;
  device_vector<unsigned> counts(256);
  test::run(kerf::device::histogram(text, counts));
  CHECK(counts.to_host() == expected);
  device_vector<unsigned> in_batch(256);
  test::run(kerf::device::histogram_rows(one_row(text), one_row(in_batch), force({histogram_strategy::batched})));
  CHECK(in_batch.to_host() == expected);
}

TEST_CASE("subnormal weights are kept, alone and among ordinary ones") {
  std::vector<int> ids(10, 0);
  std::vector<float> values(10, 1e-40F);
  ids.insert(ids.end(), {1, 1, 1});
  values.insert(values.end(), {1e-40F, 2, 1e-40F});
  const device_vector<int> samples(ids);
  const device_vector<float> weights(values);
  for (const histogram_strategy strategy : row_strategies) {
    device_vector<float> sums{0, 0};
    for (const float calls : {1.0F, 2.0F}) {
      test::run(kerf::device::histogram_rows(one_row(samples), one_row(sums), kerf::weights(one_row(weights)),
                                             kerf::keep_counts, force({strategy})));
      CHECK(sums.to_host() == std::vector<float>{calls * 10 * 1e-40F, calls * 2});
    }
  }
}

TEST_CASE_TEMPLATE("kept counts may reach the most that their type holds", Count, float, int) {
  constexpr auto most = static_cast<Count>(std::is_integral_v<Count> ? std::numeric_limits<int>::max() : 1 << 24);
  const device_vector<int> samples{0, 1, 0, 0};
  for (const auto strategy :
       {histogram_strategy::shared, histogram_strategy::global, histogram_strategy::partitioned}) {
    device_vector<Count> counts{most - 3, -5};
    test::run(kerf::device::histogram(samples, counts, kerf::keep_counts, force({strategy})));
    CHECK(counts.to_host() == std::vector<Count>{most, -4});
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
  for (const histogram_strategy strategy : row_strategies) {
    device_vector<long long> sums(2);
    test::run(kerf::device::histogram_rows(one_row(samples), one_row(sums), kerf::weights(one_row(weights), format),
                                           force({strategy})));
    CHECK(format.decode(sums.to_host()[0]) == 20);
    CHECK(format.decode(sums.to_host()[1]) == -20);
  }
}
