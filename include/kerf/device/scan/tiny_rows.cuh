// Scans of packed rows that are so short that a thread's run holds several. Each thread takes whole rows with no
// padding between them, and starts afresh at each.
#pragma once

#include <kerf/device/scan/job.cuh>

namespace kerf::detail {

/// Tells a staged scan where the rows start. That is the same in every run.
template <int Run>
class rows_in_run {
 public:
  static constexpr bool exist = true;

  explicit rows_in_run(size_t width) {
    static_assert(Run <= 128);
    for (size_t item = 0; item < Run; item += width) (item < 64 ? low_ : high_) |= 1ULL << (item % 64);
  }

  /// Its lowest bit says whether `item` starts a row, and so on to the end of that item's piece.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned heads_from(int item) const {
    const unsigned place = as_index(item) % Run;
    return static_cast<unsigned>((place < 64 ? low_ : high_) >> (place % 64));
  }

  /// The carry is the start of every row.
  template <class T>
  KERF_DETAIL_DEVICE static void restart_if(bool is_head, maybe<T>& /*carry*/, maybe<T>& running) {
    running.present = running.present && !is_head;
  }

  template <class T>
  KERF_DETAIL_DEVICE static void pass(int /*item*/, const maybe<T>& /*carry*/, const maybe<T>& /*rest*/) {}

 private:
  unsigned long long low_ = 0;
  unsigned long long high_ = 0;
};

namespace {

/// Each row of the job is what one thread takes.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads, Job::resident_tiles)
    scan_tiny_rows(Job job, rows_in_run<Job::shape::run> rows) {
  using shape = typename Job::shape;
  constexpr int shift = detail::bit_length(detail::as_index(shape::run) - 1);
  assume_flat_block();
  const size_t first_row = size_t{blockIdx.x} * shape::threads;
  const auto runs = static_cast<int>(smaller<size_t>(job.in.rows - first_row, shape::threads));
  staged_scan<Job, whole_rows> tile(job, Job::staging().carve().data(), thread_rank(),
                                    {{first_row, runs, static_cast<int>(job.in.cols), shift}});
  tile.template walk<Job::kind>(tile.own_run(), job.start(0), detail::nothing<typename Job::value>(), rows);
  tile.store();
}

}  // namespace
}  // namespace kerf::detail
