// Exact top-k by a block, or another group: of a range in shared or global memory, or of items in registers.
//
// A map of top_k/. device/top_k.cuh maps the files whose names begin with device_.
//
//   keys           turns scores into unsigned keys; the best score has the least key
//   tournament     selects from items in registers, with one reduction for each winner
//   own_keys       one thread's keys in a tournament; `players` has the reductions across its threads
//   item_select    the checks of a selection from registers; `options` has the options of every top-k
//   select_row     selects from a range: it calls the four files below in turn, and falls back on `radix_select`
//   sample         guesses, from a sample, a threshold that a few more than k scores pass
//   filter         reads the range once, and lists the scores that pass, which are the candidates
//   candidates     that list in shared memory, and the search for the k winners in it
//   sort_winners   puts the winners in order, by index or best first
#pragma once

#include <kerf/top_k/item_select.cuh>
#include <kerf/top_k/select_row.cuh>

namespace kerf {

/// The cells that a `block_select` needs to select `k` scores or fewer, of any type: 16 KiB for a small k, 48 KiB for
/// 2,048, and never more than 63 KiB. A k above 4,096 is faster with 4 * k cells.
template <class Integer>
__host__ __device__ constexpr detail::size_t select_cells(Integer k) {
  constexpr unsigned most_cells = 63 * 1024 / sizeof(unsigned);
  const unsigned listed = detail::smaller(detail::saturated_count(k), unsigned{detail::most_best_first});
  return detail::smaller(detail::list_overhead(listed) + (2 * detail::usual_capacity(listed)), most_cells);
}

/// The cells that it needs to select only from items in registers: about 1 KiB.
__host__ __device__ constexpr detail::size_t select_cells() { return detail::tournament_cells; }

/// Selects the best scores of a range, or the best of its threads' items.
template <class Group = detail::whole_block>
class block_select {
 public:
  /// Takes `cells`, a range of `unsigned` in shared memory, over from whatever used it before. Collective.
  /// Option: synced.
  template <class Given, class Cells, class... Options, detail::if_group<Given> = 0>
  KERF_DETAIL_DEVICE block_select(const Given& group, Cells&& cells, Options... options)
      : group_(detail::as_group_of_object<Group>(group)), cells_(detail::output_span(group_, cells)) {
    static_assert(cuda::std::is_same_v<detail::element_of<Cells>, unsigned>,
                  "kerf: the cells of a block_select must be unsigned");
    detail::takes<detail::synced_option>::check(options...);
    detail::enter(group_, options...);
  }

  /// The same for the whole block.
  template <class Cells, class... Options, detail::unless_group<Cells> = 0,
            cuda::std::enable_if_t<!cuda::std::is_same_v<detail::plain<Cells>, block_select>, int> = 0>
  KERF_DETAIL_DEVICE explicit block_select(Cells&& cells, Options... options)
      : block_select(this_block(), cells, options...) {}

  block_select(const block_select&) = delete;
  block_select& operator=(const block_select&) = delete;
  ~block_select() = default;

