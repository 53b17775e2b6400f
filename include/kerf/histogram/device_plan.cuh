// The planners of a device-wide histogram: which strategy counts it, how its samples are cut into a tile for each
// block, and with how many threads and cells. Each is a pure function of the call's shape and the device's limits.
#pragma once

#include <kerf/core/integer.cuh>
#include <kerf/histogram/device_hot_bins.cuh>
#include <kerf/scan/storage.cuh>

namespace kerf::detail {

/// One-byte samples are counted by value, in this many bins.
inline constexpr unsigned byte_values = 256;

/// A histogram call without its types and addresses.
struct histogram_shape {
  size_t rows = 1;  // of the samples
  size_t cols = 0;
  size_t bins = 0;
  size_t sample_bytes = 4;  // with the weight's
  size_t cell_bytes = 4;
  size_t table_bytes = 0;   // of shared memory that the binner's lookup table wants for each bin
  size_t pixel_stride = 0;  // from one pixel to the next, if the rows are interleaved channels; otherwise 0
  bool by_rows = false;     // whether each row has a histogram of its own
  bool column_major = false;
  bool counts_bytes = false;  // as in histogram_job
  bool weighted = false;
  bool generated_weights = false;
  bool floating_cells = false;

  [[nodiscard]] size_t samples_each() const { return by_rows ? cols : rows * cols; }

  /// The bins that a block counts in, unless it counts a batch.
  [[nodiscard]] size_t block_bins() const { return counts_bytes ? byte_values : bins; }
};

struct device_limits {
  size_t multiprocessors;
  size_t shared_bytes;  // for one block
};

/// The shared memory that each of `resident` blocks on a multiprocessor can have. The driver reserves 1 KB for each.
inline size_t shared_bytes_each(const device_limits& device, size_t resident) {
  constexpr size_t reserved = 1 << 10;
  return (device.shared_bytes - smaller(device.shared_bytes, (resident - 1) * reserved)) / resident;
}

/// The shared memory that privatised copies may take. The rest is left to the L1 cache, which holds the loads in
/// flight.
inline constexpr size_t most_privatised_bytes = 136 << 10;

/// A rectangle of the samples.
struct sample_tile {
  size_t y;
  size_t x;
  unsigned rows;
  unsigned cols;
};

/// The samples, cut into equal tiles, which are numbered row by row.
struct tiling {
  // Tiles start where a warp's loads are aligned, if their row does. For bytes on an H100, 128 was slower.
  static constexpr size_t column_step = 512;

  size_t all_rows;
  size_t all_cols;
  size_t rows;  // of one tile
  size_t cols;
  size_t across;
  size_t count;

  [[nodiscard]] __host__ __device__ sample_tile operator[](unsigned index) const {
    return at(index / static_cast<unsigned>(across), index % static_cast<unsigned>(across));
  }

  [[nodiscard]] __host__ __device__ sample_tile at(unsigned down, unsigned along) const {
    const size_t y = down * rows;
    const size_t x = along * cols;
    return {y, x, static_cast<unsigned>(smaller(rows, all_rows - y)),
            static_cast<unsigned>(smaller(cols, all_cols - x))};
  }
};

inline tiling cut_into_tiles(const histogram_shape& shape, size_t rows, size_t cols) {
  const size_t across = divide_up(shape.cols, cols);
  return {shape.rows, shape.cols, rows, cols, across, divide_up(shape.rows, rows) * across};
}

/// Cuts each histogram's samples into at most `parts` tiles, or into more if a 32-bit cell could overflow.
inline tiling cut_into_parts(const histogram_shape& shape, size_t parts) {
  constexpr size_t even_rows = 16;       // with this many rows in a tile, one more or less hardly matters
  constexpr size_t wide_bytes = 2048;    // a tile this wide is read as fast as whole rows
  constexpr size_t safe_size = 1 << 29;  // rounding makes a tile up to 4 times its share
  parts = larger(parts, divide_up(shape.samples_each(), safe_size));
  size_t rows = 1;
  if (!shape.by_rows) {
    const bool by_columns = shape.rows < even_rows * parts && shape.cols * shape.sample_bytes >= wide_bytes * parts;
    rows = by_columns ? shape.rows : divide_up(shape.rows, parts);
    parts /= divide_up(shape.rows, rows);
  }
  return cut_into_tiles(shape, rows, round_up(divide_up(shape.cols, parts), tiling::column_step));
}

/// The index of each bin in a block's histogram. Evenly spaced bins, as in an image that was scaled up from 8 bits,
/// would share one bank, so there is padding after every 32 bins and every 1024. A discard bin follows the last.
/// Samples in no bin are counted there, which saves a branch.
struct padded_bins {
  static constexpr unsigned banks = 32;

