// What a sort by bin must give, by a serial loop, and samples to try it on.
#pragma once

#include <algorithm>
#include <numeric>

#include "support/support.cuh"

namespace test {

struct sorted_bins {
  std::vector<long long> order;
  std::vector<long long> offsets;
};

inline std::vector<long long> offsets_of(const std::vector<long long>& ids, size_t bins, size_t multiple) {
  std::vector<size_t> counts(bins);
  for (const long long id : ids) {
    if (static_cast<size_t>(id) < bins) ++counts[id];
  }
  std::vector<long long> offsets = {0};
  for (const size_t count : counts) {
    offsets.push_back(offsets.back() + static_cast<long long>((count + multiple - 1) / multiple * multiple));
  }
  return offsets;
}

inline sorted_bins sort_serially(const std::vector<long long>& ids, size_t bins, size_t multiple = 1,
                                 long long filler = 0) {
  sorted_bins sorted = {{}, offsets_of(ids, bins, multiple)};
  std::vector<long long> next = sorted.offsets;
  sorted.order.resize(sorted.offsets.back(), filler);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (static_cast<size_t>(ids[i]) < bins) sorted.order[next[ids[i]]++] = static_cast<long long>(i);
  }
  return sorted;
}

template <class To, class From>
std::vector<To> as_vector_of(const std::vector<From>& values) {
  std::vector<To> result;
  result.reserve(values.size());
  for (const From value : values) result.push_back(static_cast<To>(value));
  return result;
}

/// Checks both outputs, and that the rest of the order is as it was allocated.
template <class Index, class Offset>
void check_sorted(const device_vector<Index>& order, const device_vector<Offset>& offsets, const sorted_bins& sorted) {
  auto expected = as_vector_of<Index>(sorted.order);
  expected.resize(order.size(), poisoned<Index>());
  CHECK(first_difference(offsets.to_host(), as_vector_of<Offset>(sorted.offsets)) == "");
  CHECK(first_difference(order.to_host(), expected) == "");
}

/// Checks the bin of each tile of `multiple` slots, and that the rest of the range is as it was allocated.
inline void check_tile_bins(const device_vector<int>& tile_bins, const sorted_bins& sorted, size_t multiple) {
  std::vector<int> expected;
  for (size_t bin = 0; bin + 1 < sorted.offsets.size(); ++bin) {
    expected.resize(sorted.offsets[bin + 1] / multiple, static_cast<int>(bin));
  }
  expected.resize(tile_bins.size(), poisoned<int>());
  CHECK(first_difference(tile_bins.to_host(), expected) == "");
}

/// Ids that are uniform, constant, sorted or mostly a few; some runs have ids in no bin, and some have only those.
inline std::vector<long long> random_ids(std::mt19937_64& engine, size_t size, long long bins) {
  const int kind = uniform(engine, 0, 11);
  const long long margin = kind % 2 == 0 ? 0 : (bins / 8) + 1;
  auto ids = random_values(engine, size, -margin, bins - 1 + margin);
  for (long long& id : ids) {
    if (kind == 2) id = bins - 1;
    if (kind == 3) id = -1;
    if (kind / 2 == 2 && uniform(engine, 0, 9) > 0) id = id % 3 * (bins / 3);
  }
  if (kind / 2 == 3) std::sort(ids.rbegin(), ids.rend());
  return ids;
}

/// From 1 to 2^`most_bits`: as often a power of two, or next to one, as anything else.
inline unsigned random_bin_count(std::mt19937_64& engine, int most_bits) {
  const unsigned power = 1U << uniform(engine, 1, most_bits);
  return uniform(engine, 0, 1) == 0 ? uniform(engine, 1U, power)
                                    : std::min(uniform(engine, power - 1, power + 1), 1U << most_bits);
}

}  // namespace test
