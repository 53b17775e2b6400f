// The options of top-k, and its outputs.
#pragma once

#include <kerf/core/images.cuh>
#include <kerf/core/operators.cuh>
#include <kerf/core/options.cuh>

namespace kerf {
namespace detail {

struct smallest_option;
struct best_first_option;
struct values_option;

/// The index of a place that has no winner: -1 in any integer type.
inline constexpr size_t no_winner = ~size_t{0};

/// The longest row for which an `Index` can hold every index, and also `no_winner`.
template <class Index>
__host__ __device__ constexpr size_t most_indexed() {
  static_assert(cuda::std::is_integral_v<Index> && (sizeof(Index) == 4 || sizeof(Index) == 8),
                "kerf: the indices of top-k must be integers of 32 or 64 bits");
  static_assert(!cuda::std::is_const_v<Index>, "kerf: the indices of top-k cannot be const");
  return largest_integer<Index> + (cuda::std::is_signed_v<Index> ? 1 : 0);
}

/// Refuses integers in `values_to` that cannot hold every score. A float takes the nearest value that it has.
template <class Value, class Score>
__host__ __device__ constexpr void check_value_type() {
  static_assert(!truncates<Value, Score>, "kerf: integers in values_to would truncate these scores");
  if constexpr (cuda::std::is_integral_v<Value> && cuda::std::is_integral_v<Score>) {
    static_assert(cuda::std::numeric_limits<Value>::digits >= cuda::std::numeric_limits<Score>::digits &&
                      (cuda::std::is_signed_v<Value> || !cuda::std::is_signed_v<Score>),
                  "kerf: the type of values_to cannot hold every score; give it the scores' type, or a wider one");
  }
}

/// Where `block_select` writes. `Values` is a plane, or a null pointer if the values are not wanted.
template <class Index, class Values>
struct range_output {
  Index* indices;
  Values values;

  KERF_DETAIL_DEVICE static constexpr bool has_values() { return !cuda::std::is_null_pointer_v<Values>; }
  KERF_DETAIL_DEVICE void set_index(size_t place, size_t index) const { indices[place] = static_cast<Index>(index); }

  template <class Score>
  KERF_DETAIL_DEVICE void set_value([[maybe_unused]] size_t place, [[maybe_unused]] Score x) const {
    if constexpr (has_values()) values(0, place) = detail::convert<plain<decltype(*values.data)>>(x);
  }
};

template <class T, class... Others>
KERF_DETAIL_DEVICE void check_top_k_apart(plane<T> written, plane<Others>... others) {
  detail::require(detail::lies_apart(written, others...),
                  "kerf: the scores, indices, values and cells of top_k must lie apart\n");
}

}  // namespace detail

/// Top-k selects the smallest scores instead of the largest.
KERF_DETAIL_CONSTANT detail::option<detail::smallest_option> smallest{};

/// Top-k orders its winners by score, and those that tie by index. k is at most 4,096.
KERF_DETAIL_CONSTANT detail::option<detail::best_first_option> best_first{};

/// Top-k also writes the winners' scores, to a range or an image of the indices' shape.
template <class Values>
__host__ __device__ auto values_to(Values&& values) {
  static_assert(detail::can_be_kept<Values>, "kerf: values_to keeps its range, so it cannot take a temporary owner");
  using given = detail::plain<Values>;
  if constexpr (!detail::is_image<given> && !detail::works_on_either_side<given>) detail::refuse_range_in_kernel();
  const auto all = detail::as_plane(values);
  static_assert(!cuda::std::is_const_v<cuda::std::remove_pointer_t<decltype(all.data)>>,
                "kerf: values_to takes memory that can be written");
  return detail::option<detail::values_option, detail::plain<decltype(all)>>{all};
}

}  // namespace kerf
