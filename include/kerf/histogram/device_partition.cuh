// The partitioned strategy, for millions of bins: one pass of a radix partition, so that the counting still happens in
// shared memory. A bucket is a range of neighbouring bins, and a sample's key is its bin within the bucket.
//
//   partition_tiles  sorts each tile of samples by bucket, and writes its 16-bit keys to the scratch
//   count_buckets    counts each bucket's keys from all the tiles
//
// The two run in rounds of a fixed number of tiles, which bounds the scratch.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/histogram/device_job.cuh>

namespace kerf::detail {

using bucket_key = unsigned short;
inline constexpr int keys_in_vector = vector_bytes / sizeof(bucket_key);

/// One round's tiles, and the scratch that passes them from the first kernel to the second.
struct sorted_tiles {
  unsigned first;
  unsigned count;
  bucket_key* keys;        // tile_size for each tile
  unsigned short* starts;  // for each tile, where each bucket starts among its keys, and where the last one ends
  unsigned* totals;        // for each bucket, its keys in all tiles
};

inline auto partition_scratch(const partition_plan& plan) {
  return kerf::layout(kerf::array<bucket_key, vector_bytes>(plan.round_tiles * partition_plan::tile_size),
                      kerf::array<unsigned short>(plan.round_tiles * (plan.buckets + 1)),
                      kerf::array<unsigned>(plan.buckets));
}

/// The least and the greatest of some bins.
struct bin_range {
  unsigned low = max_bins;
  unsigned high = 0;

