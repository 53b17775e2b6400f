// A sort of few samples in one launch, where only latency matters. Every block counts all samples, and then places a
// few of them, with a warp for each. So no block waits for another, and none needs counters for ranking.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/sort/device_pass.cuh>

namespace kerf::detail {

/// The counts before the block's tile, those from its start on, and its keys.
__host__ __device__ inline auto small_sort_layout(unsigned pitch, unsigned tile_size) {
  return kerf::layout(kerf::array<unsigned, vector_bytes>(2 * pitch), kerf::object<scan_storage<unsigned>>(),
                      kerf::array<unsigned>(tile_size));
}

namespace {

/// A block of whole warps for each tile.
template <class Pass, class Runs>
__global__ __launch_bounds__(max_block_size) void sort_small(Pass pass, Runs out) {
  constexpr int ahead = 4;
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  const unsigned pitch = pass.tables.pitch;
  const unsigned tile_size = pass.tables.tile_size;
  const auto size = static_cast<unsigned>(pass.most_samples);
  const unsigned first = blockIdx.x * tile_size;
  const auto carved = small_sort_layout(pitch, tile_size).carve();
  const span<unsigned> counts = cuda::std::get<0>(carved);
  const block_scan scan(cuda::std::get<1>(carved), synced);
  unsigned* own_keys = cuda::std::get<2>(carved).data();

  const block_histogram sides(counts, synced);
  KERF_DETAIL_NO_UNROLL
  for (unsigned start = threadIdx.x; start < size; start += ahead * blockDim.x) {
    unsigned keys[ahead];
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < ahead; ++i) {
      keys[i] = pass.key_of(pass.samples[smaller(start + (i * blockDim.x), size - 1)]);
    }
    KERF_DETAIL_UNROLL
    for (unsigned i = 0; i < ahead; ++i) {
      const unsigned at = start + (i * blockDim.x);
      if (at - first < tile_size) own_keys[at - first] = keys[i];
      if (at < size && keys[i] < pass.bins) sides.add(keys[i] + (at < first ? 0 : pitch));
    }
  }
  __syncthreads();
  out.lay_out(
      this_block(), scan, pass.bins, blockIdx.x, gridDim.x,
      [&](unsigned bin) { return counts[bin] + counts[pitch + bin]; },
      [&](unsigned bin, unsigned start) { counts[bin] += start; });
  __syncthreads();

  const lane_place place = detail::place_in_warp(this_block());
  KERF_DETAIL_NO_UNROLL
  for (unsigned at = detail::as_index(place.warp); at < smaller(tile_size, size - first);
       at += blockDim.x / warp_size) {
    const unsigned key = own_keys[at];
    unsigned earlier = 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned other = detail::as_index(place.lane); other < at; other += warp_size) {
      earlier += own_keys[other] == key ? 1 : 0;
    }
    earlier = warp_sum(earlier, place.lane, warp_size);
    if (place.lane == 0 && key < pass.bins) out.set(out.within(counts[key] + earlier), first + at);
  }
}

}  // namespace
}  // namespace kerf::detail
