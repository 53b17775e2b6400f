// How a collective call begins: its entry barrier, and the checks on its group and its ranges.
#pragma once

#include <kerf/core/images.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>
#include <kerf/group/groups.cuh>

namespace kerf::detail {

/// The entry barrier, unless the caller has said `synced`. Traps if some of the group's threads have returned.
template <class Group, class... Options>
KERF_DETAIL_DEVICE void enter([[maybe_unused]] const Group& group, const Options&... /*options*/) {
  if constexpr (!has_option<synced_option, Options...>) group.sync_all();
}

/// The barrier on return. It looks for threads that have returned, if the call had no entry barrier to do so.
template <class Group, class... Options>
KERF_DETAIL_DEVICE void leave(const Group& group, const Options&... /*options*/) {
  if constexpr (has_option<synced_option, Options...>) {
    group.sync_all();
  } else {
    group.sync();
  }
}

/// With KERF_CHECKS, traps if some of the group's threads have returned. Collective.
template <class Group>
KERF_DETAIL_DEVICE void check_present([[maybe_unused]] const Group& group) {
  if constexpr (checks_enabled) group.sync_all();
}

/// Traps unless `size` elements are in shared or global memory and, with KERF_CHECKS, the same in all threads.
/// Collective. The compiler nearly always knows where memory is, and then the first test costs nothing.
template <class Group, class T>
KERF_DETAIL_DEVICE void check_common(const Group& group, const T* data, size_t size) {
  detail::require(
      !detail::is_local(data) || size == 0,
      "kerf: a collective call was given a thread's own array or storage; it needs shared or global memory\n");
  detail::check_present(group);
  if constexpr (checks_enabled) {
    // Votes can compare a hash bit by bit, and need no storage. One difference in 65,536 goes unseen.
    constexpr int hash_bits = 16;
    constexpr unsigned long long golden_ratio = 0x9e3779b97f4a7c15ULL;
    const unsigned long long hash = ((address_of(data) * golden_ratio) + size) * golden_ratio;
    for (int bit = 64 - hash_bits; bit < 64; ++bit) {
      const int with_bit = group.sync_count(((hash >> bit) & 1) != 0);
      detail::require(with_bit == 0 || with_bit == group.num_threads(),
                      "kerf: a collective call was given different ranges in different threads of a block\n");
    }
  }
}

/// Traps if a call's `range` overlaps the `cells` that its object works in. A range in global memory cannot overlap
/// shared cells. The compiler nearly always knows where both are, and then such a range costs no test.
template <class T, class Cell>
KERF_DETAIL_DEVICE void check_apart(plane<T> range, span<Cell> cells) {
  if (detail::is_global(range.data) && detail::is_shared(cells.data())) return;
  detail::require(!detail::overlap(range, detail::as_plane(cells)),
                  "kerf: a call's range overlaps the cells or the storage that it works in\n");
}

template <class T, class Cell>
KERF_DETAIL_DEVICE void check_apart(span<T> range, span<Cell> cells) {
  detail::check_apart(detail::as_plane(range), cells);
}

/// Has the compiler refuse a range that is volatile, or whose members are host functions.
template <class Range>
KERF_DETAIL_DEVICE void check_device_range([[maybe_unused]] Range& range) {
  if constexpr (is_range<Range>) detail::refuse_volatile<element_of<Range>>();
  if constexpr (is_range<Range> && !cuda::std::is_array_v<Range>) {
    [[maybe_unused]] auto data = range.data();
    if constexpr (!cuda::std::is_pointer_v<decltype(data)>) static_cast<void>(data.get());
    static_cast<void>(range.size());
  }
}

/// A collective call's range as a span.
template <class Group, class Range>
KERF_DETAIL_DEVICE auto common_span(const Group& group, Range&& range) {
  detail::check_device_range(range);
  const auto items = detail::as_span(range);
  detail::check_common(group, items.data(), items.size());
  return items;
}

/// The same for a range that is written.
template <class Group, class Range>
KERF_DETAIL_DEVICE auto output_span(const Group& group, Range&& range) {
  const auto items = detail::common_span(group, range);
  static_assert(!cuda::std::is_const_v<typename decltype(items)::element_type>,
                "kerf: this call writes to a range that is const");
  return items;
}

}  // namespace kerf::detail
