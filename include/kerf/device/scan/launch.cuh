// Chooses and launches the kernel for a device-wide scan.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/device/scan/kernels.cuh>
#include <kerf/device/scratch.cuh>

namespace kerf::detail {

/// How rows of several tiles are scanned. Nothing here changes a result.
struct scan_schedule {
  size_t lead_bytes;  // how far ahead input is fetched into L2
  bool may_cluster;   // where the device and the build allow it
};

/// An option with which tests replace the device's schedule.
struct scan_schedule_option;
using forced_schedule = option<scan_schedule_option, scan_schedule>;

inline constexpr size_t most_tiles = 0x7fffffff;

/// The largest cluster that every GPU with clusters can run.
inline constexpr unsigned most_tiles_in_cluster = 8;

/// On an H100, with 50 MiB of L2, leads from 0.5 to 3 MiB were equally fast. Longer ones are evicted before their turn.
inline constexpr size_t l2_bytes_per_lead_byte = 25;

template <class... Options>
status choose_schedule(scan_schedule& schedule, const Options&... options) {
  int l2_bytes = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrL2CacheSize, l2_bytes));
  schedule = option_or<scan_schedule_option>(
      scan_schedule{static_cast<size_t>(l2_bytes) / l2_bytes_per_lead_byte, true}, options...);
  return {};
}

/// Whether the current device has clusters, and runs code that was compiled for them. Asking takes a tenth of the time
/// of a small scan, so each thread remembers its last answer.
template <class Job>
status can_cluster(bool& answer) {
  thread_local int known_device = -1;
  thread_local bool known_answer = false;
  int device = 0;
  KERF_DETAIL_TRY(from_cuda(cudaGetDevice(&device), "find the current device"));
  if (device != known_device) {
    int has_clusters = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrClusterLaunch, has_clusters));
    cudaFuncAttributes compiled{};
    KERF_DETAIL_TRY(
        from_cuda(cudaFuncGetAttributes(&compiled, scan_rows_in_clusters<Job>), "find the kernel on this device"));
    known_answer = has_clusters != 0 && compiled.ptxVersion >= first_ptx_with_clusters;
    known_device = device;
  }
  answer = known_answer;
  return {};
}

/// Launches a block for each tile, in clusters if `cluster` is more than 1.
template <class Job, class... Arguments>
status launch_tiles(void (*kernel)(Job, Arguments...), size_t tiles, unsigned cluster, cudaStream_t on_stream,
                    const Job& job, const Arguments&... arguments) {
  if (tiles == 0) return {};
  constexpr size_t bytes_without_opting_in = 48 << 10;
  constexpr auto plan = Job::shared::plan();
  if constexpr (plan.bytes() > bytes_without_opting_in) KERF_DETAIL_TRY(reserve_shared(kernel, plan));
  cudaLaunchAttribute clustering{};
  clustering.id = cudaLaunchAttributeClusterDimension;
  clustering.val.clusterDim = {cluster, 1, 1};
  return enqueue(
      {static_cast<unsigned>(tiles), Job::shape::threads, plan.bytes(), on_stream, &clustering, cluster > 1 ? 1U : 0U},
      kernel, job, arguments...);
}

/// Runs a job whose arguments have been checked.
template <class Job, class... Options>
status launch_scan(const Job& job, const Options&... options) {
  using shape = typename Job::shape;
  cudaStream_t on_stream = stream_of(options...);
  const size_t rows = job.in.rows;
  const size_t cols = rows == 0 ? 0 : job.in.cols;
  const auto too_many_tiles = [&] {
    return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu x %zu items needs more than %zu tiles of %d items", rows,
                  cols, most_tiles, shape::size);
  };

  if (cols <= shape::size) {
    const int shift = floor_log2((2 * larger<size_t>(cols, shape::piece)) - 1);
    const auto rows_in_tile = static_cast<size_t>(shape::size >> shift);
    if (rows > most_tiles * rows_in_tile) return too_many_tiles();
    const auto launch = [&](byte* /*scratch*/) {
      return launch_tiles(scan_short_rows<Job>, divide_up(rows, rows_in_tile), 1, on_stream, job, shift);
    };
    return with_scratch(0, launch, options...);
  }

  if (cols > most_tiles / rows * shape::size) return too_many_tiles();
  const auto tiles_in_row = static_cast<unsigned>(divide_up<size_t>(cols, shape::size));
  const size_t tiles = rows * tiles_in_row;
  scan_schedule schedule{};
  KERF_DETAIL_TRY(choose_schedule(schedule, options...));

  bool in_clusters = schedule.may_cluster && tiles_in_row <= most_tiles_in_cluster;
  if (in_clusters) KERF_DETAIL_TRY(can_cluster<Job>(in_clusters));
  if (in_clusters) {
    const auto launch = [&](byte* /*scratch*/) {
      return launch_tiles(scan_rows_in_clusters<Job>, tiles, tiles_in_row, on_stream, job, tiles_in_row);
    };
    return with_scratch(0, launch, options...);
  }

  const size_t bytes = scan_chain<Job>::bytes(rows, tiles_in_row);
  const auto lead = static_cast<unsigned>(smaller(schedule.lead_bytes / (shape::size * shape::widest), tiles));
  const auto launch = [&](byte* scratch) -> status {
    KERF_DETAIL_TRY(from_cuda(cudaMemsetAsync(scratch, 0, bytes, on_stream), "clear the scratch"));
    return launch_tiles(scan_long_rows<Job>, tiles, 1, on_stream, job, scan_chain<Job>(scratch, tiles_in_row), lead);
  };
  return with_scratch(bytes, launch, options...);
}

}  // namespace kerf::detail
