// Ranks a tile in blocked order, with a counter for each thread and bin. It needs no votes, and suits only few bins.
//
// Cell `j * threads + t` has thread t's counter of bin j in its low half, and of bin `j + thread_cells` in its high
// half. So one scan of the cells in their order scans both halves of the bins.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/sort/rank_memory.cuh>

namespace kerf::detail {

/// Each of `words` holds a bin, and gets its place in the high half. Collective. Outside the two barriers a thread
/// touches only its own counters, so the next call needs no barrier before it.
template <int Count, class Group, class Scan>
KERF_DETAIL_DEVICE void rank_by_counters(const Group& group, const Scan& scan, const rank_memory& memory,
                                         items<unsigned, Count>& words) {
  constexpr unsigned most = rank_plan::most_thread_cells;
  const unsigned rank = detail::as_index(group.thread_rank());
  const unsigned per_thread = memory.thread_cells();
  unsigned* cells = memory.thread_counters();
  auto* halves = reinterpret_cast<tile_count*>(cells + rank);
  const auto counter = [&](unsigned bin) -> tile_count& {
    return halves[(bin * 2 * memory.threads) - (bin < per_thread ? 0 : (per_thread * 2 * memory.threads) - 1)];
  };
  KERF_DETAIL_UNROLL
  for (unsigned j = 0; j < most; ++j) {
    if (j < per_thread) detail::store_words(halves + (j * 2 * memory.threads), 0U);
  }
  keep_memory_order();
  unsigned before[Count];
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) before[i] = counter(words[i])++;
  group.sync_all();  // also traps if some threads have returned

  // A raking scan: each thread takes some neighbouring cells. The high halves start after all the low ones.
  unsigned* segment = cells + (rank * per_thread);
  unsigned counts[most];
  unsigned sum = 0;
  KERF_DETAIL_UNROLL
  for (unsigned j = 0; j < most; ++j) {
    counts[j] = j < per_thread ? segment[j] : 0;
    sum += counts[j];
  }
  const auto scanned = scan.exclusive(sum);
  unsigned start = scanned.value + (scanned.total << 16);
  KERF_DETAIL_UNROLL
  for (unsigned j = 0; j < most; ++j) {
    if (j < per_thread) segment[j] = start;
    start += counts[j];
  }
  // A bin starts where thread 0's items of it do.
  KERF_DETAIL_NO_UNROLL
  for (unsigned j = divide_up(rank * per_thread, memory.threads); j * memory.threads < (rank + 1) * per_thread; ++j) {
    const unsigned pair = cells[j * memory.threads];
    memory.starts()[j] = static_cast<tile_count>(pair);
    memory.starts()[j + per_thread] = static_cast<tile_count>(pair >> 16);
  }
  group.sync();
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) words[i] += (counter(words[i]) + before[i]) << 16;
  keep_memory_order();
}

}  // namespace kerf::detail
