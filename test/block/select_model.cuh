// Scores of every awkward kind, and top-k by a sort.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/support.cuh"

namespace test {

/// A long double holds every score exactly.
template <class T>
long double as_real(T x) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<long double>(x);
  } else {
    return static_cast<long double>(static_cast<float>(x));
  }
}

/// Whether `a` is the lower score.
inline bool is_lower(long double a, long double b) { return !std::isnan(a) && (std::isnan(b) || a < b); }

/// The indices that top-k must give, with -1 where there is no winner.
template <class T>
std::vector<long long> expected_winners(const std::vector<T>& scores, size_t k, bool smallest, bool best_first) {
  std::vector<long double> reals(scores.size());
  std::transform(scores.begin(), scores.end(), reals.begin(), as_real<T>);
  std::vector<long long> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto beats = [at = reals.data(), smallest](long long a, long long b) {
    if (is_lower(at[a], at[b])) return smallest;
    return is_lower(at[b], at[a]) ? !smallest : a < b;
  };
  const size_t count = std::min(k, scores.size());
  std::nth_element(order.data(), order.data() + count, order.data() + order.size(), beats);
  order.resize(count);
  if (best_first) {
    std::sort(order.begin(), order.end(), beats);
  } else {
    std::sort(order.begin(), order.end());
  }
  order.resize(k, -1);
  return order;
}

/// Scores of one of eight kinds, made from their bits, so that every type gets its NaNs, zeros and extremes.
template <class T>
std::vector<T> awkward_scores(std::mt19937_64& engine, size_t size) {
  constexpr std::uint64_t sign = std::uint64_t{1} << ((8 * sizeof(T)) - 1);
  std::uint64_t top = sign - 1;
  if constexpr (!std::is_integral_v<T>) {
    const auto infinity = static_cast<T>(std::numeric_limits<float>::infinity());
    top = 0;
    std::memcpy(&top, static_cast<const void*>(&infinity), sizeof(T));
  }
  const std::uint64_t special[] = {0, sign, 1, sign + 1, top, sign + top, top + 1, top - 1, ~0ULL};
  const auto any_special = [&] { return special[engine() % std::size(special)]; };
  const std::uint64_t base = engine() % 2 == 0 ? any_special() : engine();
  const auto kind = engine() % 8;
  std::vector<T> scores(size);
  for (size_t i = 0; i < size; ++i) {
    const std::uint64_t random = engine();
    const std::uint64_t kinds[] = {random,
                                   base,
                                   any_special(),
                                   base + i,
                                   base - (i / 3),
                                   base + (random % 40),
                                   random % 500 == 0 ? random >> 9 : base,
                                   i / 64 % 16 == 3 ? top - (random % 100) : random % 50};
    scores[i] = from_bits<T>(kinds[kind]);
  }
  return scores;
}

}  // namespace test
