// Histograms of any number of bins, counted by atomics in global memory.
#pragma once

#include <kerf/histogram/device_job.cuh>
#include <kerf/histogram/device_queue.cuh>

namespace kerf::detail {

/// Atomics on one global address take turns, so each block keeps the first bins that it meets in shared memory. A bin
/// that is frequent enough to matter is almost surely among them.
struct bin_cache {
  static constexpr int slot_bits = 11;
  static constexpr unsigned slots = 1U << slot_bits;
  static constexpr unsigned vacant = ~0U;
  static constexpr unsigned threads = 256;
  static constexpr unsigned resident = 4;  // blocks on a multiprocessor; for more, the compiler would spill registers
  /// Samples that one filling serves. Few enough that the cache follows data which change along the way.
  static constexpr size_t region_size = 32 << 10;

  template <class Cell>
  __host__ __device__ static auto plan() {
    return kerf::layout(kerf::array<Cell>(slots), kerf::array<unsigned>(slots));
  }
};

namespace {

template <class Job>
__global__ __launch_bounds__(bin_cache::threads, bin_cache::resident) void count_in_global(Job job, tiling regions) {
  const region part = Job::region_of(regions, blockIdx.x);
  const auto carved = bin_cache::plan<typename Job::cell>().carve();
  const auto owners = cuda::std::get<1>(carved);
  for (unsigned slot = threadIdx.x; slot < bin_cache::slots; slot += blockDim.x) owners[slot] = bin_cache::vacant;
  block_histogram cached(cuda::std::get<0>(carved), synced);  // its barrier covers the owners too
  // A run of one bin may begin when the cache is full, so runs are summed over a warp first.
  job.template read<true>(part, job.block_binner(job.binner), true, [&](auto index, auto weight) {
    if (index >= job.block_bins()) return;
    const auto bin = static_cast<unsigned>(index);
    const unsigned slot = hashed(bin, bin_cache::slot_bits);
    const unsigned owner = atomicCAS(&owners[slot], bin_cache::vacant, bin);
    if (owner == bin || owner == bin_cache::vacant) {
      cached.add(slot, weight);
    } else {
      job.flush(part.y, bin, weight);
    }
  });
  const auto totals = cached.counts();
  for (unsigned slot = threadIdx.x; slot < bin_cache::slots; slot += blockDim.x) {
    job.flush(part.y, owners[slot], totals[slot]);
  }
}

template <class Job>
status run_in_global(const Job& job, const histogram_shape& shape, const device_limits& device, histogram_queue queue) {
  const size_t to_fill_device =
      smaller(device.multiprocessors, divide_up<size_t>(shape.samples_each(), bin_cache::slots));
  const size_t parts = divide_up(shape.samples_each(), bin_cache::region_size);
  const tiling regions = tile_into(shape, shape.by_rows ? parts : larger(parts, to_fill_device));
  return queue.run(count_in_global<Job>, regions.count, bin_cache::threads, bin_cache::plan<typename Job::cell>(), job,
                   regions);
}

}  // namespace
}  // namespace kerf::detail
