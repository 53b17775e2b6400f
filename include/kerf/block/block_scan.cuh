// Scans across a block, or another group: of one item a thread, of several, or of a range in shared or global memory.
//
// Where the rest is: scan/item_scan.cuh applies the options to a thread's items, and scan/range_scan.cuh to a
// range. Both reduce each thread's items to one value (scan/thread_scan.cuh). scan/group_scanner.cuh scans those, by
// shuffles within a warp (scan/lane_scan.cuh) and by one of three methods across warps (scan/methods.cuh).
#pragma once

#include <kerf/scan/grid_carry.cuh>
#include <kerf/scan/item_scan.cuh>
#include <kerf/scan/range_scan.cuh>

namespace kerf {

/// Scans of `T` in a group of `Threads` threads, or of any size. Every call is collective, and needs no barrier before
/// or after it.
template <class T, int Threads = detail::any_size, class Group = detail::whole_block>
class block_scan {
  static_assert(detail::is_copied_as_bytes<T>, "kerf: a scan's type must be trivially copyable");
  using kind = detail::scan_kind;

 public:
  /// Takes `storage`, which is in shared memory, over from whatever used it before. Collective. Option: synced.
  template <class Given, class... Options, detail::if_group<Given> = 0>
  KERF_DETAIL_DEVICE block_scan(const Given& group, scan_storage<T, Threads>& storage, Options... options)
      : scanner_(detail::as_group_of_object<Group>(group), storage) {
    detail::takes<detail::synced_option>::check(options...);
    detail::check_common(scanner_.group(), static_cast<const void*>(&storage), 1);
    detail::enter(scanner_.group(), options...);
  }

  /// The same for the whole block.
  template <class... Options>
  KERF_DETAIL_DEVICE explicit block_scan(scan_storage<T, Threads>& storage, Options... options)
      : block_scan(this_block(), storage, options...) {}

  block_scan(const block_scan&) = delete;
  block_scan& operator=(const block_scan&) = delete;
  ~block_scan() = default;

  /// Gives `{value, total}`: this thread's item combined with all that are visited before it, and all items combined.
  /// Options: op, init, length, reverse, carry.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::scan_result<T> inclusive(T x, Options... options) const {
    return detail::scan_one<kind::inclusive>(scanner_, x, options...);
  }

  /// As `inclusive`, but `value` leaves this thread's own item out.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::scan_result<T> exclusive(T x, Options... options) const {
    return detail::scan_one<kind::exclusive>(scanner_, x, options...);
  }

  /// The total alone.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(T x, Options... options) const {
    return detail::scan_one<kind::reduce>(scanner_, x, options...).total;
  }

  /// The same three for a `T[K]` or `cuda::std::array<T, K>` in each thread, in place. Thread t owns items t * K
  /// onwards. Each gives the total.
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

  /// Scans the range `in` to the range `out`, which is at least as long and may be `in` itself. Gives the total.
  /// A barrier on entry and on return. Options: op, init, length, reverse, transform, synced, carry, staged, prefetch.
  template <class In, class Out, class... Options>
  KERF_DETAIL_DEVICE T inclusive_range(In&& in, Out&& out, Options... options) const {
    return detail::scan_range<kind::inclusive>(scanner_, in, out, options...);
  }

  template <class In, class Out, class... Options>
  KERF_DETAIL_DEVICE T exclusive_range(In&& in, Out&& out, Options... options) const {
    return detail::scan_range<kind::exclusive>(scanner_, in, out, options...);
  }

  /// The total of a range, with the same bits at any address. As `inclusive_range`, without staged and prefetch.
  template <class In, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce_range(In&& in, Options... options) const {
    return detail::reduce_range(scanner_, in, options...);
  }

  /// Gives `{index, before}`: the first item of `in` at which the running sum exceeds `k`, and the sum of those
  /// visited before it. Items are not negative, and a zero is never picked. If the sum never exceeds `k`, the index
  /// is `in.size()` and `before` is the total. A barrier on entry and on return.
  /// Options: op, init, length, reverse, transform, synced.
  template <class In, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::find_result<T> find(In&& in, T k, Options... options) const {
    return detail::find_in_range(scanner_, in, k, options...);
  }

  /// Gives `{before, total}`: how many flags are set in threads visited before this one, and in all.
  /// Options: init, length, reverse.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::count_result count(bool flag, Options... options) const {
    using namespace detail;
    takes<init_option, length_option, reverse_option>::check(options...);
    const bool takes_part =
        !has_option<length_option, Options...> || scanner_.rank() < detail::length_within(scanner_.size(), options...);
    const count_result flags = scanner_.template count<has_option<reverse_option, Options...>>(flag && takes_part);
    const int start = detail::start_of<int>(options...).value;
    return {start + flags.before, start + flags.total};
  }

 private:
  template <class>
  friend class grid_carry;  // take_tile passes the tile's number through this scan's storage

  mutable detail::group_scanner<T, Threads, Group> scanner_;  // it remembers which buffer comes next
};

template <class Group, class T, int Threads, class... Options, detail::if_group<Group> = 0>
block_scan(const Group&, scan_storage<T, Threads>&, Options...) -> block_scan<T, Threads, detail::group_of<Group>>;

}  // namespace kerf
