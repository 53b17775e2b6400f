// Bringing a later tile of a range into L2, so that the block which takes that tile need not wait for memory.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>

namespace kerf {
namespace detail {

struct prefetch_option;

/// On an H100, leads from 0.5 to 3 MiB were equally fast. A short one also suits a smaller L2.
inline constexpr size_t prefetch_lead_bytes = size_t{2} << 20;

/// With the option `prefetch`, fetches what lies that far past this thread's `Count` items, if `in` reaches there.
template <int Count, class T, class... Options>
KERF_DETAIL_DEVICE void prefetch_ahead([[maybe_unused]] span<T> in, [[maybe_unused]] int rank,
                                       const Options&... /*options*/) {
  if constexpr (has_option<prefetch_option, Options...>) {
    KERF_DETAIL_UNROLL
    for (size_t done = 0; done < Count * sizeof(T); done += line_bytes) {
      const size_t offset = prefetch_lead_bytes + (as_index(rank) * Count * sizeof(T)) + done;
      if (offset < in.size_bytes()) prefetch_line(reinterpret_cast<const byte*>(in.data()) + offset);
    }
  }
}

}  // namespace detail

/// Also start to bring a later tile of the range into L2. For a kernel whose blocks wait for a carry: give it the range
/// from this tile to the end of the input.
KERF_DETAIL_CONSTANT detail::option<detail::prefetch_option> prefetch{};

}  // namespace kerf
