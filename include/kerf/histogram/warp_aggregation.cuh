// Warp aggregation: lanes that add weights to the same bin sum them first, and make one atomic.
//
// Atomics on one address are serialised, unless they add 1 to a 32-bit cell in shared memory. Floating-point atomics in
// shared memory are compare-and-swap loops, so their conflicts cost the most.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>
#include <kerf/core/thread.cuh>

namespace kerf::detail {

/// A cache of one bin, in registers. A thread sums that bin there, and replaces it after some misses in a row.
template <class Index, class Cell>
struct cached_bin {
  static constexpr int misses_allowed = 8;  // a bin with a third of the samples then stays cached 90% of the time

  Index bin = ~Index{0};
  Cell total{};
  int misses_left = 0;

  /// Calls `add` once, so that lanes do not diverge: with the sample, the replaced bin, or `~Index{0}` on a hit.
  template <class Add>
  KERF_DETAIL_DEVICE void take(Index other, Cell weight, Add& add) {
    const bool hit = other == bin;
    const bool replace = !hit && misses_left <= 0;
    const Index passed = hit ? ~Index{0} : replace ? bin : other;
    const Cell passed_weight = replace ? total : weight;
    total = hit ? total + weight : replace ? weight : total;
    bin = replace ? other : bin;
    misses_left = hit ? misses_allowed : misses_left - 1;
    add(passed, passed_weight);
  }
};

/// Sums `weight` over the `lanes` that have the same bin, in a tree. The first lane of each bin gets the sum, and
/// returns true.
template <class Index, class Cell>
KERF_DETAIL_DEVICE bool sum_over_peers(unsigned lanes, Index bin, Cell& weight) {
  const int lane = kerf::thread_rank() % warp_size;
  const unsigned peers = __match_any_sync(lanes, bin);
  const int peer_rank = __popc(peers & ((1U << lane) - 1));
  unsigned later = peers & (~1U << lane);
  using word = cuda::std::conditional_t<cuda::std::is_enum_v<Cell>, long long, Cell>;  // a fixed_sum is an enum
  KERF_DETAIL_NO_UNROLL
  for (int step = 1; __any_sync(lanes, later != 0); step *= 2) {
    const auto own = static_cast<word>(weight);
    const word next = __shfl_sync(lanes, own, later == 0 ? lane : __ffs(static_cast<int>(later)) - 1);
    if (later != 0) weight = sum{}(weight, static_cast<Cell>(next));
    later &= ~__ballot_sync(lanes, (peer_rank & step) != 0);
  }
  return peer_rank == 0;
}

/// With fewer than six conflicting lanes, plain atomics are faster than warp aggregation.
inline constexpr int least_conflicting_lanes = 6;

/// Whether enough of the `lanes` have the same bin as the first of them.
template <class Index>
KERF_DETAIL_DEVICE bool lanes_conflict(unsigned lanes, Index bin) {
  return __popc(__ballot_sync(lanes, bin == __shfl_sync(lanes, bin, __ffs(static_cast<int>(lanes)) - 1))) >=
         least_conflicting_lanes;
}

/// Whether to try warp aggregation with 2^`copy_shift` privatised copies. With eight copies, few lanes can conflict.
__host__ __device__ constexpr bool aggregation_pays(int copy_shift) {
  constexpr int few_lanes = 4;
  return warp_size >> copy_shift > few_lanes;
}

/// Passes bins and weights on to `add(bin, weight)`, in fewer calls where bins are equal. `add` must drop `~Index{0}`.
template <class Index, class Cell, class Add>
class warp_aggregator {
 public:
  /// Without `aggregate`, only the cache of one bin is used. With it, all lanes of a warp must add to one histogram.
  KERF_DETAIL_DEVICE warp_aggregator(Add add, bool aggregate) : add_(add), aggregate_(aggregate) {}

  /// `InVector` says that a thread's samples are neighbours (blocked). Otherwise they are striped over the lanes.
  template <bool InVector, int Width>
  KERF_DETAIL_DEVICE void take(const items<Index, Width>& bins, const items<Cell, Width>& weights) {
    if constexpr (Width > 1) {
      bool one_bin = true;
      KERF_DETAIL_UNROLL
      for (int i = 1; i < Width; ++i) one_bin = one_bin & (bins[i] == bins[0]);
      const unsigned lanes = aggregate_ ? __ballot_sync(__activemask(), one_bin) : 0;
      if (one_bin && __popc(lanes) >= least_conflicting_lanes) {
        Cell total = weights[0];
        KERF_DETAIL_UNROLL
        for (int i = 1; i < Width; ++i) total = sum{}(total, weights[i]);
        if (detail::sum_over_peers(lanes, bins[0], total)) take_one(bins[0], total);
        return;
      }
    }
    unsigned conflicting = 0;
    if (!InVector && aggregate_) {
      const unsigned lanes = __activemask();
      if (detail::lanes_conflict(lanes, bins[0])) conflicting = lanes;
    }
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Width; ++i) {
      Cell total = weights[i];
      if (conflicting == 0 || detail::sum_over_peers(conflicting, bins[i], total)) take_one(bins[i], total);
    }
  }

  /// Passes on the cached bin.
  KERF_DETAIL_DEVICE void finish() {
    if constexpr (caches_a_bin) add_(cached_.bin, cached_.total);
  }

 private:
  static constexpr bool caches_a_bin = cuda::std::is_floating_point_v<Cell>;

  KERF_DETAIL_DEVICE void take_one(Index bin, Cell weight) {
    if constexpr (caches_a_bin) {
      cached_.take(bin, weight, add_);
    } else {
      add_(bin, weight);
    }
  }

  Add add_;
  bool aggregate_;
  cached_bin<Index, Cell> cached_;
};

}  // namespace kerf::detail
