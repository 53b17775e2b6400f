#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_histogram_set.cuh>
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

__global__ void flush_set(cuda::std::span<unsigned> counts) {
  kerf::block_histogram_set(kerf::histogram_set<unsigned, 2>(2, 3).carve()).flush_to(counts);
}

enum class call : unsigned char { construct, add_range, counts, clear, flush_to };

/// 100 of the threads remain for the call. Those that have returned made the first histogram with them.
template <class... Options>
__global__ void call_with_few(call which, cuda::std::span<unsigned> counts, Options... options) {
  const auto cells = kerf::array<unsigned>(8).carve();
  kerf::block_histogram histogram(cells);
  if (threadIdx.x >= 100) return;
  if (which == call::construct) kerf::block_histogram(cells, options...).add(1);
  if (which == call::add_range) histogram.add_range(counts, options...);
  if (which == call::counts) static_cast<void>(histogram.counts());
  if (which == call::clear) histogram.clear();
  if (which == call::flush_to) histogram.flush_to(counts, options...);
}

__global__ void count_with_few(cuda::std::span<unsigned> counts) {
  if (threadIdx.x >= 100) return;
  const kerf::block_histogram histogram(kerf::array<unsigned>(8).carve());
  histogram.add(1);
  histogram.flush_to(counts);
}

template <class Kernel, class... Arguments>
void expect_missing_threads(Kernel kernel, Arguments... arguments) {
  test::expect_trap([&] { return kerf::launch(kernel, 1, 256, kerf::array<unsigned>(8), nullptr, arguments...); },
                    "some of the 256 threads of a collective call have returned");
}

template <class... Options>
void expect_trap_in(call which, Options... options) {
  test::device_vector<unsigned> counts(8);
  expect_missing_threads(call_with_few<Options...>, which, counts.span(), options...);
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

TEST_CASE("a set's flush to too few counters traps") {
  test::device_vector<unsigned> counts(11);
  test::expect_trap(
      [&] { return kerf::launch(flush_set, 1, 40, kerf::histogram_set<unsigned, 2>(2, 3), nullptr, counts); },
      "12 sums was flushed to 11 counters");
}

TEST_CASE("threads that return at the start of the kernel trap") {
  test::device_vector<unsigned> counts(8);
  expect_missing_threads(count_with_few, counts.span());
}

TEST_CASE("threads that return before a synced constructor trap") { expect_trap_in(call::construct, kerf::synced); }
TEST_CASE("threads that return before add_range trap") { expect_trap_in(call::add_range); }
TEST_CASE("threads that return before a synced add_range trap") { expect_trap_in(call::add_range, kerf::synced); }
TEST_CASE("threads that return before counts trap") { expect_trap_in(call::counts); }
TEST_CASE("threads that return before clear trap") { expect_trap_in(call::clear); }
TEST_CASE("threads that return before flush_to trap") { expect_trap_in(call::flush_to); }
TEST_CASE("threads that return before a synced flush_to trap") { expect_trap_in(call::flush_to, kerf::synced); }

#ifdef KERF_CHECKS
TEST_CASE("add_range traps on a thread's own array") { expect_trap_with_range(true, "a thread's own array"); }

TEST_CASE("add_range traps on ranges that differ between threads") {
  expect_trap_with_range(false, "different ranges");
}
#endif
