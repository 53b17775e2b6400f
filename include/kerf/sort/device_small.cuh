// A sort of few samples in one launch, where only latency matters. Every block counts all samples, and then places a
// few of them, with a warp for each. So no block waits for another, and none needs counters for ranking.
//
// On an H100, it is 2.3 times as fast as a pass at grouping 512 tokens by their 8 experts.
#pragma once

#include <kerf/core/divisor.cuh>
#include <kerf/sort/device_pass.cuh>

namespace kerf::detail {

/// The most samples, beyond which reading them in each block costs more than a second launch.
inline constexpr unsigned most_small_samples = 1 << 14;

/// A block's shared memory. A *padded tile* is as many slots as the padding's multiple, and so one without padding.
struct small_sort_views {
  scan_storage<unsigned>& scan;
  span<unsigned> counts;         // two for each key: of the samples before the block's own, and of the rest
  span<unsigned> own_keys;       // one for each thread at most
  span<tile_count> first_tiles;  // the first padded tile of each bin
};

__host__ __device__ inline auto small_sort_layout(unsigned bins, unsigned own_samples) {
  return kerf::layout(kerf::object<scan_storage<unsigned>>(), kerf::array<unsigned, vector_bytes>(2 * (bins + 1)),
                      kerf::array<unsigned>(own_samples), kerf::array<tile_count>(bins));
}

/// Divides a number of samples by the padding's multiple. For that, all multiples above the most samples are alike.
inline small_divisor padding_divisor(run_padding padding) {
  return small_divisor(static_cast<int>(smaller(padding.multiple, most_small_samples)));
}

/// Counts all samples, and keeps the keys of the block's own, from `first` on. Collective, and a barrier on return.
template <class Input>
KERF_DETAIL_DEVICE void count_all_samples(Input& in, unsigned first, const small_sort_views& shared) {
  constexpr int loads = 4;  // in flight at once
  const auto size = static_cast<unsigned>(in.size);
  // Past the end, this repeats the last sample, so that no load waits for a branch.
  const auto bin_at = [&](unsigned at) { return detail::bin_index(in.binner(in.samples[smaller(at, size - 1)])); };
  items<decltype(bin_at(0)), loads> bins;
  const auto load = [&](unsigned start) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < loads; ++i) bins[i] = bin_at(start + (as_index(i) * blockDim.x));
  };

  // The first loads are in flight while the counts are cleared.
  load(threadIdx.x);
  const auto own_bin = bin_at(first + threadIdx.x);
  const block_histogram counts(shared.counts, synced);
  KERF_DETAIL_NO_UNROLL
  for (unsigned at = threadIdx.x;; load(at)) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < loads && at < size; ++i, at += blockDim.x) {
      const unsigned cell = (2 * detail::bin_or_none(bins[i], in.bins)) + (at < first ? 0 : 1);
      assume(cell < counts.bins());
      counts.add(cell);
    }
    if (at >= size) break;
  }
  if (threadIdx.x < shared.own_keys.size()) shared.own_keys[threadIdx.x] = detail::bin_or_none(own_bin, in.bins);
  __syncthreads();
}

/// How many of the first `count` of the `keys` equal `key`. A whole warp calls it.
KERF_DETAIL_DEVICE unsigned count_equal(span<const unsigned> keys, unsigned count, unsigned key) {
  const unsigned lane = threadIdx.x % warp_size;
  unsigned equal = 0;
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = lane; i < count; i += warp_size) equal += keys[i] == key ? 1 : 0;
  return warp_sum(equal, static_cast<int>(lane), warp_size);
}

namespace {

/// A block of whole warps for each `own_samples` samples.
template <class Input, class Output>
__global__ __launch_bounds__(max_block_size) void sort_small(Input in, Output out, unsigned own_samples,
                                                             small_divisor tile_size) {
  await_previous_kernel();
  release_next_kernel();
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  const unsigned first = blockIdx.x * own_samples;
  const auto shared = small_sort_layout(in.bins, own_samples).template carve<small_sort_views>();
  const block_scan scan(shared.scan, synced);
  detail::count_all_samples(in, first, shared);
  const auto counts_of = [&](unsigned bin) { return detail::load_words<unsigned, 2>(&shared.counts[2 * bin]); };
  const auto whole_tiles = [&](unsigned samples) { return as_index(tile_size.quotient(static_cast<int>(samples))); };
  const unsigned multiple = out.padding.multiple;

  // Find each bin's first tile.
  const auto tiles_of = [&](unsigned bin) {
    const auto counts = counts_of(bin);
    return whole_tiles(counts[0] + counts[1] + as_index(tile_size.value) - 1);
  };
  const auto set_start = [&](unsigned bin, unsigned /*tiles*/, unsigned start) {
    if (bin >= in.bins) return;
    shared.first_tiles[bin] = static_cast<tile_count>(start);
    if (blockIdx.x == 0) out.set_offset(bin, start * multiple);
  };
  const unsigned end = detail::scan_runs(this_block(), scan, in.bins, {}, tiles_of, set_start);
  if (blockIdx.x == 0 && threadIdx.x == 0) out.set_offset(in.bins, end * multiple);
  __syncthreads();  // the first tiles are written

  // A warp for each sample.
  const unsigned lane = threadIdx.x % warp_size;
  const unsigned length = smaller(own_samples, static_cast<unsigned>(in.size) - first);
  KERF_DETAIL_NO_UNROLL
  for (unsigned at = threadIdx.x / warp_size; at < length; at += blockDim.x / warp_size) {
    const unsigned key = shared.own_keys[at];
    if (key == in.bins) continue;
    const auto counts = counts_of(key);
    const unsigned first_tile = shared.first_tiles[key];
    const unsigned rank = counts[0] + count_equal(shared.own_keys, at, key);
    const unsigned total = counts[0] + counts[1];
    if (rank >= total) continue;  // only with a binner that is not pure
    const unsigned slot = (first_tile * multiple) + rank;
    const unsigned tile = first_tile + whole_tiles(rank);
    if (lane == 0) out.set(slot, first + at);
    if (lane == 0 && out.tile_bins != nullptr && slot == tile * multiple) out.tile_bins[tile] = key;
    // The warp that has a bin's last sample fills the rest of its tile.
    const unsigned fillers = rank + 1 == total ? ((tile + 1) * multiple) - slot - 1 : 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned i = lane; i < fillers; i += warp_size) out.set_filler(slot + 1 + i);
  }
}

}  // namespace
}  // namespace kerf::detail
