// Top-k of keys in registers, for a small k, as a tournament with a round for each winner.
//
// Each thread enters the best key that it has left, and a reduction finds the best of those. The *players* are the
// threads that take part: subwarp_players or group_players. They have rank(), size() and least(). The winners are
// spread over their `lanes()`, and `has_warps` says whether those are all the lanes of a warp.
#pragma once

#include <kerf/arch/shuffles.cuh>
#include <kerf/group/groups.cuh>
#include <kerf/top_k/keys.cuh>

namespace kerf::detail {

/// Neighbouring lanes, whose `Width` is a power of two, or `any_size` if it is known only at run time.
template <int Width>
class subwarp_players {
 public:
  static constexpr bool has_warps = Width == warp_size;

  /// The lanes that include this thread, or as many of them as the block has. Other lanes may be in another branch.
  KERF_DETAIL_DEVICE subwarp_players() : width_(Width), rank_(thread_rank() & (Width - 1)) {
    const int first = thread_rank() - rank_;
    size_ = smaller(block_size() - first, Width);
    mask_ = (all_lanes >> (warp_size - Width)) << (first & (warp_size - Width));
  }

  /// The same in a whole warp, whose subwarps make each call together.
  KERF_DETAIL_DEVICE explicit subwarp_players(int width)
      : width_(width), rank_(thread_rank() & (width - 1)), size_(width), mask_(all_lanes) {}

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return size_; }
  [[nodiscard]] KERF_DETAIL_DEVICE const subwarp_players& lanes() const { return *this; }
  [[nodiscard]] KERF_DETAIL_DEVICE bool any(bool flag) const { return __any_sync(mask_, flag ? 1 : 0) != 0; }
  [[nodiscard]] KERF_DETAIL_DEVICE int present() const { return __popc(__ballot_sync(mask_, 1) & mask_); }

  /// The least of all lanes' entries.
  template <class Key>
  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> least(entry<Key> own, int /*round*/) const {
    if constexpr (has_warps && has_warp_reductions) {
      // Word by word, among the lanes that have tied so far.
      Key key = warp_min(static_cast<unsigned>(own.key >> (8 * sizeof(Key) - 32)));
      if constexpr (sizeof(Key) == 8) {
        key = (key << 32) | warp_min(own.key >> 32 == key ? static_cast<unsigned>(own.key) : ~0U);
      }
      return {key, warp_min(own.key == key ? own.index : ~0U)};
    } else {
      // A butterfly. The last lane stands in for those that a partial subwarp lacks.
      KERF_DETAIL_UNROLL
      for (int distance = 1; distance < (Width == any_size ? warp_size : Width); distance *= 2) {
        if (distance >= width_) break;
        own = smaller(own, of_lane(own, smaller(rank_ ^ distance, size_ - 1)));
      }
      return own;
    }
  }

  template <class Key>
  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> of_lane(entry<Key> own, int lane) const {
    return {__shfl_sync(mask_, own.key, lane, width_), __shfl_sync(mask_, own.index, lane, width_)};
  }

 private:
  int width_;
  int rank_;
  int size_;
  unsigned mask_;
};

/// The cells of `group_players`: an entry for each warp, twice, and room to align them.
inline constexpr unsigned tournament_cells =
    (2 * warp_size * sizeof(entry<unsigned long long>) / sizeof(unsigned)) + cells_in_vector;

/// The threads of a group, whose warps meet in `tournament_cells`. Each warp gets all the winners. The cells need a
/// barrier before the first round and after the last.
template <class Group>
class group_players {
 public:
  static constexpr bool has_warps = true;