  unsigned bins;

  __host__ __device__ constexpr unsigned operator()(unsigned bin) const {
    return bin + (bin / banks) + (bin / (banks * banks));
  }

  [[nodiscard]] __host__ __device__ constexpr unsigned size() const { return (*this)(bins) + 1; }

  static constexpr size_t most_bins_in(size_t cells) { return (cells / banks * (banks - 1)) - 1; }
};

/// Into how many slices the bins must be cut, so that one slice fits in shared memory.
inline size_t slices_of(const histogram_shape& shape, const device_limits& device) {
  return divide_up(shape.block_bins(),
                   padded_bins::most_bins_in(device.shared_bytes / (shape.cell_bytes + shape.table_bytes)));
}

struct shared_plan {
  tiling tiles;
  unsigned slices;
  unsigned slice_bins;
  unsigned cells;
  unsigned threads;
  unsigned hot_copies;      // as hot_bins takes it
  unsigned table_room;      // bytes of shared memory that are left for a lookup table
  int copy_shift;           // log2 of the privatised copies
  bool waits_late = false;  // whether a block waits for the previous kernel only before its flush
  bool is_range = false;    // whether the samples are one contiguous row, and the bins one slice
};

inline shared_plan plan_shared(const histogram_shape& shape, const device_limits& device) {
  constexpr size_t least_probed_samples = 16 << 10;  // samples in a tile that is searched for hot bins
  constexpr size_t least_tile_bytes = 16 << 10;      // one vector for each of 1024 threads
  constexpr size_t blocks_at_once = 4;               // on a multiprocessor, so that one reads while another flushes
  constexpr size_t waves = 4;                        // with this many, a partly filled last one costs little
  constexpr size_t few_histograms = 8;  // with this many multiprocessors for each histogram, one wave is even enough

  // A single histogram gets one wave of large blocks. Many histograms get several waves of smaller ones.
  const size_t slices = slices_of(shape, device);
  const size_t slice_bins = divide_up(shape.block_bins(), slices);
  const size_t padded = padded_bins{static_cast<unsigned>(slice_bins)}.size();
  const size_t slice_bytes = padded * shape.cell_bytes;
  const size_t table_bytes = slice_bins * shape.table_bytes;
  const size_t histograms = (shape.by_rows ? shape.rows : 1) * slices;
  const bool one_wave = histograms == slices || histograms * few_histograms <= device.multiprocessors;
  const size_t parts = one_wave ? device.multiprocessors / histograms
                                : divide_up(device.multiprocessors * blocks_at_once * waves, histograms);
  // Each part flushes a whole slice. Still, more parts are faster as long as some multiprocessors would be idle.
  const size_t least_bytes =
      one_wave ? larger(slice_bytes / 4, least_tile_bytes) : larger(slice_bytes, least_tile_bytes * blocks_at_once);
  const size_t worthwhile = shape.samples_each() * shape.sample_bytes / least_bytes;
  const tiling tiles = cut_into_parts(shape, larger<size_t>(smaller(parts, worthwhile), 1));

  const size_t tile_bytes = tiles.rows * smaller(tiles.cols, shape.cols) * shape.sample_bytes;
  const size_t resident =
      one_wave ? 1 : smaller(blocks_at_once, larger<size_t>(device.shared_bytes / (slice_bytes + table_bytes), 1));
  // One copy is fast enough for unweighted samples of four bytes. Clearing and summing more copies must not take longer
  // than reading the samples.
  const bool wants_copies = shape.weighted || shape.sample_bytes < 4;
  const size_t beside_tables = device.shared_bytes - (resident * table_bytes);
  const size_t copy_bytes =
      wants_copies ? smaller(smaller(most_privatised_bytes, beside_tables) / resident, tile_bytes) : 0;
  const int shift = copy_shift(saturated_count(copy_bytes / shape.cell_bytes), saturated_count(padded));

  const bool lanes_share_cells = 1 << shift < warp_size;
  const size_t hot_cells = hot_bins::most * warp_size;
  const size_t hot_bytes = (hot_cells * shape.cell_bytes) + hot_bins::layout(1).bytes() + vector_bytes;
  const size_t room =
      shared_bytes_each(device, resident) - smaller(shared_bytes_each(device, resident), slice_bytes << shift);
  const bool probes = shape.floating_cells && lanes_share_cells && hot_bytes <= room &&
                      tile_bytes >= least_probed_samples * shape.sample_bytes;
  const size_t cells = (padded << shift) + (probes ? hot_cells : 0);

  const size_t busy_threads = divide_up(larger(tile_bytes, slice_bytes), size_t{vector_bytes});
  const size_t threads = smaller(max_block_size / resident, round_up<size_t>(busy_threads, warp_size));
  return {tiles,
          static_cast<unsigned>(slices),
          static_cast<unsigned>(slice_bins),
          static_cast<unsigned>(cells),
          static_cast<unsigned>(threads / warp_size * warp_size),
          probes ? unsigned{warp_size} >> shift : 0,
          static_cast<unsigned>(room - (probes ? hot_bytes : 0)),
          shift};
}

/// A pixel may have unused channels, such as alpha. Unused bytes are counted in one more histogram, which saves a
/// branch.
__host__ __device__ constexpr size_t channel_histograms(size_t channels, size_t pixel_stride, bool counts_bytes) {
  return channels + (counts_bytes && pixel_stride > channels ? 1 : 0);
}

/// The bins of all those histograms. Each has up to two more, as `bins_across_banks` lays them out.
inline size_t channel_bins(const histogram_shape& shape) {
  return channel_histograms(shape.rows, shape.pixel_stride, shape.counts_bytes) * (shape.block_bins() + 2);
}

/// The shared plan for interleaved channels. Their pixels are one range, and their bins one histogram.
inline shared_plan plan_channels(const histogram_shape& shape, const device_limits& device) {
  const size_t period = shape.pixel_stride;
  histogram_shape elements;
  elements.cols = ((shape.cols - 1) * period) + shape.rows;
  elements.bins = channel_bins(shape);
  elements.sample_bytes = shape.sample_bytes;
  shared_plan plan = plan_shared(elements, device);
  // A tile starts at a pixel, and a block's size is a multiple of the period.
  const size_t step = period * tiling::column_step;
  plan.tiles = cut_into_tiles(elements, 1, divide_up(plan.tiles.cols, step) * step);
  const size_t threads_step = period <= warp_size ? period * warp_size : period;
  plan.threads = static_cast<unsigned>(larger<size_t>(plan.threads / threads_step, 1) * threads_step);
  return plan;
}

struct batch_plan {
  tiling tiles;         // of the samples in memory order, so those of a column-major image are transposed
  bool by_columns;      // whether each column of a tile has a histogram, or else each row
  bool stores;          // whether a block has all the samples of its histograms, and overwrites their counts
  bool aggregates;      // whether to use warp aggregation
  unsigned pitch;       // from one histogram's first bin to the next one's
  unsigned batch_bins;  // the bins of a whole batch
  unsigned cells;
  unsigned threads;
  unsigned blocks;
  unsigned table_room;  // bytes of shared memory that are left for a lookup table
};

/// A discard bin follows the last, for the samples in no bin. An odd pitch puts equal bins in different banks.
inline size_t batch_pitch(const histogram_shape& shape) { return (shape.bins + 1) | 1; }

/// The histograms in a batch: at most `most`, and a multiple of `step`, such that equal batches fill whole waves of
/// `blocks` blocks.
inline size_t even_batch(size_t histograms, size_t most, size_t step, size_t blocks) {
  if (most < step) return most;
  const size_t batches = divide_up(histograms, most / step * step);
  return round_up(divide_up(histograms, divide_up(batches, blocks) * blocks), step);
}

/// How many blocks share the samples of one batch, so that the last wave of `blocks` blocks is nearly full.
inline size_t parts_of_batch(size_t batches, size_t blocks, size_t most_parts) {
  constexpr size_t most_waves = 4;
  for (size_t waves = 1; waves <= most_waves; ++waves) {
    const size_t parts = smaller(waves * blocks / batches, waves == 1 ? most_parts : most_parts / most_waves);
    if (8 * parts * batches >= 7 * waves * blocks) return parts;
  }
  return larger<size_t>(smaller(blocks / batches, most_parts), 1);
}

/// `width` is the samples in a vector.
inline batch_plan plan_batches(const histogram_shape& shape, size_t width, const device_limits& device) {
  constexpr size_t blocks_at_once = 4;      // on a multiprocessor, so that one reads while another writes
  constexpr size_t batch_bytes = 64 << 10;  // of short rows; enough that a batch's barriers hardly matter
  constexpr size_t safe_size = 1 << 30;     // samples in a tile
  constexpr int least_useful_shift = 4;     // without weights, under 16 copies hardly lessen the bank conflicts

  // A batch of columns should be a cache line wide. To reach half a line, it may take the L1 cache's memory too.
  const bool by_columns = shape.column_major;
  const size_t line = width * (line_bytes / vector_bytes);
  const size_t histogram_bytes = batch_pitch(shape) * shape.cell_bytes;
  const size_t least = by_columns ? smaller(shape.rows, line) : 1;
  const size_t usual_bytes = smaller(most_privatised_bytes, device.shared_bytes);
  size_t resident = blocks_at_once;
  while (resident > 1 && least * histogram_bytes > usual_bytes / resident) resident /= 2;
  const bool needs_all = smaller(least, divide_up<size_t>(line, 2)) * histogram_bytes > usual_bytes;
  const size_t budget = needs_all ? device.shared_bytes : usual_bytes / resident;
  const size_t blocks = device.multiprocessors * resident;

  const size_t most = smaller(budget / histogram_bytes, safe_size / shape.cols + least);
  const size_t sample_bytes = shape.cols * shape.sample_bytes;  // of one histogram
  size_t batch = 0;
  tiling tiles{};
  if (by_columns) {
    const size_t step = most >= line ? line : most >= 2 * width ? 2 * width : width;
    batch = smaller(most >= shape.rows && shape.rows <= 4 * line ? most : even_batch(shape.rows, most, step, blocks),
                    shape.rows);
    const size_t parts = larger(parts_of_batch(divide_up(shape.rows, batch), blocks, sample_bytes / histogram_bytes),
                                divide_up(batch * shape.cols, safe_size));
    histogram_shape transposed = shape;
    transposed.rows = shape.cols;
    transposed.cols = shape.rows;
    tiles = cut_into_tiles(transposed, divide_up(shape.cols, parts), batch);
  } else {
    batch = even_batch(shape.rows, smaller(most, divide_up(batch_bytes, sample_bytes)), 1, blocks);
    tiles = cut_into_tiles(shape, batch, smaller(shape.cols, safe_size));
  }

  // Clearing and summing the copies must not take longer than reading the samples.
  const size_t batch_bins = batch * batch_pitch(shape);
  const size_t samples = tiles.rows * tiles.cols;
  const size_t worthwhile = shape.weighted ? samples / 2 : shape.sample_bytes < 4 ? samples / 8 : 0;
  const int fitting =
      copy_shift(saturated_count(smaller(worthwhile, budget / shape.cell_bytes)), saturated_count(batch_bins));
  const int shift = shape.weighted || fitting >= least_useful_shift ? fitting : 0;
  const size_t cell_bytes = (batch_bins << shift) * shape.cell_bytes;
  return {tiles,
          by_columns,
          (by_columns ? tiles.rows : tiles.cols) == shape.cols,
          aggregation_pays(shift),
          static_cast<unsigned>(batch_pitch(shape)),
          static_cast<unsigned>(batch_bins),
          static_cast<unsigned>(batch_bins << shift),
          static_cast<unsigned>(max_block_size / resident),
          static_cast<unsigned>(smaller(blocks, tiles.count)),
          static_cast<unsigned>(larger(shared_bytes_each(device, resident), cell_bytes) - cell_bytes)};
}

struct global_plan {
  static constexpr int slot_bits = 11;
  static constexpr unsigned slots = 1U << slot_bits;  // of a block's cache of bins

