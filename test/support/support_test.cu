#include <algorithm>
#include <cstdint>
#include <limits>
#include <set>
#include <utility>
#include <vector>

#include "support/support.cuh"

namespace {

struct no_default {
  explicit no_default(int initial) : value(initial) {}
  int value;
};

}  // namespace

TEST_CASE("a device_vector starts as poison, and gives back what it was given") {
  CHECK(test::device_vector<unsigned char>(3).to_host() == std::vector<unsigned char>(3, test::poison_byte));
  CHECK(test::device_vector<int>(0).to_host().empty());

  const std::vector values{no_default(1), no_default(2)};
  test::device_vector<no_default> first(values);
  const test::device_vector<no_default> second = std::move(first);
  CHECK(second.span().size() == 2);
  CHECK(test::first_difference(second.to_host(), values) == "");
}

TEST_CASE("first_difference compares bits, and says where they differ") {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  CHECK(test::first_difference<float>({nan}, {nan}) == "");
  CHECK(test::first_difference<float>({1, 0.0F}, {1, -0.0F}) == "item 1 of 2 is 0, expected -0");
  CHECK(test::first_difference<std::int8_t>({-1}, {2}) == "item 0 of 1 is -1, expected 2");
  CHECK(test::first_difference<int>({1}, {1, 2}) == "1 items, expected 2");
  CHECK(test::first_difference<no_default>({no_default(1)}, {no_default(2)}) != "");
}

TEST_CASE("uniform covers its whole range and no more") {
  auto engine = test::random_engine(1);
  const auto small = test::random_values<std::int8_t>(engine, 200, -2, 1);
  CHECK(std::set<int>(small.begin(), small.end()) == std::set<int>{-2, -1, 0, 1});

  const auto wide = test::random_values<std::int64_t>(engine, 200, INT64_MIN, INT64_MAX);
  CHECK(*std::min_element(wide.begin(), wide.end()) < INT64_MIN / 2);
  CHECK(*std::max_element(wide.begin(), wide.end()) > INT64_MAX / 2);

  const auto reals = test::random_values<float>(engine, 2000, 2, 3);
  CHECK(*std::min_element(reals.begin(), reals.end()) == doctest::Approx(2).epsilon(0.01));
  CHECK(*std::max_element(reals.begin(), reals.end()) == doctest::Approx(3).epsilon(0.01));
}

TEST_CASE("random_block gives launchable shapes, the extremes among them") {
  auto engine = test::random_engine(2);
  std::set<unsigned> sizes;
  unsigned deepest = 0;
  for (int round = 0; round < 2000; ++round) {
    const dim3 block = test::random_block(engine);
    sizes.insert(block.x * block.y * block.z);
    deepest = std::max(deepest, block.z);
  }
  CHECK(*sizes.begin() == 1);
  CHECK(*sizes.rbegin() == 1024);
  CHECK(deepest == 64);
}
