// Which strategy counts a device-wide histogram, and with how many blocks, threads and cells.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/histogram/device_hot_bins.cuh>
#include <kerf/histogram/device_tiling.cuh>
#include <kerf/scan/storage.cuh>

namespace kerf::detail {

enum class histogram_strategy : unsigned char {
  automatic,
  shared,       // a block counts in shared memory; where the bins do not fit, several blocks keep a slice each
  partitioned,  // the samples are sorted by their bins' high bits, and each bucket is then counted in shared memory
  global,       // atomics in global memory, behind a cache of frequent bins
  batched,      // a block counts several short rows, or neighbouring columns, at once
};

/// What tests may force. A strategy that cannot do the job is not taken.
struct histogram_overrides {
  histogram_strategy strategy = histogram_strategy::automatic;
  size_t shared_bytes = ~size_t{0};  // as if the device gave a block no more
  size_t round_tiles = 0;            // of the partitioned strategy
};

struct overrides_option;

inline option<overrides_option, histogram_overrides> force(histogram_overrides overrides) { return {overrides}; }

struct device_limits {
  size_t multiprocessors;
  size_t shared_bytes;  // for one block
};

/// Where a block keeps its bins. After the last comes a spare for the samples in none, which saves a branch. Bins at
/// even steps, as in an image that was scaled up from 8 bits, would share one bank, so gaps shift them.
struct bin_places {
  static constexpr unsigned banks = 32;

  unsigned bins;

  __host__ __device__ constexpr unsigned operator()(unsigned bin) const {
    return bin + (bin / banks) + (bin / (banks * banks));
  }

  [[nodiscard]] __host__ __device__ constexpr unsigned size() const { return (*this)(bins) + 1; }

  static constexpr size_t most_bins_in(size_t cells) { return (cells / banks * (banks - 1)) - 1; }
};

/// The slices that the bins need in order to fit in shared memory.
inline size_t slices_of(const histogram_shape& shape, const device_limits& device) {
  return divide_up(shape.bins, bin_places::most_bins_in(device.shared_bytes / (shape.cell_bytes + shape.guide_bytes)));
}

struct shared_plan {
  tiling regions;
  unsigned slices;
  unsigned slice_bins;
  unsigned cells;
  unsigned threads;
  unsigned hot_step;     // as hot_bins takes it
  unsigned spare_bytes;  // of shared memory that a block can have besides
  bool combines;         // as crowd_adder takes it
};

/// The shared memory that each of `resident` blocks on a multiprocessor can have. Each one reserves a little more.
inline size_t share_of(const device_limits& device, size_t resident) {
  constexpr size_t reserved = 1 << 10;
  return (device.shared_bytes - smaller(device.shared_bytes, (resident - 1) * reserved)) / resident;
}

/// What copies of the bins may take. The rest is left to the L1 cache, which holds the loads in flight.
inline constexpr size_t most_copy_bytes = 136 << 10;

inline shared_plan plan_shared(const histogram_shape& shape, const device_limits& device) {
  constexpr size_t least_probed = 16 << 10;        // samples in a region that is searched for hot bins
  constexpr size_t least_region_bytes = 16 << 10;  // one vector for each of 1024 threads
  constexpr size_t blocks_at_once = 4;             // on a multiprocessor, so that one reads while another flushes
  constexpr size_t waves = 4;                      // with this many, a partly filled last one costs little
  constexpr size_t few_histograms = 8;             // multiprocessors for each: then a single wave divides well

  const size_t slices = slices_of(shape, device);
  const size_t slice_bins = divide_up(shape.bins, slices);
  const size_t places = bin_places{static_cast<unsigned>(slice_bins)}.size();
  const size_t slice_bytes = places * shape.cell_bytes;
  const size_t guide_bytes = slice_bins * shape.guide_bytes;
  const size_t histograms = (shape.by_rows ? shape.rows : 1) * slices;
  const bool one_wave = histograms == slices || histograms * few_histograms <= device.multiprocessors;
  const size_t parts = one_wave ? device.multiprocessors / histograms
                                : divide_up(device.multiprocessors * blocks_at_once * waves, histograms);
  const size_t least_bytes = larger(slice_bytes, least_region_bytes * (one_wave ? 1 : blocks_at_once));
  const size_t worthwhile = shape.samples_each() * shape.sample_bytes / least_bytes;
  const tiling regions = tile_into(shape, larger<size_t>(smaller(parts, worthwhile), 1));

  const size_t region_bytes = regions.rows * smaller(regions.cols, shape.cols) * shape.sample_bytes;
  const size_t resident =
      one_wave ? 1 : smaller(blocks_at_once, larger<size_t>(device.shared_bytes / (slice_bytes + guide_bytes), 1));
  // One copy keeps up with unweighted samples of four bytes. Clearing and folding more must not outweigh the reading.
  const bool wants_copies = shape.weighted || shape.sample_bytes < 4;
  const size_t beside_guides = device.shared_bytes - (resident * guide_bytes);
  const size_t copy_bytes =
      wants_copies ? smaller(smaller(most_copy_bytes, beside_guides) / resident, region_bytes) : 0;
  const int shift = copy_shift(saturated_count(copy_bytes / shape.cell_bytes), saturated_count(places));
  const bool lanes_share_cells = 1 << shift < warp_size;
  const size_t hot_cells = hot_bins::most * warp_size;
  const size_t hot_bytes = (hot_cells * shape.cell_bytes) + hot_bins::layout(1).bytes() + vector_bytes;
  const size_t room = share_of(device, resident) - smaller(share_of(device, resident), slice_bytes << shift);
  const bool probes = shape.floating_cells && lanes_share_cells && hot_bytes <= room &&
                      region_bytes >= least_probed * shape.sample_bytes;
  const size_t cells = (places << shift) + (probes ? hot_cells : 0);
  const size_t busy_threads = divide_up(larger(region_bytes, slice_bytes), size_t{vector_bytes});
  const size_t threads = smaller(max_block_size / resident, round_up<size_t>(busy_threads, warp_size));
  return {regions,
          static_cast<unsigned>(slices),
          static_cast<unsigned>(slice_bins),
          static_cast<unsigned>(cells),
          static_cast<unsigned>(threads / warp_size * warp_size),
          probes ? unsigned{warp_size} >> shift : 0,
          static_cast<unsigned>(room - (probes ? hot_bytes : 0)),
          pays_to_combine(shift)};
}

struct partition_plan {
  static constexpr unsigned tile_size = 16 << 10;  // keys that a block sorts; their positions fit 16 bits
  static constexpr unsigned sort_cells = 4 << 10;  // a quarter of a tile, so that scanning them is cheap
  static constexpr unsigned max_buckets = 2 << 10;
  static constexpr unsigned sort_threads = 512;

