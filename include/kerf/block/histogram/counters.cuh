// The types that a histogram counts in, and their atomic additions.
#pragma once

#include <kerf/core/integer.cuh>

namespace kerf::detail {

template <class Count>
inline constexpr bool is_counter = cuda::std::is_arithmetic_v<Count> && (sizeof(Count) == 4 || sizeof(Count) == 8);

/// Adds atomically, and gives the value before. Integers wrap.
template <class Count>
KERF_DETAIL_DEVICE Count atomic_add(Count* counter, Count amount) {
  if constexpr (cuda::std::is_integral_v<Count>) {
    using word = cuda::std::conditional_t<sizeof(Count) == 4, unsigned, unsigned long long>;
    return static_cast<Count>(atomicAdd(reinterpret_cast<word*>(counter), static_cast<word>(amount)));
  } else {
    return atomicAdd(counter, amount);
  }
}

/// Adds atomically in shared memory. There a 64-bit atomic is a compare-and-swap loop, which takes a turn for each
/// thread that wants the cell, so 64-bit integers are added as two halves and a carry.
template <class Count>
KERF_DETAIL_DEVICE void add_to_cell(Count* cell, Count amount) {
  if constexpr (cuda::std::is_integral_v<Count> && sizeof(Count) == 8) {
    auto* halves = reinterpret_cast<unsigned*>(cell);
    const auto low = static_cast<unsigned>(amount);
    const unsigned carry = atomicAdd(halves, low) + low < low ? 1 : 0;
    const unsigned high = static_cast<unsigned>(detail::as_index(amount) >> 32) + carry;
    if (high != 0) atomicAdd(halves + 1, high);
  } else {
    detail::atomic_add(cell, amount);
  }
}

}  // namespace kerf::detail
