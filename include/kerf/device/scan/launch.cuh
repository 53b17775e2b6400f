// Chooses and launches the kernel for a device-wide scan.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/device/scan/kernels.cuh>
#include <kerf/device/scratch.cuh>

namespace kerf::detail {

/// How rows of several tiles are scanned. Nothing here changes a result.
struct scan_schedule {
  size_t l2_bytes;   // sets how much input is fetched early
  bool may_cluster;  // where the device and the build allow it
};

/// An option with which tests replace the device's schedule.
struct scan_schedule_option;
using forced_schedule = option<scan_schedule_option, scan_schedule>;

inline constexpr size_t most_tiles = 0x7fffffff;

/// The largest cluster that needs no opting in.
inline constexpr unsigned most_tiles_in_cluster = 8;

/// The shares of L2 for input that is fetched ahead of the scan, and before its start. On an H100, with 50 MiB, leads
/// from 0.5 to 3 MiB were equally fast and longer ones were evicted; a quarter arrives in the time that a launch takes.
inline constexpr size_t l2_bytes_per_lead_byte = 25;
inline constexpr size_t l2_bytes_per_first_byte = 4;

/// On an H100, a memset of 2 KiB cost a fifth of a launch, and one of over 4 KiB a whole launch.
inline constexpr size_t most_bytes_to_memset = 4096;

template <class... Options>
status choose_schedule(scan_schedule& schedule, const Options&... options) {
  size_t l2_bytes = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrL2CacheSize, l2_bytes));
  schedule = detail::option_or<scan_schedule_option>(scan_schedule{l2_bytes, true}, options...);
  return {};
}

/// The most tiles in a cluster on the current device: 0 if it has no clusters, or runs code that was not compiled for
/// them, and few on a small partition of a GPU.
template <class Job>
status largest_cluster(unsigned& tiles) {
  thread_local int known_tiles = 0;
  const auto kernel = scan_rows_in_clusters<Job>;
  const auto ask = [&]() -> status {
    size_t has_clusters = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrClusterLaunch, has_clusters));
    cudaFuncAttributes compiled{};
    KERF_DETAIL_TRY(detail::kernel_attributes(kernel, compiled));
    int found = 0;
    if (has_clusters != 0 && compiled.ptxVersion >= first_ptx_with_clusters) {
      KERF_DETAIL_TRY(detail::reserve_shared(kernel, Job::shared::plan()));
      const cudaLaunchConfig_t config = {
          most_tiles_in_cluster, Job::shape::threads, Job::shared::plan().bytes(), nullptr, nullptr, 0};
      KERF_DETAIL_TRY(
          from_cuda(cudaOccupancyMaxPotentialClusterSize(&found, kernel, &config), "find the largest cluster"));
    }
    known_tiles = found;
    return {};
  };
  KERF_DETAIL_TRY(detail::ask_once(kernel, ask));
  tiles = static_cast<unsigned>(known_tiles);
  return {};
}

/// Launches blocks of the job's size and layout, in clusters if `cluster` is more than 1.
template <class Job, class... Arguments>
status launch_blocks(void (*kernel)(Job, Arguments...), size_t blocks, unsigned cluster, cudaStream_t on_stream,
                     const Job& job, const Arguments&... arguments) {
  if (blocks == 0) return {};
  constexpr auto plan = Job::shared::plan();
  KERF_DETAIL_TRY(detail::reserve_own_shared(kernel, plan));
  cudaLaunchAttribute clustering{};
  clustering.id = cudaLaunchAttributeClusterDimension;
  clustering.val.clusterDim = {cluster, 1, 1};
  return detail::enqueue(
      {static_cast<unsigned>(blocks), Job::shape::threads, plan.bytes(), on_stream, &clustering, cluster > 1 ? 1U : 0U},
      kernel, job, arguments...);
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
    KERF_DETAIL_TRY(detail::launch_blocks(prepare_long_rows<Job>, fetched, 1, on_stream, job, tiles_in_row, words));
  }
  return detail::launch_blocks(scan_long_rows<Job>, tiles, 1, on_stream, job,
                               scan_chain<Job>(scratch.data(), tiles_in_row), lead, fetched);
}

/// Runs a job whose arguments have been checked.
template <class Job, class... Options>
status launch_scan(const Job& job, const Options&... options) {
  using shape = typename Job::shape;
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
      return detail::launch_blocks(scan_short_rows<Job>, divide_up(rows, rows_in_tile), 1, on_stream, job, shift);
    };
    return detail::with_scratch(0, launch, options...);
  }

  if (cols > most_tiles / rows * shape::size) return too_many_tiles();
  const auto tiles_in_row = static_cast<unsigned>(divide_up<size_t>(cols, shape::size));
  scan_schedule schedule{};
  KERF_DETAIL_TRY(detail::choose_schedule(schedule, options...));

  unsigned cluster = 0;
  if (schedule.may_cluster && tiles_in_row <= most_tiles_in_cluster)
    KERF_DETAIL_TRY(detail::largest_cluster<Job>(cluster));
  if (tiles_in_row <= cluster) {
    const auto launch = [&](byte* /*scratch*/) {
      return detail::launch_blocks(scan_rows_in_clusters<Job>, rows * tiles_in_row, tiles_in_row, on_stream, job,
                                   tiles_in_row);
    };
    return detail::with_scratch(0, launch, options...);
  }

  const size_t bytes = scan_chain<Job>::bytes(rows, tiles_in_row);
  const auto launch = [&](byte* scratch) {
    return detail::launch_long_rows(job, tiles_in_row, schedule.l2_bytes, {scratch, bytes}, on_stream);
  };
  return detail::with_scratch(bytes, launch, options...);
}

}  // namespace kerf::detail
