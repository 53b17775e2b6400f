// What the planners of a device-wide histogram are given, and how they cut its samples into tiles, one for each block.
#pragma once

#include <kerf/core/integer.cuh>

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

}  // namespace kerf::detail
