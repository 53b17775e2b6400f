// Exact top-k of a range, or of each row of an image, by the whole device.
//
// A map of the files in top_k/ whose names begin with device_. block/block_select.cuh maps the others.
//
//   launch         checks the arguments, makes a `job` of them, and runs what `plan` chooses
//   short_rows     a warp, or a part of one, for each row of up to 1,024 scores
//   transposed     a few threads for each of the many rows of a column-major image
//   few_rows       a block or a `cluster` for each of up to some hundred rows, for a k up to 64; it calls `few_winners`
//   in_registers   the same for a larger k or a shorter row, or for many winners in many rows; it holds
//                  `warp_scores`, and calls `key_search`
//   rows           a block or a cluster for any other row, which works as block_select does
//   radix_select   many blocks for each row, if k is too large for shared memory
//
// To follow a score, read `launch_top_k` and `launch_blocks` in device_launch.cuh, and then device_rows.cuh.
#pragma once

#include <kerf/top_k/device_launch.cuh>

namespace kerf::device {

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
    return detail::check_and_select(scores, detail::as_plane(indices), options...);
  } else {
    return {};
  }
}

/// The same for each row of an image. k is the width of `indices`.
template <class Scores, class Indices, class... Options>
static status top_k_rows(Scores&& scores, Indices&& indices, Options... options) {
  static_assert(detail::is_image<detail::plain<Scores>> && detail::is_image<detail::plain<Indices>>,
                "kerf: top_k_rows takes two rank-2 mdspans, such as kerf::image gives");
  return detail::check_and_select(scores, detail::as_plane(indices), options...);
}

}  // namespace kerf::device
