// The keys in one thread's registers, and two ways to take them in order: by a search for each, or by one sort.
#pragma once

#include <kerf/arch/shuffles.cuh>
#include <kerf/top_k/keys.cuh>

namespace kerf::detail {

/// A thread marks its keys in the bits of one word.
inline constexpr int most_own_keys = 32;

template <class Key, int Count>
struct own_keys {
  static constexpr int count = Count;

  Key at[Count];
  unsigned present = ~0U >> (most_own_keys - Count);  // a bit for each key that exists; the others are the worst key

  /// Only the first `existing` keys exist, and `key_at(i)` gives them. That number may be negative, or more than
  /// `Count`.
  template <class KeyAt>
  KERF_DETAIL_DEVICE own_keys(int existing, KeyAt key_at) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) at[i] = key_at(i);
    if (existing >= Count) return;
    keep_memory_order();  // keeps this a branch, which whole rows skip
    present = (1U << larger(existing, 0)) - 1;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) at[i] = i < existing ? at[i] : ~Key{0};
  }
};

/// The keys of a thread's `scores`.
template <int Count, class Score, class T>
KERF_DETAIL_DEVICE auto keys_of(const T* scores, int count, compared_keys<Score> order) {
  return own_keys<typename compared_keys<Score>::key, Count>(
      count, [&](int i) { return order.key_of(detail::convert<Score>(scores[i])); });
}

/// The keys of up to `Count` of a row's scores, from `first` on.
template <int Count, class Row>
KERF_DETAIL_DEVICE auto load_own_keys(const Row& row, unsigned first) {
  typename Row::score scores[Count] = {};
  const int present = row.load_scores(first, scores);
  return detail::keys_of<Count>(scores, present, compared_keys<typename Row::score>{row.largest});
}

/// The index of the lowest bit that is set.
KERF_DETAIL_DEVICE unsigned first_set_bit(unsigned bits) { return as_index(__ffs(static_cast<int>(bits)) - 1); }

/// The `n`-th least of the words of a whole warp, counted from 1. Only words with all bits set may be equal.
/// Collective.
KERF_DETAIL_DEVICE unsigned nth_least(unsigned own, unsigned n) {
  unsigned taken = warp_min(own);
  KERF_DETAIL_NO_UNROLL
  for (unsigned round = 1; round < n; ++round) taken = warp_min(own > taken ? own : ~0U);
  return taken;
}

/// How far the least key that is not below `from` is above it. Keys below `from` wrap round in the subtraction, so one
/// of those is found only if there is no other.
template <class Key, int Count>
KERF_DETAIL_DEVICE Key least_distance(const Key (&keys)[Count], Key from) {
  Key distance = keys[0] - from;
  KERF_DETAIL_UNROLL
  for (int i = 1; i < Count; ++i) distance = smaller<Key>(distance, keys[i] - from);
  return distance;
}

/// Gives out keys in ascending order, and equal ones in the order of their places. Registers cannot be indexed at run
/// time, so each step searches them all.
template <class Key, int Count>
class key_queue {
 public:
  /// The keys have the indices from `first` on.
  KERF_DETAIL_DEVICE key_queue(const own_keys<Key, Count>& keys, unsigned first) : keys_(keys), first_(first) {
    find_least_from(0);
  }

  /// The next entry, or `worst()` if none is left.
  [[nodiscard]] KERF_DETAIL_DEVICE entry<Key> front() const {
    return {least_, places_ == 0 ? ~0U : first_ + first_set_bit(places_)};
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
  KERF_DETAIL_DEVICE void find_least_from(Key from) {
    least_ = from + detail::least_distance(keys_.at, from);
    places_ = 0;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) places_ = detail::add_if(keys_.at[i] == least_, 1U << i, places_);
    places_ &= keys_.present;
  }

  own_keys<Key, Count> keys_;
  unsigned first_;
  Key least_ = 0;
  unsigned places_ = 0;  // a bit for each key that equals `least_`, and has not been given out
};

/// Batcher's merge exchange, a sorting network for any count. The letters are those of Knuth's algorithm 5.2.2M, and
/// `Top` is the greatest power of two below the count.
template <int Top, int P = Top, int Q = Top, int D = P, int R = 0, class Key, int Count>
KERF_DETAIL_DEVICE void merge_exchange(Key (&keys)[Count]) {
  KERF_DETAIL_UNROLL
  for (int i = 0; i + D < Count; ++i) {
    if ((i & P) != R) continue;
    const Key least = smaller(keys[i], keys[i + D]);
    keys[i + D] = larger(keys[i], keys[i + D]);
    keys[i] = least;
  }
  if constexpr (Q > P) {
    detail::merge_exchange<Top, P, Q / 2, Q - P, P>(keys);
  } else if constexpr (P > 1) {
    detail::merge_exchange<Top, P / 2>(keys);
  }
}

/// Gives out keys in ascending order, from one sort. It does not know their places, which would make the sort nearly
/// three times as slow.
template <class Key, int Count>
class sorted_keys {
 public:
  KERF_DETAIL_DEVICE explicit sorted_keys(const own_keys<Key, Count>& keys)
      : keys_(keys), left_(detail::as_index(__popc(keys.present))) {
    constexpr int top = Count > 16 ? 16 : Count > 8 ? 8 : Count > 4 ? 4 : Count > 2 ? 2 : 1;
    detail::merge_exchange<top>(keys_.at);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE bool empty() const { return left_ == 0; }

  /// The worst key, if none is left.
  [[nodiscard]] KERF_DETAIL_DEVICE Key front() const { return keys_.at[0]; }

  /// With no branch, since some lane of the warp always has to pop.
  KERF_DETAIL_DEVICE void pop_if(bool condition) {
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Count; ++i) keys_.at[i - 1] = condition ? keys_.at[i] : keys_.at[i - 1];
    keys_.at[Count - 1] = condition ? ~Key{0} : keys_.at[Count - 1];
    left_ = detail::add_if(condition, ~0U, left_);
  }

 private:
  own_keys<Key, Count> keys_;
  unsigned left_;
};

}  // namespace kerf::detail