  KERF_DETAIL_DEVICE group_players(const Group& group, span<unsigned> cells)
      : group_(group), cells_(first_vector(cells)) {}

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return group_.thread_rank(); }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return group_.num_threads(); }
  [[nodiscard]] KERF_DETAIL_DEVICE const subwarp_players<warp_size>& lanes() const { return lanes_; }

  template <class Key>
  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> least(entry<Key> own, int round) const {
    own = lanes_.least(own, round);
    if constexpr (Group::most_threads == warp_size) return own;
    // Rounds take turns in two buffers, so that a warp cannot overwrite what a slower one still reads.
    entry<Key>* of_warps = reinterpret_cast<entry<Key>*>(cells_) + (round % 2 * warp_size);
    if (lanes_.rank() == 0) of_warps[rank() / warp_size] = own;
    group_.sync();
    KERF_DETAIL_NO_UNROLL
    for (int warp = lanes_.rank(); warp * warp_size < size(); warp += lanes_.size()) {
      own = smaller(own, of_warps[warp]);
    }
    return lanes_.least(own, round);
  }

 private:
  Group group_;
  unsigned* cells_;
  subwarp_players<warp_size> lanes_;
};

/// A thread marks its keys in the bits of one word.
inline constexpr int most_own_keys = 32;

/// Gives out a thread's keys in ascending order, and those that are equal in the order of their places.
///
/// Registers cannot be indexed at run time, so each step searches all keys. For a few steps that is cheaper than a
/// sort.
template <class Key, int Count>
class key_queue {
 public:
  /// Only the first `count` keys exist, and `key_at(i)` gives them. The count may be negative, or more than `Count`.
  template <class KeyAt>
  KERF_DETAIL_DEVICE key_queue(int count, KeyAt key_at) : present_(~0U >> (most_own_keys - Count)) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) keys_[i] = key_at(i);
    if (count < Count) {
      keep_memory_order();  // keeps this a branch, which whole rows skip
      present_ = (1U << larger(count, 0)) - 1;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) keys_[i] = i < count ? keys_[i] : ~Key{0};
    }
    find_least_from(0);
  }

  /// The next key with `index_of` its place, or `worst()` if none is left.
  template <class IndexOf>
  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> front(IndexOf index_of) const {
    return {least_, places_ == 0 ? ~0U : index_of(detail::as_index(__ffs(static_cast<int>(places_)) - 1))};
  }

  KERF_DETAIL_DEVICE void pop() {
    places_ &= places_ - 1;
    if (places_ != 0) return;
    const Key last = least_;
    find_least_from(last + 1);
    if (least_ <= last) {
      least_ = ~Key{0};
      places_ = 0;
    }
  }

 private:
  /// Keys below `from` wrap round in the subtraction, so one of those is found only if there is no other.
  KERF_DETAIL_DEVICE void find_least_from(Key from) {
    Key distance = keys_[0] - from;
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Count; ++i) distance = smaller<Key>(distance, keys_[i] - from);
    least_ = from + distance;
    places_ = 0;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) places_ = detail::add_if(keys_[i] == least_, 1U << i, places_);
    places_ &= present_;
  }

  Key keys_[Count];
  unsigned present_;  // a bit for each key that exists
  Key least_ = 0;
  unsigned places_ = 0;  // a bit for each key that equals `least_`, and has not been given out
};

/// The queue of a thread's `scores`.
template <int Count, class Score, class T>
KERF_DETAIL_DEVICE auto queue_of(const T* scores, int count, compared_keys<Score> order) {
  return key_queue<typename compared_keys<Score>::key, Count>(
      count, [&](int i) { return order.key_of(detail::convert<Score>(scores[i])); });
}

/// The indices of a thread's neighbouring items.
struct indices_from {
  unsigned first;

  KERF_DETAIL_DEVICE unsigned operator()(unsigned place) const { return first + place; }
};

/// The winners that one lane holds: those from `Each` times its rank on. A place with no winner has `worst()`.
template <class Key, int Each>
struct held_winners {
  entry<Key> at[Each];

  KERF_DETAIL_DEVICE held_winners() {
    KERF_DETAIL_UNROLL
    for (entry<Key>& own : at) own = entry<Key>::worst();
  }

