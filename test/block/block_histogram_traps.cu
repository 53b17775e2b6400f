#include <kerf/block/block_histogram.cuh>
#include <kerf/device/launch.cuh>

#include "support/support.cuh"

namespace {

__global__ void count_ranks(int bins, cuda::std::span<unsigned> counts) {
  kerf::block_histogram histogram(kerf::array<unsigned>(8).carve(), bins);
  histogram.add(kerf::thread_rank());
  histogram.flush_to(counts);
}

void expect_trap_with(int bins, size_t counters, const char* message) {
  test::device_vector<unsigned> counts(counters);
  const auto launch = [&] { return kerf::launch(count_ranks, 1, 40, kerf::array<unsigned>(8), nullptr, bins, counts); };
  test::expect_trap(launch, message);
}

#ifdef KERF_CHECKS
__global__ void count_own_range(cuda::std::span<const int> ids, bool in_own_array) {
  const int own[2] = {ids[0], ids[1]};
  kerf::block_histogram histogram(kerf::array<unsigned>(8).carve());
  histogram.add_range(in_own_array ? cuda::std::span<const int>(own) : ids.first(threadIdx.x));
}

void expect_trap_with_range(bool in_own_array, const char* message) {
  const test::device_vector<int> ids{1, 2, 3};
  test::expect_trap(
      [&] { return kerf::launch(count_own_range, 1, 3, kerf::array<unsigned>(8), nullptr, ids, in_own_array); },
      message);
}
#endif

}  // namespace

TEST_CASE("more bins than cells trap") { expect_trap_with(9, 9, "a histogram of 9 bins was given 8 cells"); }

TEST_CASE("a negative number of bins traps") { expect_trap_with(-1, 8, "a histogram of -1 bins was given 8 cells"); }

TEST_CASE("a flush to too few counters traps") { expect_trap_with(8, 7, "8 bins was flushed to 7 counters"); }

#ifdef KERF_CHECKS
TEST_CASE("add_range traps on a thread's own array") { expect_trap_with_range(true, "a thread's own array"); }

TEST_CASE("add_range traps on ranges that differ between threads") {
  expect_trap_with_range(false, "different ranges");
}
#endif
