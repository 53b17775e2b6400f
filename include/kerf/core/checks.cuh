// Traps for misuse in device code. Defining KERF_CHECKS makes each print its cause, and adds the costlier ones.
#pragma once

#include <kerf/arch/trap.cuh>

namespace kerf::detail {

#ifdef KERF_CHECKS
inline constexpr bool checks_enabled = true;
#else
inline constexpr bool checks_enabled = false;
#endif

/// Traps unless `condition` holds. `message` is a whole line, with a %lld for each number.
template <class First = int, class Second = int>
__host__ __device__ constexpr void require(bool condition, [[maybe_unused]] const char* message,
                                           [[maybe_unused]] First first = 0, [[maybe_unused]] Second second = 0) {
  if (condition) return;
  if constexpr (checks_enabled) {
    report_and_trap(message, static_cast<long long>(first), static_cast<long long>(second));
  } else {
    trap();
  }
}

}  // namespace kerf::detail
