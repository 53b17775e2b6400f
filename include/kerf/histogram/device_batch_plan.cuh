// How the histograms of short rows, or of columns, are dealt to blocks in batches.
#pragma once

#include <kerf/histogram/device_plan.cuh>

namespace kerf::detail {

struct batch_plan {
  tiling regions;   // of the samples as they lie in memory, so with columns they are transposed
  bool by_columns;  // whether a histogram is a column there, or else a row
  bool stores;      // whether a block has all the samples of its histograms, and overwrites their counts
  bool combines;    // as crowd_adder takes it
  unsigned pitch;   // from one histogram's first bin to the next one's
  unsigned places;  // the bins of a whole batch
  unsigned cells;
  unsigned threads;
  unsigned blocks;
  unsigned spare_bytes;  // of shared memory that a block can have besides
};

/// A spare bin follows the last, for the samples in none. An odd pitch puts equal bins in different banks.
inline size_t batch_pitch(const histogram_shape& shape) { return (shape.bins + 1) | 1; }

/// Whether batches are faster than a block for each row. The thresholds are where the times cross on an H100.
inline bool suits_batches(const histogram_shape& shape, bool by_columns, const device_limits& device,
                          histogram_strategy forced) {
  const size_t short_row = shape.sample_bytes == 1 ? 24'576 : 4096;
  constexpr size_t samples_per_bin = 4;  // with fewer, it matters that a batch needs no clearing and no atomics
  if (batch_pitch(shape) * shape.cell_bytes > device.shared_bytes) return false;
  if (forced != histogram_strategy::automatic) return forced == histogram_strategy::batched;
  if (shape.rows == 1) return false;
  return by_columns || shape.cols <= short_row ||
         (shape.cols <= samples_per_bin * shape.bins && shape.rows >= device.multiprocessors);
}

/// Batches of at most `most` histograms, and of a multiple of `step`, that are as even as possible and fill whole
/// waves.
inline size_t even_batch(size_t histograms, size_t most, size_t step, size_t blocks) {
  if (most < step) return most;
  const size_t batches = divide_up(histograms, most / step * step);
  return round_up(divide_up(histograms, divide_up(batches, blocks) * blocks), step);
}

/// Into how many parts the samples of each of `batches` are cut, so that the last wave is nearly full.
inline size_t parts_of_batch(size_t batches, size_t blocks, size_t most_parts) {
  constexpr size_t most_waves = 4;
  for (size_t waves = 1; waves <= most_waves; ++waves) {
    const size_t parts = smaller(waves * blocks / batches, waves == 1 ? most_parts : most_parts / most_waves);
    if (8 * parts * batches >= 7 * waves * blocks) return parts;
  }
  return larger<size_t>(smaller(blocks / batches, most_parts), 1);
}

/// `width` is the samples in a vector.
inline batch_plan plan_batches(const histogram_shape& shape, bool by_columns, size_t width,
                               const device_limits& device) {
  constexpr size_t blocks_at_once = 4;      // on a multiprocessor, so that one reads while another writes
  constexpr size_t batch_bytes = 64 << 10;  // of short rows; enough that a batch's barriers hardly matter
  constexpr size_t safe_size = 1 << 30;     // samples in a region
  constexpr int least_useful_shift = 4;     // without weights, under 16 copies hardly lessen the bank conflicts

  // Columns are best read a cache line at a time. Half a line is worth the room of the L1 cache.
  const size_t line = width * (line_bytes / vector_bytes);
  const size_t each_bytes = batch_pitch(shape) * shape.cell_bytes;
  const size_t least = by_columns ? smaller(shape.rows, line) : 1;
  const size_t usual_bytes = smaller(most_copy_bytes, device.shared_bytes);
  size_t resident = blocks_at_once;
  while (resident > 1 && least * each_bytes > usual_bytes / resident) resident /= 2;
  const bool needs_all = smaller(least, divide_up<size_t>(line, 2)) * each_bytes > usual_bytes;
  const size_t budget = needs_all ? device.shared_bytes : usual_bytes / resident;
  const size_t blocks = device.multiprocessors * resident;

  const size_t most = smaller(budget / each_bytes, safe_size / shape.cols + least);
  const size_t sample_bytes = shape.cols * shape.sample_bytes;  // of one histogram
  size_t batch = 0;
  tiling regions{};
  if (by_columns) {
    const size_t step = most >= line ? line : most >= 2 * width ? 2 * width : width;
    batch = smaller(most >= shape.rows && shape.rows <= 4 * line ? most : even_batch(shape.rows, most, step, blocks),
                    shape.rows);
    const size_t parts = larger(parts_of_batch(divide_up(shape.rows, batch), blocks, sample_bytes / each_bytes),
                                divide_up(batch * shape.cols, safe_size));
    histogram_shape turned = shape;
    turned.rows = shape.cols;
    turned.cols = shape.rows;
    regions = cut_into(turned, divide_up(shape.cols, parts), batch);
  } else {
    batch = even_batch(shape.rows, smaller(most, divide_up(batch_bytes, sample_bytes)), 1, blocks);
    regions = cut_into(shape, batch, smaller(shape.cols, safe_size));
  }

  // Clearing and folding copies must not outweigh the reading.
  const size_t places = batch * batch_pitch(shape);
  const size_t samples = regions.rows * regions.cols;
  const size_t worthwhile = shape.weighted ? samples / 2 : shape.sample_bytes < 4 ? samples / 8 : 0;
  const int fitting =
      copy_shift(saturated_count(smaller(worthwhile, budget / shape.cell_bytes)), saturated_count(places));
  const int shift = shape.weighted || fitting >= least_useful_shift ? fitting : 0;
  const size_t cell_bytes = (places << shift) * shape.cell_bytes;
  return {regions,
          by_columns,
          (by_columns ? regions.rows : regions.cols) == shape.cols,
          pays_to_combine(shift),
          static_cast<unsigned>(batch_pitch(shape)),
          static_cast<unsigned>(places),
          static_cast<unsigned>(places << shift),
          static_cast<unsigned>(max_block_size / resident),
          static_cast<unsigned>(smaller(blocks, regions.count)),
          static_cast<unsigned>(larger(share_of(device, resident), cell_bytes) - cell_bytes)};
}

}  // namespace kerf::detail
