// Ids that crowd into few bins, as a histogram's hard cases do.
#pragma once

#include <vector>

#include "support/random.cuh"

namespace test {

inline constexpr int crowd_kinds = 5;

/// By `kind`: a few hot values among others, sorted, padded with zeros, short runs, or 48 values.
/// Some ids are in no bin.
inline std::vector<int> skewed_ids(std::mt19937_64& engine, std::size_t size, int bins, int kind) {
  const auto hot = random_values<int>(engine, 48, -1, bins);
  const auto run = uniform<std::size_t>(engine, 2, 40);
  auto ids = random_values<int>(engine, size, -1, bins);
  for (std::size_t i = 0; i < size; ++i) {
    const int choices[] = {engine() % 8 == 0 ? ids[i] : hot[engine() % 3],
                           static_cast<int>(i * static_cast<std::size_t>(bins + 2) / size) - 1,
                           i % 700 < 300 ? ids[i] : 0, ids[i / run * run], hot[engine() % hot.size()]};
    ids[i] = choices[kind % crowd_kinds];
  }
  return ids;
}

}  // namespace test
