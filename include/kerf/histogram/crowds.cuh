// What a histogram does when many threads add weights to one bin. Atomics on one cell take turns, unless they add 1 to
// 32 bits in shared memory. Floating ones there are compare-and-swap loops, whose turns are long.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>
#include <kerf/core/thread.cuh>

namespace kerf::detail {

/// A thread sums one frequent bin in a register, and gives it up for another after some misses in a row.
template <class Index, class Cell>
struct frequent_bin {
  static constexpr int misses_allowed = 8;  // keeps a bin with a third of the samples nine tenths of the time

  Index bin = ~Index{0};
  Cell total{};
  int patience = 0;

  template <class Add>
  KERF_DETAIL_DEVICE void take(Index other, Cell weight, Add& add) {
    const bool hit = other == bin;
    const bool replace = !hit && patience <= 0;
    const Index passed = hit ? ~Index{0} : replace ? bin : other;
    const Cell passed_weight = replace ? total : weight;
    total = hit ? total + weight : replace ? weight : total;
    bin = replace ? other : bin;
    patience = hit ? misses_allowed : patience - 1;
    add(passed, passed_weight);
  }
};

/// Sums `weight` over the `lanes` that have the same bin, in a tree. The first of each bin gets the sum, and true.
template <class Index, class Cell>
KERF_DETAIL_DEVICE bool sum_over_peers(unsigned lanes, Index bin, Cell& weight) {
  const int lane = kerf::thread_rank() % warp_size;
  const unsigned peers = __match_any_sync(lanes, bin);
  const int place = __popc(peers & ((1U << lane) - 1));
  unsigned later = peers & (~1U << lane);
  using word = cuda::std::conditional_t<cuda::std::is_enum_v<Cell>, long long, Cell>;  // a fixed_sum is an enum
  KERF_DETAIL_NO_UNROLL
  for (int step = 1; __any_sync(lanes, later != 0); step *= 2) {
    const auto own = static_cast<word>(weight);
    const word next = __shfl_sync(lanes, own, later == 0 ? lane : __ffs(static_cast<int>(later)) - 1);
    if (later != 0) weight = sum{}(weight, static_cast<Cell>(next));
    later &= ~__ballot_sync(lanes, (place & step) != 0);
  }
  return place == 0;
}

/// Fewer turns at a cell cost less than summing over peers.
inline constexpr int many_lanes = 6;

/// Whether many of the `lanes` have the bin of the first.
template <class Index>
KERF_DETAIL_DEVICE bool many_agree(unsigned lanes, Index bin) {
  return __popc(__ballot_sync(lanes, bin == __shfl_sync(lanes, bin, __ffs(static_cast<int>(lanes)) - 1))) >= many_lanes;
}

/// Whether so many lanes share each of 2^`copy_shift` copies of a cell that summing over a warp first is worth its
/// time.
__host__ __device__ constexpr bool pays_to_combine(int copy_shift) {
  constexpr int few_lanes = 4;
  return warp_size >> copy_shift > few_lanes;
}

/// Passes bins and weights on to `add(bin, weight)`, in fewer calls where they are alike. `add` must drop `~Index{0}`.
template <class Index, class Cell, class Add>
class crowd_adder {
 public:
  /// `combine` sums alike samples over a warp first. All lanes of a warp must then add to one histogram.
  KERF_DETAIL_DEVICE crowd_adder(Add add, bool combine) : add_(add), combine_(combine) {}

  /// `InVector` says that the samples are neighbours. Otherwise those of neighbouring lanes are.
  template <bool InVector, int Width>
  KERF_DETAIL_DEVICE void take(const items<Index, Width>& bins, const items<Cell, Width>& weights) {
    if constexpr (InVector) {
      bool alike = true;
      KERF_DETAIL_UNROLL
      for (int i = 1; i < Width; ++i) alike = alike & (bins[i] == bins[0]);
      const unsigned lanes = combine_ ? __ballot_sync(__activemask(), alike) : 0;
      if (alike && __popc(lanes) >= many_lanes) {
        Cell total = weights[0];
        KERF_DETAIL_UNROLL
        for (int i = 1; i < Width; ++i) total = sum{}(total, weights[i]);
        if (detail::sum_over_peers(lanes, bins[0], total)) take_one(bins[0], total);
        return;
      }
    }
    unsigned crowd = 0;
    if (!InVector && combine_) {
      const unsigned lanes = __activemask();
      if (detail::many_agree(lanes, bins[0])) crowd = lanes;
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      Cell total = weights[i];
      if (crowd == 0 || detail::sum_over_peers(crowd, bins[i], total)) take_one(bins[i], total);
    }
  }

  KERF_DETAIL_DEVICE void finish() {
    if constexpr (holds_one) add_(held_.bin, held_.total);
  }

 private:
  static constexpr bool holds_one = cuda::std::is_floating_point_v<Cell>;

  KERF_DETAIL_DEVICE void take_one(Index bin, Cell weight) {
    if constexpr (holds_one) {
      held_.take(bin, weight, add_);
    } else {
      add_(bin, weight);
    }
  }

  Add add_;
  bool combine_;
  frequent_bin<Index, Cell> held_;
};

}  // namespace kerf::detail
