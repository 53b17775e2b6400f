// Exact top-k by a block, or another group, of a range in shared or global memory.
//
// Where the rest is: top_k/selection.cuh has the method. It guesses a bound (sample.cuh), reads the row once
// (sieve.cuh), finds the winners among the candidates (list.cuh), and orders them (sort.cuh). radix.cuh needs no guess,
// and in_warp.cuh no list.
#pragma once

#include <kerf/top_k/in_warp.cuh>
#include <kerf/top_k/options.cuh>
#include <kerf/top_k/selection.cuh>

namespace kerf {
namespace detail {

/// Where `block_select` writes. `Values` is a plane, or a null pointer.
template <class Index, class Values>
struct range_winners {
  Index* indices;
  Values values;

  KERF_DETAIL_DEVICE static constexpr bool has_values() { return !cuda::std::is_null_pointer_v<Values>; }
  KERF_DETAIL_DEVICE void set_index(size_t place, size_t index) const { indices[place] = static_cast<Index>(index); }

  template <class Score>
  KERF_DETAIL_DEVICE void set_value([[maybe_unused]] size_t place, [[maybe_unused]] Score x) const {
    if constexpr (has_values()) values(0, place) = detail::convert<plain<decltype(*values.data)>>(x);
  }
};

}  // namespace detail

/// The cells that a `block_select` needs to select `k` scores or fewer, of any type: 16 KiB for a small k, 48 KiB for
/// 2,048, and never more than 63 KiB. A k above 4,096 is faster with 4 * k cells.
template <class Integer>
__host__ __device__ constexpr detail::size_t select_cells(Integer k) {
  constexpr unsigned most_cells = 63 * 1024 / sizeof(unsigned);
  const unsigned listed = detail::smaller(detail::saturated_count(k), unsigned{detail::most_best_first});
  return detail::smaller(detail::list_overhead(listed) + (2 * detail::usual_capacity(listed)), most_cells);
}

/// Selects the best scores of a range.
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
  template <class Scores, class Indices, class... Options>
  KERF_DETAIL_DEVICE void top_k(Scores&& scores, Indices&& indices, Options... options) const {
    using namespace detail;
    takes<smallest_option, best_first_option, values_option, transform_option, length_option, synced_option>::check(
        options...);
    constexpr bool sorted = has_option<best_first_option, Options...>;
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
    check_apart(detail::as_plane(cells_), read, detail::as_plane(out));
    check_apart(detail::as_plane(out), read);
    if constexpr (has_option<values_option, Options...>) {
      detail::check_value_type<plain<decltype(*values.data)>, typename decltype(row)::given_score>();
      detail::check_common(group_, values.data, values.size());
      detail::require(values.rows == 1 && values.cols >= k,
                      "kerf: the top %lld was given values_to with a row of %lld\n", k,
                      values.rows == 1 ? values.cols : 0);
      check_apart(values.corner(1, k), read, detail::as_plane(out), detail::as_plane(cells_));
    }
    detail::enter(group_, options...);

    const range_winners<plain<element_of<Indices>>, plain<decltype(values)>> winners = {out.data(), values};
    if (Group::most_threads == warp_size && group_.num_threads() == warp_size && fits_in_warp(size, k)) {
      if constexpr (Group::most_threads == warp_size) {
        detail::select_in_warp<most_in_lane>(detail::as_index(group_.thread_rank()), row, static_cast<unsigned>(k),
                                             sorted, cells_.data(), winners);
      }
    } else {
      detail::select_from_row(group_, cells_, row, k, sorted, winners, alone{});
    }
    group_.sync_all();  // with `synced`, no barrier has counted the threads yet
  }

 private:
  template <class T, class... Others>
  KERF_DETAIL_DEVICE static void check_apart(detail::plane<T> written, detail::plane<Others>... others) {
    detail::require((!detail::overlap(written, others) && ...),
                    "kerf: the scores, indices, values and cells of top_k must lie apart\n");
  }

  Group group_;
  cuda::std::span<unsigned> cells_;
};

template <class Cells, class... Options, detail::unless_group<Cells> = 0>
block_select(Cells&&, Options...) -> block_select<>;

template <class Group, class Cells, class... Options, detail::if_group<Group> = 0>
block_select(const Group&, Cells&&, Options...) -> block_select<detail::group_of<Group>>;

}  // namespace kerf
