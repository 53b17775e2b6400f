// A block's histogram traps where it cannot give the right count or sum.
#include <cmath>
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_rank.cuh>
#include <kerf/device/launch.cuh>
#include <limits>

#include "support/support.cuh"

namespace {

using cuda::std::span;
using test::device_vector;

/// The bin starts at 2^24 - 32, spread evenly over its copies, and gets 33 samples.
__global__ void overfill_floats(int copies, bool as_range, span<const int> ids) {
  const kerf::block_histogram histogram(kerf::array<float>(copies).carve(), 1);
  if (kerf::thread_rank() < copies) histogram.add(0, (0x1p24F - 32) / static_cast<float>(copies));
  __syncthreads();
  if (as_range) {
    histogram.add_range(ids);
  } else {
    histogram.add(ids[threadIdx.x]);
  }
}

void expect_full_cells(int copies, bool as_range) {
  const device_vector<int> ids(std::vector<int>(33, 0));
  test::expect_trap(
      [&] { return kerf::launch(overfill_floats, 1, 33, kerf::array<float>(copies), nullptr, copies, as_range, ids); },
      "a count would pass 16777216");
}

/// The thread that counts is not the one that flushes the bin.
template <class Cell, class Count>
__global__ void flush_one(span<Count> counts) {
  const kerf::block_histogram histogram(kerf::array<Cell>(1).carve());
  if (threadIdx.x == 40) histogram.add(0);
  histogram.flush_to(counts);
}

template <class Cell, class Count>
void expect_full_counter(Count before, const char* message) {
  device_vector<Count> counts{before};
  test::expect_trap([&] { return kerf::launch(flush_one<Cell, Count>, 1, 64, kerf::array<Cell>(1), nullptr, counts); },
                    message);
}

enum class reading : unsigned char { total, counts, flush };

__global__ void __launch_bounds__(64) sum_in_fixed_point(span<const int> ids, span<const float> weights, double bound,
                                                         int copies, reading how, span<long long> sum) {
  kerf::block_histogram histogram(kerf::array<long long>(copies).carve(), 1);
  histogram.add_range(ids, kerf::weights(weights, kerf::fixed_point(bound)));
  if (how == reading::total) sum[0] = histogram.total(0);
  if (how == reading::counts) sum[0] = histogram.counts()[0];
  if (how == reading::flush) histogram.flush_to(sum);
}

/// The weights lie far apart among zeros, so that each goes to another thread.
void expect_unfit(const std::vector<float>& values, double bound, int copies = 1, reading how = reading::total,
                  int blocks = 1) {
  constexpr size_t apart = 4;
  std::vector<float> spread(apart * values.size());
  for (size_t i = 0; i < values.size(); ++i) spread[apart * i] = values[i];
  const device_vector<int> ids(std::vector<int>(spread.size(), 0));
  const device_vector<float> weights(spread);
  device_vector<long long> sum{0};
  const auto launch = [&] {
    return kerf::launch(sum_in_fixed_point, blocks, 64, kerf::array<long long>(copies), nullptr, ids, weights, bound,
                        copies, how, sum);
  };
  test::expect_trap(launch, "a fixed_point weight is NaN or infinite, or the sum in a bin is far past the bound");
}

__global__ void encode_one(double bound, float weight, long long* units) {
  *units = kerf::fixed_point(bound).encode(weight);
}

void expect_no_code(double bound, float weight, const char* message) {
  device_vector<long long> units(1);
  test::expect_trap(
      [&] { return kerf::launch(encode_one, 1, 1, kerf::layout(), nullptr, bound, weight, units.data()); }, message);
}

template <class Binner>
__global__ void count_or_sort(bool sorts, Binner binner, span<int> memory) {
  const auto cells = kerf::array<unsigned>(kerf::rank_cells(3, 32)).carve();
  if (sorts) {
    kerf::block_rank(cells, 3).sort_range(memory.first(1), binner, memory.subspan(1, 1), memory.subspan(2));
  } else {
    kerf::block_histogram(cells, 3).add_range(memory.first(1), binner);
  }
}

template <class Binner>
void expect_not_valid(bool sorts, Binner binner, const char* message) {
  device_vector<int> memory(6);
  const auto cells = kerf::array<unsigned>(kerf::rank_cells(3, 32));
  test::expect_trap([&] { return kerf::launch(count_or_sort<Binner>, 1, 32, cells, nullptr, sorts, binner, memory); },
                    message);
}

void expect_bad_edges(std::initializer_list<float> values, bool sorts = false) {
  const device_vector<float> edges(values);
  expect_not_valid(sorts, kerf::edge_bins(edges), "edges that do not decrease, and none may be NaN");
}

}  // namespace

