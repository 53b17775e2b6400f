// The step of a device-wide scan that crosses a block's threads. It differs from block_scan in that a block may hold
// several rows, each of a power of two of threads, and a row's results do not depend on where in the block it lies.
#pragma once

#include <kerf/device/scan/job.cuh>

namespace kerf::detail {

/// What precedes `own` among each `width` lanes, of which the first `present` have a value. A whole warp also leaves
/// its total in `warp_totals`.
template <int Width = warp_size, class T, class Op>
KERF_DETAIL_DEVICE maybe<T> scan_lanes(const T& own, int width, int present, span<T> warp_totals, Op& op) {
  if constexpr (Width > 2) {
    if (width < Width) return detail::scan_lanes<Width / 2>(own, width, present, warp_totals, op);
  }
  const lane_group<Width, false> lanes(static_cast<int>(threadIdx.x % Width), smaller(present, Width));
  const scanned<T> result = lanes.scan(own, op);
  if (Width == warp_size && lanes.is_last()) warp_totals[threadIdx.x / warp_size] = result.through;
  return result.before;
}

/// The totals of the warps from `first` to before `last`, which is at most `Most`, combined.
template <int Most, class T, class Op>
KERF_DETAIL_DEVICE maybe<T> fold_warps(span<T> warp_totals, int first, int last, Op& op) {
  maybe<T> folded = detail::nothing<T>();
  KERF_DETAIL_UNROLL
  for (int warp = 0; warp < Most; ++warp) {
    if (warp < first || warp >= last) continue;
    folded = {detail::combine(folded, warp_totals[static_cast<size_t>(warp)], op), true};
  }
  return folded;
}

/// What precedes `own` among each `width` threads, of which the first `present` have a value. Collective.
template <int Warps, class T, class Op>
KERF_DETAIL_DEVICE maybe<T> scan_threads(const T& own, int width, int present, span<T> warp_totals, Op& op) {
  const int position = static_cast<int>(threadIdx.x) & (width - 1);
  const maybe<T> in_warp = detail::scan_lanes(own, width, present - (position & -warp_size), warp_totals, op);
  if (width <= warp_size) return in_warp;
  __syncthreads();
  const auto warp = static_cast<int>(threadIdx.x / warp_size);
  const int first = warp - (position / warp_size);
  return detail::combine(detail::fold_warps<Warps - 1>(warp_totals, first, position < present ? warp : 0, op), in_warp,
                         op);
}

/// The values of the block's first `present` threads, combined. Collective, and a barrier.
template <int Warps, class T, class Op>
KERF_DETAIL_DEVICE maybe<T> reduce_threads(const T& own, int present, span<T> warp_totals, Op& op) {
  const int lanes = present - (static_cast<int>(threadIdx.x) & -warp_size);
  if (lanes > 0) detail::scan_lanes(own, warp_size, lanes, warp_totals, op);
  __syncthreads();
  return detail::fold_warps<Warps>(warp_totals, 0, divide_up(present, int{warp_size}), op);
}

}  // namespace kerf::detail
