#include <kerf/device/scan.cuh>

#include "support/support.cuh"

namespace {

/// With KERF_CHECKS the scan traps. Without it, it ends, and that is all that it promises.
void check_bad(std::initializer_list<int> offsets, [[maybe_unused]] const char* message) {
  const test::device_vector<int> cuts(offsets);
  test::device_vector<int> values(10);
  test::device_vector<char> scratch(1000);  // pooled scratch could not be freed after a trap
  const auto scan = [&] {
    return kerf::device::inclusive_scan(values, values, kerf::segments(cuts), kerf::workspace(scratch));
  };
#ifdef KERF_CHECKS
  test::expect_trap(scan, message);
#else
  test::run(scan());
#endif
}

}  // namespace

TEST_CASE("offsets that decrease") { check_bad({0, 5, 4, 10}, "offset 2 of the segments is 4"); }
TEST_CASE("a negative offset") { check_bad({-1, 5}, "offset 0 of the segments is -1"); }
TEST_CASE("an offset past the end") { check_bad({0, 11}, "offset 1 of the segments is past the 10 items"); }
