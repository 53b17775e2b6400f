// The global strategy, for any number of bins: atomics in global memory. Those on one address are serialised, so each
// block caches the first bins that it meets in shared memory. A bin that is frequent enough to matter is almost surely
// among them.
//
// The L2 cache takes as long for an atomic on one word as for atomics on a whole sector. So where the samples are
// sorted, a warp's bins must be neighbours: lanes read neighbouring samples, and those get neighbouring slots.
// Weighted samples are still read in vectors, which makes it cheaper to sum their runs.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/histogram/device_job.cuh>

namespace kerf::detail {

/// A direct-mapped cache with no eviction: for each slot, a total and the bin that owns it.
template <class Cell>
__host__ __device__ auto bin_cache_layout() {
  return kerf::layout(kerf::array<Cell>(global_plan::slots), kerf::array<unsigned>(global_plan::slots));
}

template <class Cell>
struct bin_cache {
  span<Cell> totals;
  span<unsigned> owners;
};

namespace {

/// A multiprocessor gets 1024 threads. For more, the compiler would spill registers.
template <class Job, unsigned Threads = global_plan::threads(Job::weighted)>
__global__ __launch_bounds__(Threads, max_block_size / Threads) void count_in_global(Job job, global_plan plan) {
  await_previous_kernel();
  assume_flat_block();
  assume(blockDim.x == Threads);
  using cell = typename Job::cell;
  constexpr unsigned vacant = ~0U;
  const sample_tile tile = Job::tile_of(plan.tiles, blockIdx.x);
  const auto cache = detail::bin_cache_layout<cell>().template carve<bin_cache<cell>>();
  for (unsigned slot = threadIdx.x; slot < global_plan::slots; slot += blockDim.x) cache.owners[slot] = vacant;
  block_histogram cached(cache.totals, synced);  // its barrier covers the owners too
  // Sorted samples may reach a new bin when its slot is taken, so warp aggregation is always on.
  job.template read<true, !Job::weighted>(tile, job.block_binner(job.binner), true, [&](auto index, auto weight) {
    if (index >= job.block_bins()) return;
    const auto bin = static_cast<unsigned>(index);
    const unsigned slot = (bin ^ hashed(bin / global_plan::slots, global_plan::slot_bits)) % global_plan::slots;
    const unsigned owner = atomicCAS(&cache.owners[slot], vacant, bin);
    if (owner == bin || (owner == vacant && plan.caches_first)) {
      cached.add(slot, weight);
    } else {
      job.flush(tile.y, bin, weight);
    }
  });
  const auto totals = cached.counts();
  for (unsigned slot = threadIdx.x; slot < global_plan::slots; slot += blockDim.x) {
    job.flush(tile.y, cache.owners[slot], totals[slot]);
  }
}

}  // namespace
}  // namespace kerf::detail
