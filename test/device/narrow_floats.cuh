// Narrow floats for tests, made without the conversions that a macro can remove.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <numeric>

#include "support/support.cuh"

namespace narrow {

template <class T>
std::vector<T> rounded(const std::vector<float>& values) {
  std::vector<T> results(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if constexpr (std::is_same_v<T, __half>) {
      results[i] = __float2half(values[i]);
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      results[i] = __float2bfloat16(values[i]);
    } else {
      results[i] = T(values[i]);
    }
  }
  return results;
}

/// Every narrow float holds these, and a float holds their sums.
inline std::vector<float> whole_numbers(unsigned seed, size_t size) {
  auto engine = test::random_engine(seed);
  const std::vector<short> numbers = test::random_values<short>(engine, size, -3, 6);
  return {numbers.begin(), numbers.end()};
}

inline std::vector<float> running_sums(std::vector<float> values) {
  std::partial_sum(values.begin(), values.end(), values.begin());
  return values;
}

}  // namespace narrow