  tiling tiles;
  size_t round_tiles;  // sorted and counted at a time
  unsigned buckets;
  int key_bits;    // log2 of the bins in a bucket
  int copy_shift;  // log2 of the copies of each bucket's cell in the sort
};

inline partition_plan plan_partition(const histogram_shape& shape, const device_limits& device, size_t round_tiles) {
  constexpr size_t scan_bytes = sizeof(scan_storage<unsigned, max_block_size>) + vector_bytes;
  constexpr int most_key_bits = 15;
  // Every round flushes every bin, so a round is as large as the memory that the scratch pool keeps.
  constexpr size_t most_round_tiles = 1584;

  int key_bits = most_key_bits;
  while ((bin_places{1U << key_bits}.size() * sizeof(unsigned)) + scan_bytes > device.shared_bytes) --key_bits;
  const size_t buckets = divide_up(shape.bins, size_t{1} << key_bits);
  const size_t cols = smaller<size_t>(shape.cols, partition_plan::tile_size);
  const tiling tiles = cut_into(shape, partition_plan::tile_size / cols, cols);
  return {tiles, smaller(tiles.count, round_tiles == 0 ? most_round_tiles : round_tiles),
          static_cast<unsigned>(buckets), key_bits, copy_shift(partition_plan::sort_cells, saturated_count(buckets))};
}

/// The thresholds are where the strategies' times cross on an H100.
inline histogram_strategy choose_strategy(const histogram_shape& shape, const device_limits& device,
                                          histogram_strategy forced) {
  constexpr size_t slices_before_partition = 7;
  constexpr size_t slices_before_global = 16;
  constexpr size_t heavy_slices_before_global = 7;  // each of which reads weights or searches edges
  constexpr size_t least_partitioned = 1 << 21;     // samples

  if (forced == histogram_strategy::batched) forced = histogram_strategy::automatic;
  const size_t slices = slices_of(shape, device);
  if (slices == 1 && forced == histogram_strategy::automatic) return histogram_strategy::shared;
  const bool can_partition =
      !shape.weighted && !shape.by_rows && plan_partition(shape, device, 0).buckets <= partition_plan::max_buckets;
  if (forced != histogram_strategy::automatic && (forced != histogram_strategy::partitioned || can_partition)) {
    return forced;
  }
  // With fewer samples than bins, clearing and flushing the cells is most of the work.
  if (shape.samples_each() < shape.bins) return histogram_strategy::global;
  if (slices > slices_before_partition && can_partition && shape.samples_each() >= least_partitioned) {
    return histogram_strategy::partitioned;
  }
  const bool heavy = shape.weighted || shape.guide_bytes != 0;
  const size_t most_slices = can_partition ? slices_before_partition
                             : heavy       ? heavy_slices_before_global
                                           : slices_before_global;
  return slices <= most_slices ? histogram_strategy::shared : histogram_strategy::global;
}

}  // namespace kerf::detail
