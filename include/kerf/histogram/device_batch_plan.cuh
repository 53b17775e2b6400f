// The planner of the batched strategy: how many histograms a block counts at once, and with how many cells and threads.
#pragma once

#include <kerf/histogram/device_tiling.cuh>
#include <kerf/histogram/for_each_bin.cuh>
#include <kerf/histogram/privatised_bins.cuh>

namespace kerf::detail {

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

}  // namespace kerf::detail
