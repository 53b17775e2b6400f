#include <kerf/device/sort.cuh>

#include "late_trap.cuh"
#include "support/support.cuh"

TEST_CASE("a sort traps on an edge that is out of order") {
  const test::device_vector<int> samples{1};
  const test::device_vector<int> edges{0, 2, 1, 3};
  test::device_vector<int> order(1);
  test::device_vector<int> offsets(4);
  test::expect_late_trap([&] { return kerf::device::sort_by_bin(samples, kerf::edge_bins(edges), order, offsets); },
                         "edges that do not decrease, and none may be NaN");
}