  /// Sets `indices` to those of the `indices.size()` largest scores, in ascending order, and then to -1 if the scores
  /// are fewer. Of equal scores the lower index wins. NaNs are equal and above +infinity, and -0 equals +0.
  /// Collective; a barrier on entry and on return. Options: smallest, best_first, values_to, transform, length, synced.
  template <class Scores, class Indices, class... Options, detail::unless_count<Indices> = 0>
  KERF_DETAIL_DEVICE void top_k(Scores&& scores, Indices&& indices, Options... options) const {
    using namespace detail;
    takes<smallest_option, best_first_option, values_option, transform_option, length_option, synced_option>::check(
        options...);
    constexpr bool sorted = has_option<best_first_option, Options...>;
    detail::refuse_own_scores<Scores>(scores);
    const auto in = detail::common_span(group_, scores);
    const auto out = detail::output_span(group_, indices);
    const auto values = detail::option_value<values_option>(options...);
    const size_t size = detail::length_within(in.size(), options...);
    const size_t k = out.size();
    detail::require(cells_.size() >= kerf::select_cells(k), "kerf: selecting %lld scores was given only %lld cells\n",
                    k, cells_.size());
    detail::require(size <= detail::most_indexed<element_of<Indices>>(),
                    "kerf: indices of 32 bits are too narrow for %lld scores\n", size);
    detail::require(!sorted || (k <= most_best_first && size <= most_listed_size),
                    "kerf: best_first takes up to 4096 of up to 4294901760 scores, and was given %lld of %lld\n", k,
                    size);
    auto function = detail::option_or<transform_option>(unchanged{}, options...);
    const score_row<plain<element_of<Scores>>, decltype(function)> row = {in.data(), size, 1, function,
                                                                          !has_option<smallest_option, Options...>};
    const auto read = detail::as_plane(in.first(size));
    detail::check_top_k_apart(detail::as_plane(cells_), read, detail::as_plane(out));
    detail::check_top_k_apart(detail::as_plane(out), read);
    if constexpr (has_option<values_option, Options...>) {
      detail::check_value_type<plain<decltype(*values.data)>, typename decltype(row)::given_score>();
      detail::check_common(group_, values.data, values.size());
      detail::require(values.rows == 1 && values.cols >= k,
                      "kerf: the top %lld was given values_to with a row of %lld\n", k,
                      values.rows == 1 ? values.cols : 0);
      detail::check_top_k_apart(values.corner(1, k), read, detail::as_plane(out), detail::as_plane(cells_));
    }
    detail::enter(group_, options...);

    const range_output<plain<element_of<Indices>>, plain<decltype(values)>> winners = {out.data(), values};
    if (Group::most_threads == warp_size && group_.num_threads() == warp_size && size <= in_lane * warp_size &&
        k <= warp_size) {
      if constexpr (Group::most_threads == warp_size) {
        const subwarp_players<warp_size> lanes(warp_size);
        detail::play_row<in_lane, 1>(lanes, row, static_cast<int>(k)).write(row, sorted, winners);
      }
    } else {
      detail::select_from_row(group_, cells_, row, k, sorted, winners, no_cluster{});
    }
    group_.sync_all();  // with `synced`, no barrier has counted the threads yet
  }

  /// The `k` best of the threads' own `items`, as in warp_select. Lane j of each warp gets winner j. Collective.
  /// Options: smallest, best_first, length.
  template <class Items, class Integer, class... Options, detail::if_count<Integer> = 0>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::winner_among<Items> top_k(const Items& items, Integer k,
                                                                     Options... options) const {
    return top_k<1>(items, k, options...)[0];
  }

  /// The same, where lane j gets an array with the winners from `Each` * j on.
  template <int Each, class Items, class Integer, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE cuda::std::array<detail::winner_among<Items>, Each> top_k(const Items& items,
                                                                                             Integer k,
                                                                                             Options... options) const {
    const auto winners = detail::select_items<Each>(players(), items, k, options...);
    group_.sync_all();  // the next call may write the cells at once
    return winners;
  }

  /// The argmax: every thread gets the one best item. Collective. Options: smallest, length.
  template <class Items, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::winner_among<Items> best(const Items& items, Options... options) const {
    const auto winner = detail::best_item(players(), items, options...);
    group_.sync_all();
    return winner;
  }

 private:
  /// A whole warp keeps a short range in its registers, with this many scores in each lane.
  static constexpr unsigned in_lane = 16;

  [[nodiscard]] KERF_DETAIL_DEVICE detail::group_players<Group> players() const {
    detail::require(cells_.size() >= kerf::select_cells(), "kerf: selecting from items needs %lld cells, not %lld\n",
                    kerf::select_cells(), cells_.size());
    return {group_, cells_};
  }

  Group group_;
  cuda::std::span<unsigned> cells_;
};

template <class Cells, class... Options, detail::unless_group<Cells> = 0>
block_select(Cells&&, Options...) -> block_select<>;

template <class Group, class Cells, class... Options, detail::if_group<Group> = 0>
block_select(const Group&, Cells&&, Options...) -> block_select<detail::group_of<Group>>;

}  // namespace kerf
