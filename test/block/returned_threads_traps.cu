// Collective calls in a block of 288 threads, of which the last 32 have returned.
#include <kerf/kerf.cuh>

#include "support/support.cuh"

namespace {

constexpr int threads = 288;
constexpr int remaining = 256;

__global__ void scan_in_group(int* total) {
  __shared__ kerf::scan_storage<int> storage;
  if (threadIdx.x >= remaining) return;
  const int sum = kerf::block_scan(kerf::warps<remaining / 32>(0, 1), storage).reduce(1);
  if (threadIdx.x == 0) *total = sum;
}

}  // namespace

TEST_CASE("a group of the warps that remain gets their total") {
  test::device_vector<int> total(1);
  test::run(kerf::launch(scan_in_group, 1, threads, kerf::layout(), nullptr, total.data()));
  CHECK(total.to_host()[0] == remaining);
}

#ifdef KERF_CHECKS

namespace {

enum class call : unsigned char { make_scan, scan, make_histogram, flush_histogram, make_window };

__global__ void call_in_block(call which, cuda::std::span<int> cells) {
  __shared__ kerf::scan_storage<int> storage;
  const kerf::block_scan scan(storage);
  const kerf::block_histogram histogram(cells.first(1));
  if (threadIdx.x >= remaining) return;
  if (which == call::make_scan) static_cast<void>(kerf::block_scan(storage));
  if (which == call::scan) cells[threadIdx.x] = scan.reduce(1);
  if (which == call::make_histogram) static_cast<void>(kerf::block_histogram(cells));
  if (which == call::flush_histogram) histogram.flush_to(cells.last(1));
  if (which == call::make_window) static_cast<void>(kerf::block_window(cells, 1));
}

void expect_trap(call which) {
  test::device_vector<int> cells(kerf::window_cells<int>(1));
  test::expect_trap([&] { return kerf::launch(call_in_block, 1, threads, kerf::layout(), nullptr, which, cells); },
                    "some of the 288 threads of a collective call have returned");
}

}  // namespace

TEST_CASE("making a scan traps") { expect_trap(call::make_scan); }
TEST_CASE("using a scan that all threads made traps") { expect_trap(call::scan); }
TEST_CASE("making a histogram traps") { expect_trap(call::make_histogram); }
TEST_CASE("flushing a histogram that all threads made traps") { expect_trap(call::flush_histogram); }
TEST_CASE("making a window traps") { expect_trap(call::make_window); }

#endif
