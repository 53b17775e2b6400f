// Scans within a warp, or within a part of one. They need no storage and no barrier.
// block/block_scan.cuh has a map of the scan's files.
#pragma once

#include <kerf/scan/item_scan.cuh>

namespace kerf {

/// Scans over each `Width` threads of consecutive rank. The calls are those of block_scan, with the options op, init,
/// length, reverse and heads. All threads of such a subwarp make the call; others need not. The block's last may be
/// partial.
template <class T, int Width = detail::warp_size>
class warp_scan {
  static_assert(detail::is_power_of_two(Width) && Width <= detail::warp_size,
                "kerf: a warp_scan's width must be 1, 2, 4, 8, 16 or 32");
  static_assert(detail::is_copied_as_bytes<T>, "kerf: a scan's type must be trivially copyable");
  using kind = detail::scan_kind;

 public:
  KERF_DETAIL_DEVICE warp_scan() {}  // NOLINT(modernize-use-equals-default): the default would also be host code

  /// One item for each thread. `inclusive` and `exclusive` give `{value, total}`, and `reduce` gives the total.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::scan_result<T> inclusive(T x, Options... options) const {
    return detail::scan_one<kind::inclusive>(scanner_, x, options...);
  }

  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::scan_result<T> exclusive(T x, Options... options) const {
    return detail::scan_one<kind::exclusive>(scanner_, x, options...);
  }

  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(T x, Options... options) const {
    return detail::scan_one<kind::reduce>(scanner_, x, options...).total;
  }

  /// An array of items for each thread, scanned in place. Each gives the total.
  template <class Items, class... Options, detail::if_many<T, Items> = 0>
  KERF_DETAIL_DEVICE detail::many_result<T, Items> inclusive(Items&& items, Options... options) const {
    return detail::scan_many<kind::inclusive, T>(scanner_, items, options...);
  }

  template <class Items, class... Options, detail::if_many<T, Items> = 0>
  KERF_DETAIL_DEVICE detail::many_result<T, Items> exclusive(Items&& items, Options... options) const {
    return detail::scan_many<kind::exclusive, T>(scanner_, items, options...);
  }

  template <class Items, class... Options, detail::if_many<T, Items> = 0>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(const Items& items, Options... options) const {
    return detail::scan_many<kind::reduce, T>(scanner_, items, options...);
  }

  /// This one also takes a braced list of items.
  template <class Item, detail::size_t Count, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(const Item (&items)[Count], Options... options) const {
    return detail::scan_many<kind::reduce, T>(scanner_, items, options...);
  }

  /// The item before each of this thread's: one for one item, and a `cuda::std::array` for an array. The items may have
  /// another type than the scan. The first item of all gets `first`. Option: length, past which an item gets itself.
  template <class Items, class First, class... Options>
  KERF_DETAIL_DEVICE auto previous(const Items& items, const First& first, Options... options) const {
    return detail::neighbours<false, T>(scanner_, items, first, options...);
  }

  /// The item after each, likewise. The last item that takes part gets `last`.
  template <class Items, class Last, class... Options>
  KERF_DETAIL_DEVICE auto next(const Items& items, const Last& last, Options... options) const {
    return detail::neighbours<true, T>(scanner_, items, last, options...);
  }

 private:
  detail::subwarp_scanner<Width> scanner_;
};

}  // namespace kerf
