// Floating cells are too slow for a bin that has over a 32nd of a block's samples. Where there is no room for 32 copies
// of all the bins, a block finds those bins from a few of its samples, and gives copies to them alone.
#pragma once

#include <kerf/block/block_histogram.cuh>
#include <kerf/histogram/device_tiling.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

/// The copies are further bins of the block's histogram, from `first_place` on. Each hot bin has `step` of them, which
/// with the histogram's own copies makes a cell for each lane. A step of 0 turns all this off.
class hot_bins {
 public:
  static constexpr unsigned most = 32;

  __host__ __device__ static auto layout(unsigned step) { return kerf::array<unsigned>(step == 0 ? 0 : words); }

  /// Collective, for whole warps. `probe()` gives the bin of a sample that this thread picks, or `bins` or more.
  template <class Probe>
  KERF_DETAIL_DEVICE hot_bins(span<unsigned> table, unsigned bins, unsigned first_place, unsigned step, Probe probe)
      : table_(table.data()), first_place_(first_place), step_(step) {
    constexpr int least_votes = 3;  // of a warp's lanes: one of 32 warps nearly always finds a bin with a 32nd
    if (step == 0) return;
    const auto picked = probe();
    const unsigned bin = picked < bins ? static_cast<unsigned>(picked) : vacant;
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x) table_[i] = i == entries ? 0 : vacant;
    __syncthreads();
    const bool hot = __popc(__match_any_sync(all_lanes, bin)) >= least_votes && bin != vacant;
    if (hot && atomicCAS(table_ + entry_of(bin), vacant, vacant - 1) == vacant) {
      const unsigned number = atomicAdd(table_ + entries, 1);
      if (number < most) atomicExch(table_ + entry_of(bin), (bin * most) + number);
    }
    __syncthreads();
    any_ = table_[entries] != 0;
    own_place_ = first_place + (threadIdx.x % warp_size * step / warp_size);
  }

  /// Where this thread adds to `bin`, whose usual place is `place`.
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned place_of(unsigned bin, unsigned place) const {
    if (!seldom(any_)) return place;
    const unsigned number = table_[entry_of(bin)] - (bin * most);
    return number < most ? own_place_ + (number * step_) : place;
  }

  /// Adds each hot bin's copies to its usual place. Collective; it follows a barrier, and ends with one if it adds.
  template <class Cell, class Places>
  KERF_DETAIL_DEVICE void fold(const block_histogram<Cell>& histogram, Places usual_place) const {
    if (!any_) return;
    for (unsigned i = threadIdx.x; i < entries; i += blockDim.x) {
      const unsigned entry = table_[i];
      if (entry >= vacant - 1) continue;
      Cell total = 0;
      for (unsigned copy = 0; copy < step_; ++copy)
        total += histogram.total(first_place_ + (entry % most * step_) + copy);
      histogram.add(usual_place(entry / most), total);
    }
    __syncthreads();
  }

 private:
  static constexpr int entry_bits = 10;
  static constexpr unsigned entries = 1U << entry_bits;
  static constexpr unsigned words = entries + 1;  // the last counts the hot bins
  static constexpr unsigned vacant = ~0U;

  KERF_DETAIL_DEVICE static unsigned entry_of(unsigned bin) { return hashed(bin, entry_bits); }

  unsigned* table_;  // a bin times `most`, plus its number among the hot bins
  unsigned first_place_;
  unsigned step_;
  unsigned own_place_ = 0;
  bool any_ = false;
};

}  // namespace kerf::detail
