// A stable sort by bin of a range in device memory, with any number of bins.
//
// In sort/, device_launch.cuh checks the arguments and runs what device_plan.cuh chooses:
//   - A pass counts each tile (device_pass.cuh), and then ranks it with a block_rank and writes it
//     (device_scatter.cuh). Many bins take several passes, and then a scan for the offsets (device_offsets.cuh).
//   - Few samples take one kernel instead (device_small.cuh, and device_sparse.cuh for very many bins).
//
// To follow a sample, read `count_tiles` in device_pass.cuh, and then `scatter_tiles` in device_scatter.cuh.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/sort/device_launch.cuh>

namespace kerf::device {

/// Sets `order[offsets[b]]` up to `order[offsets[b + 1]]` to the indices of the samples in bin b, ascending. There are
/// `offsets.size() - 1` bins, and `binner` is a pure function from a sample to its bin. A sample in no bin is dropped,
/// and the rest of `order` is left alone. `samples` may be a `generate`, and `order` a `sink`.
/// Options: pad_to, tile_bins_to, stream, workspace, workspace_size_to.
template <class Samples, class Binner, class Order, class Offsets, class... Options,
          cuda::std::enable_if_t<!detail::is_option<detail::plain<Offsets>>, int> = 0>
static status sort_by_bin(const Samples& samples, const Binner& binner, Order&& order, Offsets&& offsets,
                          Options... options) {
  return detail::check_and_sort(samples, binner, order, detail::as_row(offsets), options...);
}

/// The same, where each sample is its bin.
template <class Samples, class Order, class Offsets, class... Options,
          cuda::std::enable_if_t<(detail::is_option<Options> && ...), int> = 0>
static status sort_by_bin(const Samples& samples, Order&& order, Offsets&& offsets, Options... options) {
  return device::sort_by_bin(samples, detail::unchanged{}, order, offsets, options...);
}

}  // namespace kerf::device
