// The segmented scan. It is the scan of a long row, in which each total also has a flag that says whether a segment
// starts among its items. So every block has the same number of items, whatever the segments' lengths.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/scan/device_head_flags.cuh>
#include <kerf/scan/device_kernels.cuh>

namespace kerf::detail {

template <class Job>
struct segmented_block {
  // Keys need too many registers for a sixth tile on an H100's multiprocessor.
  static constexpr int resident_tiles = smaller(Job::resident_tiles, 5);

  __host__ __device__ static constexpr auto layout() {
    return kerf::layout(Job::staging(), kerf::object<typename Job::storage>(),
                        kerf::array<unsigned>(head_flags::words_for(Job::shape::size)));
  }
};

/// Tells a staged scan where its segments start, and takes their totals.
template <class Job, class Segments>
struct tile_segments {
  using value = typename Job::value;
  static constexpr bool exist = true;

  Job& job;
  const Segments& segments;
  head_flags heads;
  unsigned tile;
  maybe<value> start;
  bool has_head = false;     // among this thread's items so far
  size_t next_boundary = 0;  // the one that ends the current segment

  static constexpr bool has_totals = Segments::numbered && is_given<decltype(job.totals)>;

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned heads_from(int item) const { return heads.from(item); }

  KERF_DETAIL_DEVICE void restart_if(bool is_head, maybe<value>& carry, maybe<value>& running) {
    running = is_head ? start : running;
    carry.present = carry.present && !is_head;
    // A sum without `init` has no start to combine with. Its first result is then the absent carry's value.
    if constexpr (Job::kind == scan_kind::exclusive) carry.value = is_head ? start.value : carry.value;
    has_head = has_head || is_head;
  }

  /// Finds the segment of `item`, where this thread starts to write results.
  KERF_DETAIL_DEVICE void begin_at([[maybe_unused]] int item) {
    if constexpr (has_totals) next_boundary = segments.boundary_past(heads.first + as_index(item), tile);
  }

  /// If `item` is the last of its segment, writes its inclusive result as the segment's total.
  KERF_DETAIL_DEVICE void write_total_if_last([[maybe_unused]] int item, [[maybe_unused]] const maybe<value>& carry,
                                              [[maybe_unused]] const maybe<value>& rest) {
    if constexpr (has_totals) {
      if ((heads.from(item + 1) & 1) == 0) return;
      job.set_total(segments.number(next_boundary - 1), carry, rest);
      next_boundary = segments.next_boundary_past(heads.first + as_index(item) + 1, next_boundary + 1);
    }
  }
};

namespace {

/// Runs before `scan_segments`. It zeroes the look-back's scratch, and prefetches the first tiles, which then arrive
/// while that kernel is being launched.
template <class Job, class Segments>
__global__ void __launch_bounds__(Job::shape::threads)
    prepare_segments(Job job, Segments segments, segment_grid grid, span<uint4> scratch) {
  await_previous_kernel();
  release_next_kernel();
  if (blockIdx.x < grid.prefetched) job.prefetch_tile(blockIdx.x);
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < scratch.size(); i += threads) scratch[i] = {};
  segments.prepare(job, grid);
}

/// Scans one tile in each block.
template <class Job, class Segments>
__global__ void __launch_bounds__(Job::shape::threads,
                                  KERF_DETAIL_RESIDENT_BLOCKS(segmented_block<Job>::resident_tiles))
    scan_segments(Job job, Segments segments, grid_carry<typename Job::value> carry, segment_grid grid) {
  await_previous_kernel();
  using value = typename Job::value;
  assume_flat_block();
  auto [staging, storage, flags] = segmented_block<Job>::layout().carve();
  const kerf::block_scan scan(storage, kerf::synced);
  auto& scanner = detail::scanner_of(scan);
  job.use_length_of(0);
  segments.locate(job);
  // Blocks usually start in order, so the index is a good guess of the tile.
  job.prefetch_tile(blockIdx.x + grid.distance);
  segments.prefetch(job, size_t{blockIdx.x} + grid.distance);
  const auto tile = static_cast<unsigned>(carry.take_tile(scan));
  const size_t first = size_t{tile} * Job::shape::size;
  if (first >= job.in.cols) return;
  const auto size = static_cast<int>(smaller<size_t>(job.in.cols - first, Job::shape::size));
  tile_segments<Job, Segments> in_tile = {job, segments, {flags.data(), first}, tile, job.start(0)};
  staged_scan<Job, part_of_row> staged(job, staging, scanner.rank(), {0, first, size},
                                       [&] { segments.mark(job, scan, tile, in_tile.heads); });
  __syncthreads();  // a thread's heads were marked by others

  const since_head<value> own = {staged.thread_total(in_tile).value, in_tile.has_head};
  const auto across = scanner.template scan_with_heads<false, false>(own, divide_up(size, Job::shape::run), job.op);
  in_tile.begin_at(staged.first_item());
  within_segment<decltype(job.op)> op = {job.op};
  const auto earlier =
      detail::with_carry(scanner, detail::nothing<since_head<value>>(), {across.total, true}, op, kerf::carry(carry));
  const bool continues = earlier.present && !(across.before.present && across.before.value.has_head);
  staged.scan(staged.first_item(), {earlier.value.total, continues}, {across.before.value.total, across.before.present},
              in_tile);
  staged.store();
}

}  // namespace
}  // namespace kerf::detail
