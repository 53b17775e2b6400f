// The kernels of the device-wide scan: for rows that fit a tile, rows of a few tiles, and rows of any length. Each is
// the staged scan of a block, with another way to learn what precedes its tile.
#pragma once

#include <kerf/arch/clusters.cuh>
#include <kerf/arch/debug_builds.cuh>
#include <kerf/scan/device_job.cuh>
#include <kerf/scan/grid_carry.cuh>

namespace kerf::detail {

/// The largest cluster that needs no opting in.
inline constexpr unsigned most_tiles_in_cluster = 8;

/// Lets each few lanes combine a cluster's totals for themselves. They get the block's bits, without its barrier.
template <class T, int Threads>
struct cluster_totals {
  using value = T;

  KERF_DETAIL_DEVICE static int rank() { return static_cast<int>(threadIdx.x % most_tiles_in_cluster); }
  KERF_DETAIL_DEVICE static int size() { return Threads; }

  template <int MostThreads, class Op>
  KERF_DETAIL_DEVICE static scanned<T> scan_rows(const T& x, int /*width*/, int present, Op& op) {
    return lane_scan<most_tiles_in_cluster, false>(rank(), present).scan_with_total(x, op);
  }
};

/// Starts to bring a tile's input into L2. Tiles are numbered row after row.
template <class Job>
KERF_DETAIL_DEVICE void prefetch_tile(const Job& job, unsigned tile, unsigned tiles_in_row) {
  if (is_counted<typename Job::in_type>) return;
  const unsigned row = job.in.rows == 1 ? 0 : tile / tiles_in_row;
  const size_t step = (size_t{tile - (row * tiles_in_row)} * Job::shape::size) + (threadIdx.x * Job::shape::run);
  if (row < job.in.rows && step < job.in.cols) prefetch_line(&detail::visited<Job::reversed>(job.in, row, step));
}

/// The same for `height` rows and `width` steps of the input, as far as it has them. Collective.
template <class Job>
KERF_DETAIL_DEVICE void prefetch_part(const Job& job, size_t top, size_t height, size_t left, size_t width) {
  if (is_counted<typename Job::in_type> || top >= job.in.rows || left >= job.in.cols) return;
  height = smaller(height, job.in.rows - top);
  width = smaller(width, job.in.cols - left);
  auto part = job.in.from(top, Job::reversed ? job.in.cols - left - width : left).corner(height, width);
  if (detail::is_column_major(job.in)) part = part.transposed();
  if (part.contiguous()) part = part.as_one_row();
  if (part.col_stride != 1) return;
  constexpr unsigned in_line = larger<unsigned>(line_bytes / sizeof(typename Job::in_type), 1);
  const int bits = detail::bit_length(static_cast<unsigned>(part.cols - 1) / in_line);
  for (unsigned line = threadIdx.x; line >> bits < part.rows; line += blockDim.x) {
    const unsigned col = (line & ((1U << bits) - 1)) * in_line;
    if (col < part.cols) prefetch_line(&part(line >> bits, col));
  }
}

KERF_DETAIL_DEVICE void clear_by_grid(span<uint4> scratch) {
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < scratch.size(); i += threads) scratch[i] = {};
}

/// The gaps that a tile of short rows needs, if it is moved by its block.
template <class Job, bool ByBlock>
inline constexpr unsigned short_row_gaps = ByBlock ? Job::shape::threads / 2 : 0;

