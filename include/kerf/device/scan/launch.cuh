// Chooses and launches the kernel for a device-wide scan.
#pragma once

#include <kerf/device/common/clusters.cuh>
#include <kerf/device/common/scratch.cuh>
#include <kerf/device/scan/kernels.cuh>

namespace kerf::detail {

/// How rows of several tiles are scanned. Nothing here changes a result.
struct scan_schedule {
  size_t l2_bytes;   // sets how much input is fetched early
  bool may_cluster;  // where the device and the build allow it
};

/// An option with which tests replace the device's schedule.
struct scan_schedule_option;
using forced_schedule = option<scan_schedule_option, scan_schedule>;

/// The shares of L2 for input that is fetched ahead of the scan, and before its start. On an H100, with 50 MiB, leads
/// from 0.5 to 3 MiB were equally fast and longer ones were evicted; a quarter arrives in the time that a launch takes.
inline constexpr size_t l2_bytes_per_lead_byte = 25;
inline constexpr size_t l2_bytes_per_first_byte = 4;

/// On an H100, a memset of 2 KiB cost a fifth of a launch, and one of over 4 KiB a whole launch.
inline constexpr size_t most_bytes_to_memset = 4096;

namespace {

/// Gives each row a cluster, or else one block.
template <class Job>
status launch_few_tiles(const Job& job, unsigned tiles_in_row, cudaStream_t on_stream) {
  const auto kernel = scan_few_tiles<Job>;
  const auto layout = Job::plan(tiles_in_row);
  const auto rows = static_cast<unsigned>(job.in.rows);
  const status clustered =
      detail::launch_clusters(kernel, rows, tiles_in_row, Job::shape::threads, layout, on_stream, job, tiles_in_row);
  if (clustered.code() != cudaErrorInvalidClusterSize) return clustered;
  return detail::launch_own(kernel, rows, Job::shape::threads, layout, on_stream, job, tiles_in_row);
}

/// Zeroes `scratch` and scans rows that have several tiles each.
template <class Job>
status launch_long_rows(const Job& job, unsigned tiles_in_row, size_t l2_bytes, span<byte> scratch,
                        cudaStream_t on_stream) {
  const size_t tiles = job.in.rows * tiles_in_row;
  const auto tiles_in = [&](size_t bytes) {
    return static_cast<unsigned>(smaller(bytes / (Job::shape::size * Job::shape::widest), tiles));
  };
  unsigned lead = 0;
  unsigned fetched = 0;
  if (scratch.size() <= most_bytes_to_memset) {
    KERF_DETAIL_TRY(from_cuda(cudaMemsetAsync(scratch.data(), 0, scratch.size(), on_stream), "clear the scratch"));
  } else {
    lead = tiles_in(l2_bytes / l2_bytes_per_lead_byte);
    fetched = larger(tiles_in(l2_bytes / l2_bytes_per_first_byte), 1U);
    const span<uint4> words(reinterpret_cast<uint4*>(scratch.data()), scratch.size() / sizeof(uint4));
    KERF_DETAIL_TRY(detail::launch_own(prepare_long_rows<Job>, fetched, Job::shape::threads, kerf::layout(), on_stream,
                                       job, tiles_in_row, words));
  }
  const look_back<typename Job::value> carry = {scratch.data(), tiles};
  return detail::launch_own(scan_long_rows<Job>, static_cast<unsigned>(tiles), Job::shape::threads, Job::plan(),
                            on_stream, job, carry, tiles_in_row, lead, fetched);
}

/// Runs a job whose arguments have been checked.
template <class Job, class... Options>
status launch_scan(const Job& job, const Options&... options) {
  using shape = typename Job::shape;
  using carry = look_back<typename Job::value>;
  constexpr size_t most_tiles = carry::most_tiles;
  cudaStream_t on_stream = detail::stream_of(options...);
  const size_t rows = job.in.rows;
  const size_t cols = rows == 0 ? 0 : job.in.cols;
  const auto too_many_tiles = [&] {
    return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu x %zu items needs more than %zu tiles of %d items", rows,
                  cols, most_tiles, shape::size);
  };

  if (cols <= shape::size) {
    const int shift = detail::bit_length(larger<size_t>(cols, shape::piece) - 1);
    const auto rows_in_tile = static_cast<size_t>(shape::size >> shift);
    if (rows > most_tiles * rows_in_tile) return too_many_tiles();
    const auto launch = [&](byte* /*scratch*/) {
      return detail::launch_own(scan_short_rows<Job>, static_cast<unsigned>(divide_up(rows, rows_in_tile)),
                                shape::threads, Job::plan(), on_stream, job, shift);
    };
    return detail::with_scratch(0, launch, options...);
  }

  if (cols > most_tiles / rows * shape::size) return too_many_tiles();
  const auto tiles_in_row = static_cast<unsigned>(divide_up<size_t>(cols, shape::size));
  auto schedule = detail::option_or<scan_schedule_option>(scan_schedule{0, true}, options...);

  bool clusters = schedule.may_cluster && tiles_in_row <= most_tiles_in_cluster;
  if (clusters) KERF_DETAIL_TRY(detail::is_built_for_clusters(scan_few_tiles<Job>, clusters));
  // This kernel also keeps the tiles' totals in shared memory, for which the largest items leave no room.
  if (clusters && Job::plan(tiles_in_row).bytes() > bytes_without_opting_in) {
    size_t shared_bytes = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
    clusters = Job::plan(tiles_in_row).bytes() <= shared_bytes;
  }
  if (clusters) {
    const auto launch = [&](byte* /*scratch*/) { return detail::launch_few_tiles(job, tiles_in_row, on_stream); };
    return detail::with_scratch(0, launch, options...);
  }

  const size_t bytes = carry::bytes(rows * tiles_in_row);
  if (!has_option<scan_schedule_option, Options...> && bytes > most_bytes_to_memset) {
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrL2CacheSize, schedule.l2_bytes));
  }
  const auto launch = [&](byte* scratch) {
    return detail::launch_long_rows(job, tiles_in_row, schedule.l2_bytes, {scratch, bytes}, on_stream);
  };
  return detail::with_scratch(bytes, launch, options...);
}

}  // namespace
}  // namespace kerf::detail
