// Division of small numbers by one that is known only at run time.
#pragma once

#include <kerf/core/integer.cuh>

namespace kerf::detail {

/// Divides by multiplying. It is exact while the product of the two numbers is below 2^31.
struct small_divisor {
  int value = 1;
  unsigned factor = 1U << 31;

  small_divisor() = default;
  __host__ __device__ explicit small_divisor(int divisor)
      : value(divisor), factor(divide_up(1U << 31, as_index(divisor))) {}

  [[nodiscard]] KERF_DETAIL_DEVICE int quotient(int x) const {
    return static_cast<int>(__umulhi(2 * as_index(x), factor));
  }
};

}  // namespace kerf::detail