  template <class Lanes>
  KERF_DETAIL_DEVICE void put(const Lanes& lanes, int place, entry<Key> winner) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Each; ++i) at[i] = place == (lanes.rank() * Each) + i ? winner : at[i];
  }

  /// One step of an insertion sort by index: the winners with higher indices move up a place. Collective.
  template <class Lanes>
  KERF_DETAIL_DEVICE void insert(const Lanes& lanes, entry<Key> winner) {
    entry<Key> before = lanes.of_lane(at[Each - 1], larger(lanes.rank() - 1, 0));
    bool before_moves = lanes.rank() > 0 && winner.index < before.index;
    KERF_DETAIL_UNROLL
    for (entry<Key>& own : at) {
      const entry<Key> arriving = before_moves ? before : winner;
      before = own;
      before_moves = winner.index < own.index;
      own = before_moves ? arriving : own;
    }
  }

  /// Writes the first `k` places through `out`. A score is read again, because its key has lost some bits.
  template <class Lanes, class Row, class Out>
  KERF_DETAIL_DEVICE void write(const Lanes& lanes, const Row& row, int k, const Out& out) const {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Each; ++i) {
      const unsigned place = detail::as_index((lanes.rank() * Each) + i);
      if (place >= detail::as_index(k)) break;
      const auto index = static_cast<int>(at[i].index);
      out.set_index(place, static_cast<size_t>(index));  // -1 stays -1
      if (index >= 0 && out.has_values()) out.set_value(place, row.score_of(row[at[i].index]));
    }
  }
};

/// Finds the `k` least keys in the players' queues. `index_of` turns a place in this thread's queue into an index, and
/// keeps the order of equal keys. Collective.
template <int Each, class Players, class Key, int Count, class IndexOf>
KERF_DETAIL_DEVICE held_winners<Key, Each> play_tournament(const Players& players, key_queue<Key, Count>& queue,
                                                           IndexOf index_of, int k, bool best_first) {
  const auto& lanes = players.lanes();
  held_winners<Key, Each> winners;
  // A search of the queue takes the time of all lanes, however few need it. So in a warp, each lane looks one entry
  // ahead of the one that it plays, and the next search is due only when such an entry has won.
  entry<Key> own = queue.front(index_of);
  entry<Key> ahead = own;
  KERF_DETAIL_NO_UNROLL
  for (int round = 0; round < k;) {
    entry<Key> winner = own;
    KERF_DETAIL_NO_UNROLL
    do {
      winner = players.least(own, round);
      if (best_first) {
        winners.put(lanes, round, winner);
      } else {
        winners.insert(lanes, winner);
      }
      if (winner.index == own.index) own = ahead;
      ++round;
    } while (Players::has_warps && !lanes.any((round == k) | (winner.index == ahead.index)));
    if (round == k) break;
    const bool has_run_out = winner.index == ahead.index;
    if (Players::has_warps ? own.index == ahead.index : has_run_out) queue.pop();
    ahead = queue.front(index_of);
    if (has_run_out || !Players::has_warps) own = ahead;
  }
  return winners;
}

/// The queue of up to `Count` of a row's scores, from `first` on.
template <int Count, class Row>
KERF_DETAIL_DEVICE auto load_queue(const Row& row, unsigned first) {
  typename Row::score scores[Count] = {};
  const int present = row.load_scores(first, scores);
  return detail::queue_of<Count>(scores, present, compared_keys<typename Row::score>{row.largest});
}

/// The tournament of a row that has up to `InLane` scores for each lane. Collective.
template <int InLane, int Each, class Lanes, class Row>
KERF_DETAIL_DEVICE auto play_row(const Lanes& lanes, const Row& row, int k, bool best_first) {
  const indices_from indices = {detail::as_index(lanes.rank() * InLane)};
  auto queue = detail::load_queue<InLane>(row, indices.first);
  return detail::play_tournament<Each>(lanes, queue, indices, k, best_first);
}

}  // namespace kerf::detail
