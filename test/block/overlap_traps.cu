// Ranges that lie on the cells or the storage of the object that is given them.
#include <kerf/bins/edge_bins.cuh>
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_histogram_set.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

constexpr int size = 4;

enum class call : unsigned char { scan_from, scan_to, reduce, find, count, weigh, bin, flush, flush_set };

__host__ __device__ auto set_plan() { return kerf::histogram_set<int>(1, size); }

__host__ __device__ auto plan() {
  const auto memory = kerf::overlay(kerf::object<kerf::scan_storage<int>>(), kerf::array<int>(2 * size), set_plan());
  return kerf::layout(memory, kerf::array<int>(size));
}

/// The call's range starts `shared` items before the end of what its object uses.
__global__ void call_on_own_memory(call which, int shared, span<int> other) {
  const auto [storage, cells, set_cells] = cuda::std::get<0>(plan().carve());
  const auto ending_at = [&](void* end) {
    const span<int> range(static_cast<int*>(end) - shared, size);
    if (threadIdx.x < size) range[threadIdx.x] = 0;
    return range;
  };
  if (which == call::flush_set) {
    const auto range = ending_at(cells.data() + (set_plan().bytes() / sizeof(int)));
    kerf::block_histogram_set(set_cells).flush_to(range);
  } else if (which >= call::count) {
    const auto range = ending_at(cells.data() + cells.size());
    const kerf::block_histogram histogram(cells, size);
    if (which == call::count) histogram.add_range(range);
    if (which == call::weigh) histogram.add_range(other, kerf::weights(range));
    if (which == call::bin) histogram.add_range(other, kerf::edge_bins(range));
    if (which == call::flush) histogram.flush_to(range);
  } else {
    const auto range = ending_at(&storage + 1);
    const kerf::block_scan scan(storage);
    if (which == call::scan_from) scan.inclusive_range(range, other);
    if (which == call::scan_to) scan.exclusive_range(other, range);
    if (which == call::reduce) static_cast<void>(scan.reduce_range(range));
    if (which == call::find) static_cast<void>(scan.find(range, 0));
  }
}

/// The call works on a range that starts just past that memory, and traps if they have one item in common.
void expect_trap(call which) {
  test::device_vector<int> other(std::vector<int>(size, 1));
  const auto launch = [&](int shared) {
    return kerf::launch(call_on_own_memory, 1, 64, plan(), nullptr, which, shared, other);
  };
  test::run(launch(0));
  test::expect_trap([&] { return launch(1); }, "overlaps the cells or the storage");
}

}  // namespace

TEST_CASE("a scan from its own storage traps") { expect_trap(call::scan_from); }
TEST_CASE("a scan to its own storage traps") { expect_trap(call::scan_to); }
TEST_CASE("a reduction of its own storage traps") { expect_trap(call::reduce); }
TEST_CASE("a search of its own storage traps") { expect_trap(call::find); }
TEST_CASE("samples in a histogram's own cells trap") { expect_trap(call::count); }
TEST_CASE("weights in a histogram's own cells trap") { expect_trap(call::weigh); }
TEST_CASE("edges in a histogram's own cells trap") { expect_trap(call::bin); }
TEST_CASE("a flush to a histogram's own cells traps") { expect_trap(call::flush); }
TEST_CASE("a flush to a set's own cells traps") { expect_trap(call::flush_set); }
