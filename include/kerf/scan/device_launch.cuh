// Chooses and launches the kernel for a device-wide scan.
#pragma once

#include <kerf/runtime/clusters.cuh>
#include <kerf/runtime/scratch.cuh>
#include <kerf/scan/device_columns.cuh>
#include <kerf/scan/device_segmented.cuh>
#include <kerf/scan/device_serial_rows.cuh>

namespace kerf::detail {

/// How rows are scanned. Nothing here changes a result.
struct scan_schedule {
  size_t l2_bytes;      // sets how much input is fetched early
  bool may_cluster;     // where the device and the build allow it
  bool serial = false;  // a thread takes each row if it can, however few there are
};

/// An option with which tests replace the device's schedule.
struct scan_schedule_option;
using forced_schedule = option<scan_schedule_option, scan_schedule>;

/// The shares of L2 for input that is fetched ahead of the scan, and before its start. On an H100, with 50 MiB, leads
/// from 0.5 to 3 MiB were equally fast and longer ones were evicted; a quarter arrives in the time that a launch takes.
inline constexpr size_t l2_bytes_per_lead_byte = 25;
inline constexpr size_t l2_bytes_per_first_byte = 4;

/// Columns were fastest with a lead of 6 MiB, and segments with 1 MiB.
inline constexpr size_t l2_bytes_per_column_lead_byte = 8;
inline constexpr size_t l2_bytes_per_segment_lead_byte = 50;

/// On an H100, a memset of 2 KiB cost a fifth of a launch, and one of over 4 KiB a whole launch.
inline constexpr size_t most_bytes_to_memset = 4096;

/// This many rows keep an H100 busy. Where a row has two tiles, one block is then faster than a cluster, whose second
/// block often has little to do. With three tiles or more, a cluster is as fast or faster.
inline constexpr unsigned least_rows_without_pairs = 512;

namespace {

/// Gives each row a cluster, or else one block.
template <class Job>
status launch_few_tiles(const Job& job, unsigned tiles_in_row, cudaStream_t on_stream) {
  const auto kernel = scan_few_tiles<Job>;
  const auto layout = Job::plan(tiles_in_row);
  const auto rows = static_cast<unsigned>(job.in.rows);
  if (tiles_in_row > 2 || rows < least_rows_without_pairs) {
    const status clustered =
        detail::launch_clusters(kernel, rows, tiles_in_row, Job::shape::threads, layout, on_stream, job, tiles_in_row);
    if (clustered.code() != cudaErrorInvalidClusterSize) return clustered;
  }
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

/// Calls `work(job, scratch)` with `bytes` of scratch. A row's last tile may write its total over the start that the
/// first tiles have yet to read, so the job then reads a copy of the starts.
template <class Job, class Work, class... Options>
status with_starts_apart(Job job, size_t bytes, Work work, const Options&... options) {
  constexpr bool may_coincide = Job::reads_starts && is_given<decltype(job.totals)>;
  size_t copied = 0;
  if constexpr (may_coincide) copied = job.in.rows * sizeof(*job.init.of_rows);
  const size_t copy_at = round_up<size_t>(bytes, scratch_alignment);
  const auto with_copy = [&](byte* scratch) -> status {
    if constexpr (may_coincide) {
      if (static_cast<const void*>(job.init.of_rows) == job.totals) {
        KERF_DETAIL_TRY(from_cuda(cudaMemcpyAsync(scratch + copy_at, job.init.of_rows, copied, cudaMemcpyDefault,
                                                  detail::stream_of(options...)),
                                  "copy the starts"));
        job.init.of_rows = reinterpret_cast<decltype(job.init.of_rows)>(scratch + copy_at);
      }
    }
    return work(job, span<byte>(scratch, bytes));
  };
  return detail::with_scratch(may_coincide ? copy_at + copied : bytes, with_copy, options...);
}

/// Whether a scan of images has kernels for columns. Wider items fill a sector nearly or wholly, even one at a time.
template <class Job, class Value = typename Job::value>
inline constexpr bool has_column_kernels = larger(Job::shape::widest, sizeof(Value)) <= vector_bytes;

/// A block has a warp for each column of its bundle. Memory must read a sector that is written in parts, so where 16
/// columns are not whole sectors, a wide image gets bundles of 32.
template <class Job>
unsigned column_threads(const Job& job, size_t shared_bytes) {
  constexpr size_t least_rows_for_32 = 128;
  const auto fit = [&](size_t blocks, unsigned threads) {
    return blocks * detail::column_layout<Job>(threads).bytes() <= shared_bytes;
  };
  const size_t edges = address_of(job.out.data) | ((job.out.col_stride | 16) * sizeof(*job.out.data));
  if (job.in.rows >= least_rows_for_32 && edges % sector_bytes != 0 && fit(1, max_block_size)) return max_block_size;
  return job.in.rows > Job::shape::threads / warp_size && fit(2, wide_column_threads) ? wide_column_threads
                                                                                      : Job::shape::threads;
}

template <class Job, class T>
status launch_columns(const Job& job, column_carry<T> carry, span<byte> scratch, cudaStream_t on_stream) {
  using shape = typename Job::shape;
  size_t shared_bytes = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
  const unsigned threads = detail::column_threads(job, shared_bytes);
  const int row_bits = smaller(detail::bit_length(job.in.rows - 1), bit_length((threads / warp_size) - 1));
  const int shift = detail::bit_length((threads * shape::run) - 1) - row_bits;
  const size_t bundles = divide_up(job.in.rows, size_t{1} << row_bits);
  const size_t blocks = bundles * divide_up(job.in.cols, size_t{1} << shift);
  size_t l2_bytes = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrL2CacheSize, l2_bytes));
  const auto lead =
      static_cast<unsigned>(l2_bytes / l2_bytes_per_column_lead_byte / (threads * shape::run * shape::widest));
  carry.of_tiles.scratch = scratch.data();
  KERF_DETAIL_TRY(from_cuda(cudaMemsetAsync(scratch.data(), 0, scratch.size(), on_stream), "clear the scratch"));
  return detail::launch_own(scan_long_columns<Job>, saturated_count(blocks), threads,
                            detail::column_layout<Job>(threads), on_stream, job, carry, shift,
                            static_cast<unsigned>(bundles), lead);
}

template <bool ByBlock, class Job>
status launch_short_scans(const Job& job, int shift, cudaStream_t on_stream) {
  const auto rows_in_tile = static_cast<size_t>(Job::shape::size >> shift);
  return detail::launch_own(scan_short_rows<Job, ByBlock>, static_cast<unsigned>(divide_up(job.in.rows, rows_in_tile)),
                            Job::shape::threads, Job::plan(0, short_row_gaps<Job, ByBlock>), on_stream, job, shift);
}

template <class Job>
status refuse_tiles(const Job& job) {
  return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu x %zu items needs more than %zu tiles of %d items",
                job.in.rows, job.in.cols, look_back<typename Job::value>::most_tiles, Job::shape::size);
}

