// The *players* of a tournament: the threads that find the least of their keys together.
//
// They are a subwarp or a group. Both have rank(), size(), `least_entry`, and the `lanes()` that hold the winners.
#pragma once

#include <kerf/arch/shuffles.cuh>
#include <kerf/group/groups.cuh>
#include <kerf/top_k/keys.cuh>

namespace kerf::detail {

/// Neighbouring lanes, whose `Width` is a power of two, or `any_size` if it is known only at run time.
template <int Width>
class subwarp_players {
 public:
  static constexpr bool in_one_warp = true;
  static constexpr bool are_one_warp = Width == warp_size;

  /// The lanes that include this thread, or as many of them as the block has. Other lanes may be in another branch.
  KERF_DETAIL_DEVICE subwarp_players() : subwarp_players(Width) {
    size_ = smaller(block_size() - (thread_rank() - rank_), Width);
    mask_ = (all_lanes >> (warp_size - Width)) << first_lane_;
  }

  /// The same in a whole warp, whose subwarps make each call together.
  KERF_DETAIL_DEVICE explicit subwarp_players(int width)
      : width_(width),
        size_(width),
        rank_(thread_rank() & (width - 1)),
        first_lane_(thread_rank() & (warp_size - width)) {}

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return size_; }
  [[nodiscard]] KERF_DETAIL_DEVICE const subwarp_players& lanes() const { return *this; }

  /// A bit for each lane of the warp that makes this call with its flag set.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned vote(bool flag) const {
    return Width == 1 ? (flag ? mask_ : 0) : __ballot_sync(mask_, flag ? 1 : 0);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE bool are_all_here() const { return __popc(vote(true) & mask_) == size_; }

  /// `first_of(votes) == rank()`, in one instruction.
  [[nodiscard]] KERF_DETAIL_DEVICE bool is_first_of(unsigned votes) const {
    const unsigned own = 1U << (first_lane_ + rank_);
    return ((votes ^ own) & ((2 * own) - (1U << first_lane_))) == 0;
  }

  /// The rank of the first of these lanes among the `votes`, or -1.
  [[nodiscard]] KERF_DETAIL_DEVICE int first_of(unsigned votes) const {
    return __ffs(static_cast<int>((votes >> first_lane_) & (all_lanes >> (warp_size - width_)))) - 1;
  }

  template <class Word>
  [[nodiscard]] KERF_DETAIL_DEVICE Word of_lane(Word own, int lane) const {
    return Width == 1 ? own : __shfl_sync(mask_, own, lane, width_);
  }

  /// The least of all lanes' words, of 32 or 64 bits.
  template <class Word>
  [[nodiscard]] KERF_DETAIL_DEVICE Word least(Word own) const {
    if constexpr (Width < warp_size || !has_warp_reductions) {
      // A butterfly. The last lane stands in for those that a partial subwarp lacks.
      KERF_DETAIL_TRY_UNROLL
      for (int distance = 1; distance < (Width == any_size ? warp_size : Width); distance *= 2) {
        if (distance >= width_) break;
        own = smaller(own, of_lane(own, smaller(rank_ ^ distance, size_ - 1)));
      }
      return own;
    } else if constexpr (sizeof(Word) == 8) {
      const Word high = warp_min(static_cast<unsigned>(own >> 32));
      return (high << 32) | warp_min(own >> 32 == high ? static_cast<unsigned>(own) : ~0U);
    } else {
      return warp_min(own);
    }
  }

  template <class Key>
  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> least_entry(entry<Key> own, int /*round*/) const {
    const Key key = least(own.key);
    return {key, least(own.key == key ? own.index : ~0U)};
  }

 private:
  int width_;
  int size_;
  int rank_;
  int first_lane_;
  unsigned mask_ = all_lanes;
};

/// The cells of `group_players`: an entry for each warp, twice, and room to align them.
inline constexpr unsigned tournament_cells =
    (2 * warp_size * sizeof(entry<unsigned long long>) / sizeof(unsigned)) + cells_in_vector;

/// The threads of a group, whose warps meet in `tournament_cells`. Each warp gets all the winners. The cells need a
/// barrier before the first round and after the last.
template <class Group>
class group_players {
 public:
  static constexpr bool in_one_warp = Group::most_threads == warp_size;
  static constexpr bool are_one_warp = in_one_warp;

  KERF_DETAIL_DEVICE group_players(const Group& group, span<unsigned> cells)
      : group_(group), cells_(detail::first_vector(cells)) {}

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return group_.thread_rank(); }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return group_.num_threads(); }
  [[nodiscard]] KERF_DETAIL_DEVICE const subwarp_players<warp_size>& lanes() const { return lanes_; }

  template <class Key>
  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> least_entry(entry<Key> own, int round) const {
    if constexpr (!in_one_warp) {
      // Rounds take turns in two buffers, so that a warp cannot overwrite what a slower one still reads.
      entry<Key>* of_warps = reinterpret_cast<entry<Key>*>(cells_) + (round % 2 * warp_size);
      own = lanes_.least_entry(own, round);
      if (lanes_.rank() == 0) of_warps[rank() / warp_size] = own;
      group_.sync();
      KERF_DETAIL_NO_UNROLL
      for (int warp = lanes_.rank(); warp * warp_size < size(); warp += lanes_.size()) {
        own = smaller(own, of_warps[warp]);
      }
    }
    return lanes_.least_entry(own, round);
  }

 private:
  Group group_;
  unsigned* cells_;
  subwarp_players<warp_size> lanes_;
};

}  // namespace kerf::detail
