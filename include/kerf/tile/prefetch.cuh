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

/// Starts to bring `count` items into L2, from `first` on, as far as `items` has them. A `first` that has wrapped below
/// zero is valid. Each of `threads` threads calls it, and they take the cache lines in turn.
template <class T>
KERF_DETAIL_DEVICE void prefetch_items(span<T> items, size_t first, unsigned count, unsigned rank, unsigned threads) {
  // All threads take the same turns. Usually the compiler sees that there is one, and needs no branch.
  const unsigned bytes = count * unsigned{sizeof(T)};
  unsigned done = 0;
  KERF_DETAIL_NO_UNROLL
  do {
    const unsigned own = done + (rank * line_bytes);
    const size_t at = (first * sizeof(T)) + own;
    if (own < bytes && at < items.size_bytes()) prefetch_line(reinterpret_cast<const byte*>(items.data()) + at);
    done += threads * line_bytes;
  } while (done < bytes);
}

/// With the option `prefetch`, fetches the group's tile that is one lead further on. A thread has `Count` of its items.
template <int Count, class Group, class T, class... Options>
KERF_DETAIL_DEVICE void prefetch_ahead([[maybe_unused]] const Group& group, [[maybe_unused]] span<T> in,
                                       const Options&... /*options*/) {
  if constexpr (has_option<prefetch_option, Options...>) {
    const unsigned threads = detail::as_index(group.num_threads());
    detail::prefetch_items(in, prefetch_lead_bytes / sizeof(T), threads * Count, detail::as_index(group.thread_rank()),
                           threads);
  }
}

}  // namespace detail

/// Also start to bring a later tile of the range into L2. For a kernel whose blocks wait for a carry: give it the range
/// from this tile to the end of the input.
KERF_DETAIL_CONSTANT detail::option<detail::prefetch_option> prefetch{};

}  // namespace kerf
