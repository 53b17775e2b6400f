// An operator on plain `unsigned` items that is associative and not commutative, and a serial scan to compare with.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <vector>

namespace test {

/// A word is the map x -> (high half | 1) * x + low half, in 16 bits. This applies the earlier map first.
/// The scale is odd, so a product of many never decays to 0.
struct compose_packed {
  __host__ __device__ unsigned operator()(unsigned earlier, unsigned later) const {
    const unsigned scale = (later >> 16) | 1;
    return ((scale * ((earlier >> 16) | 1)) << 16) | (((scale * earlier) + later) & 0xffff);
  }
};

/// The running totals of `values`. The first is `start`, and the last is the total of all.
template <class T, class Op>
std::vector<T> running_totals(const std::vector<T>& values, T start, Op op) {
  std::vector<T> totals(1, start);
  for (const T& value : values) totals.push_back(op(totals.back(), value));
  return totals;
}

/// `count` of `values`, from `first` on.
template <class T>
std::vector<T> slice(const std::vector<T>& values, std::size_t first, std::size_t count) {
  return {values.data() + first, values.data() + first + count};
}

}  // namespace test
