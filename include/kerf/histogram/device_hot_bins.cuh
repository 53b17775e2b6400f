// Privatised copies for hot bins only. Floating-point atomics in shared memory are very slow on a bin that has over
// 1/32 of a block's samples. If 32 copies of every bin do not fit, the block looks at one sample for each thread, and
// gives copies to the bins that repeat among them.
//
// It earns its place on float weights whose labels are mostly two classes: 3 to 9 times as fast on an H100.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

/// The copies are extra bins of the block's histogram, from index `first_copy` on. Each hot bin has `copies` of them.
/// With the histogram's own copies, that makes one cell for each lane. With no `copies`, this class does nothing.
class hot_bins {
 public:
  static constexpr unsigned most = 32;

  /// A hash table of the hot bins, and their number.
  __host__ __device__ static auto layout(unsigned copies) {
    return kerf::layout(kerf::array<unsigned>(copies == 0 ? 0 : entries), kerf::array<unsigned>(copies == 0 ? 0 : 1));
  }

  struct views {
    span<unsigned> table;
    span<unsigned> count;
  };

  /// Collective, for whole warps. `probe()` gives the bin of a sample that this thread picks, or `bins` or more.
  template <class Probe>
  KERF_DETAIL_DEVICE hot_bins(views shared, unsigned bins, unsigned first_copy, unsigned copies, Probe probe)
      : table_(shared.table.data()), first_copy_(first_copy), copies_(copies) {
    constexpr int least_votes = 3;  // in one warp; of 32 warps, one nearly always finds a bin with 1/32 of the samples
    if (copies == 0) return;
    const auto picked = probe();
    const unsigned bin = picked < bins ? static_cast<unsigned>(picked) : vacant;
    for (unsigned i = threadIdx.x; i < entries; i += blockDim.x) table_[i] = vacant;
    if (threadIdx.x == 0) shared.count[0] = 0;
    __syncthreads();  // the table is clear
    const bool hot = __popc(__match_any_sync(all_lanes, bin)) >= least_votes && bin != vacant;
    if (hot && atomicCAS(table_ + entry_of(bin), vacant, claimed) == vacant) {
      const unsigned number = atomicAdd(shared.count.data(), 1);
      if (number < most) atomicExch(table_ + entry_of(bin), (bin * most) + number);
    }
    __syncthreads();  // the table is complete
    any_ = shared.count[0] != 0;
    own_copy_ = first_copy + (threadIdx.x % warp_size * copies / warp_size);
  }

  /// Where this thread adds to `bin`, whose usual index is `index`.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned index_of(unsigned bin, unsigned index) const {
    if (!seldom(any_)) return index;
    const unsigned number = table_[entry_of(bin)] - (bin * most);
    return number < most ? own_copy_ + (number * copies_) : index;
  }

  /// Adds each hot bin's copies to its usual index. Collective; it follows a barrier, and ends with one if it adds.
  template <class Cell, class IndexOf>
  KERF_DETAIL_DEVICE void fold(const block_histogram<Cell>& histogram, IndexOf usual_index) const {
    if (!any_) return;
    for (unsigned i = threadIdx.x; i < entries; i += blockDim.x) {
      const unsigned entry = table_[i];
      if (entry >= claimed) continue;
      Cell total = 0;
      for (unsigned copy = 0; copy < copies_; ++copy)
        total += histogram.total(first_copy_ + (entry % most * copies_) + copy);
      histogram.add(usual_index(entry / most), total);
    }
    __syncthreads();
  }

 private:
  static constexpr int entry_bits = 10;
  static constexpr unsigned entries = 1U << entry_bits;
  static constexpr unsigned vacant = ~0U;
  static constexpr unsigned claimed = vacant - 1;  // by a bin that has no copies yet, or came too late to get any

  KERF_DETAIL_DEVICE static unsigned entry_of(unsigned bin) { return hashed(bin, entry_bits); }

  unsigned* table_;  // an entry is bin * most + the bin's number among the hot bins
  unsigned first_copy_;
  unsigned copies_;
  unsigned own_copy_ = 0;
  bool any_ = false;
};

}  // namespace kerf::detail
