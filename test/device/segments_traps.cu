// Offsets and lengths are on the device, where a call cannot refuse them. Bad ones trap.
#include <climits>
#include <kerf/device/scan.cuh>

#include "device/late_trap.cuh"

namespace {

template <class... Options>
void check_traps(const char* message, Options... options) {
  test::device_vector<int> values(10);
  test::device_vector<char> scratch(1000);  // pooled scratch could not be freed after a trap
  const auto scan = [&] { return kerf::device::inclusive_scan(values, values, kerf::workspace(scratch), options...); };
  test::expect_late_trap(scan, message);
}

void check_bad(std::initializer_list<int> offsets, const char* message) {
  const test::device_vector<int> cuts(offsets);
  check_traps(message, kerf::segments(cuts));
}

}  // namespace

TEST_CASE("offsets that decrease") { check_bad({0, 4, 2, 6}, "offset 2 of the segments is 2"); }
TEST_CASE("a negative offset") { check_bad({-1, 5}, "offset 0 of the segments is -1"); }
TEST_CASE("an offset past the end") { check_bad({0, 11}, "offset 1 of the segments is past the 10 items"); }

// The address sanitizer sees any access outside the ranges before the trap.
TEST_CASE("offsets that are far outside the input, with totals") {
  const test::device_vector<int> cuts{3, INT_MAX, INT_MIN, 7, 7, 1'000'000};
  test::device_vector<int> totals(cuts.size() - 1);
  check_traps("of the segments is", kerf::segments(cuts), kerf::total_to(totals.data()), kerf::reverse);
}

TEST_CASE("a length of UINT_MAX") {
  const test::device_vector<unsigned> length{UINT_MAX};
  check_traps("pass a signed length", kerf::length_from(length.data()));
}
