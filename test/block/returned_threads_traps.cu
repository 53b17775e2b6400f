// Collective calls in a block of 256 threads, of which some have returned.
#include <kerf/kerf.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

constexpr int threads = 256;

__global__ void scan_in_group(int* total) {
  __shared__ kerf::scan_storage<int> storage;
  if (threadIdx.x >= 224) return;
  const int sum = kerf::block_scan(kerf::warps<7>(0, 1), storage).reduce(1);
  if (threadIdx.x == 0) *total = sum;
}

__global__ void return_after_last_call(span<int> out) {
  __shared__ kerf::scan_storage<int> storage;
  const kerf::block_scan scan(storage);
  const int total = scan.reduce(1);
  if (threadIdx.x >= out.size()) return;
  out[threadIdx.x] = total;
}

enum class call : unsigned char {
  make_scan,
  scan_after_synced,
  scan,
  scan_floats,
  count,
  previous,
  heads,
  flush_set,
  range,
  scan_in_warp,
  scan_in_warps,
  warp_scan,
  for_each,
  enter_phase,
  make_window,
  window,
  select,
  rank,
  sort_range
};

__host__ __device__ auto plan() {
  return kerf::layout(kerf::array<int>(kerf::window_cells<int>(1)), kerf::array<unsigned>(kerf::select_cells(1)),
                      kerf::array<unsigned>(kerf::rank_cells(2, threads)), kerf::phases(kerf::array<int>(1)),
                      kerf::histogram_set<int>(1, 2));
}

/// All threads make the objects, and then those from `remaining` on return.
__global__ __launch_bounds__(threads) void call_in_block(call which, unsigned remaining, span<int> data) {
  __shared__ kerf::scan_storage<int> storage;
  __shared__ kerf::scan_storage<float, threads> for_floats;
  __shared__ kerf::scan_storage<int> for_warp[threads / 32];
  const auto [window_cells, select_cells, rank_cells, steps, set_cells] = plan().carve();
  const kerf::block_scan scan(storage);
  const kerf::block_scan floats(for_floats);
  const kerf::block_scan in_warp(kerf::this_warp(), for_warp[threadIdx.x / 32]);
  const kerf::block_window window(window_cells, 1);
  const kerf::block_select select(select_cells);
  const kerf::block_rank ranker(rank_cells, 2);
  const kerf::block_histogram_set histograms(set_cells);
  if (threadIdx.x >= remaining) return;
  const auto in = data.first(2);
  const auto out = data.subspan(2, 2);
  const int bins[1] = {0};
  int& own = data[8 + threadIdx.x];
  if (which == call::make_scan) static_cast<void>(kerf::block_scan(storage));
  if (which == call::scan_after_synced) own = kerf::block_scan(storage, kerf::synced).reduce(1);
  if (which == call::scan) own = scan.reduce(1);
  if (which == call::scan_floats) own = static_cast<int>(floats.inclusive(1.0F).value);
  if (which == call::count) own = scan.count(true).total;
  if (which == call::previous) own = scan.previous(1, 0);
  if (which == call::heads) own = scan.reduce(1, kerf::heads(false));
  if (which == call::flush_set) histograms.flush_to(out);
  if (which == call::range) scan.inclusive_range(in, out);
  if (which == call::scan_in_warp) own = in_warp.count(true).total;
  if (which == call::scan_in_warps && threadIdx.x < 128)
    own = kerf::block_scan(kerf::warps<4>(0, 1), storage).reduce(1);
  if (which == call::warp_scan) own = kerf::warp_scan<int>{}.reduce(1);
  if (which == call::for_each) kerf::for_each(in, [target = &own](int item, size_t /*index*/) { *target = item; });
  if (which == call::enter_phase) steps.enter<0>()[0] = 1;
  if (which == call::make_window) static_cast<void>(kerf::block_window(window_cells, 1));
  if (which == call::window) window.reduce_range(in, out, kerf::synced);
  if (which == call::select) select.top_k(in, out.first(1), kerf::synced);
  if (which == call::rank) own = ranker.rank(bins).kept;
  if (which == call::sort_range) ranker.sort_range(in, out, data.subspan(4, 3), kerf::synced);
}

// The emulator stops at a shuffle from a lane that has returned. Without checks, some calls make one before they trap.
#if defined(__CUDACC__) || defined(KERF_CHECKS)
constexpr unsigned before_shuffles = 100;
#else
constexpr unsigned before_shuffles = 96;
#endif

void expect_trap(call which, unsigned remaining = 100) {
  test::device_vector<int> data(std::vector<int>(8 + threads));
  test::expect_trap([&] { return kerf::launch(call_in_block, 1, threads, plan(), nullptr, which, remaining, data); },
                    " have returned");
}

}  // namespace

TEST_CASE("a group of the warps that remain gets their total") {
  test::device_vector<int> total(1);
  test::run(kerf::launch(scan_in_group, 1, threads, kerf::layout(), nullptr, total.data()));
  CHECK(total.to_host()[0] == 224);
}

TEST_CASE("threads may return after the last call") {
  test::device_vector<int> out(100);
  test::run(kerf::launch(return_after_last_call, 1, threads, kerf::layout(), nullptr, out));
  CHECK(test::first_difference(out.to_host(), std::vector<int>(100, threads)) == "");
}

TEST_CASE("making a scan traps") { expect_trap(call::make_scan); }
TEST_CASE("using a scan that skipped its entry barrier traps") {
  expect_trap(call::scan_after_synced, before_shuffles);
}
TEST_CASE("using a scan that all threads made traps") { expect_trap(call::scan, before_shuffles); }
TEST_CASE("a scan traps if whole warps have returned") { expect_trap(call::scan, 96); }
TEST_CASE("a count traps") { expect_trap(call::count, before_shuffles); }
TEST_CASE("asking for a neighbour traps") { expect_trap(call::previous, before_shuffles); }
TEST_CASE("flushing a set of histograms traps") { expect_trap(call::flush_set); }
TEST_CASE("a range scan traps") { expect_trap(call::range); }
TEST_CASE("a scan by some warps traps") { expect_trap(call::scan_in_warps); }
TEST_CASE("a warp_scan traps") { expect_trap(call::warp_scan); }
TEST_CASE("for_each traps") { expect_trap(call::for_each); }
TEST_CASE("entering a phase traps") { expect_trap(call::enter_phase); }
TEST_CASE("making a window traps") { expect_trap(call::make_window); }
TEST_CASE("a window that skips its entry barrier traps") { expect_trap(call::window, 96); }

// Before these trap, they reach a plain barrier or a shuffle, where the emulator stops with a message of its own.
#if defined(__CUDACC__) || defined(KERF_CHECKS)
TEST_CASE("a scan of floats traps") { expect_trap(call::scan_floats); }
TEST_CASE("a scan with heads traps") { expect_trap(call::heads); }
TEST_CASE("a call by one warp traps") { expect_trap(call::scan_in_warp); }
TEST_CASE("a top-k that skips its entry barrier traps") { expect_trap(call::select, 96); }
TEST_CASE("ranking traps") { expect_trap(call::rank, 96); }
TEST_CASE("a sort that skips its entry barrier traps") { expect_trap(call::sort_range, 96); }
#endif
