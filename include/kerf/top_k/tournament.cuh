// Top-k of keys in registers, for a small k, as a tournament with a round for each winner.
//
// In a round, each player enters the best key that it has left, and a reduction finds the best of those. A player with
// `Count` keys has the indices from `Count` times its rank on.
#pragma once

#include <kerf/top_k/own_keys.cuh>
#include <kerf/top_k/players.cuh>

namespace kerf::detail {

/// One lane's share of `k` winners: those at the places from `Each` times its rank on. A place with no winner has the
/// index of `worst()`. The calls that look at other lanes' winners are collective.
template <class Key, int Each, class Lanes>
struct held_winners {
  const Lanes& lanes;
  int k;
  entry<Key> at[Each];

  KERF_DETAIL_DEVICE held_winners(const Lanes& holders, int count, entry<Key> blank) : lanes(holders), k(count) {
    KERF_DETAIL_UNROLL
    for (entry<Key>& own : at) own = blank;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int place_of(int i) const { return (lanes.rank() * Each) + i; }

  KERF_DETAIL_DEVICE void put(int place, entry<Key> winner) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Each; ++i) at[i] = place == place_of(i) ? winner : at[i];
  }

  /// One step of an insertion sort by index: the winners with higher indices move up a place.
  KERF_DETAIL_DEVICE void insert(entry<Key> winner) {
    entry<Key> before = of_lane(larger(lanes.rank() - 1, 0), Each - 1);
    bool before_moves = lanes.rank() > 0 && winner.index < before.index;
    KERF_DETAIL_UNROLL
    for (entry<Key>& own : at) {
      const entry<Key> arriving = before_moves ? before : winner;
      before = own;
      before_moves = winner.index < own.index;
      own = before_moves ? arriving : own;
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> of_lane(int lane, int i) const {
    return {lanes.of_lane(at[i].key, lane), lanes.of_lane(at[i].index, lane)};
  }

  /// Calls `f(lane, i)` for each of the k places, and for the rest of the last one's lane.
  template <class Function>
  KERF_DETAIL_DEVICE void for_each_place(Function f) const {
    KERF_DETAIL_NO_UNROLL
    for (int lane = 0; lane * Each < k; ++lane) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Each; ++i) f(lane, i);
    }
  }

  /// Writes the winners of a `row`, which are held best first, through `out`, as `select_from_row` does, if the output
  /// `exists`.
  template <class Row, class Out>
  KERF_DETAIL_DEVICE void write(const Row& row, bool best_first, const Out& out, bool exists = true) const {
    unsigned places[Each] = {};
    // In ascending order, a winner's place is the number of lower indices.
    if (!best_first && k > 1) {
      for_each_place([&](int lane, int other) {
        const unsigned index = lanes.of_lane(at[other].index, lane);
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Each; ++i) places[i] = detail::add_if(index < at[i].index, 1U, places[i]);
      });
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Each; ++i) {
      if (!exists || place_of(i) >= k) break;
      const auto index = static_cast<int>(at[i].index);
      const unsigned place = best_first || index < 0 ? detail::as_index(place_of(i)) : places[i];
      out.set_index(place, static_cast<size_t>(index));  // -1 stays -1
      // The score is read again, because its key has lost some bits.
      if (index >= 0 && out.has_values()) out.set_value(place, row.score_of(row[at[i].index]));
    }
  }
};

/// The rounds, where a player searches its keys for each entry. A search takes the time of all lanes, however few need
/// it. So in a warp, each lane looks one entry ahead of the one that it plays, and the next search is due only when
/// such an entry has won.
template <class Players, class Key, int Count, class Winners>
KERF_DETAIL_DEVICE void play_by_searching(const Players& players, const own_keys<Key, Count>& keys, bool best_first,
                                          Winners& winners) {
  constexpr bool looks_ahead = Players::are_one_warp;
  key_queue<Key, Count> queue(keys, detail::as_index(players.rank() * Count));
  entry<Key> own = queue.front();
  entry<Key> ahead = own;
  KERF_DETAIL_NO_UNROLL
  for (int round = 0; round < winners.k;) {
    bool has_run_out = false;
    KERF_DETAIL_NO_UNROLL
    do {
      const entry<Key> winner = players.least_entry(own, round);
      if (best_first) {
        winners.put(round, winner);
      } else {
        winners.insert(winner);
      }
      if (winner.index == own.index) own = ahead;
      has_run_out = winner.index == ahead.index;
      ++round;
    } while (looks_ahead && winners.lanes.vote(has_run_out || round == winners.k) == 0);
    if (round == winners.k) break;
    if (looks_ahead ? own.index == ahead.index : has_run_out) queue.pop();
    ahead = queue.front();
    if (has_run_out || !looks_ahead) own = ahead;
  }
}

