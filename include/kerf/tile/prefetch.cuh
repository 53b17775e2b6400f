// Bringing items into L2 before they are needed, so that the threads which load them later need not wait for memory.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>

namespace kerf {
namespace detail {

struct prefetch_option;

/// On an H100, leads from 0.5 to 3 MiB were equally fast. A short one also suits a smaller L2.
inline constexpr size_t prefetch_lead_bytes = size_t{2} << 20;

/// Starts to bring `count` items into L2. Each of `threads` threads calls it, and they take the cache lines in turn.
template <class T>
KERF_DETAIL_DEVICE void prefetch_items(const T* first, unsigned count, unsigned rank, unsigned threads) {
  KERF_DETAIL_NO_UNROLL
  for (unsigned at = rank * line_bytes; at < count * unsigned{sizeof(T)}; at += threads * line_bytes) {
    prefetch_line(reinterpret_cast<const byte*>(first) + at);
  }
}

/// With the option `prefetch`, fetches the group's tile that is one lead further on, as far as `in` has it. Each thread
/// has `Count` items of a tile.
template <int Count, class Group, class T, class... Options>
KERF_DETAIL_DEVICE void prefetch_ahead([[maybe_unused]] const Group& group, [[maybe_unused]] span<T> in,
                                       const Options&... /*options*/) {
  if constexpr (has_option<prefetch_option, Options...>) {
    constexpr size_t lead = prefetch_lead_bytes / sizeof(T);
    if (in.size() <= lead) return;
    const unsigned threads = as_index(group.num_threads());
    const auto count = static_cast<unsigned>(smaller<size_t>(in.size() - lead, threads * Count));
    detail::prefetch_items(in.data() + lead, count, as_index(group.thread_rank()), threads);
  }
}

}  // namespace detail

/// Also start to bring a later tile of the range into L2. For a kernel whose blocks wait for a carry: give it the range
/// from this tile to the end of the input.
KERF_DETAIL_CONSTANT detail::option<detail::prefetch_option> prefetch{};

}  // namespace kerf