  /// Weights that are added to one slot wait for each other, so fewer threads share their cache.
  __host__ __device__ static constexpr unsigned threads(bool weighted) { return weighted ? 256 : 512; }

  tiling tiles;
  bool caches_first;  // whether a bin's first sample goes to the cache, or only takes a slot for the later ones
};

inline global_plan plan_global(const histogram_shape& shape, const device_limits& device) {
  constexpr size_t tile_size = 16 << 10;  // each tile fills its own cache, so small tiles follow data that change
  // A cached sample reaches the counts later than its neighbours that missed the cache. Unless the counts fit in L2,
  // their sector must then be fetched twice.
  constexpr size_t most_bytes_in_l2 = 24 << 20;
  const size_t to_fill_device =
      smaller(device.multiprocessors, divide_up<size_t>(shape.samples_each(), global_plan::slots));
  const size_t parts = divide_up(shape.samples_each(), tile_size);
  return {cut_into_parts(shape, shape.by_rows ? parts : larger(parts, to_fill_device)),
          shape.bins * shape.cell_bytes <= most_bytes_in_l2};
}

struct partition_plan {
  static constexpr unsigned tile_size = 16 << 10;  // keys that a block sorts; their positions fit 16 bits
  static constexpr unsigned sort_cells = 4 << 10;  // a quarter of a tile, so that scanning them is cheap
  static constexpr unsigned max_buckets = 2 << 10;
  static constexpr unsigned sort_threads = 512;

