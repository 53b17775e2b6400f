// How the lanes of device_in_registers.cuh share a warp's 512 scores.
//
// The lanes take *quads* of four neighbouring scores in turns, so that each load is coalesced. With 16 neighbours for
// each lane, as `kerf::load` gives them, rows of 8,192 take 4 to 8% longer on an H100. The order of the scores matters
// only once the winners are known, and then only a bit for each score has to change lanes.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/top_k/keys.cuh>

namespace kerf::detail {

inline constexpr int keys_in_thread = 16;

/// One lane's scores, of a block that has whole warps.
template <class Score>
class warp_scores {
 public:
  /// Starts to load this lane's share of the block's `scores`, which may go on past what the block holds.
  KERF_DETAIL_DEVICE explicit warp_scores(span<const Score> scores) {
    const auto size = static_cast<int>(scores.size());
    const auto warp_start = static_cast<int>(threadIdx.x / warp_size * in_warp);
    const int start = warp_start + static_cast<int>(threadIdx.x % warp_size * quad);
    const Score* own = scores.data() + smaller(start, size);
    left_ = size - start;
    is_whole_ = warp_start + in_warp <= size;
    if ((is_whole_ || size % quad == 0) && detail::aligned_for_words<Score, quad>(scores.data())) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < quads; ++i) {
        if (i * step < left_) loaded_[i] = detail::load_packed<quad>(own + (i * step));
      }
    } else if (!empty()) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < quads; ++i) {
        loaded_[i] = detail::load_singly<quad>(own + (i * step), left_ - (i * step), blank_item<Score>{});
      }
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE bool empty() const { return left_ <= 0; }

  /// Waits for the scores, and makes their keys. A place past the end gets the worst key.
  template <class Row>
  KERF_DETAIL_DEVICE void make_keys(const Row& row, unsigned (&keys)[keys_in_thread]) const {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < keys_in_thread; ++i) keys[i] = row.quick_key_of(loaded_[i / quad].unpacked()[i % quad]);
    if (is_whole_) return;
    keep_memory_order();  // keeps this a branch, which most warps skip
    KERF_DETAIL_UNROLL
    for (int i = 0; i < keys_in_thread; ++i) {
      keys[i] = (i / quad * step) + (i % quad) < left_ ? keys[i] : Row::order::all_ones;
    }
  }

  /// Takes a bit for each of this lane's keys. Gives lane l the bits of the warp's scores from 16 * l on. Collective
  /// for the warp.
  KERF_DETAIL_DEVICE static unsigned in_row_order(unsigned bits) {
    const auto first_quad = static_cast<int>(threadIdx.x % warp_size * quads);
    unsigned ordered = 0;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < quads; ++i) {
      const unsigned theirs = __shfl_sync(all_lanes, bits, (first_quad % warp_size) + i);
      ordered |= (theirs >> (first_quad / warp_size * quad)) % (1U << quad) << (i * quad);
    }
    return ordered;
  }

 private:
  static constexpr int quad = 4;
  static constexpr int quads = keys_in_thread / quad;
  static constexpr int step = warp_size * quad;  // from one of a lane's quads to the next
  static constexpr int in_warp = warp_size * keys_in_thread;

  packed_items<Score, quad> loaded_[quads] = {};
  int left_;       // the scores from this lane's first on
  bool is_whole_;  // whether all lanes have all their scores
};

}  // namespace kerf::detail
