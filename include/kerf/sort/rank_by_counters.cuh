// Ranks a tile in blocked order, with a counter for each thread and bin. It needs no votes, and suits only few bins.
//
// Cell `j * threads + t` has thread t's counter of bin j in its low half, and of bin `j + own_cells` in its high half.
// So one scan of the cells in their order scans both halves of the bins.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/sort/rank_cells.cuh>

namespace kerf::detail {

/// Adds its place to each of `words`, which hold bins. Collective. Outside its two barriers a thread touches only its
/// own counters, so the next call needs none before it.
template <int Count, class Group, class Scan>
KERF_DETAIL_DEVICE void rank_by_counters(const Group& group, const Scan& scan, const rank_memory& memory,
                                         items<unsigned, Count>& words) {
  constexpr unsigned most = rank_plan::most_own_cells;
  const unsigned rank = detail::as_index(group.thread_rank());
  const unsigned each = memory.own_cells();
  unsigned* cells = memory.cells + memory.own_at();
  auto* halves = reinterpret_cast<tile_count*>(cells + rank);
  const auto counter = [&](unsigned bin) -> tile_count& {
    return halves[(bin * 2 * memory.threads) - (bin < each ? 0 : (each * 2 * memory.threads) - 1)];
  };
  KERF_DETAIL_UNROLL
  for (unsigned j = 0; j < most; ++j) {
    if (j < each) detail::store_words(halves + (j * 2 * memory.threads), 0U);
  }
  keep_memory_order();
  unsigned before[Count];
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) before[i] = counter(words[i])++;
  group.sync();

  unsigned* run = cells + (rank * each);
  unsigned counts[most];
  unsigned sum = 0;
  KERF_DETAIL_UNROLL
  for (unsigned j = 0; j < most; ++j) {
    counts[j] = j < each ? run[j] : 0;
    sum += counts[j];
  }
  const auto scanned = scan.exclusive(sum);
  unsigned start = scanned.value + (scanned.total << 16);
  KERF_DETAIL_UNROLL
  for (unsigned j = 0; j < most; ++j) {
    if (j < each) run[j] = start;
    start += counts[j];
  }
  // A bin starts where thread 0's items of it do.
  KERF_DETAIL_NO_UNROLL
  for (unsigned j = divide_up(rank * each, memory.threads); j * memory.threads < (rank + 1) * each; ++j) {
    const unsigned pair = cells[j * memory.threads];
    memory.starts()[j] = static_cast<tile_count>(pair);
    memory.starts()[j + each] = static_cast<tile_count>(pair >> 16);
  }
  group.sync();
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) words[i] += (counter(words[i]) + before[i]) << 16;
  keep_memory_order();
}

}  // namespace kerf::detail
