// A segmented scan whose segments all have one length. So a thread computes where they start, and needs no head flags.
#pragma once

#include <kerf/scan/heads.cuh>

namespace kerf::detail {

/// Segments of one length, which is a multiple of 2, one after another.
struct even_segments {
  int length;
  unsigned starts = 0;  // bit i is set if i is a multiple of the length

  __host__ __device__ constexpr explicit even_segments(int even_length) : length(even_length) {
    for (int i = 0; i < 32; i += length) starts |= 1U << i;
  }
};

/// One thread's part of an inclusive scan from the start of each segment, or with `Reverse` from its end. Either way
/// the operator gets its operands in the order of the line. A warp tile is the `Items` items of each of `Lanes` lanes.
/// Call begin, then a barrier, then add_earlier and finish.
template <class T, int Items, int Lanes, bool Reverse, class SkippingOp>
class segment_scan {
  static_assert(Items % 2 == 0 && Items < 32);

 public:
  using total = typename SkippingOp::total;

  /// Scans within the warp tile. The thread's `values` lie `position` items after the start of some segment, and
  /// `skipped` has a bit for each. With `skips_starts`, a forward scan also leaves out the first item of each segment.
  /// The last lane in scan order calls `post` with the warp tile's total since the last segment start in it. All lanes
  /// of a warp call together.
  template <class Post>
  KERF_DETAIL_DEVICE void begin(int lane, const even_segments& segments, int position, const items<T, Items>& values,
                                unsigned skipped, bool skips_starts, SkippingOp& op, Post post) {
    values_ = values;
    skipped_ = skipped;
    if (skipped != 0) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Items; ++i) {
        if ((skipped >> i & 1) != 0) SkippingOp::pad(values_[i]);
      }
    }
    const auto since_boundary =
        static_cast<unsigned>(Reverse ? position + Items : position) % static_cast<unsigned>(segments.length);
    const unsigned until_boundary = since_boundary == 0 ? 0 : static_cast<unsigned>(segments.length) - since_boundary;
    // How many items of the segment come before this thread's, in scan order.
    const unsigned behind = Reverse ? until_boundary : since_boundary;
    const unsigned first_start = Reverse ? since_boundary : until_boundary;
    const int visit_rank = Reverse ? Lanes - 1 - lane : lane;
    starts_ = first_start < Items ? segments.starts << first_start : 0;
    missing_items_ = static_cast<int>(behind) - (visit_rank * Items);
    if (skips_starts) {
      skipped_ |= starts_;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Items; i += 2) {
        if ((starts_ >> i & 1) != 0) SkippingOp::pad(values_[i]);
      }
    }

    total inclusive = item(0);
    KERF_DETAIL_UNROLL
    for (int step = 1; step < Items; ++step) inclusive = advance(inclusive, step, op);
    if constexpr (Lanes != 1) {
      const bool has_head = starts_ != 0;
      auto in_scan_order = [&](const total& first, const total& next) { return join(first, next, op); };
      const auto lanes = detail::scan_lanes_with_heads<Lanes, Reverse>(
          since_head<total>{inclusive, has_head}, __ballot_sync(all_lanes, has_head), lane, Lanes, in_scan_order);
      inclusive = lanes.through.total;
      before_ = {lanes.before.value.total, lanes.before.present};
    }
    if (visit_rank == Lanes - 1) post(inclusive);
  }

  /// Adds the totals of earlier warp tiles, as far back as the segment goes. `posted(n)` gives the nth of them, from 1
  /// for the nearest up to `warp_tiles`.
  template <class Posted>
  KERF_DETAIL_DEVICE void add_earlier(int warp_tile_size, int warp_tiles, SkippingOp& op, Posted posted) {
    KERF_DETAIL_NO_UNROLL
    for (int nth = 1; nth <= warp_tiles && missing_items_ > 0; ++nth, missing_items_ -= warp_tile_size) {
      const total earlier = posted(nth);
      before_ = {before_.present ? join(earlier, before_.value, op) : earlier, true};
    }
  }

  /// Calls `emit(i, total)` with the result for each item i, and gives the last of them.
  template <class Emit>
  KERF_DETAIL_DEVICE total finish(SkippingOp& op, Emit emit) const {
    total running = item(0);
    if (before_.present && (starts_ & 1) == 0) running = join(before_.value, running, op);
    emit(index(0), running);
    KERF_DETAIL_UNROLL
    for (int step = 1; step < Items; ++step) {
      running = advance(running, step, op);
      emit(index(step), running);
    }
    return running;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const items<T, Items>& values() const { return values_; }

 private:
  KERF_DETAIL_DEVICE static constexpr int index(int step) { return Reverse ? Items - 1 - step : step; }

  KERF_DETAIL_DEVICE static total join(const total& visited_first, const total& visited_next, SkippingOp& op) {
    return Reverse ? op(visited_next, visited_first) : op(visited_first, visited_next);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE total item(int step) const {
    return SkippingOp::of(values_[index(step)], (skipped_ >> index(step) & 1) != 0);
  }

  KERF_DETAIL_DEVICE total advance(const total& running, int step, SkippingOp& op) const {
    total result = item(step);
    // `Items` and the length of a segment are even, so no segment starts at an odd step.
    if (step % 2 != 0 || (starts_ >> step & 1) == 0) result = join(running, result, op);
    return result;
  }

  items<T, Items> values_;
  maybe<total> before_ = detail::nothing<total>();  // the total of the segment's earlier items
  int missing_items_ = 0;                           // how many of those it still lacks
  unsigned skipped_ = 0;
  unsigned starts_ = 0;  // a bit for each step at which a segment starts
};

}  // namespace kerf::detail
