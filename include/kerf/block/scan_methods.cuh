// Three ways to scan one value a thread across a block. Each begins with shuffles in groups of lanes, and posts the
// groups' totals to slots in shared memory. They differ in how a thread learns the total of the earlier slots.
//
// A method has `bytes`, the buffer that it needs, and `scan<Reverse, Full>`, where `Full` says that all of the block's
// threads take part and make whole warps. Unless it `takes_any_threads`, it needs that.
#pragma once

#include <kerf/warp/lane_scan.cuh>
#include <kerf/warp/thread_scan.cuh>

namespace kerf::detail {

struct scan_call {
  byte* buffer;  // aligned for vectors; no thread is still reading it
  int rank;
  int warp_start;  // the rank of lane 0, from a shuffle, so that the compiler knows a branch on it splits no warp
  int threads;     // the first this many take part
};

/// A thread's place when those that take part are cut into groups of `Width` lanes.
template <int Width, bool Reverse, bool Full>
struct grouping {
  int groups;
  int position;  // of this thread's group, in visiting order
  lane_group<Width, Reverse, Full> lanes;

  KERF_DETAIL_DEVICE explicit grouping(const scan_call& call)
      : groups(groups_in(call.threads + Width - 1)),
        position(Reverse ? groups - 1 - groups_in(call.rank) : groups_in(call.rank)),
        lanes(call.rank & (Width - 1), smaller(call.threads - (call.rank & -Width), Width)) {
    if (!lanes.takes_part()) position = 0;
  }

  KERF_DETAIL_DEVICE static int groups_in(int threads) {
    return static_cast<int>(static_cast<unsigned>(threads) / Width);
  }
};

template <class T, class Op>
KERF_DETAIL_DEVICE void prepend(const maybe<T>& earlier, scanned<T>& result, Op& op) {
  result.before = detail::combine(earlier, result.before, op);
  result.through = detail::combine(earlier, result.through, op);
}

/// Every thread folds the slots for itself. One barrier, and the best choice while the slots are few.
template <class T, int Width, int Slots>
struct folding {
  static constexpr size_t bytes = Slots * sizeof(T);
  static constexpr bool takes_any_threads = true;

  template <bool Reverse, bool Full, class Op>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call& call, const T& x, Op& op) {
    const grouping<Width, Reverse, Full> block(call);
    scanned<T> result = block.lanes.scan(x, op);
    if (block.lanes.is_last())
      detail::store_words(call.buffer + (as_index(block.position) * sizeof(T)), result.through);
    __syncthreads();
    const auto totals = detail::load_words<T, Slots>(call.buffer);
    detail::prepend({fold<Slots - 1>(totals, block.position, op), block.position > 0}, result, op);
    result.total = fold<Slots>(totals, block.groups, op);
    return result;
  }

 private:
  template <int Most, class Op>
  KERF_DETAIL_DEVICE static T fold(const items<T, Slots>& totals, int count, Op& op) {
    T folded = totals[0];
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Most; ++i) {
      if (i < count) folded = static_cast<T>(op(folded, totals[i]));
    }
    return folded;
  }
};

/// The first warp scans the slots, `Segment` of them in each lane. Two barriers, and the fewest instructions.
template <class T, int Width, int Segment>
struct raking {
 private:
  static_assert(Width * Segment <= warp_size, "whole warps must make whole segments");

  // A vector of padding after each row of banks keeps the vector loads of neighbouring segments from conflicting.
  static constexpr unsigned row_bytes = 128;
  static constexpr bool padded = Segment > 1 && Segment * sizeof(T) > vector_bytes;

  __host__ __device__ static constexpr unsigned offset_of(int slot) {
    const unsigned offset = as_index(slot) * unsigned{sizeof(T)};
    return offset + (padded ? offset / row_bytes * vector_bytes : 0);
  }

  static constexpr unsigned total_offset = offset_of((warp_size * Segment) - 1) + sizeof(T);