  /// The range that covers both.
  KERF_DETAIL_DEVICE bin_range operator+(bin_range other) const {
    return {smaller(low, other.low), larger(high, other.high)};
  }
};

/// The cells that fit in the memory of a tile's keys.
inline constexpr unsigned cells_in_keys = partition_plan::tile_size * sizeof(bucket_key) / sizeof(unsigned);

/// A block either sorts its tile, and needs the keys, or counts a narrow tile in the same bytes.
__host__ __device__ inline auto partition_layout(const partition_plan& plan) {
  return kerf::layout(kerf::overlay(kerf::array<bucket_key, vector_bytes>(partition_plan::tile_size),
                                    kerf::array<unsigned>(cells_in_keys)),
                      kerf::array<unsigned>(plan.buckets << plan.copy_shift),
                      kerf::object<scan_storage<unsigned, partition_plan::sort_threads>>(),
                      kerf::object<scan_storage<bin_range, partition_plan::sort_threads>>());
}

struct partition_views {
  struct {
    span<bucket_key> keys;
    span<unsigned> cells;
  } tile;
  span<unsigned> bucket_cells;
  scan_storage<unsigned, partition_plan::sort_threads>& offset_scan;
  scan_storage<bin_range, partition_plan::sort_threads>& range_scan;
};

/// The swizzled index of a key in shared memory. If all keys are in one bucket, the lanes write 1/32 of a tile apart,
/// which would be in one bank. An XOR of the vector's index spreads those writes over the banks.
KERF_DETAIL_DEVICE unsigned swizzled_key(unsigned position) {
  constexpr unsigned vectors_across_banks = 8;
  return position ^ (position / (partition_plan::tile_size / warp_size) % vectors_across_banks * keys_in_vector);
}

/// Reading a tile four more times was still faster than sorting it, on an H100.
inline constexpr unsigned most_narrow_bins = 4 * cells_in_keys;

/// A tile whose bins lie close together, as sorted samples do, needs no sort. It is counted at once, as many bins at a
/// time as there are `cells`. On an H100, that is 2.7 times as fast for the degrees of a graph with 4M nodes, from its
/// 64M sorted edges.
template <class Job>
KERF_DETAIL_DEVICE void count_narrow_tile(Job& job, sample_tile tile, bin_range range, span<unsigned> cells) {
  KERF_DETAIL_NO_UNROLL
  for (unsigned first = range.low; first <= range.high; first += cells_in_keys) {
    block_histogram histogram(cells.first(smaller(range.high - first + 1, +cells_in_keys)));
    job.read(tile, [&](auto bin, unsigned) { histogram.add(bin - first); });
    __syncthreads();  // all samples have been added
    for (unsigned bin = threadIdx.x; bin < histogram.bins(); bin += blockDim.x) {
      job.flush(0, first + bin, histogram.total(bin));
    }
  }
}

namespace {

/// A counting sort of one tile. It reads the tile twice: to count each bucket, and to place each key. A bucket has
/// privatised counters, so that lanes do not conflict when the samples are alike.
template <class Job>
__global__ __launch_bounds__(partition_plan::sort_threads, 2) void partition_tiles(Job job, partition_plan plan,
                                                                                   sorted_tiles out) {
  await_previous_kernel();
  assume_flat_block();
  assume(blockDim.x == partition_plan::sort_threads);
  const auto shared = partition_layout(plan).carve<partition_views>();
  const auto keys = shared.tile.keys;
  const auto cells = shared.bucket_cells;
  block_scan scan(shared.offset_scan, synced);
  block_histogram positions(cells, synced);
  const sample_tile tile = Job::tile_of(plan.tiles, out.first + blockIdx.x);
  const unsigned copy = threadIdx.x & ((1U << plan.copy_shift) - 1);
  const auto cell_of = [&](auto bin) {
    return bin < job.block_bins() ? ((static_cast<unsigned>(bin) >> plan.key_bits) << plan.copy_shift) + copy : ~0U;
  };
  unsigned short* starts = out.starts + (blockIdx.x * (plan.buckets + 1));

  bin_range own;
  job.read(tile, [&](auto bin, unsigned) {
    positions.add(cell_of(bin));
    if (bin < job.block_bins()) own = own + bin_range{static_cast<unsigned>(bin), static_cast<unsigned>(bin)};
  });
  const bin_range range = block_scan(shared.range_scan, synced).reduce(own);
  if (range.high < range.low + most_narrow_bins) {
    for (unsigned bucket = threadIdx.x; bucket <= plan.buckets; bucket += blockDim.x) starts[bucket] = 0;
    return detail::count_narrow_tile(job, tile, range, shared.tile.cells);
  }
  const unsigned total = scan.exclusive_range(positions.counts(), cells, synced);
  for (unsigned bucket = threadIdx.x; bucket <= plan.buckets; bucket += blockDim.x) {
    const auto start_of = [&](unsigned i) { return i < plan.buckets ? cells[i << plan.copy_shift] : total; };
    const unsigned size = start_of(bucket + 1) - start_of(bucket);
    starts[bucket] = static_cast<unsigned short>(start_of(bucket));
    if (size != 0) atomicAdd(&out.totals[bucket], size);
  }
  __syncthreads();  // the starts have been read, and the claims below change them

  job.read(tile, [&](auto bin, unsigned) {
    const unsigned position = positions.claim(cell_of(bin));
    if (position < total) keys[swizzled_key(position)] = static_cast<bucket_key>(bin & ((1U << plan.key_bits) - 1));
  });
  __syncthreads();  // all keys are placed
  bucket_key* tile_keys = out.keys + (size_t{blockIdx.x} * partition_plan::tile_size);
  for (unsigned i = threadIdx.x * keys_in_vector; i < total; i += blockDim.x * keys_in_vector) {
    detail::store_words(tile_keys + i, detail::load_words<bucket_key, keys_in_vector>(&keys[swizzled_key(i)]));
  }
}

__host__ __device__ inline auto bucket_layout(const partition_plan& plan) {
  return kerf::layout(kerf::array<unsigned>(padded_bins{1U << plan.key_bits}.size()),
                      kerf::object<scan_storage<unsigned, max_block_size>>());
}

/// A bucket gets one block for each `quota` keys, and those blocks take its tiles round-robin. The grid is sized for
/// the worst case, and a block that finds no bucket returns. `Checked` is as for `add_to_counter`.
template <class Count, bool Checked>
__global__ __launch_bounds__(max_block_size, 1) void count_buckets(plane<Count> counts, partition_plan plan,
                                                                   sorted_tiles in, unsigned quota) {
  await_previous_kernel();
  const auto [cells, scan_memory] = bucket_layout(plan).carve();
  block_scan scan(scan_memory, synced);
  const auto blocks_for = [=](unsigned keys) { return divide_up(keys, quota); };
  const auto found =
      scan.find(span<const unsigned>(in.totals, plan.buckets), blockIdx.x, kerf::transform(blocks_for), synced);
  if (found.index == plan.buckets) return;
  const unsigned blocks = blocks_for(in.totals[found.index]);
  const unsigned first_tile = blockIdx.x - found.before;

  block_histogram histogram(cells, synced);
  const padded_bins padded = {1U << plan.key_bits};
  unchanged key_is_bin;
  const auto add =
      detail::binning(key_is_bin, [&](unsigned key, unsigned) { detail::count_padded(histogram, padded, key); });
  const size_t usual_loads = in.totals[found.index] / in.count / keys_in_vector;
  detail::share_rows(this_block(), (in.count + blocks - 1 - first_tile) / blocks, usual_loads,
                     [&](row_readers readers, size_t turn) KERF_DETAIL_LONG_LAMBDA {
                       const size_t tile = first_tile + (turn * blocks);
                       const unsigned short* start = in.starts + (tile * (plan.buckets + 1)) + found.index;
                       const bucket_key* keys = in.keys + (tile * partition_plan::tile_size) + start[0];
                       detail::read_row(readers, keys, static_cast<unsigned>(start[1] - start[0]), 0, ones{}, add);
                     });
  const auto totals = histogram.counts();
  for (unsigned key = threadIdx.x; key < padded.bins; key += blockDim.x) {
    const size_t bin = (found.index << plan.key_bits) + key;
    if (bin < counts.cols) detail::add_to_counter<Checked>(&counts(0, bin), totals[padded(key)]);
  }
}

}  // namespace
}  // namespace kerf::detail
