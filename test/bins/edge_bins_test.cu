#include <algorithm>
#include <cmath>
#include <kerf/bins/edge_bins.cuh>
#include <kerf/bins/fixed_point.cuh>
#include <limits>

#include "support/support.cuh"

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

}  // namespace

TEST_CASE("edge_bins agrees with a serial search, also where edges repeat") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(60); ++round) {
    auto edges = test::random_values<int>(engine, static_cast<size_t>(2 + (round % 40)), -20, 20);
    std::sort(edges.begin(), edges.end());
    const kerf::edge_bins binner(edges);
    REQUIRE(binner.size() == edges.size() - 1);
    REQUIRE(binner.valid());
    for (int halves = -42; halves <= 42; ++halves) {
      const double x = halves / 2.0;
      int expected = -1;
      for (size_t i = 0; i + 1 < edges.size(); ++i) {
        if (edges[i] <= x && x < edges[i + 1]) expected = static_cast<int>(i);
      }
      REQUIRE(binner(x) == expected);
      REQUIRE(binner.closed()(x) == (x == edges.back() ? static_cast<int>(edges.size()) - 2 : expected));
    }
  }
}

TEST_CASE("edge_bins rounds neither the edges nor the sample") {
  const double tenths[] = {0, 0.1, 0.7, 1};
  CHECK(kerf::edge_bins(tenths)(0.1F) == 1);
  CHECK(kerf::edge_bins(tenths)(0.7F) == 1);
  const double large[] = {0, 0x1p60, 0x1p64};
  CHECK(kerf::edge_bins(large)((1LL << 60) - 1) == 0);
  CHECK(kerf::edge_bins(large)(1LL << 60) == 1);
  CHECK(kerf::edge_bins(large)(~0ULL) == 1);
  const int around_zero[] = {-5, 0, 5};
  CHECK(kerf::edge_bins(around_zero)(1U) == 1);
  CHECK(kerf::edge_bins(around_zero)(~0U) == -1);
  const unsigned all_unsigned[] = {0, ~0U};
  CHECK(kerf::edge_bins(all_unsigned)(-2) == -1);
}

TEST_CASE("edge_bins takes infinite edges, drops NaN, and needs two edges") {
  const double edges[] = {-infinity, 0, infinity};
  const kerf::edge_bins binner(edges);
  CHECK(binner(-infinity) == 0);
  CHECK(binner(-0.0) == 1);
  CHECK(binner(infinity) == -1);
  CHECK(binner.closed()(infinity) == 1);
  CHECK(binner.closed()(not_a_number) == -1);
  CHECK(binner(not_a_number) == -1);
  for (const size_t size : {0U, 1U}) {
    const kerf::edge_bins too_few(cuda::std::span<const double>(edges, size));
    CHECK_FALSE(too_few.valid());
    CHECK(too_few.closed()(-infinity) == -1);
  }
}

TEST_CASE("edges that decrease or hold a NaN are not valid") {
  const auto valid = [](const std::vector<double>& edges) { return kerf::edge_bins(edges).valid(); };
  CHECK(valid({-infinity, 0.0, -0.0, infinity, infinity}));
  CHECK_FALSE(valid({3, 2, 1, 0}));
  CHECK_FALSE(valid({0, 2, 1, 3}));
  for (size_t place = 0; place < 3; ++place) {
    std::vector<double> edges = {0, 1, 2};
    edges[place] = not_a_number;
    CHECK_FALSE(valid(edges));
  }
}

TEST_CASE("fixed_point keeps 61 bits of its bound, at any scale") {
  auto engine = test::random_engine(2);
  for (const double bound : {1e-280, 1.0, 3.0, 1e30, std::numeric_limits<double>::max()}) {
    const kerf::fixed_point format(bound);
    REQUIRE(format.valid());
    CHECK(format.encode(bound) >= 1LL << 61);
    CHECK(format.encode(bound) < 1LL << 62);
    for (const double share : test::random_values(engine, 50, -1e-6, 1e-6)) {
      CHECK(std::fabs(format.decode(format.encode(share * bound)) - (share * bound)) <= bound * 0x1p-62);
    }
  }
}

TEST_CASE("a sum past twice the bound decodes to NaN") {
  const kerf::fixed_point format(1);
  const auto times = [&](unsigned long long count) {
    return format.decode(static_cast<long long>(count * static_cast<unsigned long long>(format.encode(1))));
  };
  CHECK(times(2) == 2);
  CHECK(std::isnan(times(3)));
  CHECK(std::isnan(times(5)));
}

TEST_CASE("the bound of fixed_point is finite and not negative") {
  CHECK(kerf::fixed_point(0).valid());
  CHECK(kerf::fixed_point(0).decode(0) == 0);
  for (const double bound : {-1.0, infinity, not_a_number}) CHECK_FALSE(kerf::fixed_point(bound).valid());
}
