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

/// One thread's side of a selection from items.
template <class T, size_t Size, class... Options>
struct item_selection {
  static_assert(Size <= most_own_keys,
                "kerf: top-k takes up to 32 items from a thread; give more to a block_select as a range");
  static constexpr int count = smaller<size_t>(Size, most_own_keys);
  using order = compared_keys<score_for<T>>;
  static constexpr bool largest = !has_option<smallest_option, Options...>;

  indices_from indices;
  key_queue<typename order::key, count> queue;

  template <class Players>
  KERF_DETAIL_DEVICE item_selection(const Players& players, own_items<const T, Size> own, const Options&... options)
      : indices{detail::as_index(players.rank() * count)},
        queue(detail::queue_of<count>(
            own.data,
            has_option<length_option, Options...>
                ? detail::length_within(players.size() * count, options...) - (players.rank() * count)
                : count,
            order{largest})) {}

  KERF_DETAIL_DEVICE static winner<T> winner_of(entry<typename order::key> found) {
    const auto index = static_cast<int>(found.index);
    return {detail::convert<T>(index < 0 ? score_for<T>{} : order{largest}.score_of(found.key)), index};
  }
};

/// Gives each lane `Each` of the `k` best of the players' items. Collective.
template <int Each, class Players, class Items, class Integer, class... Options>
KERF_DETAIL_DEVICE auto select_items(const Players& players, const Items& items, Integer k, const Options&... options) {
  takes<smallest_option, best_first_option, length_option>::check(options...);
  static_assert(Each >= 1 && Each <= most_own_keys, "kerf: a thread can get 1 to 32 winners");
  const int room = smaller(players.size(), int{warp_size}) * Each;
  detail::require(detail::saturated_count(k) <= detail::as_index(room),
                  "kerf: top_k was given a k of %lld, and its lanes hold %lld winners; top_k<2> gives each lane two\n",
                  k, room);
  item_selection own(players, detail::items_to_select(items), options...);
  const auto held = detail::play_tournament<Each>(players, own.queue, own.indices, static_cast<int>(k),
                                                  has_option<best_first_option, Options...>);
  cuda::std::array<decltype(own.winner_of(held.at[0])), Each> winners;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Each; ++i) winners[detail::as_index(i)] = own.winner_of(held.at[i]);
  return winners;
}

/// Gives each player the best of all their items. Collective.
template <class Players, class Items, class... Options>
KERF_DETAIL_DEVICE auto best_item(const Players& players, const Items& items, const Options&... options) {
  takes<smallest_option, length_option>::check(options...);
  const item_selection own(players, detail::items_to_select(items), options...);
  return own.winner_of(players.least(own.queue.front(own.indices), 0));
}

}  // namespace kerf::detail
