// How a block_rank divides its cells, and what it gives back.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/core/items.cuh>
#include <kerf/scan/storage.cuh>
#include <kerf/tile/striped.cuh>

namespace kerf::detail {

/// A count or a place within one tile. Two are added at once as one word, since no sum reaches 2^16.
using tile_count = unsigned short;
inline constexpr unsigned most_tile_count = 0xffff;

/// Each of a thread's items with its bin and its place in the sorted tile. An item in no bin has bin `bins`.
template <int Count>
struct ranked_items {
  items<unsigned, Count> words;  // the place above the bin, which takes half the registers of two arrays
  int kept;                      // the items of the whole tile that are in some bin

  [[nodiscard]] KERF_DETAIL_DEVICE int bin(int i) const { return static_cast<int>(half_word(words[i], 0)); }
  [[nodiscard]] KERF_DETAIL_DEVICE int place(int i) const { return static_cast<int>(half_word(words[i], 1)); }
};

/// The regions of the cells, in this order and counted in cells: a scan_storage, a row of the bins' starts, a row of
/// counters for each warp, a cell for each bin of `sort_range`, and counters for each thread if there is room.
struct rank_plan {
  static constexpr unsigned scan_cells = sizeof(scan_storage<unsigned>) / sizeof(unsigned);
  static constexpr unsigned least_row = 256;  // counters; a warp also transposes its items through its row
  static constexpr unsigned few_bins = 32;
  static constexpr unsigned most_own_cells = (few_bins / 2) + 1;
  static constexpr unsigned most_cells_of_threads = most_own_cells * 512;

  unsigned bins;
  unsigned threads;

  [[nodiscard]] __host__ __device__ constexpr unsigned warps() const { return divide_up<unsigned>(threads, warp_size); }

  /// The vectors that hold a counter for each bin, and one for the items in none.
  [[nodiscard]] __host__ __device__ constexpr unsigned columns() const { return (bins / (2 * cells_in_vector)) + 1; }
  [[nodiscard]] __host__ __device__ constexpr unsigned row_cells() const {
    return larger(columns() * cells_in_vector, least_row / 2);
  }

  [[nodiscard]] __host__ __device__ constexpr unsigned row_at(unsigned warp) const {
    return scan_cells + ((warp + 1) * row_cells());
  }
  [[nodiscard]] __host__ __device__ constexpr unsigned next_at() const { return row_at(warps()); }
  [[nodiscard]] __host__ __device__ constexpr unsigned own_at() const { return next_at() + bins; }

  /// The cells of one thread's own counters. Their number is odd, which spreads the scan of them over the banks.
  [[nodiscard]] __host__ __device__ constexpr unsigned own_cells() const { return ((bins / 2) + 1) | 1; }
  [[nodiscard]] __host__ __device__ constexpr bool suits_own_counters() const {
    return bins <= few_bins && own_cells() * threads <= most_cells_of_threads;
  }

  /// Both totals have room to align the start.
  [[nodiscard]] __host__ __device__ constexpr unsigned least_cells() const { return own_at() + cells_in_vector - 1; }
  [[nodiscard]] __host__ __device__ constexpr unsigned best_cells() const {
    return least_cells() + (suits_own_counters() ? own_cells() * threads : 0);
  }
};

/// A plan with its memory, as one thread sees it.
struct rank_memory : rank_plan {
  unsigned* cells;  // aligned for vectors
  lane_place place;
  unsigned zero;  // which the compiler does not know to be 0

  [[nodiscard]] KERF_DETAIL_DEVICE tile_count* starts() const {
    return reinterpret_cast<tile_count*>(cells + scan_cells);
  }
  [[nodiscard]] KERF_DETAIL_DEVICE tile_count* own_row() const {
    return reinterpret_cast<tile_count*>(cells + row_at(as_index(place.warp)));
  }
};

}  // namespace kerf::detail
