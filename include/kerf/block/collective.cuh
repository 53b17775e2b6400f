// How a collective call begins: its entry barrier, and the checks on its ranges.
#pragma once

#include <kerf/core/options.cuh>
#include <kerf/core/thread.cuh>
#include <kerf/core/views.cuh>

namespace kerf::detail {

/// The entry barrier, unless the caller has said `synced`.
template <class... Options>
KERF_DETAIL_DEVICE void enter(const Options&... /*options*/) {
  if constexpr (!has_option<synced_option, Options...>) __syncthreads();
}

/// Traps unless `size` elements are in shared or global memory and, with KERF_CHECKS, the same in all threads.
/// Collective. The compiler nearly always knows where memory is, and then the first test costs nothing.
KERF_DETAIL_DEVICE void check_common(const void* data, size_t size) {
  require(__isLocal(data) == 0 || size == 0,
          "kerf: a collective call was given a thread's own array or storage; it needs shared or global memory\n");
  if constexpr (checks_enabled) {
    // Barriers that count can compare a hash bit by bit, and need no storage. One difference in 65,536 goes unseen.
    constexpr int hash_bits = 16;
    constexpr unsigned long long golden_ratio = 0x9e3779b97f4a7c15ULL;
    const unsigned long long hash = ((address_of(data) * golden_ratio) + size) * golden_ratio;
    for (int bit = 64 - hash_bits; bit < 64; ++bit) {
      const int ones = __syncthreads_count(static_cast<int>((hash >> bit) & 1));
      require(ones == 0 || ones == block_size(),
              "kerf: a collective call was given different ranges in different threads of a block\n");
    }
  }
}

/// Has the compiler refuse a range whose members are host functions.
template <class Range>
KERF_DETAIL_DEVICE void check_device_members([[maybe_unused]] Range& range) {
  if constexpr (is_range<Range> && !cuda::std::is_array_v<Range>) {
    [[maybe_unused]] auto data = range.data();
    if constexpr (!cuda::std::is_pointer_v<decltype(data)>) static_cast<void>(data.get());
    static_cast<void>(range.size());
  }
}

/// A collective call's range as a span.
template <class Range>
KERF_DETAIL_DEVICE auto common_span(Range&& range) {
  detail::check_device_members(range);
  const auto items = detail::as_span(range);
  check_common(items.data(), items.size());
  return items;
}

/// The same for a range that is written.
template <class Range>
KERF_DETAIL_DEVICE auto output_span(Range&& range) {
  const auto items = detail::common_span(range);
  static_assert(!cuda::std::is_const_v<typename decltype(items)::element_type>,
                "kerf: this call writes to a range that is const");
  return items;
}

}  // namespace kerf::detail