/// Runs a job whose arguments have been checked. Only one that is `OfImages` can have columns.
template <bool OfImages, class Job, class... Options>
status launch_scan(const Job& job, const Options&... options) {
  using shape = typename Job::shape;
  using carry = look_back<typename Job::value>;
  constexpr size_t most_tiles = carry::most_tiles;
  constexpr bool takes_columns = OfImages && has_column_kernels<Job>;
  cudaStream_t on_stream = detail::stream_of(options...);
  const size_t rows = job.in.rows;
  const size_t cols = rows == 0 ? 0 : job.in.cols;
  const int shift = detail::bit_length(larger<size_t>(cols, shape::piece) - 1);
  if (cols <= shape::size ? rows > most_tiles * (shape::size >> shift) : cols > most_tiles / rows * shape::size) {
    return detail::refuse_tiles(job);
  }
  const auto tiles_in_row = static_cast<unsigned>(divide_up<size_t>(cols, shape::size));
  [[maybe_unused]] const bool in_columns = detail::is_column_major(job.in) || detail::is_column_major(job.out);

  // The size of a workspace is that for the other kernels, which a smaller input may need.
  if constexpr (OfImages && has_serial_kernel<Job> && !has_option<workspace_size_option, Options...>) {
    if (detail::suits_serial_rows(job, detail::option_or<scan_schedule_option>(scan_schedule{}, options...).serial)) {
      const auto launch = [&](byte* /*scratch*/) { return detail::launch_serial_rows(job, on_stream); };
      return detail::with_scratch(0, launch, options...);
    }
  }

  if constexpr (takes_columns) {
    if (in_columns && cols > warp_size * shape::run) {
      const column_carry<typename Job::value> of_columns = {
          {nullptr, rows * tiles_in_row}, tiles_in_row, (cols - 1) / (warp_size * shape::run)};
      bool has_scratch = has_option<workspace_size_option, Options...>;
      const auto launch = [&](const Job& own, span<byte> scratch) {
        has_scratch = true;
        return detail::launch_columns(own, of_columns, scratch, on_stream);
      };
      const status launched = detail::with_starts_apart(job, of_columns.bytes(), launch, options...);
      // The kernels for rows give the same bits with less scratch, and often with none.
      if (has_scratch) return launched;
    }
  }

  if (cols <= shape::size) {
    const auto launch = [&](byte* /*scratch*/) {
      if constexpr (takes_columns && !Job::has_lengths) {
        if (in_columns) return detail::launch_short_scans<true>(job, shift, on_stream);
      }
      return detail::launch_short_scans<Job::has_lengths>(job, shift, on_stream);
    };
    return detail::with_scratch(0, launch, options...);
  }

  auto schedule = detail::option_or<scan_schedule_option>(scan_schedule{0, true}, options...);
  // Every block of a cluster must come to its barriers, which those past the end of a row would not.
  if constexpr (!Job::has_lengths) {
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
  }

  const size_t bytes = carry::bytes(rows * tiles_in_row);
  if (!has_option<scan_schedule_option, Options...> && bytes > most_bytes_to_memset) {
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrL2CacheSize, schedule.l2_bytes));
  }
  const auto launch = [&](const Job& own, span<byte> scratch) {
    return detail::launch_long_rows(own, tiles_in_row, schedule.l2_bytes, scratch, on_stream);
  };
  return detail::with_starts_apart(job, bytes, launch, options...);
}

