// A device-wide histogram traps where it cannot give the right count or sum.
#include <cmath>
#include <kerf/device/histogram.cuh>
#include <limits>
#include <numeric>

#include "histogram_sizes.cuh"
#include "late_trap.cuh"
#include "support/images.cuh"
#include "support/support.cuh"

namespace {

using test::device_vector;

constexpr int most_int = std::numeric_limits<int>::max();

/// Only the last of the `bins` is full.
template <class Count>
void expect_full(Count most, const std::vector<int>& ids, int bins) {
  const device_vector<int> samples(ids);
  std::vector<Count> before(static_cast<size_t>(bins));
  before.back() = most;
  device_vector<Count> counts(before);
  device_vector<char> scratch(8 << 20);  // pooled scratch could not be freed after a trap
  test::expect_late_trap(
      [&] { return kerf::device::histogram(samples, counts, kerf::keep_counts, kerf::workspace(scratch)); },
      "the most that its type holds");
}

/// The partition sorts a tile only if its bins lie far apart.
void expect_full_in_partition(int first_id) {
  const test::scoped_small_card small;
  const auto ids = test::padded_for_partition({first_id, test::partitioned_bins - 1});
  expect_full(most_int, ids, test::partitioned_bins);
}

/// The call is made `calls` times on the same sums. Each row has the same `values`, and two rows make a batch.
void expect_unfit(const std::vector<float>& values, double bound, size_t rows = 1, size_t bins = 1, int calls = 1) {
  const device_vector<int> samples(std::vector<int>(values.size(), 0));
  const device_vector<float> weights(values);
  device_vector<long long> sums(std::vector<long long>(rows * bins));
  const auto add = [&](auto... options) {
    return kerf::device::histogram_rows(test::repeated(samples, rows), kerf::image(sums.data(), rows, bins),
                                        kerf::weights(test::repeated(weights, rows), kerf::fixed_point(bound)),
                                        options...);
  };
  for (int call = 1; call < calls; ++call) test::run(add(kerf::keep_counts));
  test::expect_late_trap([&] { return calls == 1 ? add() : add(kerf::keep_counts); }, "a fixed_point weight is NaN");
}

void expect_bad_edges(const std::vector<float>& values, bool keep = false) {
  const device_vector<unsigned char> samples{1};
  const device_vector<float> edges(values);
  device_vector<unsigned> counts(values.size() - 1);
  test::expect_late_trap(
      [&] {
        return keep ? kerf::device::histogram(samples, kerf::edge_bins(edges), counts, kerf::keep_counts)
                    : kerf::device::histogram(samples, kerf::edge_bins(edges), counts);
      },
      "edges that do not decrease, and none may be NaN");
}

}  // namespace

TEST_CASE("kept float counts trap past 2^24") { expect_full(0x1p24F, {0, 1}, 2); }
TEST_CASE("kept int counts trap past 2^31 - 1") { expect_full(most_int, {0, 1}, 2); }
TEST_CASE("full counts trap with global atomics") { expect_full(most_int, {0, test::many_bins - 1}, test::many_bins); }
TEST_CASE("full counts trap in a narrow tile") { expect_full_in_partition(test::partitioned_bins - 2); }
TEST_CASE("full counts trap in a bucket") { expect_full_in_partition(0); }

TEST_CASE("full unsigned counts trap in a batch") {
  const device_vector<int> samples{0, 0};
  device_vector<unsigned> counts{0, ~0U};
  test::expect_trap(
      [&] {
        return kerf::device::histogram_rows(kerf::image(samples.data(), 2, 1), kerf::image(counts.data(), 2, 1),
                                            kerf::keep_counts);
      },
      "a count has passed 4294967295");
}

TEST_CASE("a fixed-point weight that is NaN traps") { expect_unfit({1, std::nanf(""), 2}, 10); }
TEST_CASE("an infinite fixed-point weight traps") {
  expect_unfit({1, std::numeric_limits<float>::infinity(), 2}, 10, 1, test::many_bins);
}
TEST_CASE("a fixed-point weight that is too large traps") { expect_unfit({1, 100, 2}, 10, 2); }
TEST_CASE("a fixed-point sum that overflows traps") { expect_unfit({1, 1, 1, 1, 1}, 1); }
TEST_CASE("fixed-point copies that overflow together trap") { expect_unfit(std::vector<float>(1024, 0x1p-7F), 1); }
TEST_CASE("fixed-point copies that overflow together trap in a batch") {
  expect_unfit(std::vector<float>(1024, 0x1p-7F), 1, 2);
}
TEST_CASE("a kept fixed-point sum that overflows traps") { expect_unfit({1}, 1, 1, 1, 4); }

TEST_CASE("edges that decrease trap") { expect_bad_edges({3, 2, 1, 0}); }
TEST_CASE("one edge out of order traps, also with kept counts") { expect_bad_edges({0, 2, 1, 3}, true); }
TEST_CASE("a NaN after many good edges traps") {
  std::vector<float> edges(1000);
  std::iota(edges.begin(), edges.end(), 0.0F);
  edges.back() = std::nanf("");
  expect_bad_edges(edges);
}