  // One warp works while the others wait, so its rounds cost more than its shuffles, unless a value is many words.
  static constexpr int radix = sizeof(T) <= 8 ? 4 : 2;

 public:
  static constexpr size_t bytes = total_offset + sizeof(T);
  static constexpr bool takes_any_threads = Segment == 1;

  template <bool Reverse, bool Full, class Op>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call& call, const T& x, Op& op) {
    const grouping<Width, Reverse, Full> block(call);
    scanned<T> result = block.lanes.scan(x, op);
    byte* slot = call.buffer + offset_of(block.position);
    if (block.lanes.is_last()) detail::store_words(slot, result.through);
    __syncthreads();
    if (call.warp_start == 0) rake(call, static_cast<int>(as_index(block.groups) / Segment), op);
    __syncthreads();
    detail::prepend({detail::load_words<T, 1>(slot)[0], block.position > 0}, result, op);
    result.total = detail::load_words<T, 1>(call.buffer + total_offset)[0];
    return result;
  }

 private:
  /// Replaces each slot with the total of the earlier ones. Lanes past the last segment hold stale bytes, which
  /// only a sum of numbers may see.
  template <class Op>
  KERF_DETAIL_DEVICE static void rake(const scan_call& call, int segments, Op& op) {
    const lane_group<warp_size, false> lanes(call.rank & (warp_size - 1), segments);
    byte* segment = call.buffer + offset_of(call.rank * Segment);
    auto slots = detail::load_words<T, Segment>(segment);
    const auto guarded = [&, runs = sums_numbers<T, Op> || lanes.takes_part()](const T& a, const T& b) {
      return detail::combine(maybe<T>{a, runs}, b, op);
    };
    const thread_scan<T, Segment, false> own(slots.at, Segment, guarded);
    const scanned<T> across = lanes.template scan<radix>(own.total().value, op);
    own.template finish<scan_kind::exclusive>(slots.at, across.before, guarded);
    detail::store_words(segment, slots);
    if (lanes.is_last()) detail::store_words(call.buffer + total_offset, across.through);
  }
};

/// For integer sums: each warp adds up the earlier slots with one warp-wide reduction. One barrier.
/// The narrower the groups, the sooner they post, and the more of the warp's own scan overlaps the wait.
template <class T, int Width>
struct summing {
  using word = decltype(as_index(T{}));
  static constexpr size_t bytes = warp_size * sizeof(word);
  static constexpr bool takes_any_threads = false;

  template <bool Reverse, bool Full>
  KERF_DETAIL_DEVICE static scanned<T> scan(const scan_call& call, T x, sum& op) {
    static_assert(Full, "a sum of numbers is padded to the whole block");
    const int lane = call.rank & (warp_size - 1);
    const grouping<Width, Reverse, true> block(call);
    const lane_group<warp_size, Reverse, true> warp(lane, warp_size);
    auto* slots = reinterpret_cast<word*>(call.buffer);
    const word of_group = warp.template widen<1, Width>(as_index(x), op);
    if (block.lanes.is_last()) slots[block.position] = of_group;
    __syncthreads();
    const word of_warp = warp.template widen<Width, warp_size>(of_group, op);
    const word through = of_warp + sum_of_first(block.position & -(warp_size / Width), slots, lane);
    return {{static_cast<T>(through - as_index(x)), true},
            static_cast<T>(through),
            static_cast<T>(sum_of_first(block.groups, slots, lane))};
  }

 private:
  KERF_DETAIL_DEVICE static word sum_of_first(int count, const word* slots, int lane) {
    const word own = lane < count ? slots[lane] : 0;
    const auto add_up = [lane](word part) { return word{warp_sum(static_cast<unsigned>(part), lane, warp_size)}; };
    if constexpr (sizeof(word) == 4) {
      return add_up(own);
    } else {
      // The reduction is 32 bits wide. The low word goes in halves, which leaves room for their carries.
      return add_up(own & 0xffff) + (add_up((own >> 16) & 0xffff) << 16) + (add_up(own >> 32) << 32);
    }
  }
};

}  // namespace kerf::detail
