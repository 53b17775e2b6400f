// The shared memory of a block_rank, and the result of its ranking.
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
  items<unsigned, Count> words;  // the place in the high half and the bin in the low one, to save registers
  int kept;                      // the items of the whole tile that are in some bin

  [[nodiscard]] KERF_DETAIL_DEVICE int bin(int i) const { return static_cast<int>(half_word(words[i], 0)); }
  [[nodiscard]] KERF_DETAIL_DEVICE int place(int i) const { return static_cast<int>(half_word(words[i], 1)); }
};

/// The sizes of a ranking, and where its regions lie in the cells:
///
///     scan_storage | a row of the bins' starts | a row of counters for each warp | next slots | threads' counters
///
/// This is no kerf::layout, because the bins are often known only at run time. A layout then computes in 64 bits, which
/// took up to 100 more instructions, and made the scatter of large tiles spill.
struct rank_plan {
  static constexpr unsigned scan_cells = sizeof(scan_storage<unsigned>) / sizeof(unsigned);
  static constexpr unsigned column_counters = vector_bytes / sizeof(tile_count);
  static constexpr unsigned least_row = 256;  // counters; a warp also transposes its items through its row

  // The limits of `rank_by_counters`, whose memory grows with the bins times the threads.
  static constexpr unsigned few_bins = 32;
  static constexpr unsigned most_thread_cells = (few_bins / 2) + 1;
  static constexpr unsigned most_group_cells = most_thread_cells * 512;

  unsigned bins;
  unsigned threads;

  [[nodiscard]] __host__ __device__ constexpr unsigned warps() const { return divide_up<unsigned>(threads, warp_size); }

  /// A row has a counter for each bin, and one for the items in none. A column is one vector of them.
  [[nodiscard]] __host__ __device__ constexpr unsigned columns() const { return (bins / column_counters) + 1; }
  [[nodiscard]] __host__ __device__ constexpr unsigned row_cells() const {
    return larger(columns() * cells_in_vector, least_row / 2);
  }

  /// The cells of one thread's own counters. Their number is odd, which spreads the scan of them over the banks.
  [[nodiscard]] __host__ __device__ constexpr unsigned thread_cells() const { return ((bins / 2) + 1) | 1; }
  [[nodiscard]] __host__ __device__ constexpr bool suits_thread_counters() const {
    return bins <= few_bins && thread_cells() * threads <= most_group_cells;
  }

  /// The first cell of each region.
  [[nodiscard]] __host__ __device__ constexpr unsigned row_at(unsigned warp) const {
    return scan_cells + ((warp + 1) * row_cells());
  }
  [[nodiscard]] __host__ __device__ constexpr unsigned next_slots_at() const { return row_at(warps()); }
  [[nodiscard]] __host__ __device__ constexpr unsigned thread_counters_at() const { return next_slots_at() + bins; }

  /// The cells without the threads' counters, and with them where they suit. Both have room to align the start.
  [[nodiscard]] __host__ __device__ constexpr unsigned least_cells() const {
    return thread_counters_at() + cells_in_vector - 1;
  }
  [[nodiscard]] __host__ __device__ constexpr unsigned best_cells() const {
    return least_cells() + (suits_thread_counters() ? thread_cells() * threads : 0);
  }
};

/// A plan with its memory, as one thread sees it.
struct rank_memory : rank_plan {
  unsigned* cells;           // aligned for vectors
  bool has_thread_counters;  // whether they suit, and the cells have room for them
  lane_place place;
  unsigned opaque_zero;  // 0, but the compiler does not know that

  [[nodiscard]] KERF_DETAIL_DEVICE scan_storage<unsigned>& scan() const {
    return *reinterpret_cast<scan_storage<unsigned>*>(cells);
  }

  /// The first place of each bin in the sorted tile.
  [[nodiscard]] KERF_DETAIL_DEVICE tile_count* starts() const {
    return reinterpret_cast<tile_count*>(cells + scan_cells);
  }

  /// This warp's counters, for `rank_by_votes`.
  [[nodiscard]] KERF_DETAIL_DEVICE tile_count* own_row() const {
    return reinterpret_cast<tile_count*>(cells + row_at(as_index(place.warp)));
  }

  /// The next slot of each bin in the order, for `sort_by_tiles`.
  [[nodiscard]] KERF_DETAIL_DEVICE span<unsigned> next_slots() const { return {cells + next_slots_at(), bins}; }

  /// For `rank_by_counters`.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned* thread_counters() const { return cells + thread_counters_at(); }
};

/// Carves the `cells` of a ranking in `bins` bins. Traps if they are too few. Every thread of the group calls it.
template <class Group, class Cell, class Integer>
KERF_DETAIL_DEVICE rank_memory carve_rank_memory(const Group& group, span<Cell> cells, Integer bins) {
  static_assert(cuda::std::is_same_v<Cell, unsigned>, "kerf: the cells of a block_rank must be unsigned");
  const rank_plan plan = {detail::saturated_count(bins), detail::as_index(group.num_threads())};
  detail::require(plan.bins > 0 && plan.bins <= most_tile_count,
                  "kerf: a block_rank has 1 to 65535 bins, and was given %lld\n", bins);
  detail::require(cells.size() >= plan.least_cells(), "kerf: ranking in %lld bins was given only %lld cells\n", bins,
                  cells.size());

  // The compiler would compute each address again at each use, unless it depends on a shuffle. So the start gets an
  // offset that comes from one. The offset is always 0, because `warp_start` is a multiple of the warp's size.
  const int warp_start = __shfl_sync(all_lanes, group.thread_rank(), 0);
  const unsigned zero = detail::as_index(warp_start) % warp_size / cells_in_vector * cells_in_vector;
  return {plan, reinterpret_cast<unsigned*>(detail::first_vector(cells)) + zero,
          plan.suits_thread_counters() && cells.size() >= plan.best_cells(), detail::place_in_warp(group, warp_start),
          zero};
}

}  // namespace kerf::detail
