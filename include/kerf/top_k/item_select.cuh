// The selection from items in registers, with its options and checks. warp_select and block_select both call it.
#pragma once

#include <kerf/top_k/options.cuh>
#include <kerf/top_k/tournament.cuh>

namespace kerf::detail {

/// A call on items takes k itself, where a call on a range takes the indices.
template <class T>
using if_count = cuda::std::enable_if_t<is_integer<plain<T>>, int>;
template <class T>
using unless_count = cuda::std::enable_if_t<!is_integer<plain<T>>, int>;

/// Refuses a thread's own array as the range of a selection. An array in shared memory has the same type, so only a
/// temporary can be refused at compile time.
template <class Given, class Scores>
KERF_DETAIL_DEVICE void refuse_own_scores([[maybe_unused]] const Scores& scores) {
  if constexpr (is_own_items<const Scores>) {
    static_assert(cuda::std::is_lvalue_reference_v<Given>,
                  "kerf: these scores are a thread's own, and no range; call top_k(items, k) of a kerf::warp_select "
                  "or a block_select");
    detail::require(!detail::is_local(detail::as_own_items(scores).data),
                    "kerf: these scores are a thread's own array, and no range; call top_k(items, k) of a "
                    "kerf::warp_select or a block_select\n");
  }
}

/// An item, and its place among all items. Where there is no winner, the value is 0 and the index is -1.
template <class T>
struct winner {
  T value;
  int index;
};

template <class Items, bool = is_own_items<const Items>>
struct item_among {
  using type = Items;
};
template <class Items>
struct item_among<Items, true> {
  using type = plain<decltype(cuda::std::declval<const Items&>()[0])>;
};

template <class Items>
using winner_among = winner<typename item_among<Items>::type>;

/// A thread's items, which are an array or one number.
template <class Items>
KERF_DETAIL_DEVICE auto items_to_select(const Items& items) {
  if constexpr (is_own_items<const Items>) {
    return detail::checked_own_items<true>(items);
  } else {
    static_assert(!is_range<Items>,
                  "kerf: this call takes a thread's own T[K], cuda::std::array or number; for a range, call "
                  "top_k(scores, indices) of a block_select");
    return own_items<const Items, 1>{&items};
  }
}

template <class T, class... Options>
KERF_DETAIL_DEVICE compared_keys<score_for<T>> order_of(const Options&... /*options*/) {
  return {!has_option<smallest_option, Options...>};
}

template <class Players, class T, size_t Size, class... Options>
KERF_DETAIL_DEVICE auto keys_of_items(const Players& players, own_items<const T, Size> own, const Options&... options) {
  static_assert(Size <= most_own_keys,
                "kerf: top-k takes up to 32 items from a thread; give more to a block_select as a range");
  constexpr int count = smaller<size_t>(Size, most_own_keys);
  int present = count;
  if constexpr (has_option<length_option, Options...>) {
    present = detail::length_within(players.size() * count, options...) - (players.rank() * count);
  }
  return detail::keys_of<count>(own.data, present, detail::order_of<T>(options...));
}

template <class T, class Key, class... Options>
KERF_DETAIL_DEVICE winner<T> as_winner(entry<Key> found, const Options&... options) {
  const auto index = static_cast<int>(found.index);
  return {detail::convert<T>(index < 0 ? score_for<T>{} : detail::order_of<T>(options...).score_of(found.key)), index};
}

/// Gives each lane `Each` of the `k` best of the players' items. Collective.
template <int Each, class Players, class Items, class Integer, class... Options>
KERF_DETAIL_DEVICE auto select_items(const Players& players, const Items& items, Integer k, const Options&... options) {
  takes<smallest_option, best_first_option, length_option>::check(options...);
  static_assert(Each >= 1 && Each <= most_own_keys, "kerf: a thread can get 1 to 32 winners");
  const int room = smaller(players.size(), int{warp_size}) * Each;
  detail::require(detail::saturated_count(k) <= detail::as_index(room),
                  "kerf: top_k was given a k of %lld, and its lanes hold %lld winners; top_k<2> gives each lane two\n",
                  k, room);
  const auto own = detail::items_to_select(items);
  using item = plain<decltype(*own.data)>;
  const auto held = detail::play_tournament<Each>(players, detail::keys_of_items(players, own, options...),
                                                  static_cast<int>(k), has_option<best_first_option, Options...>);
  cuda::std::array<winner<item>, Each> winners;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Each; ++i) winners[detail::as_index(i)] = detail::as_winner<item>(held.at[i], options...);
  return winners;
}

/// Gives each player the best of all their items. Collective.
template <class Players, class Items, class... Options>
KERF_DETAIL_DEVICE auto best_item(const Players& players, const Items& items, const Options&... options) {
  takes<smallest_option, length_option>::check(options...);
  const auto own = detail::items_to_select(items);
  const auto keys = detail::keys_of_items(players, own, options...);
  const key_queue queue(keys, detail::as_index(players.rank() * keys.count));
  return detail::as_winner<plain<decltype(*own.data)>>(players.least_entry(queue.front(), 0), options...);
}

}  // namespace kerf::detail