TEST_CASE("add traps when a float cell would pass 2^24") { expect_full_cells(1, false); }
TEST_CASE("add traps when float copies together would pass 2^24") { expect_full_cells(32, false); }
TEST_CASE("add_range traps when float copies together would pass 2^24") { expect_full_cells(4, true); }

TEST_CASE("a flush of float counts past 2^24 traps") { expect_full_counter<float>(0x1p24F, "passed 16777216"); }
TEST_CASE("a flush of integer counts into a full float traps") {
  expect_full_counter<unsigned>(0x1p24F, "passed 16777216");
}
TEST_CASE("a flush of counts into a full int traps") {
  expect_full_counter<int>(std::numeric_limits<int>::max(), "passed 2147483647");
}

TEST_CASE("a fixed-point weight that is NaN traps") { expect_unfit({1, std::nanf(""), 2}, 10); }
TEST_CASE("an infinite fixed-point weight traps") { expect_unfit({1, -std::numeric_limits<float>::infinity(), 2}, 10); }
TEST_CASE("a fixed-point weight that is too large traps") { expect_unfit({1, 100, 2}, 10); }
TEST_CASE("a fixed-point cell that overflows traps") { expect_unfit({1, 1, 1, 1, 1}, 1); }
TEST_CASE("a fixed-point cell that overflows downwards traps") { expect_unfit({-1, -1, -1, -1, -1}, 1); }
TEST_CASE("a fixed-point sum over a warp that wraps back to zero traps") { expect_unfit(std::vector<float>(32, 1), 1); }
TEST_CASE("total traps on fixed-point copies that overflow together") { expect_unfit(std::vector<float>(8, 1), 1, 32); }
TEST_CASE("counts traps on fixed-point copies that overflow together") {
  expect_unfit(std::vector<float>(8, 1), 1, 32, reading::counts);
}
TEST_CASE("fixed-point flushes that overflow together trap") { expect_unfit({1}, 1, 1, reading::flush, 5); }

TEST_CASE("encode traps on NaN") { expect_no_code(10, std::nanf(""), "cannot encode a weight"); }
TEST_CASE("encode traps on a weight that does not fit") { expect_no_code(10, 100, "cannot encode a weight"); }
TEST_CASE("encode traps if the bound is not valid") { expect_no_code(-1, 1, "the bound of fixed_point"); }

TEST_CASE("add_range traps on edges that decrease") { expect_bad_edges({3, 2, 1, 0}); }
TEST_CASE("add_range traps on one edge that is out of order") { expect_bad_edges({0, 2, 1, 3}); }
TEST_CASE("add_range traps on an edge that is NaN") { expect_bad_edges({0, 1, 2, std::nanf("")}); }
TEST_CASE("add_range traps on a single edge") { expect_bad_edges({0}); }
TEST_CASE("sort_range traps on an edge that is out of order") { expect_bad_edges({0, 2, 1, 3}, true); }
TEST_CASE("add_range traps on even bins of an empty interval") {
  expect_not_valid(false, kerf::even_bins(3, 3, 3), "even_bins needs finite bounds with lo < hi");
}
