// Scans across a block, or another group: of one item in each thread, of several, or of a range in shared or global
// memory.
//
// A map of scan/, from a thread to the grid. device/scan.cuh maps the files whose names begin with device_.
//
//   thread_scan     one thread's items, serially
//   lane_scan       one value in each lane of a warp, by shuffles
//   heads           both of those, starting afresh at flagged items
//   methods         one value in each thread of a group, by one of three methods; `storage` has their shared memory
//   group_scanner   a group with its storage, which runs those methods
//   item_scan       items in registers, and their neighbours; `options` applies init and the carry
//   range_scan      a range of any length, through registers; `find` searches one
//   staged_scan     a range in global memory, through shared memory
//   look_back       the prefix of a tile, from the other blocks of the grid; `grid_carry` is its public face
#pragma once

#include <kerf/scan/find.cuh>
#include <kerf/scan/grid_carry.cuh>
#include <kerf/scan/item_scan.cuh>
#include <kerf/scan/range_scan.cuh>

namespace kerf {

/// Scans of `T` in a group of `Threads` threads, or of any size. Every call is collective, and needs no barrier before
/// or after it.
template <class T, int Threads = detail::any_size, class Group = detail::whole_block>
class block_scan : public detail::scanner_owner<detail::group_scanner<T, Threads, Group>> {
  static_assert(detail::is_copied_as_bytes<detail::unwrapped<T>>, "kerf: a scan's type must be trivially copyable");
  using kind = detail::scan_kind;
  using scanner_base = detail::scanner_owner<detail::group_scanner<T, Threads, Group>>;
  using scanner_base::scanner;

 public:
  /// Takes `storage`, which is in shared memory, over from whatever used it before. Collective. Option: synced.
  template <class Given, class... Options, detail::if_group<Given> = 0>
  KERF_DETAIL_DEVICE block_scan(const Given& group, scan_storage<T, Threads>& storage, Options... options)
      : scanner_base(detail::as_group_of_object<Group>(group), storage) {
    detail::takes<detail::synced_option>::check(options...);
    detail::check_common(scanner().group(), static_cast<const void*>(&storage), 1);
    detail::enter(scanner().group(), options...);
  }

  /// The same for the whole block.
  template <class... Options>
  KERF_DETAIL_DEVICE explicit block_scan(scan_storage<T, Threads>& storage, Options... options)
      : block_scan(this_block(), storage, options...) {}

  block_scan(const block_scan&) = delete;
  block_scan& operator=(const block_scan&) = delete;
  ~block_scan() = default;

  /// Gives `{value, total}`: this thread's item combined with all that are visited before it, and all items combined.
  /// Options: op, init, length, reverse, heads, carry.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::scan_result<T> inclusive(T x, Options... options) const {
    return detail::scan_one<kind::inclusive>(scanner(), x, options...);
  }

  /// As `inclusive`, but `value` leaves this thread's own item out.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::scan_result<T> exclusive(T x, Options... options) const {
    return detail::scan_one<kind::exclusive>(scanner(), x, options...);
  }

  /// The total alone.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(T x, Options... options) const {
    return detail::scan_one<kind::reduce>(scanner(), x, options...).total;
  }

  /// The same three for a `T[K]` or `cuda::std::array<T, K>` in each thread, in place. Thread t owns items t * K
  /// onwards. Each gives the total.
  template <class Items, class... Options, detail::if_many<T, Items> = 0>
  KERF_DETAIL_DEVICE detail::many_result<T, Items> inclusive(Items&& items, Options... options) const {
    return detail::scan_many<kind::inclusive, T>(scanner(), items, options...);
  }

  template <class Items, class... Options, detail::if_many<T, Items> = 0>
  KERF_DETAIL_DEVICE detail::many_result<T, Items> exclusive(Items&& items, Options... options) const {
    return detail::scan_many<kind::exclusive, T>(scanner(), items, options...);
  }

  template <class Items, class... Options, detail::if_many<T, Items> = 0>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(const Items& items, Options... options) const {
    return detail::scan_many<kind::reduce, T>(scanner(), items, options...);
  }

  /// This one also takes a braced list of items.
  template <class Item, detail::size_t Count, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(const Item (&items)[Count], Options... options) const {
    return detail::scan_many<kind::reduce, T>(scanner(), items, options...);
  }

  /// The item before each of this thread's: one for one item, and a `cuda::std::array` for an array. The items may have
  /// another type than the scan. The first item of all gets `first`. Option: length, past which an item gets itself.
  template <class Items, class First, class... Options>
  KERF_DETAIL_DEVICE auto previous(const Items& items, const First& first, Options... options) const {
    return detail::neighbours<false, T>(scanner(), items, first, options...);
  }

  /// The item after each, likewise. The last item that takes part gets `last`.
  template <class Items, class Last, class... Options>
  KERF_DETAIL_DEVICE auto next(const Items& items, const Last& last, Options... options) const {
    return detail::neighbours<true, T>(scanner(), items, last, options...);
  }

  /// Scans the range `in` to the range `out`, which is at least as long and may be `in` itself. Gives the total.
  /// A barrier on entry and on return. Options: op, init, length, reverse, transform, synced, carry, staged, prefetch.
  template <class In, class Out, class... Options>
  KERF_DETAIL_DEVICE T inclusive_range(In&& in, Out&& out, Options... options) const {
    detail::check_range_call<In, Out, Options...>();
    return detail::scan_range<kind::inclusive>(scanner(), in, out, options...);
  }

  template <class In, class Out, class... Options>
  KERF_DETAIL_DEVICE T exclusive_range(In&& in, Out&& out, Options... options) const {
    detail::check_range_call<In, Out, Options...>();
    return detail::scan_range<kind::exclusive>(scanner(), in, out, options...);
  }

  /// The total of a range, with the same bits at any address. As `inclusive_range`, without staged and prefetch.
  template <class In, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce_range(In&& in, Options... options) const {
    detail::check_range_call<In, In, Options...>();
    return detail::reduce_range(scanner(), in, options...);
  }

  /// Gives `{index, before}`: the first item of `in` at which the running sum exceeds `k`, and the sum of those
  /// visited before it. Items are not negative, and a zero is never picked. If the sum never exceeds `k`, the index
  /// is `in.size()` and `before` is the total. A barrier on entry and on return.
  /// Options: op, init, length, reverse, transform, synced.
  template <class In, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::find_result<T> find(In&& in, T k, Options... options) const {
    detail::check_range_call<In, In, Options...>();
    return detail::find_in_range(scanner(), in, k, options...);
  }

  /// Gives `{before, total}`: how many flags are set in threads visited before this one, and in all.
  /// Options: init, length, reverse.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::count_result count(bool flag, Options... options) const {
    using namespace detail;
    takes<init_option, length_option, reverse_option>::check(options...);
    const bool takes_part = !has_option<length_option, Options...> ||
                            scanner().rank() < detail::length_within(scanner().size(), options...);
    const count_result flags = scanner().template count<has_option<reverse_option, Options...>>(flag && takes_part);
    const int start = detail::start_of<int>(options...).value;
    return {start + flags.before, start + flags.total};
  }
};

template <class Group, class T, int Threads, class... Options, detail::if_group<Group> = 0>
block_scan(const Group&, scan_storage<T, Threads>&, Options...) -> block_scan<T, Threads, detail::group_of<Group>>;

template <class... Arguments>
block_scan(Arguments&&...) -> block_scan<typename detail::refuse_parts<Arguments...>::type>;

}  // namespace kerf
