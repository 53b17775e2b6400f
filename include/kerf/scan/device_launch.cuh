// Chooses the kernel for a device-wide scan, finds its scratch and launches it. `launch_scan` is the place to start.
#pragma once

#include <kerf/runtime/clusters.cuh>
#include <kerf/runtime/fill.cuh>
#include <kerf/runtime/scratch.cuh>
#include <kerf/scan/device_columns.cuh>
#include <kerf/scan/device_segmented.cuh>
#include <kerf/scan/device_serial_rows.cuh>

namespace kerf::detail {

namespace {

/// Calls `work(job, scratch)` with `bytes` of scratch. If `total_to` is also `init_from`, a row's last tile could
/// overwrite the start before other tiles have read it. The job then reads a copy of the starts.
template <class Job, class Work, class... Options>
status with_scratch_and_starts(Job job, size_t bytes, Work work, const Options&... options) {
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

template <class Job>
status launch_long_rows(const Job& job, unsigned tiles_in_row, span<byte> scratch, launch_stream on_stream) {
  const size_t tiles = job.in.rows * tiles_in_row;
  device_facts device;
  if (prefetches_ahead(tiles)) KERF_DETAIL_TRY(read_device(device));
  const row_grid grid = {
      tiles_in_row, tiles_in_l2(tiles, Job::shape::size * Job::shape::widest, device.l2_bytes, row_distance_divisor)};
  grid_carry<typename Job::value> carry(scratch.data(), scratch.size());
  KERF_DETAIL_TRY(detail::launch_clear_carry(detail::state_of(carry), on_stream));
  return detail::launch_own(scan_long_rows<Job>, static_cast<unsigned>(tiles), Job::shape::threads, Job::layout(),
                            on_stream, job, carry, grid);
}

/// Sets `answer` to whether the device and the build can run `scan_few_tiles` on such rows.
template <class Job>
status can_scan_few_tiles(unsigned tiles_in_row, bool& answer) {
  answer = tiles_in_row <= most_tiles_in_cluster;
  if (answer) KERF_DETAIL_TRY(detail::is_built_for_clusters(scan_few_tiles<Job>, answer));
  // That kernel also keeps the tiles' totals in shared memory, for which the largest items leave no room.
  const size_t needed = detail::few_tiles_layout<Job>(tiles_in_row).bytes();
  if (answer && needed > bytes_without_opting_in) {
    device_facts device;
    KERF_DETAIL_TRY(read_device(device));
    answer = needed <= device.shared_bytes;
  }
  return {};
}

/// Gives each row a cluster, or one block where that is faster. A green context may be too small for the cluster, and
/// then each row gets one block too.
template <class Job>
status launch_few_tiles(const Job& job, unsigned tiles_in_row, launch_stream on_stream) {
  const auto kernel = scan_few_tiles<Job>;
  const auto layout = detail::few_tiles_layout<Job>(tiles_in_row);
  const auto rows = static_cast<unsigned>(job.in.rows);
  if (prefers_cluster(rows, tiles_in_row)) {
    const status clustered =
        detail::launch_clusters(kernel, rows, tiles_in_row, Job::shape::threads, layout, on_stream, job, tiles_in_row);
    if (clustered.code() != cudaErrorInvalidClusterSize) return clustered;
  }
  return detail::launch_own(kernel, rows, Job::shape::threads, layout, on_stream, job, tiles_in_row);
}

template <bool ByBlock, class Job>
status launch_short_scans(const Job& job, int shift, launch_stream on_stream) {
  const auto rows_in_tile = static_cast<size_t>(Job::shape::size >> shift);
  return detail::launch_own(scan_short_rows<Job, ByBlock>, static_cast<unsigned>(divide_up(job.in.rows, rows_in_tile)),
                            Job::shape::threads, detail::short_rows_layout<Job, ByBlock>(), on_stream, job, shift);
}

/// Whether a scan of images has kernels for columns. A wider item fills most of a sector, so it needs none.
template <class Job, class Value = typename Job::value>
inline constexpr bool has_column_kernels = larger(Job::shape::widest, sizeof(Value)) <= vector_bytes;

template <class Job, class T>
status launch_columns(const Job& job, column_carry<T> carry, span<byte> scratch, launch_stream on_stream) {
  device_facts device;
  KERF_DETAIL_TRY(read_device(device));
  const column_grid grid = detail::plan_columns(job, device.shared_bytes, device.l2_bytes);
  carry.of_tiles.scratch = scratch.data();
  KERF_DETAIL_TRY(detail::launch_clear(scratch, on_stream));
  return detail::launch_own(scan_long_columns<Job>, grid.blocks, grid.threads, detail::column_layout<Job>(grid.threads),
                            on_stream, job, carry, grid);
}

template <class Job>
status launch_serial_rows(const Job& job, size_t multiprocessors, launch_stream on_stream) {
  const serial_plan plan = detail::plan_serial_rows(job, multiprocessors);
  const unsigned blocks = detail::saturated_count(divide_up<size_t>(job.in.rows, detail::as_index(plan.rows)));
  return detail::launch_own(scan_serial_rows<Job>, blocks, serial_threads, detail::serial_layout<Job>(plan), on_stream,
                            job, plan);
}

template <class Job>
status refuse_tiles(const Job& job) {
  return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu x %zu items needs more than %zu tiles of %d items",
                job.in.rows, job.in.cols, look_back<typename Job::value>::most_tiles, Job::shape::size);
}

/// Runs a job whose arguments have been checked, with the first kernel that suits it. Only a job that is `OfImages` can
/// have columns. A kernel with no scratch is also launched through `with_scratch`, which handles the workspace options.
template <bool OfImages, class Job, class... Options>
status launch_scan(const Job& job, const Options&... options) {
  using shape = typename Job::shape;
  using value = typename Job::value;
  constexpr size_t most_tiles = look_back<value>::most_tiles;
  constexpr bool takes_columns = OfImages && has_column_kernels<Job>;
  constexpr bool asks_for_size = has_option<workspace_size_option, Options...>;
  launch_stream on_stream = detail::stream_of(options...);
  const size_t rows = job.in.rows;
  const size_t cols = rows == 0 ? 0 : job.in.cols;
  const int shift =
      detail::bit_length(larger<size_t>(cols, shape::vector_size) - 1);  // short rows are padded to 1 << shift
  if (cols <= shape::size ? rows > most_tiles * (shape::size >> shift) : cols > most_tiles / rows * shape::size) {
    return detail::refuse_tiles(job);
  }
  const auto tiles_in_row = static_cast<unsigned>(divide_up<size_t>(cols, shape::size));
  [[maybe_unused]] const bool in_columns = detail::is_column_major(job.in) || detail::is_column_major(job.out);

  // Very many rows. A workspace is sized for the other kernels, because it must also serve an input with fewer rows.
  if constexpr (OfImages && has_serial_kernel<Job> && !asks_for_size) {
    device_facts device;
    KERF_DETAIL_TRY(read_device(device));
    if (detail::suits_serial_rows(job, device.multiprocessors)) {
      const auto launch = [&](byte* /*scratch*/) {
        return detail::launch_serial_rows(job, device.multiprocessors, on_stream);
      };
      return detail::with_scratch(0, launch, options...);
    }
  }

  // Columns that are longer than a warp tile.
  if constexpr (takes_columns) {
    constexpr size_t warp_tile = size_t{warp_size} * shape::run;
    if (in_columns && cols > warp_tile) {
      const column_carry<value> carry = {{nullptr, rows * tiles_in_row}, tiles_in_row, (cols - 1) / warp_tile};
      bool has_scratch = asks_for_size;
      const auto launch = [&](const Job& own, span<byte> scratch) {
        has_scratch = true;
        return detail::launch_columns(own, carry, scratch, on_stream);
      };
      const status launched = detail::with_scratch_and_starts(job, carry.bytes(), launch, options...);
      // Without that scratch, go on to the kernels for rows. They need less, and often none.
      if (has_scratch) return launched;
    }
  }

  // Rows of up to one tile.
  if (cols <= shape::size) {
    const auto launch = [&](byte* /*scratch*/) {
      if constexpr (takes_columns && !Job::has_lengths) {
        if (in_columns) return detail::launch_short_scans<true>(job, shift, on_stream);
      }
      return detail::launch_short_scans<Job::has_lengths>(job, shift, on_stream);
    };
    return detail::with_scratch(0, launch, options...);
  }

  // Rows of a few tiles. With `length_from`, blocks past the end of a row would miss their cluster's barriers.
  if constexpr (!Job::has_lengths) {
    bool few_tiles = false;
    KERF_DETAIL_TRY(detail::can_scan_few_tiles<Job>(tiles_in_row, few_tiles));
    if (few_tiles) {
      const auto launch = [&](byte* /*scratch*/) { return detail::launch_few_tiles(job, tiles_in_row, on_stream); };
      return detail::with_scratch(0, launch, options...);
    }
  }

  // Rows of any length.
  const auto launch = [&](const Job& own, span<byte> scratch) {
    return detail::launch_long_rows(own, tiles_in_row, scratch, on_stream);
  };
  return detail::with_scratch_and_starts(job, grid_carry<value>::bytes(rows * tiles_in_row), launch, options...);
}

/// Runs a job of one row with segments. Its scratch is the look-back's, followed for offsets by each tile's first
/// boundary.
template <class Job, class Segments, class... Options>
status launch_segments(const Job& job, Segments segments, const Options&... options) {
  using shape = typename Job::shape;
  using block = segmented_block<Job>;
  using carry = look_back<typename Job::value>;
  launch_stream on_stream = detail::stream_of(options...);
  const size_t tiles = divide_up<size_t>(job.in.cols, shape::size);
  if (tiles > carry::most_tiles) return detail::refuse_tiles(job);
  const size_t cleared = carry::bytes(tiles);
  const auto launch = [&](byte* scratch) {
    // The first kernel writes the totals of empty segments, so any refusal of the second must come before it.
    KERF_DETAIL_TRY(detail::reserve_own_shared(scan_segments<Job, Segments>, block::layout()));
    device_facts device;
    KERF_DETAIL_TRY(read_device(device));
    if constexpr (Segments::numbered) segments.first_boundaries = reinterpret_cast<size_t*>(scratch + cleared);
    const segment_grid grid = plan_segments(tiles, shape::size * (shape::widest + Segments::bytes_each),
                                            Segments::numbered ? segments.count : 0, shape::threads, device.l2_bytes);
    const span<uint4> words(reinterpret_cast<uint4*>(scratch), cleared / sizeof(uint4));
    KERF_DETAIL_TRY(detail::launch_own(prepare_segments<Job, Segments>, grid.preparing_blocks, shape::threads,
                                       kerf::layout(), on_stream, job, segments, grid, words));
    return detail::launch_own(scan_segments<Job, Segments>, grid.tiles, shape::threads, block::layout(),
                              on_stream.dependent(), job, segments, grid_carry<typename Job::value>(scratch, cleared),
                              grid);
  };
  return detail::with_scratch(cleared + (Segments::numbered ? (tiles + 1) * sizeof(size_t) : 0), launch, options...);
}

}  // namespace
}  // namespace kerf::detail
