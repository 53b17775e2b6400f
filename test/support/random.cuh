// Seeded random data. The standard distributions are avoided: their values differ between libraries.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <random>
#include <type_traits>
#include <vector>

namespace test {
namespace detail {

/// From 0 to `most`, inclusive.
std::uint64_t random_up_to(std::mt19937_64& engine, std::uint64_t most);
double random_between(std::mt19937_64& engine, double lo, double hi);

}  // namespace detail

std::mt19937_64 random_engine(std::uint64_t seed);

/// `n`, times KERF_TEST_ROUNDS if the environment sets it.
int rounds(int n);

/// From `lo` to `hi`, inclusive for integers.
template <class T>
T uniform(std::mt19937_64& engine, T lo, T hi) {
  if constexpr (std::is_integral_v<T>) {
    // Unsigned arithmetic wraps, so this holds for signed types and for a type's whole range.
    const auto first = static_cast<std::uint64_t>(+lo);
    return static_cast<T>(first + detail::random_up_to(engine, static_cast<std::uint64_t>(+hi) - first));
  } else {
    return static_cast<T>(detail::random_between(engine, static_cast<double>(lo), static_cast<double>(hi)));
  }
}

template <class T>
std::vector<T> random_values(std::mt19937_64& engine, std::size_t n, T lo, T hi) {
  std::vector<T> values(n);
  for (std::size_t i = 0; i < n; ++i) values[i] = uniform<T>(engine, lo, hi);
  return values;
}

/// A block of 1 to 1024 threads in 1 to 3 dimensions; most are small, or next to a multiple of the warp size.
dim3 random_block(std::mt19937_64& engine);

}  // namespace test
