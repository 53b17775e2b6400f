// How the samples of a device-wide histogram are cut into regions, one for each block.
#pragma once

#include <kerf/core/integer.cuh>

namespace kerf::detail {

/// 2^32 over the golden ratio. Its multiples spread numbers that lie at even steps over all 32 bits.
inline constexpr unsigned golden_step = 0x9e3779b9U;

/// A bin's place in a table of `1 << bits`.
KERF_DETAIL_DEVICE unsigned hashed(unsigned bin, int bits) { return (bin * golden_step) >> (32 - bits); }

/// A histogram call without its types.
struct histogram_shape {
  size_t rows;
  size_t cols;
  size_t sample_bytes;  // with the weight's
  size_t bins;          // that a block would count in
  size_t cell_bytes;
  bool by_rows;  // whether each row has a histogram of its own
  bool weighted;
  bool floating_cells = false;
  size_t guide_bytes = 0;  // of shared memory that the binner wants for each bin

  [[nodiscard]] size_t samples_each() const { return by_rows ? cols : rows * cols; }
};

/// A rectangle of the samples.
struct region {
  size_t y;
  size_t x;
  unsigned rows;
  unsigned cols;
};

/// The samples cut into equal regions, which are numbered row by row.
struct tiling {
  // Regions start where a warp's loads are aligned, if their row does. For bytes on an H100, 128 was slower.
  static constexpr size_t column_step = 512;

  size_t all_rows;
  size_t all_cols;
  size_t rows;  // of one region
  size_t cols;
  size_t across;
  size_t count;

  [[nodiscard]] __host__ __device__ region operator[](unsigned index) const {
    return at(index / static_cast<unsigned>(across), index % static_cast<unsigned>(across));
  }

  [[nodiscard]] __host__ __device__ region at(unsigned down, unsigned along) const {
    const size_t y = down * rows;
    const size_t x = along * cols;
    return {y, x, static_cast<unsigned>(smaller(rows, all_rows - y)),
            static_cast<unsigned>(smaller(cols, all_cols - x))};
  }
};

inline tiling cut_into(const histogram_shape& shape, size_t rows, size_t cols) {
  const size_t across = divide_up(shape.cols, cols);
  return {shape.rows, shape.cols, rows, cols, across, divide_up(shape.rows, rows) * across};
}

/// Cuts each histogram's samples into at most `parts` regions, or into as many as 32-bit cells need.
inline tiling tile_into(const histogram_shape& shape, size_t parts) {
  constexpr size_t even_rows = 16;       // with this many rows a region, one more or less hardly matters
  constexpr size_t wide_bytes = 2048;    // a row of a region that is worth reading by itself
  constexpr size_t safe_size = 1 << 29;  // rounding makes a region up to 4 times its share
  parts = larger(parts, divide_up(shape.samples_each(), safe_size));
  size_t rows = 1;
  if (!shape.by_rows) {
    const bool by_columns = shape.rows < even_rows * parts && shape.cols * shape.sample_bytes >= wide_bytes * parts;
    rows = by_columns ? shape.rows : divide_up(shape.rows, parts);
    parts /= divide_up(shape.rows, rows);
  }
  return cut_into(shape, rows, round_up(divide_up(shape.cols, parts), tiling::column_step));
}

}  // namespace kerf::detail
