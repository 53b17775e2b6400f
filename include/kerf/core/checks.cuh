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
template <class A = int, class B = int>
__host__ __device__ constexpr void require(bool condition, [[maybe_unused]] const char* message,
                                           [[maybe_unused]] A a = 0, [[maybe_unused]] B b = 0) {
  if (condition) return;
  if constexpr (checks_enabled) {
    report_and_trap(message, static_cast<long long>(a), static_cast<long long>(b));
  } else {
    trap();
  }
}

}  // namespace kerf::detail