/// Turns the winners' lanes into indices. Each winner's key is looked up among those of the lane that it came from.
template <class Key, int Count, int Each, class Lanes>
KERF_DETAIL_DEVICE void find_indices(const own_keys<Key, Count>& keys, held_winners<Key, Each, Lanes>& winners) {
  const Lanes& lanes = winners.lanes;
  unsigned matches[Each] = {};
  bool has_repeats = false;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Each; ++i) {
    const int from = larger(static_cast<int>(winners.at[i].index), 0);
    KERF_DETAIL_UNROLL
    for (int place = 0; place < Count; ++place) {
      matches[i] = detail::add_if(lanes.of_lane(keys.at[place], from) == winners.at[i].key, 1U << place, matches[i]);
    }
    has_repeats |= winners.at[i].index != ~0U && (matches[i] & (matches[i] - 1)) != 0;
  }
  // If a lane has a key several times, the earlier winners with that key have taken the first matches.
  if (seldom(lanes.vote(has_repeats) != 0)) {
    winners.for_each_place([&](int lane, int other) {
      const entry<Key> earlier = winners.of_lane(lane, other);
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Each; ++i) {
        const bool is_same = earlier.key == winners.at[i].key && earlier.index == winners.at[i].index;
        if (is_same && (lane * Each) + other < winners.place_of(i)) matches[i] &= matches[i] - 1;
      }
    });
  }
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Each; ++i) {
    unsigned& index = winners.at[i].index;
    if (index != ~0U) index = (index * Count) + first_set_bit(matches[i]);
  }
}

/// The rounds, where each lane has sorted its keys. A round is then one reduction, and a vote for the first lane with
/// that key. Until the last round, a winner has that vote in place of its index.
template <class Key, int Count, int Each, class Lanes>
KERF_DETAIL_DEVICE void play_by_sorting(const own_keys<Key, Count>& keys, bool best_first,
                                        held_winners<Key, Each, Lanes>& winners) {
  const Lanes& lanes = winners.lanes;
  held_winners<Key, Each, Lanes> found(lanes, winners.k, {});
  sorted_keys<Key, Count> sorted(keys);
  KERF_DETAIL_TRY_UNROLL
  for (int round = 0; round < winners.k; ++round) {
    const Key key = lanes.least(sorted.front());
    const unsigned vote = lanes.vote(sorted.front() == key && !sorted.empty());
    found.put(round, {key, vote});
    sorted.pop_if(lanes.is_first_of(vote));
  }
  KERF_DETAIL_UNROLL
  for (entry<Key>& winner : found.at) winner.index = detail::as_index(lanes.first_of(winner.index));
  detail::find_indices(keys, found);
  if (best_first) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Each; ++i) winners.at[i] = found.at[i];
  } else {
    found.for_each_place([&](int lane, int i) { winners.insert(found.of_lane(lane, i)); });
  }
}

/// Finds the `k` least of the players' keys: best first, or in the order of their indices. Collective.
template <int Each, class Players, class Key, int Count>
KERF_DETAIL_DEVICE auto play_tournament(const Players& players, const own_keys<Key, Count>& keys, int k,
                                        bool best_first) {
  held_winners<Key, Each, plain<decltype(players.lanes())>> winners(players.lanes(), k, entry<Key>::worst());
  // Where the sort overtook the searches on an H200. In a larger group, only the last winner's warp has to search.
  constexpr bool may_sort = Players::in_one_warp && (Count <= 12 || !Players::are_one_warp);
  constexpr int most_searched = Count <= 8 ? 2 : Count / 3;
  if (!may_sort || k <= most_searched) {
    detail::play_by_searching(players, keys, best_first, winners);
  } else if constexpr (may_sort) {
    detail::play_by_sorting(keys, best_first, winners);
  }
  return winners;
}

/// The tournament of a row that has up to `InLane` scores for each lane. Collective.
template <int InLane, int Each, class Lanes, class Row>
KERF_DETAIL_DEVICE auto play_row(const Lanes& lanes, const Row& row, int k) {
  return detail::play_tournament<Each>(
      lanes, detail::load_own_keys<InLane>(row, detail::as_index(lanes.rank() * InLane)), k, true);
}

}  // namespace kerf::detail
