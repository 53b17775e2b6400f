// The blocks of a cluster as a team that reads one row.
#pragma once

#include <kerf/arch/clusters.cuh>
#include <kerf/top_k/selection.cuh>

namespace kerf::detail {

/// The most that needs no opting in.
inline constexpr unsigned most_blocks_in_team = 8;

/// A team of 2^`shift` blocks. One of a single block needs no cluster.
struct cluster_team {
  int shift;

  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned rank() { return blockIdx.y; }
  [[nodiscard]] KERF_DETAIL_DEVICE static bool leads() { return rank() == 0; }

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned edge(unsigned size, unsigned side) const {
    const size_t each = detail::round_up((size >> shift) + 1, line_bytes);
    return static_cast<unsigned>(smaller<size_t>((rank() + side) * each, size));
  }

  template <class List>
  [[nodiscard]] KERF_DETAIL_DEVICE typename List::value share(const List& list, typename List::value bound) const {
    if (shift == 0) return bound;
    if (list.rank == 0) list.header.bound = bound;
    sync();
    return *detail::in_cluster_block(&list.header.bound, 0);
  }

  template <class List>
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned gather(const List& list) const {
    if (shift == 0) return alone::gather(list);
    sync();
    unsigned before = 0;
    unsigned total = 0;
    KERF_DETAIL_UNROLL
    for (unsigned block = 0; block < most_blocks_in_team; ++block) {
      const unsigned count = block >> shift == 0 ? *detail::in_cluster_block(&list.header.count, block) : 0;
      if (block < rank()) before += count;
      total += count;
    }
    if (!leads() && total <= list.capacity) {
      auto* of_leader = detail::in_cluster_block(list.entries, 0) + before;
      const unsigned count = list.header.count;
      KERF_DETAIL_NO_UNROLL
      for (unsigned i = list.rank; i < count; i += list.size) of_leader[i] = list.entries[i];
    }
    // After this barrier no block touches another's memory, so any may end.
    cluster_arrive<true>();
    cluster_wait();
    return total;
  }

  /// A barrier after which each block may read what the others wrote to their own shared memory.
  KERF_DETAIL_DEVICE static void sync() {
    cluster_arrive_with_shared();
    cluster_wait();
  }
};

}  // namespace kerf::detail