namespace {

/// Scans rows that are padded to `1 << shift` items, at least a piece and at most a tile. A thread has several rows,
/// or a row has several threads.
template <class Job, bool ByBlock>
__global__ void __launch_bounds__(Job::shape::threads) scan_short_rows(Job job, int shift) {
  using shape = typename Job::shape;
  assume_flat_block();
  const auto shared = Job::plan(0, short_row_gaps<Job, ByBlock>).carve();
  typename Job::scanner scanner(this_block(), cuda::std::get<1>(shared));
  const auto most_rows = static_cast<size_t>(shape::size >> shift);
  const size_t first_row = blockIdx.x * most_rows;
  using place_type = cuda::std::conditional_t<ByBlock, any_rows<decltype(job.lengths)>, whole_rows>;
  const place_type place = [&]() -> place_type {
    if constexpr (ByBlock) {
      return {job.in, job.lengths, first_row, most_rows, 0, shift};
    } else {
      const auto rows = static_cast<int>(smaller(job.in.rows - first_row, most_rows));
      return {{first_row, rows, static_cast<int>(job.in.cols), shift}};
    }
  }();
  staged_scan<Job, place_type> tile(job, cuda::std::get<0>(shared).data(), scanner.rank(), place);
  const auto start_at = [&](int item) {
    return job.start(first_row + detail::as_index(smaller(place.row_of(item), place.rows - 1)));
  };
  // A row's total may overwrite its start, so all its threads read that first.
  auto start = start_at(tile.own_run());
  if constexpr (Job::reads_starts) __syncthreads();
  auto before = detail::nothing<typename Job::value>();
  if (const int width = (1 << shift) / shape::run; width > 1) before = tile.scan_runs(scanner, width).before;
  KERF_DETAIL_NO_UNROLL
  for (int first = tile.own_run(); first < tile.own_run() + shape::run; first += 1 << shift) {
    if (Job::reads_starts && first > tile.own_run() && place.row_of(first) < place.rows) start = start_at(first);
    tile.scan(first, start, before);
  }
  tile.store();
}

/// Scans rows of a few tiles with no scratch, and gives the bits of `scan_long_rows`. A row goes to a cluster, whose
/// blocks write their totals to the later ones' shared memory, or else to one block, which takes its tiles in turn.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads) scan_few_tiles(Job job, unsigned tiles_in_row) {
  using value = typename Job::value;
  assume_flat_block();
  const auto shared = Job::plan(tiles_in_row).carve();
  typename Job::scanner scanner(this_block(), cuda::std::get<1>(shared));
  value* totals = cuda::std::get<2>(shared).data();
  const bool clustered = gridDim.y > 1;
  unsigned tile = blockIdx.y;
  const auto start = job.start(blockIdx.x);  // before the barriers, since the row's total may overwrite it
  if (clustered) cluster_arrive<false>();
  const auto exchange = [&](const value& total) {
    if (clustered) {
      cluster_wait();  // a block has shared memory only once it has started
      if (threadIdx.x > tile && threadIdx.x < tiles_in_row)
        *detail::in_cluster_block(totals + tile, threadIdx.x) = total;
      cluster_arrive<true>();
      cluster_wait();
    } else if (scanner.rank() == 0) {
      totals[tile] = total;
    }
    cluster_totals<value, Job::shape::threads> lanes;
    const auto since = detail::combine_totals(lanes, tile, job.op, [&](unsigned i, value& seen) {
      seen = totals[i];
      return true;
    });
    return detail::combine(start, since, job.op);
  };
  KERF_DETAIL_NO_UNROLL
  do {
    detail::scan_part_of_row(job, scanner, cuda::std::get<0>(shared).data(), blockIdx.x,
                             size_t{tile} * Job::shape::size, exchange);
    __syncwarp();  // the next tile overwrites what another lane may still be storing
  } while (!clustered && ++tile < tiles_in_row);
}

/// Zeroes the scratch for `scan_long_rows`, and has a tile for each block fetched while that kernel is being launched.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads)
    prepare_long_rows(Job job, unsigned tiles_in_row, span<uint4> scratch) {
  clear_by_grid(scratch);
  detail::prefetch_tile(job, blockIdx.x, tiles_in_row);
}

/// Scans rows of any length, a tile in each block. Each block also fetches the tile that is `lead` ahead, unless that
/// is among the first `fetched`, which keeps memory busy while blocks wait for each other.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads, KERF_DETAIL_RESIDENT_BLOCKS(Job::resident_tiles))
    scan_long_rows(Job job, look_back<typename Job::value> carry, unsigned tiles_in_row, unsigned lead,
                   unsigned fetched) {
  assume_flat_block();
  const auto shared = Job::plan().carve();
  typename Job::scanner scanner(this_block(), cuda::std::get<1>(shared));
  // Blocks usually start in order, so the index serves for a hint.
  if (blockIdx.x + lead >= fetched) detail::prefetch_tile(job, blockIdx.x + lead, tiles_in_row);
  const unsigned tile = carry.take(scanner, tiles_in_row);
  const size_t row = job.in.rows == 1 ? 0 : tile / tiles_in_row;
  const size_t first = size_t{carry.in_row} * Job::shape::size;
  job.cut_to_row(row);
  if (Job::has_lengths && first >= job.in.cols) {
    // Only later tiles of this row would wait for this one, and they have no items either.
    if (first == 0 && scanner.rank() == 0) job.set_total(row, job.start(row), {job.start(row).value, false});
    return;
  }
  detail::scan_part_of_row(
      job, scanner, cuda::std::get<0>(shared).data(), row, first,
      [&](const typename Job::value& total) { return carry.exchange(scanner, job.start(row), {total, true}, job.op); });
}

}  // namespace
}  // namespace kerf::detail
