// Which items of an image a staged tile holds. Its own items are numbered from 0, in visiting order.
#pragma once

#include <kerf/core/images.cuh>
#include <kerf/core/options.cuh>

namespace kerf::detail {

/// Where a tile's items come from when it is a part of one row.
struct part_of_row {
  static constexpr bool moved_by_block = false;

  size_t first_row;
  size_t first_col;
  int cols;

  static constexpr int rows = 1;
  static constexpr int shift = 0;
  KERF_DETAIL_DEVICE static int row_of(int /*item*/) { return 0; }
  KERF_DETAIL_DEVICE static int col_of(int item) { return item; }

  /// The items of a row that are in the tile, and the length of that row if the longest has `most`.
  [[nodiscard]] KERF_DETAIL_DEVICE int cols_in(int /*row*/) const { return cols; }
  KERF_DETAIL_DEVICE static size_t length(int /*row*/, size_t most) { return most; }
};

/// A tile that has `1 << shift` places for each of its rows.
struct padded_rows {
  size_t first_row;
  int rows;
  int cols;
  int shift;

  [[nodiscard]] KERF_DETAIL_DEVICE int row_of(int item) const { return item >> shift; }
  [[nodiscard]] KERF_DETAIL_DEVICE int col_of(int item) const { return item & ((1 << shift) - 1); }
};

/// Where a tile's items come from when it is whole rows of one length.
struct whole_rows : padded_rows {
  static constexpr bool moved_by_block = false;
  static constexpr size_t first_col = 0;

  [[nodiscard]] KERF_DETAIL_DEVICE int cols_in(int /*row*/) const { return cols; }
  KERF_DETAIL_DEVICE static size_t length(int /*row*/, size_t most) { return most; }
};

/// The length of a row: `most`, or what `length_from` points to.
template <class Lengths>
KERF_DETAIL_DEVICE size_t length_of([[maybe_unused]] Lengths lengths, [[maybe_unused]] size_t row, size_t most) {
  if constexpr (cuda::std::is_pointer_v<Lengths>) {
    return detail::length_within(most, kerf::length(lengths[row]));
  } else {
    return most;
  }
}

/// Where they come from when it is `1 << shift` items of each of some rows, which may lie side by side in memory, and
/// may each have a length of their own. The whole block moves such a tile, an item at a time.
template <class Lengths>
struct any_rows : padded_rows {
  static constexpr bool moved_by_block = true;

  size_t first_col;
  Lengths lengths;

  template <class T>
  KERF_DETAIL_DEVICE any_rows(const plane<T>& all, Lengths of_rows, size_t top, size_t most_rows, size_t left, int bits)
      : padded_rows{top, static_cast<int>(smaller(all.rows - top, most_rows)),
                    static_cast<int>(smaller(all.cols - left, size_t{1} << bits)), bits},
        first_col(left),
        lengths(of_rows),
        most_(all.cols) {}

  [[nodiscard]] KERF_DETAIL_DEVICE size_t length(int row, size_t most) const {
    return detail::length_of(lengths, first_row + as_index(row), most);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int cols_in(int row) const {
    if constexpr (!cuda::std::is_pointer_v<Lengths>) return cols;
    const size_t own = length(row, most_);
    return static_cast<int>(smaller<size_t>(own - smaller(own, first_col), detail::as_index(cols)));
  }

 private:
  size_t most_;
};

/// The element that is visited at `step` of a row.
template <bool Reverse, class T>
KERF_DETAIL_DEVICE T& visited(const plane<T>& memory, size_t row, size_t step) {
  return memory(row, Reverse ? memory.cols - 1 - step : step);
}

}  // namespace kerf::detail
