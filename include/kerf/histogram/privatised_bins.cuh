// The cells of a privatised histogram: each bin has up to 32 copies, so that the lanes of a warp do not conflict.
//
//   bin     0           1           2
//   cells   a b c d     a b c d     a b c d      with four copies, lane i adds to copy i % 4
//
// A bin's copies are neighbours, so lanes that use different copies use different banks.
#pragma once

#include <kerf/core/operators.cuh>
#include <kerf/core/thread.cuh>
#include <kerf/histogram/counters.cuh>

namespace kerf::detail {

/// How much shared memory a user's histogram gets, to fill with copies.
inline constexpr unsigned worthwhile_cell_bytes = 32 << 10;

/// log2 of the copies of `bins` bins that `cells` cells hold: one for each lane at most.
__host__ __device__ constexpr int copy_shift(unsigned cells, unsigned bins) {
  const int shift = smaller(bit_length(cells) - bit_length(bins), bit_length(unsigned{warp_size}));
  return shift <= 0 ? 0 : smaller(shift - ((cells >> shift) < bins ? 1 : 0), bit_length(warp_size - 1U));
}

/// Adds 1 to a bin that has 2^`shift` float `copies`, and traps if their total would pass `largest_count`. No thread
/// sees the total, so each copy may hold an equal share of that. A thread tries its `own` copy, and then the others.
KERF_DETAIL_DEVICE void count_in_floats(float* copies, unsigned own, int shift) {
  const auto share = static_cast<float>(static_cast<unsigned>(largest_count<float>()) >> shift);
  KERF_DETAIL_NO_UNROLL
  for (unsigned tried = 0; seldom(add_float(copies + (own ^ tried), 1) >= share);) {
    add_float(copies + (own ^ tried), -1);
    detail::require(++tried < 1U << shift,
                    "kerf: a count would pass %lld, where float cells lose samples; use integer or double cells\n",
                    largest_count<float>());
  }
}

/// One thread's view of the cells. It checks no bin and has no barrier; block_histogram adds those.
template <class Count>
class privatised_bins {
 public:
  KERF_DETAIL_DEVICE privatised_bins(Count* cells, unsigned bins) : cells_(cells), bins_(bins) {}

  [[nodiscard]] KERF_DETAIL_DEVICE Count* cells() const { return cells_; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned size() const { return bins_; }

  /// The cells of all the copies.
  [[nodiscard]] KERF_DETAIL_DEVICE span<Count> in_use() const { return {cells_, bins_ << shift_}; }

  /// log2 of the number of copies.
  [[nodiscard]] KERF_DETAIL_DEVICE int shift() const { return shift_; }

  /// From now on there are 2^`shift` copies. `rank` chooses the one that this thread adds to.
  KERF_DETAIL_DEVICE void use_copies(int shift, unsigned rank) {
    shift_ = shift;
    own_copy_ = reinterpret_cast<byte*>(cells_ + kept_in_register(rank & ((1U << shift) - 1)));
    bin_bytes_ = kept_in_register(static_cast<unsigned>(sizeof(Count)) << shift);
  }

  /// Clears this thread's share of the cells.
  KERF_DETAIL_DEVICE void zero(unsigned rank, unsigned threads) const {
    constexpr unsigned in_vector = vector_bytes / sizeof(Count);
    const unsigned cells = bins_ << shift_;
    const unsigned in_vectors = detail::aligned_for_words<Count, in_vector>(cells_) ? cells / in_vector * in_vector : 0;
    KERF_DETAIL_NO_UNROLL
    for (unsigned cell = rank * in_vector; cell < in_vectors; cell += threads * in_vector) {
      detail::store_words(cells_ + cell, detail::blank<Count, in_vector>());
    }
    KERF_DETAIL_NO_UNROLL
    for (unsigned cell = in_vectors + rank; cell < cells; cell += threads) cells_[cell] = Count{};
  }

  /// The copy of a bin that this thread adds to.
  [[nodiscard]] KERF_DETAIL_DEVICE Count* own_cell(unsigned bin) const {
    return reinterpret_cast<Count*>(own_copy_ + (bin * bin_bytes_));
  }

  template <class Amount>
  KERF_DETAIL_DEVICE void add(unsigned bin, Amount weight) const {
    detail::add_to_cell(reinterpret_cast<Amount*>(own_cell(bin)), weight);
  }

  /// Adds 1. Float cells trap before they would lose it.
  KERF_DETAIL_DEVICE void count(unsigned bin, [[maybe_unused]] unsigned rank) const {
    if constexpr (cuda::std::is_same_v<Count, float>) {
      count_in_floats(cells_ + (bin << shift_), rank & ((1U << shift_) - 1), shift_);
    } else {
      add(bin, Count{1});
    }
  }

  /// Adds 1, and gives the bin's total before.
  [[nodiscard]] KERF_DETAIL_DEVICE Count claim(unsigned bin) const {
    // All claims go to the first copy, which puts them in one order.
    Count* copies = cells_ + (bin << shift_);
    auto before = detail::atomic_add<Count>(copies, 1);
    KERF_DETAIL_NO_UNROLL
    for (unsigned copy = 1; copy < 1U << shift_; ++copy) before = sum{}(before, copies[copy]);
    return before;
  }

  /// The sum of a bin's copies, in the arithmetic of `Total`.
  template <class Total>
  [[nodiscard]] KERF_DETAIL_DEVICE Total total_of(unsigned bin) const {
    const Count* copies = cells_ + (bin << shift_);
    Total total{};
    // Neighbouring threads start at different copies, and so in different banks.
    const auto add_copy = [&](unsigned i, unsigned count) {
      total = sum{}(total, static_cast<Total>(copies[(bin ^ i) & (count - 1)]));
    };
    if (1 << shift_ == warp_size) {
      // Unrolled, the loads overlap. On a small input that wait is a good part of the whole time.
      KERF_DETAIL_UNROLL
      for (unsigned i = 0; i < warp_size; ++i) add_copy(i, warp_size);
    } else {
      KERF_DETAIL_NO_UNROLL
      for (unsigned i = 0; i < 1U << shift_; ++i) add_copy(i, 1U << shift_);
    }
    return total;
  }

 private:
  Count* cells_;
  unsigned bins_;
  int shift_ = 0;
  // With these two, a cell's address is one multiply-add.
  byte* own_copy_ = nullptr;
  unsigned bin_bytes_ = 0;
};

}  // namespace kerf::detail
