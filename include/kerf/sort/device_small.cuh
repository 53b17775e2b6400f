// A sort of few samples in one launch, where only latency matters. Every block counts all samples, so none waits for
// another. Block 0 then writes the offsets. Each other block places a few samples, with a warp for each.
//
// On an H100, it is 2.3 times as fast as a pass at grouping 512 tokens by their 8 experts.
#pragma once

#include <kerf/core/divisor.cuh>
#include <kerf/sort/device_pass.cuh>
#include <kerf/warp/warp_scan.cuh>

namespace kerf::detail {

/// The most samples, beyond which reading them in each block costs more than a second launch.
inline constexpr unsigned most_small_samples = 1 << 14;

/// The most bins, beyond which clearing and summing their counts in each block costs more than a second launch.
inline constexpr unsigned most_small_bins = 4096;

/// A block's shared memory. Here a *tile* is as many slots of the order as the padding's multiple, which may be 1, and
/// a *group* is 32 bins. The arrays are padded, so that a warp can load from them with no branch.
struct small_sort_views {
  span<unsigned> group_tiles;
  span<unsigned> own_keys;  // one for each thread
  span<unsigned> counts;    // two for each key: of the samples before the block's own, and of the rest
};

__host__ __device__ inline auto small_sort_layout(unsigned bins) {
  return kerf::layout(kerf::array<unsigned>(most_small_bins / warp_size), kerf::array<unsigned>(max_block_size),
                      kerf::array<unsigned, vector_bytes>(2 * round_up<unsigned>(bins + 1, warp_size)));
}

/// Divides a number of samples by the size of a tile. For that, all sizes above the most samples are alike.
inline small_divisor tile_divisor(run_padding padding) {
  return small_divisor(static_cast<int>(smaller(padding.multiple, most_small_samples)));
}

/// The counts, once all samples are in them.
struct counted_bins {
  const unsigned* counts;
  small_divisor pad_multiple;

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned before_own(unsigned bin) const { return pair_of(bin)[0]; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned samples(unsigned bin) const { return pair_of(bin)[0] + pair_of(bin)[1]; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned tiles(unsigned bin) const {
    return whole_tiles_in(samples(bin) + as_index(pad_multiple.value) - 1);
  }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned whole_tiles_in(unsigned slots) const {
    return as_index(pad_multiple.quotient(static_cast<int>(slots)));
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE items<unsigned, 2> pair_of(unsigned bin) const {
    return detail::load_words<unsigned, 2>(counts + (size_t{2} * bin));
  }
};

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
  shared.own_keys[threadIdx.x] = detail::bin_or_none(own_bin, in.bins);
  __syncthreads();
}

/// This lane's share of the tiles of all groups below `group`. A sample needs the start of only one bin, and sums in
/// two levels find that sooner than a scan would.
KERF_DETAIL_DEVICE unsigned tiles_below(const small_sort_views& shared, unsigned group) {
  unsigned tiles = 0;
  KERF_DETAIL_UNROLL
  for (unsigned first = 0; first < most_small_bins / warp_size; first += warp_size) {
    const unsigned lower = first + (threadIdx.x % warp_size);
    tiles += lower < group ? shared.group_tiles[lower] : 0;
  }
  return tiles;
}

/// Writes all offsets. A warp takes a group of bins at a time.
template <class Output>
KERF_DETAIL_DEVICE void write_offsets(const Output& out, const small_sort_views& shared, const counted_bins& counted,
                                      unsigned bins) {
  const unsigned lane = threadIdx.x % warp_size;
  if (threadIdx.x == 0) out.set_offset(0, 0);
  KERF_DETAIL_NO_UNROLL
  for (unsigned bin = threadIdx.x; bin - lane < bins; bin += blockDim.x) {
    const unsigned below = warp_sum(tiles_below(shared, bin / warp_size), static_cast<int>(lane), warp_size);
    const unsigned end = below + warp_scan<unsigned>{}.inclusive(counted.tiles(bin)).value;
    if (bin < bins) out.set_offset(bin + 1, end * out.padding.multiple);
  }
}

/// What comes before a sample in the order.
struct preceding {
  unsigned tiles;    // of all lower bins
  unsigned samples;  // of its own bin
};

/// Finds that for the block's own sample `at`, whose key is `bin`. A whole warp calls it.
KERF_DETAIL_DEVICE preceding find_preceding(const small_sort_views& shared, const counted_bins& counted, unsigned at,
                                            unsigned bin) {
  const unsigned lane = threadIdx.x % warp_size;
  const unsigned group = bin / warp_size;
  const auto peers = [&](unsigned other) { return ((other < at) & (shared.own_keys[other] == bin)) ? 1U << 16 : 0; };
  const unsigned in_group = counted.tiles((group * warp_size) + lane);
  // One sum carries both numbers, in 16 bits each.
  unsigned both = tiles_below(shared, group) + (lane < bin % warp_size ? in_group : 0) + peers(lane);
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = warp_size; first < at; first += warp_size) both += peers(first + lane);
  both = warp_sum(both, static_cast<int>(lane), warp_size);
  return {both & most_tile_count, counted.before_own(bin) + (both >> 16)};
}

/// Writes the `index` of a sample of `bin`. The first sample of a tile also writes the tile's bin, and the last sample
/// of a bin pads its tile. A whole warp calls it.
template <class Output>
KERF_DETAIL_DEVICE void place_sample(const Output& out, const counted_bins& counted, unsigned bin, preceding before,
                                     unsigned index) {
  if (before.samples >= counted.samples(bin)) return;  // only with a binner that is not pure
  const unsigned lane = threadIdx.x % warp_size;
  const unsigned multiple = out.padding.multiple;
  const unsigned slot = (before.tiles * multiple) + before.samples;
  const unsigned tile = before.tiles + counted.whole_tiles_in(before.samples);
  const unsigned fillers = before.samples + 1 == counted.samples(bin) ? ((tile + 1) * multiple) - slot - 1 : 0;
  if (lane == 0) out.set(slot, index);
  if (lane == 0 && out.tile_bins != nullptr && slot == tile * multiple) out.tile_bins[tile] = bin;
  KERF_DETAIL_NO_UNROLL
  for (unsigned i = lane; i < fillers; i += warp_size) out.set_filler(slot + 1 + i);
}

namespace {

/// Blocks of whole warps: one for the offsets, and then one for each `own_samples` samples.
template <class Input, class Output>
__global__ __launch_bounds__(max_block_size) void sort_small(Input in, Output out, unsigned own_samples,
                                                             small_divisor pad_multiple) {
  await_previous_kernel();
  release_next_kernel();
  assume_flat_block();
  assume(block_size() % warp_size == 0);
  const auto shared = small_sort_layout(in.bins).template carve<small_sort_views>();
  const unsigned first = (larger(blockIdx.x, 1U) - 1) * own_samples;
  detail::count_all_samples(in, first, shared);
  const counted_bins counted = {shared.counts.data(), pad_multiple};
  KERF_DETAIL_NO_UNROLL
  for (unsigned bin = threadIdx.x; bin / warp_size < in.bins / warp_size; bin += blockDim.x) {
    const auto lane = static_cast<int>(bin % warp_size);
    const unsigned tiles = warp_sum(counted.tiles(bin), lane, warp_size);
    if (lane == 0) shared.group_tiles[bin / warp_size] = tiles;
  }
  unsigned at = threadIdx.x / warp_size;
  unsigned key = shared.own_keys[at];
  __syncthreads();  // the groups' tiles are written

  if (blockIdx.x == 0) return detail::write_offsets(out, shared, counted, in.bins);
  const unsigned length = smaller(own_samples, static_cast<unsigned>(in.size) - first);
  KERF_DETAIL_NO_UNROLL
  while (at < length) {
    const preceding before = find_preceding(shared, counted, at, key);
    if (key < in.bins) detail::place_sample(out, counted, key, before, first + at);
    at += blockDim.x / warp_size;
    key = shared.own_keys[smaller(at, length - 1)];
  }
}

}  // namespace
}  // namespace kerf::detail
