// Histograms of ranges and images in device memory, with any number of bins.
//
// The rest is in kerf/histogram/, in the files that begin with `device_`. device_launch.cuh checks a call, and
// device_plan.cuh chooses one of five strategies. `channels` counts with kerf::block_histogram_set, and the others with
// kerf::block_histogram.
//
//   shared     a block counts a tile in shared memory; if the bins do not fit, several blocks count a slice each
//   channels   the same for all the channels of interleaved pixels at once
//   batches    a block counts the histograms of several short rows, or of neighbouring columns, at once
//   partition  one kernel sorts tiles by the high bits of the bins, and another counts each bucket in shared memory
//   global     atomics in global memory, behind a cache of frequent bins
//
// `job` holds the arguments that all the kernels take. `lookup_table` makes kerf's binners faster, and
// `hot_bins` makes skewed floating-point weights faster. `first_fetch` starts the reading early.
//
// To follow a sample, read `histogram` and `run_in_shared` in device_launch.cuh, and then device_shared.cuh.
#pragma once

#include <kerf/histogram/device_launch.cuh>

namespace kerf {

/// Add to the counts that are already there.
inline constexpr detail::option<detail::keep_counts_option> keep_counts{};

namespace device {

/// Overwrites the range `counts` with how many samples fall in each bin. `samples` is a range, an image or a
/// `generate`, and `binner` is a pure function from a sample to its bin. A sample in no bin is dropped. Options:
/// stream, weights, keep_counts, workspace, workspace_size_to.
template <class Samples, class Binner, class Counts, class... Options,
          cuda::std::enable_if_t<!detail::is_option<detail::plain<Counts>>, int> = 0>
static status histogram(const Samples& samples, const Binner& binner, Counts&& counts, Options... options) {
  return detail::histogram<false>(samples, binner, detail::as_plane(detail::as_span(counts)), options...);
}

/// The same, where each sample is its bin.
template <class Samples, class Counts, class... Options,
          cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
static status histogram(const Samples& samples, Counts&& counts, Options... options) {
  return device::histogram(samples, detail::unchanged{}, counts, options...);
}

/// One histogram for each row of the image `samples`, to that row of the image `counts`. Strides can make the rows
/// channels or columns. Options: those of `histogram`.
template <class Samples, class Binner, class Counts, class... Options,
          cuda::std::enable_if_t<!detail::is_option<detail::plain<Counts>>, int> = 0>
static status histogram_rows(const Samples& samples, const Binner& binner, Counts&& counts, Options... options) {
  static_assert(detail::is_image<Samples> && detail::is_image<detail::plain<Counts>>,
                "kerf: histogram_rows takes samples and counts as rank-2 mdspans, such as kerf::image gives");
  return detail::histogram<true>(samples, binner, detail::as_plane(counts), options...);
}

/// The same, where each sample is its bin.
template <class Samples, class Counts, class... Options,
          cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
static status histogram_rows(const Samples& samples, Counts&& counts, Options... options) {
  return device::histogram_rows(samples, detail::unchanged{}, counts, options...);
}

}  // namespace device
}  // namespace kerf