  tiling tiles;
  size_t round_tiles;  // the tiles that are sorted, and then counted, in one round
  unsigned buckets;
  int key_bits;    // log2 of the bins in a bucket
  int copy_shift;  // log2 of the privatised copies of each bucket's counter in the sort
};

inline partition_plan plan_partition(const histogram_shape& shape, const device_limits& device) {
  constexpr size_t scan_bytes = sizeof(scan_storage<unsigned, max_block_size>) + vector_bytes;
  constexpr int most_key_bits = 15;
  // Every round flushes every bin, so a round is as large as the memory that the scratch pool keeps. A very small
  // device has little memory, and takes only 1.6 MB for each multiprocessor.
  const size_t most_round_tiles = smaller<size_t>(1584, 50 * device.multiprocessors);

  int key_bits = most_key_bits;
  while ((padded_bins{1U << key_bits}.size() * sizeof(unsigned)) + scan_bytes > device.shared_bytes) --key_bits;
  const size_t buckets = divide_up(shape.bins, size_t{1} << key_bits);
  const size_t cols = smaller<size_t>(shape.cols, partition_plan::tile_size);
  const tiling tiles = cut_into_tiles(shape, partition_plan::tile_size / cols, cols);
  return {tiles, smaller(tiles.count, most_round_tiles), static_cast<unsigned>(buckets), key_bits,
          copy_shift(partition_plan::sort_cells, saturated_count(buckets))};
}

/// kerf/device/histogram.cuh describes them.
enum class histogram_strategy : unsigned char { shared, channels, batches, partition, global };

/// Whether the rows are interleaved channels whose bins fit in shared memory together.
///
/// More than 32 channels could also go in batches, which are faster for small inputs and for bytes in few bins. But on
/// an H100, reading them as channels is 1.8 times as fast for the per-cycle quality of a million 151-byte DNA reads.
inline bool suits_channels(const histogram_shape& shape, const device_limits& device) {
  constexpr size_t most_channels = 200;
  // Each block flushes all the channels, which pays only if it reads half a megabyte.
  const size_t large_bytes = smaller<size_t>(device.multiprocessors, 128) << 19;
  constexpr size_t least_byte_bins = 32;
  if (!shape.by_rows || shape.weighted || shape.pixel_stride == 0) return false;
  if (channel_bins(shape) > padded_bins::most_bins_in(device.shared_bytes / shape.cell_bytes)) return false;
  if (shape.pixel_stride <= warp_size) return true;
  if (shape.pixel_stride != shape.rows || shape.rows > most_channels) return false;
  return shape.rows * shape.cols * shape.sample_bytes >= large_bytes &&
         (!shape.counts_bytes || shape.bins >= least_byte_bins);
}

/// Whether batches are faster than a block for each row. The thresholds are where the times cross on an H100.
inline bool suits_batches(const histogram_shape& shape, const device_limits& device) {
  const size_t short_row = shape.sample_bytes == 1 ? 24'576 : 4096;
  constexpr size_t samples_per_bin = 4;  // with fewer, a batch wins because it stores its counts without atomics
  if (!shape.by_rows || shape.generated_weights) return false;
  if (batch_pitch(shape) * shape.cell_bytes > device.shared_bytes) return false;
  if (shape.rows == 1) return false;
  return shape.column_major || shape.cols <= short_row ||
         (shape.cols <= samples_per_bin * shape.bins && shape.rows >= device.multiprocessors);
}

/// The thresholds are where the strategies' times cross on an H100.
inline histogram_strategy choose_strategy(const histogram_shape& shape, const device_limits& device) {
  constexpr size_t slices_before_partition = 7;
  constexpr size_t slices_before_global = 16;
  constexpr size_t heavy_slices_before_global = 7;  // each of which reads weights or searches edges
  // A small card has slower atomics too, so fewer samples pay for the partition's fixed costs.
  const size_t least_partitioned = smaller<size_t>(device.multiprocessors, 32) << 16;

  if (suits_channels(shape, device)) return histogram_strategy::channels;
  if (suits_batches(shape, device)) return histogram_strategy::batches;
  const size_t slices = slices_of(shape, device);
  if (slices == 1 || shape.counts_bytes) return histogram_strategy::shared;
  const bool can_partition =
      !shape.weighted && !shape.by_rows && plan_partition(shape, device).buckets <= partition_plan::max_buckets;
  // With few samples for each bin, clearing and flushing the cells is most of the work.
  if (shape.samples_each() < shape.bins) return histogram_strategy::global;
  if (slices > slices_before_partition && can_partition && shape.samples_each() >= least_partitioned) {
    return histogram_strategy::partition;
  }
  // A large card has faster atomics. On an H200, they win up to about four unweighted samples for each bin.
  if (can_partition && shape.samples_each() < shape.bins * device.multiprocessors / 32) {
    return histogram_strategy::global;
  }
  const bool heavy = shape.weighted || shape.table_bytes != 0;
  const size_t most_slices = can_partition ? slices_before_partition
                             : heavy       ? heavy_slices_before_global
                                           : slices_before_global;
  return slices <= most_slices ? histogram_strategy::shared : histogram_strategy::global;
}

}  // namespace kerf::detail
