// The kernels of the device-wide scan: for rows that fit a tile, rows of a few tiles, and rows of any length. Each is
// the staged scan of a block, with another way to learn what precedes its tile.
#pragma once

#include <kerf/arch/clusters.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/scan/grid_carry.cuh>
#include <kerf/scan/staged_scan.cuh>

namespace kerf::detail {

/// The largest cluster that needs no opting in.
inline constexpr unsigned most_tiles_in_cluster = 8;

/// A scan_job with what precedes each row. `Init` is `not_given`, or converts to the accumulator.
template <class Job, class Init>
struct device_scan_job : Job {
  using value = typename Job::value;
  using shape = typename Job::shape;
  using storage = fixed_order_storage<value, shape::threads>;
  using scanner = group_scanner<value, shape::threads, whole_block, storage>;

  // The more tiles wait in shared memory, the busier global memory stays. Six fit in an H100's multiprocessor if their
  // threads keep to few registers, which a wide accumulator cannot.
  static constexpr int resident_tiles = sizeof(value) <= 8 ? resident_threads / shape::most_threads : 1;

  Init init;

  /// A block's shared memory, with room for the totals of `tiles` tiles.
  __host__ __device__ static constexpr auto plan(unsigned tiles = 0) {
    return kerf::layout(kerf::staging<typename Job::in_type, typename Job::out_type>(shape::threads),
                        kerf::object<storage>(), kerf::array<value>(tiles));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE maybe<value> start() const {
    if constexpr (!cuda::std::is_same_v<Init, not_given>) {
      return detail::start_of<value>(kerf::init(init));
    } else if constexpr (cuda::std::is_same_v<decltype(Job::op), sum>) {
      return detail::start_of<value>();
    } else {
      return detail::nothing<value>();
    }
  }
};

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
  const unsigned row = job.in.rows == 1 ? 0 : tile / tiles_in_row;
  const size_t step = (size_t{tile - (row * tiles_in_row)} * Job::shape::size) + (threadIdx.x * Job::shape::run);
  if (row < job.in.rows && step < job.in.cols) prefetch_line(&detail::visited<Job::reversed>(job.in, row, step));
}

namespace {

/// Scans rows that are padded to `1 << shift` items, at least a piece and at most a tile. A thread has several rows,
/// or a row has several threads.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads) scan_short_rows(Job job, int shift) {
  using shape = typename Job::shape;
  assume_flat_block();
  const auto shared = Job::plan().carve();
  typename Job::scanner scanner(this_block(), cuda::std::get<1>(shared));
  const auto most_rows = static_cast<size_t>(shape::size >> shift);
  const size_t first_row = blockIdx.x * most_rows;
  const whole_rows place = {first_row, static_cast<int>(smaller(job.in.rows - first_row, most_rows)),
                            static_cast<int>(job.in.cols), shift};
  staged_scan<Job, whole_rows> tile(job, cuda::std::get<0>(shared).data(), scanner.rank(), place);
  auto before = detail::nothing<typename Job::value>();
  if (const int width = (1 << shift) / shape::run; width > 1) before = tile.scan_runs(scanner, width).before;
  KERF_DETAIL_NO_UNROLL
  for (int first = tile.own_run(); first < tile.own_run() + shape::run; first += 1 << shift) {
    tile.scan(first, job.start(), before);
  }
  tile.store();
}

/// Scans rows of a few tiles with no scratch, and gives the bits of `scan_long_rows`. A row goes to a cluster, whose
/// blocks read each other's totals from shared memory, or else to one block, which takes its tiles in turn.
template <class Job>
__global__ void __launch_bounds__(Job::shape::threads) scan_few_tiles(Job job, unsigned tiles_in_row) {
  using value = typename Job::value;
  assume_flat_block();
  const auto shared = Job::plan(tiles_in_row).carve();
  typename Job::scanner scanner(this_block(), cuda::std::get<1>(shared));
  value* totals = cuda::std::get<2>(shared).data();
  const bool clustered = gridDim.y > 1;
  unsigned tile = blockIdx.y;
  const auto exchange = [&](const value& total) {
    if (scanner.rank() == 0) totals[tile] = total;
    if (clustered) {
      cluster_arrive<true>();
      cluster_wait();
    }
    cluster_totals<value, Job::shape::threads> lanes;
    const auto earlier = detail::combine_totals(lanes, tile, job.op, [&](unsigned i, value& seen) {
      seen = clustered ? *detail::in_cluster_block(totals + i, i) : totals[i];
      return true;
    });
    if (clustered) cluster_arrive<false>();
    return detail::combine(job.start(), earlier, job.op);
  };
  KERF_DETAIL_NO_UNROLL
  do {
    detail::scan_part_of_row(job, scanner, cuda::std::get<0>(shared).data(), blockIdx.x,
                             size_t{tile} * Job::shape::size, exchange);
    __syncwarp();  // the next tile overwrites what another lane may still be storing
  } while (!clustered && ++tile < tiles_in_row);
  if (clustered) cluster_wait();  // a block's shared memory must outlast its readers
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
    scan_long_rows(Job job, look_back<typename Job::value> carry, unsigned tiles_in_row, unsigned lead,
                   unsigned fetched) {
  assume_flat_block();
  const auto shared = Job::plan().carve();
  typename Job::scanner scanner(this_block(), cuda::std::get<1>(shared));
  // Blocks usually start in order, so the index serves for a hint.
  if (blockIdx.x + lead >= fetched) detail::prefetch_tile(job, blockIdx.x + lead, tiles_in_row);
  const unsigned tile = carry.take(scanner, tiles_in_row);
  detail::scan_part_of_row(job, scanner, cuda::std::get<0>(shared).data(), job.in.rows == 1 ? 0 : tile / tiles_in_row,
                           size_t{carry.in_row} * Job::shape::size, [&](const typename Job::value& total) {
                             return carry.exchange(scanner, job.start(), {total, true}, job.op);
                           });
}

}  // namespace
}  // namespace kerf::detail
