// The kernels of the device-wide scan: for rows that fit a tile, rows that fit a cluster, and rows of any length.
#pragma once

#include <kerf/device/scan/chain.cuh>
#include <kerf/device/scan/tile.cuh>

namespace kerf::detail {

/// Scans rows that are padded to `1 << shift` items, at least a piece and at most a tile. A thread has several rows,
/// or a row has several threads.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads) scan_short_rows(Job job, int shift) {
  using shape = typename Job::shape;
  const auto shared = Job::shared::carve();
  const auto most_rows = static_cast<size_t>(shape::size >> shift);
  const size_t first_row = blockIdx.x * most_rows;
  const whole_rows place = {first_row, static_cast<int>(smaller(job.in.rows - first_row, most_rows)),
                            static_cast<int>(job.in.cols), shift};
  scan_tile<Job, whole_rows> tile(job, shared.tile, place);
  auto before = detail::nothing<typename Job::value>();
  if (const int width = (1 << shift) / shape::run; width > 1) {
    before =
        detail::scan_threads<shape::warps>(tile.reduce().value, width, tile.runs_in_row(), shared.run_totals, job.op);
  }
  KERF_DETAIL_NO_UNROLL
  for (int first = tile.own_run(); first < tile.own_run() + shape::run; first += 1 << shift) {
    tile.scan(first, job.start(), before);
  }
  tile.store();
}

/// Scans one tile of a row that has several. `exchange(total)` gives all that precedes the tile. Its argument is the
/// tile's total in the block's last thread, and absent in the others; a row's last tile may have none. Collective.
template <class Job, class Exchange>
KERF_DETAIL_DEVICE void scan_part_of_row(Job& job, const typename Job::shared& shared, unsigned row,
                                         unsigned tile_in_row, Exchange exchange) {
  using shape = typename Job::shape;
  const size_t first_col = size_t{tile_in_row} * shape::size;
  const part_of_row place = {row, first_col, static_cast<int>(smaller<size_t>(job.in.cols - first_col, shape::size))};
  scan_tile<Job, part_of_row> tile(job, shared.tile, place);
  auto total = tile.reduce();
  const auto before =
      detail::scan_threads<shape::warps>(total.value, shape::threads, tile.runs_in_row(), shared.run_totals, job.op);
  total.present = total.present && threadIdx.x == shape::threads - 1;
  if (total.present) total.value = detail::combine(before, total.value, job.op);
  tile.scan(tile.own_run(), exchange(total), before);
  tile.store();
}

/// Scans a row in each cluster, whose blocks read each other's totals from shared memory. That needs no scratch, and
/// gives the bits of `scan_long_rows`.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads) scan_rows_in_clusters(Job job, unsigned tiles_in_row) {
  using value = typename Job::value;
  const auto shared = Job::shared::carve();
  const unsigned tile = blockIdx.x % tiles_in_row;
  detail::scan_part_of_row(job, shared, blockIdx.x / tiles_in_row, tile, [&](const maybe<value>& total) {
    if (total.present) shared.passed = total.value;
    cluster_arrive<true>();
    cluster_wait();
    const value seen = threadIdx.x < tile ? *detail::in_cluster_block(&shared.passed, threadIdx.x) : total.value;
    const auto earlier =
        detail::reduce_threads<Job::shape::warps>(seen, static_cast<int>(tile), shared.tile_totals, job.op);
    cluster_arrive<false>();
    return detail::combine(job.start(), earlier, job.op);
  });
  cluster_wait();  // a block's shared memory must outlast its readers
}

/// Tiles wait in shared memory, and the more that do, the busier memory stays. Six fit in an H100's multiprocessor if
/// their threads keep to few registers, which a wide accumulator cannot.
template <class Job>
inline constexpr int resident_tiles =
    sizeof(typename Job::value) <= 8 ? resident_threads / Job::shape::most_threads : 1;

/// Scans rows of any length, a tile in each block. Each block also fetches the tile that is `lead` ahead into L2, which
/// keeps memory busy while blocks wait for each other.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads, resident_tiles<Job>)
    scan_long_rows(Job job, scan_chain<Job> chain, unsigned lead) {
  using shape = typename Job::shape;
  const auto shared = Job::shared::carve();
  const auto row_of = [&](unsigned tile) { return job.in.rows == 1 ? 0 : tile / chain.tiles_in_row(); };
  const auto in_row = [&](unsigned tile) { return tile - (row_of(tile) * chain.tiles_in_row()); };
  const unsigned ticket = threadIdx.x == 0 ? chain.draw_tile() : 0;

  // Blocks usually start in order, so the index serves for a hint while the ticket is on its way.
  const unsigned ahead = blockIdx.x + lead;
  const size_t step = (size_t{in_row(ahead)} * shape::size) + (threadIdx.x * shape::run);
  if (ahead < gridDim.x && step < job.in.cols) prefetch(&Job::visited(job.in, row_of(ahead), step));

  if (threadIdx.x == 0) shared.ticket = ticket;
  __syncthreads();
  const unsigned row = row_of(shared.ticket);
  const unsigned tile = in_row(shared.ticket);
  detail::scan_part_of_row(job, shared, row, tile, [&](const maybe<typename Job::value>& total) {
    return chain.exchange(job, shared, row, tile, total);
  });
}

}  // namespace kerf::detail
