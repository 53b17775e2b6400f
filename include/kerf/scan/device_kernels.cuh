// The kernels that scan rows. Each is the staged scan of a block, and they differ in where a tile's carry comes from:
//
//   scan_long_rows   rows of any length     a look-back, through scratch
//   scan_few_tiles   rows of up to 8 tiles  the shared memory of a cluster
//   scan_short_rows  rows of up to a tile   nowhere: the tile holds whole rows
#pragma once

#include <kerf/arch/clusters.cuh>
#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/scan/device_plan.cuh>

namespace kerf::detail {

/// A scanner for `combine_totals` in which every eight lanes combine a cluster's totals for themselves. They combine in
/// the same order as a whole block would, and need no barrier.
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

/// The carry of a row of a few tiles, in place of a grid_carry. Each block has room for the `totals` of all its row's
/// tiles. If the blocks are a cluster, each has called `cluster_arrive` once.
template <class T, int Threads>
struct cluster_carry {
  span<T> totals;
  unsigned tile;
  bool clustered;

  /// Passes on this tile's `total`, and gives its prefix. Collective.
  template <class Scanner, class Op>
  KERF_DETAIL_DEVICE maybe<T> prefix_of_tile(Scanner& scanner, const maybe<T>& start, const maybe<T>& total,
                                             Op& op) const {
    if (clustered) {
      cluster_wait();  // a block has shared memory only once it has started
      if (threadIdx.x > tile && threadIdx.x < totals.size()) {
        *detail::in_cluster_block(totals.data() + tile, threadIdx.x) = total.value;
      }
      // This barrier releases and acquires the totals. No block touches another's memory after it.
      cluster_arrive<true>();
      cluster_wait();
    } else if (scanner.rank() == 0) {
      totals[tile] = total.value;
    }
    cluster_totals<T, Threads> lanes;
    const auto since = detail::combine_totals(lanes, tile, op, [&](unsigned i, T& seen) {
      seen = totals[i];
      return true;
    });
    return detail::combine(start, since, op);
  }
};

/// With `ByBlock`, each row of two threads or more is followed by a word of padding.
template <class Job, bool ByBlock>
__host__ __device__ constexpr auto short_rows_layout() {
  constexpr unsigned threads = Job::shape::threads;
  return kerf::layout(ByBlock ? Job::staging_by_block(threads, threads / 2) : Job::staging(),
                      kerf::object<typename Job::storage>());
}

/// A block's usual shared memory, and the totals of its row's tiles.
template <class Job>
__host__ __device__ constexpr auto few_tiles_layout(unsigned tiles_in_row) {
  return kerf::layout(Job::staging(), kerf::object<typename Job::storage>(),
                      kerf::array<typename Job::value>(tiles_in_row));
}

namespace {

/// Scans rows of any length, one tile in each block. It is like the staged kernel of docs/tiles.md. But it calls
/// `scan_staged_tile`, the body of `inclusive_range`, directly, so it can have strides, a generator, a sink and totals.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads, KERF_DETAIL_RESIDENT_BLOCKS(Job::resident_tiles))
    scan_long_rows(Job job, grid_carry<typename Job::value> carry, row_grid grid) {
  await_previous_kernel();
  assume_flat_block();
  auto [staging, storage] = Job::layout().carve();
  const kerf::block_scan scan(storage, kerf::synced);
  // This keeps memory busy while blocks wait for their carry. Blocks usually take tiles in the order of their index.
  job.prefetch_tile(blockIdx.x + grid.distance, grid.tiles_in_row);

  const auto tile = static_cast<unsigned>(carry.take_tile(scan, grid.tiles_in_row));
  const unsigned row = job.in.rows == 1 ? 0 : tile / grid.tiles_in_row;
  const size_t first = size_t{tile - (row * grid.tiles_in_row)} * Job::shape::size;
  job.use_length_of(row);
  if (Job::has_lengths && first >= job.in.cols) {
    // Only later tiles of this row would wait for this one, and they have no items either.
    if (first == 0 && threadIdx.x == 0) job.set_empty_total(row, job.start(row));
    return;
  }
  detail::scan_staged_tile(job, detail::scanner_of(scan), staging, row, first, job.start(row), kerf::carry(carry));
}

/// Scans rows of a few tiles with no scratch, such as a batch of vocabularies. A row goes to a cluster, whose blocks
/// write their totals to the later blocks' shared memory. Without a cluster, one block takes the row's tiles in turn.
/// The hardware starts a cluster's blocks together, so they can wait for each other.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads) scan_few_tiles(Job job, unsigned tiles_in_row) {
  await_previous_kernel();
  assume_flat_block();
  auto [staging, storage, totals] = detail::few_tiles_layout<Job>(tiles_in_row).carve();
  const kerf::block_scan scan(storage, kerf::synced);
  cluster_carry<typename Job::value, Job::shape::threads> carry = {totals, blockIdx.y, gridDim.y > 1};
  const auto start = job.start(blockIdx.x);  // before the barriers, since the row's total may overwrite it
  if (carry.clustered) cluster_arrive<false>();
  KERF_DETAIL_NO_UNROLL
  do {
    detail::scan_staged_tile(job, detail::scanner_of(scan), staging, blockIdx.x, size_t{carry.tile} * Job::shape::size,
                             start, option<carry_option, decltype(&carry)>{&carry});
    __syncwarp();  // the next tile overwrites what another lane may still be storing
  } while (!carry.clustered && ++carry.tile < tiles_in_row);
}

/// Scans rows that are padded to `1 << shift` items, at least a vector and at most a tile. A thread has several rows,
/// or a row has several threads. `ByBlock` is for columns and for rows of different lengths, and makes the whole block
/// move the tile together.
template <class Job, bool ByBlock>
__global__ void __launch_bounds__(Job::shape::threads) scan_short_rows(Job job, int shift) {
  await_previous_kernel();
  using shape = typename Job::shape;
  assume_flat_block();
  auto [staging, storage] = detail::short_rows_layout<Job, ByBlock>().carve();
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
  staged_scan<Job, place_type> tile(job, staging, thread_rank(), place);
  const auto start_at = [&](int item) {
    return job.start(first_row + detail::as_index(smaller(place.row_of(item), place.rows - 1)));
  };
  // A row's total may overwrite its start, so all its threads read that first.
  auto start = start_at(tile.first_item());
  if constexpr (Job::reads_starts) __syncthreads();
  auto before = detail::nothing<typename Job::value>();
  if (const int width = (1 << shift) / shape::run; width > 1) {
    const kerf::block_scan scan(storage, kerf::synced);
    before = tile.scan_thread_totals(detail::scanner_of(scan), width).before;
  }
  KERF_DETAIL_NO_UNROLL
  for (int first = tile.first_item(); first < tile.first_item() + shape::run; first += 1 << shift) {
    if (Job::reads_starts && first > tile.first_item() && place.row_of(first) < place.rows) start = start_at(first);
    tile.scan(first, start, before);
  }
  tile.store();
}

}  // namespace
}  // namespace kerf::detail
