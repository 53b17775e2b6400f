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

/// A tile's row, and its place there. Tiles are numbered row after row.
struct tile_index {
  unsigned row;
  unsigned in_row;

  KERF_DETAIL_DEVICE tile_index(unsigned tile, size_t rows, unsigned tiles_in_row)
      : row(rows == 1 ? 0 : tile / tiles_in_row), in_row(tile - (row * tiles_in_row)) {}
};

/// Starts to bring a tile's input into L2.
template <class Job>
KERF_DETAIL_DEVICE void prefetch_tile(const Job& job, unsigned tile, unsigned tiles_in_row) {
  const tile_index index(tile, job.in.rows, tiles_in_row);
  const size_t step = (size_t{index.in_row} * Job::shape::size) + (threadIdx.x * Job::shape::run);
  if (index.row < job.in.rows && step < job.in.cols) prefetch(&Job::visited(job.in, index.row, step));
}

/// Zeroes the scratch for `scan_long_rows`, and has a tile for each block fetched while that kernel is being launched.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads)
    prepare_long_rows(Job job, unsigned tiles_in_row, span<uint4> scratch) {
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < scratch.size(); i += threads) scratch[i] = {};
  detail::prefetch_tile(job, blockIdx.x, tiles_in_row);
}

/// Scans rows of any length, a tile in each block. Each block also fetches the tile that is `lead` ahead, unless that
/// is among the first `fetched`, which keeps memory busy while blocks wait for each other.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads, Job::resident_tiles)
    scan_long_rows(Job job, scan_chain<Job> chain, unsigned lead, unsigned fetched) {
  const auto shared = Job::shared::carve();
  const unsigned ticket = threadIdx.x == 0 ? chain.draw_tile() : 0;
  // Blocks usually start in order, so the index serves for a hint while the ticket is on its way.
  if (blockIdx.x + lead >= fetched) detail::prefetch_tile(job, blockIdx.x + lead, chain.tiles_in_row());
  if (threadIdx.x == 0) shared.ticket = ticket;
  __syncthreads();
  const tile_index own(shared.ticket, job.in.rows, chain.tiles_in_row());
  detail::scan_part_of_row(job, shared, own.row, own.in_row, [&](const maybe<typename Job::value>& total) {
    return chain.exchange(job, shared, own.row, own.in_row, total);
  });
}

}  // namespace kerf::detail
