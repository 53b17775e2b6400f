// Scans within a warp, or within a part of one. They need no storage and no barrier.
#pragma once

#include <kerf/core/thread.cuh>
#include <kerf/warp/team_scan.cuh>

namespace kerf {
namespace detail {

/// The `Width` lanes that this thread is among, or as many of them as the block has.
template <int Width>
class warp_team {
 public:
  KERF_DETAIL_DEVICE warp_team() : rank_(thread_rank() & (Width - 1)) {
    const int first = thread_rank() - rank_;
    size_ = smaller(block_size() - first, Width);
    mask_ = (all_lanes >> (warp_size - Width)) << (first & (warp_size - Width));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return size_; }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned mask() const { return mask_; }

  template <bool Reverse, bool Whole, class T, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, int threads, Op& op) const {
    const lane_group<Width, Reverse, Whole ? turnout::all : turnout::some> lanes(rank_, threads, mask_);
    scanned<T> result = lanes.scan(x, op);
    result.total = lanes.from_last(result.through);
    return result;
  }

 private:
  int rank_;
  int size_;
  unsigned mask_;
};

}  // namespace detail

/// `inclusive`, `exclusive` and `reduce` over each `Width` threads of consecutive rank, with the options of block_scan.
/// All threads of such a group make the call; other groups need not. The block's last group may be partial.
template <class T, int Width = detail::warp_size>
class warp_scan : public detail::team_scan<T, detail::warp_team<Width>> {
  static_assert(detail::is_power_of_two(Width) && Width <= detail::warp_size,
                "kerf: a warp_scan's width must be 1, 2, 4, 8, 16 or 32");

 public:
  KERF_DETAIL_DEVICE warp_scan() : warp_scan::team_scan({}) {}
};

}  // namespace kerf
