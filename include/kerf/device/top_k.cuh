// Exact top-k of a range, or of each row of an image, by the whole device.
#pragma once

#include <kerf/top_k/device_launch.cuh>

namespace kerf {
namespace detail {
namespace {

template <class Scores, class Index, class... Options>
status top_k_of(Scores& input, plane<Index> indices, const Options&... options) {
  const auto given = detail::as_plane(input);
  using item = plain<decltype(*given.data)>;
  takes<smallest_option, best_first_option, values_option, transform_option, length_option, length_from_option,
        stream_option, workspace_option, workspace_size_option, top_k_schedule_option>::check(options...);
  constexpr bool has_values = has_option<values_option, Options...>;
  constexpr bool has_lengths = has_option<length_from_option, Options...>;
  constexpr bool sorted = has_option<best_first_option, Options...>;
  constexpr size_t most_cols = detail::most_indexed<Index>();
  auto transform = detail::after_generator(input, detail::option_or<transform_option>(unchanged{}, options...));
  // These two have a type without their options too, so that the kernels are the same with and without them.
  using usual_value =
      cuda::std::conditional_t<is_number<item> && !has_option<transform_option, Options...>, item, float>;
  const auto values = detail::option_or<values_option>(plane<usual_value>{}, options...);
  const auto* lengths = detail::option_or<length_from_option>(static_cast<const int*>(nullptr), options...);

  KERF_DETAIL_TRY(detail::check_functions(options...));
  KERF_DETAIL_TRY(check_shape({given.read_only(), "the scores", is_strided<plain<Scores>>}));
  KERF_DETAIL_TRY(check_shape({indices, "the indices"}));
  KERF_DETAIL_TRY(check_shape({values, "values_to"}));
  KERF_DETAIL_TRY(detail::check_length(given.cols, options...));
  const auto scores = given.read_only().corner(given.rows, detail::length_within(given.cols, options...));
  if (indices.rows != scores.rows) {
    return refuse(cudaErrorInvalidValue, "kerf: %zu rows of scores were given %zu rows of indices", scores.rows,
                  indices.rows);
  }
  if (has_values && (values.rows != indices.rows || values.cols != indices.cols)) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: %zu x %zu indices were given values_to of %zu x %zu; the two must have one shape",
                  indices.rows, indices.cols, values.rows, values.cols);
  }
  if (scores.cols > most_cols) {
    return refuse(cudaErrorInvalidValue, "kerf: these indices are too narrow for a row of %zu scores; use 64 bits",
                  scores.cols);
  }
  if (sorted && indices.cols > most_best_first) {
    return refuse(cudaErrorInvalidValue, "kerf: best_first takes a k of up to %u, and was given %zu", most_best_first,
                  indices.cols);
  }
  const span read_lengths(lengths, has_lengths ? scores.rows : 0);
  KERF_DETAIL_TRY(detail::check_memory({{scores, "the scores"},
                                        {detail::as_plane(read_lengths), "length_from"},
                                        {indices, "the indices"},
                                        {values, "values_to"}},
                                       in_place::refused, options...));

  const plane<byte> index_bytes = {reinterpret_cast<byte*>(const_cast<plain<Index>*>(indices.data)), indices.rows,
                                   indices.cols, indices.row_stride * sizeof(Index),
                                   indices.col_stride * sizeof(Index)};
  using job = top_k_job<item, decltype(transform), plain<decltype(*values.data)>, plain<decltype(*lengths)>>;
  return detail::launch_top_k(job{scores, transform, lengths, index_bytes, values, sizeof(Index) == 8,
                                  !has_option<smallest_option, Options...>, sorted},
                              options...);
}

}  // namespace
}  // namespace detail

namespace device {

/// Sets `indices` to those of the `indices.size()` largest scores, in ascending order, and then to -1 if the scores are
/// fewer. Of equal scores the lower index wins. NaNs are equal and above +infinity, and -0 equals +0.
/// Options: smallest, best_first, values_to, transform, length, length_from, stream, workspace, workspace_size_to.
template <class Scores, class Indices, class... Options>
static status top_k(Scores&& scores, Indices&& indices, Options... options) {
  static_assert(!detail::is_image<detail::plain<Scores>> && !detail::is_image<detail::plain<Indices>>,
                "kerf: top_k takes ranges; top_k_rows takes images");
  constexpr bool has_indices = detail::is_range<Indices> || detail::is_image<detail::plain<Indices>>;
  static_assert(has_indices, "kerf: top_k takes the scores and then a range of indices, whose size is k");
  if constexpr (has_indices) {
    return detail::top_k_of(scores, detail::as_plane(indices), options...);
  } else {
    return {};
  }
}

/// The same for each row of an image. k is the width of `indices`.
template <class Scores, class Indices, class... Options>
static status top_k_rows(Scores&& scores, Indices&& indices, Options... options) {
  static_assert(detail::is_image<detail::plain<Scores>> && detail::is_image<detail::plain<Indices>>,
                "kerf: top_k_rows takes two rank-2 mdspans, such as kerf::image gives");
  return detail::top_k_of(scores, detail::as_plane(indices), options...);
}

}  // namespace device
}  // namespace kerf
