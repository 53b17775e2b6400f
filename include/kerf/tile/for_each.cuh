// Visiting each item of a range once, when the order does not matter.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/tile/reader.cuh>

namespace kerf::detail {

/// The reader's payload that gives each item its index.
struct positions {
  static constexpr size_t loaded_bytes = 0;
  static constexpr int ahead = loads_in_flight;

  KERF_DETAIL_DEVICE size_t operator()(size_t /*y*/, size_t x) const { return x; }

  template <int Width>
  KERF_DETAIL_DEVICE auto vectors(size_t /*y*/, size_t /*first*/) const {
    return [](size_t x) {
      items<size_t, Width> indices;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Width; ++i) indices[i] = x + as_index(i);
      return indices;
    };
  }
};

/// A visitor for the reader that calls `f(item, payload)`.
template <class Function>
struct item_visitor {
  Function& f;

  template <class Loaded>
  KERF_DETAIL_DEVICE void operator()(const Loaded& loaded) const {
    const auto& values = loaded.samples();
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Loaded::width; ++i) f(values[i], loaded.payloads[i]);
  }
};

template <class Function, class T, class = void>
inline constexpr bool takes_item_and_index = false;
template <class Function, class T>
inline constexpr bool takes_item_and_index<Function, T,
                                           cuda::std::void_t<decltype(cuda::std::declval<Function&>()(
                                               cuda::std::declval<const T&>(), cuda::std::declval<const size_t&>()))>> =
    true;

/// What follows is public, as a member of `kerf`. core/options.cuh says why it is declared here.
namespace without_adl {

/// Calls `f(item, index)` once for each item of the range `in`, in any order and in any thread of the group. It reads
/// 16 bytes at a time, from any address. Collective, and a barrier on entry; `f` must make no collective call.
template <class Group, class In, class Function, detail::if_group<Group> = 0>
KERF_DETAIL_DEVICE void for_each(const Group& group, In&& in, Function&& f) {
  static_assert(detail::is_range<In>,
                "kerf: for_each takes a range, such as cuda::std::span(pointer, count) or kerf::row(image, y)");
  if constexpr (detail::is_range<In>) {
    static_assert(detail::takes_item_and_index<Function, detail::plain<detail::element_of<In>>>,
                  "kerf: for_each calls f(item, index), and f cannot change the item");
    const auto threads = detail::as_group(group);
    threads.sync_all();  // a thread that has returned would leave its items out
    detail::read_unordered<detail::size_t>(threads, detail::as_plane(detail::common_span(threads, in)),
                                           detail::positions{}, detail::item_visitor<Function>{f});
  }
}

template <class In, class Function, detail::unless_group<In> = 0>
KERF_DETAIL_DEVICE void for_each(In&& in, Function&& f) {
  kerf::for_each(this_block(), in, f);
}

}  // namespace without_adl
}  // namespace kerf::detail