/// The same for a job of one row with segments.
template <class Job, class Segments, class... Options>
status launch_segments(const Job& job, Segments segments, const Options&... options) {
  using shape = typename Job::shape;
  using plan = segmented_plan<Job>;
  using carry = look_back<typename plan::total>;
  constexpr size_t most_preparing_blocks = 2048;
  cudaStream_t on_stream = detail::stream_of(options...);
  const size_t tiles = divide_up<size_t>(job.in.cols, shape::size);
  if (tiles > carry::most_tiles) return detail::refuse_tiles(job);
  const size_t cleared = carry::bytes(tiles);
  const auto launch = [&](byte* scratch) {
    size_t l2_bytes = 0;
    KERF_DETAIL_TRY(device_attribute(cudaDevAttrL2CacheSize, l2_bytes));
    KERF_DETAIL_TRY(detail::reserve_own_shared(scan_segments<Job, Segments>, plan::layout()));
    size_t tasks = tiles + 1;
    if constexpr (Segments::numbered) {
      segments.first_cuts = reinterpret_cast<size_t*>(scratch + cleared);
      tasks = larger(tasks, segments.count);
    }
    const auto tiles_in = [&](size_t bytes) {
      return static_cast<unsigned>(smaller(bytes / (shape::size * (shape::widest + Segments::bytes_each)), tiles));
    };
    const unsigned fetched = tiles_in(l2_bytes / l2_bytes_per_first_byte);
    const auto blocks = larger(
        static_cast<unsigned>(smaller(divide_up<size_t>(tasks, shape::threads), most_preparing_blocks)), fetched);
    const span<uint4> words(reinterpret_cast<uint4*>(scratch), cleared / sizeof(uint4));
    KERF_DETAIL_TRY(detail::launch_own(prepare_segments<Job, Segments>, blocks, shape::threads, kerf::layout(),
                                       on_stream, job, segments, static_cast<unsigned>(tiles), fetched, words));
    const unsigned lead = tiles_in(l2_bytes / l2_bytes_per_segment_lead_byte);
    return detail::launch_own(scan_segments<Job, Segments>, static_cast<unsigned>(tiles), shape::threads,
                              plan::layout(), on_stream, job, segments, carry{scratch, tiles}, lead);
  };
  return detail::with_scratch(cleared + (Segments::numbered ? (tiles + 1) * sizeof(size_t) : 0), launch, options...);
}

}  // namespace
}  // namespace kerf::detail
