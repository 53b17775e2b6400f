// A cluster of blocks that reads one row. `no_cluster` says what its members do.
#pragma once

#include <kerf/arch/clusters.cuh>
#include <kerf/top_k/select_row.cuh>

namespace kerf::detail {

/// The most blocks that a cluster can have without opting in, and the most that it can have on an H100.
inline constexpr unsigned most_portable_cluster = 8;
inline constexpr unsigned most_cluster_blocks = 16;

/// 2^`shift` blocks along y. With a shift of 0, the launch needs no clusters.
struct row_cluster {
  int shift;

  [[nodiscard]] KERF_DETAIL_DEVICE static unsigned rank() { return blockIdx.y; }
  [[nodiscard]] KERF_DETAIL_DEVICE static bool is_leader() { return rank() == 0; }

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned slice_begin(unsigned size) const { return start_of(rank(), size); }
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned slice_end(unsigned size) const { return start_of(rank() + 1, size); }

  template <class List>
  [[nodiscard]] KERF_DETAIL_DEVICE typename List::value broadcast(const List& list,
                                                                  typename List::value threshold) const {
    if (shift == 0) return threshold;
    if (list.rank == 0) list.header.threshold = threshold;
    sync();
    return *detail::in_cluster_block(&list.header.threshold, 0);
  }

  template <class List>
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned gather(const List& list) const {
    if (shift == 0) return no_cluster::gather(list);
    sync();
    unsigned before = 0;
    unsigned total = 0;
    KERF_DETAIL_UNROLL
    for (unsigned block = 0; block < most_portable_cluster; ++block) {
      const unsigned count = block >> shift == 0 ? *detail::in_cluster_block(&list.header.count, block) : 0;
      if (block < rank()) before += count;
      total += count;
    }
    if (!is_leader() && total <= list.capacity) {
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

  /// The same place in the shared memory of a block of this cluster.
  template <class T>
  [[nodiscard]] KERF_DETAIL_DEVICE T* in_block(T* shared, unsigned block) const {
    return shift == 0 ? shared : detail::in_cluster_block(shared, block);
  }

  /// A barrier after which each block may read what the others wrote to their own shared memory.
  KERF_DETAIL_DEVICE void sync() const {
    if (shift == 0) {
      __syncthreads();
    } else {
      cluster_arrive_with_shared();
      cluster_wait();
    }
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned start_of(unsigned block, unsigned size) const {
    const size_t slice_size = detail::round_up((size >> shift) + 1, line_bytes);
    return static_cast<unsigned>(smaller<size_t>(block * slice_size, size));
  }
};

}  // namespace kerf::detail
