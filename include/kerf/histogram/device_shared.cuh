// The shared strategy: each block counts a tile in a privatised histogram, and adds that to the counts. If the bins do
// not fit in shared memory, several blocks read the same tile, and each counts one slice of the bins.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/histogram/device_first_fetch.cuh>
#include <kerf/histogram/device_job.cuh>

namespace kerf::detail {

template <class Cell, class Table>
__host__ __device__ auto shared_layout(const shared_plan& plan, Table table) {
  const unsigned hot_copies = cuda::std::is_floating_point_v<Cell> ? plan.hot_copies : 0;
  return kerf::layout(kerf::array<Cell>(plan.cells), hot_bins::layout(hot_copies), table.layout());
}

template <class Cell, class Table>
struct shared_histogram_views {
  span<Cell> cells;
  hot_bins::views hot;
  view_of<decltype(Table{}.layout())> table;
};

namespace {

/// Blocks that share a tile are neighbours in the grid. So they run together, and all but the first find the tile in
/// the L2 cache.
template <class Job, class Table>
__global__ __launch_bounds__(max_block_size, 1) void count_in_shared(Job job, first_fetch fetch, shared_plan plan,
                                                                     Table table) {
  if (!plan.waits_late) await_previous_kernel();
  fetch();
  using cell = typename Job::cell;
  assume_flat_block();
  const unsigned slices = Job::counts_bytes ? 1 : plan.slices;
  // Every warp repeats all that comes before its first load, so a range skips the divisions.
  unsigned first = 0;  // of this block's slice of the bins
  sample_tile tile = plan.tiles.at(0, blockIdx.x);
  if (seldom(!plan.is_range)) {
    first = blockIdx.x % slices * plan.slice_bins;
    tile = Job::tile_of(plan.tiles, blockIdx.x / slices);
  }
  const unsigned bins = smaller(plan.slice_bins, job.block_bins() - smaller(first, job.block_bins()));
  if (bins == 0) return;  // the blocks of the first slice always have bins, so the grid still waits below
  // Bytes skip the padding: their copies make it needless, and its arithmetic would limit their speed.
  const auto index_of = [&](unsigned bin) { return Job::counts_bytes ? bin : padded_bins{bins}(bin); };
  const unsigned indices = Job::counts_bytes ? byte_values : padded_bins{bins}.size();
  const unsigned hot_copies = Job::floating_cells ? plan.hot_copies : 0;

  const auto shared = detail::shared_layout<cell>(plan, table).template carve<shared_histogram_views<cell, Table>>();
  auto bin_of = job.block_binner(table.build(job.table_binner(), first, bins, shared.table));
  block_histogram histogram(shared.cells, indices + (hot_bins::most * hot_copies), synced);
  if constexpr (Job::floating_cells) {
    const hot_bins hot(shared.hot, bins, indices, hot_copies,
                       [&] { return detail::bin_index(bin_of(job.pick(tile))) - first; });
    job.template read<true>(tile, bin_of, aggregation_pays(plan.copy_shift), [&](auto bin, cell weight) {
      const auto own = static_cast<unsigned>(bin - first);
      if (bin - first < bins) detail::add_in_range(histogram, hot.index_of(own, index_of(own)), weight);
    });
    __syncthreads();  // all samples have been added
    hot.fold(histogram, index_of);
  } else {
    job.template read<Job::weighted>(
        tile, bin_of, aggregation_pays(plan.copy_shift), [&](auto bin, [[maybe_unused]] cell weight) {
          if constexpr (Job::counts_bytes) {
            detail::add_in_range(histogram, bin, 1U);
          } else if constexpr (!Job::weighted) {
            detail::count_padded(histogram, {bins}, bin - first);
          } else if (bin - first < bins) {
            detail::add_in_range(histogram, index_of(static_cast<unsigned>(bin - first)), weight);
          }
        });
  }
  __syncthreads();          // all samples have been added
  await_previous_kernel();  // the counts are clear
  if constexpr (Job::counts_bytes) {
    for (unsigned bin = threadIdx.x; bin < bins; bin += blockDim.x) job.flush(tile.y, bin, histogram.total(bin));
  } else {
    // A thread may flush dozens of bins. With the copies folded first, that takes far fewer instructions.
    const span<const cell> totals = histogram.counts();
    KERF_DETAIL_TRY_UNROLL_BY(4)
    for (unsigned bin = threadIdx.x; bin < bins; bin += blockDim.x) {
      job.flush(tile.y, first + bin, totals[index_of(bin)]);
    }
  }
}

}  // namespace
}  // namespace kerf::detail
