// The serial scan of one thread's items, in two steps: reduce them, and later scan them from the thread's prefix.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>

namespace kerf::detail {

enum class scan_kind : unsigned char { inclusive, exclusive, reduce };

/// For a sum of numbers, replaces the items after the first `present` with the identity, which is cheaper than testing
/// each item in the scan. Gives the number of items to scan.
template <class Op, class T, int Count>
KERF_DETAIL_DEVICE int pad([[maybe_unused]] items<T, Count>& values, int present) {
  if constexpr (sums_numbers<T, Op>) {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = i < present ? values[i] : sum::identity<T>();
    return Count;
  } else {
    return present;
  }
}

/// Scans the first `present` of `Count` items with at most 2 * Count - 1 operator calls. One dependent chain of calls
/// has the best throughput. `ShortChains` uses chains of four, whose lower latency matters when few warps are resident.
/// `Partial` says that `present` is known only at run time.
template <class T, int Count, bool Reverse, bool ShortChains = false, bool Partial = false>
class thread_scan {
 public:
  template <class Op>
  KERF_DETAIL_DEVICE thread_scan(const T* values, int present, Op& op) : present_(present) {
    present = hidden(present);
    KERF_DETAIL_UNROLL
    for (int step = 0; step < Count; ++step) visited_[step] = {values[place(step)], place(step) < present};
    KERF_DETAIL_UNROLL
    for (int first = 0; first < Count; first += chain) {
      const int last = smaller(first + chain, Count) - 1;
      maybe<T> total = visited_[first];
      KERF_DETAIL_UNROLL
      for (int step = first + 1; step <= last; ++step) {
        total = joined(total, visited_[step], op);
        if constexpr (keeps_totals) visited_[step] = total;
      }
      visited_[last] = first == 0 ? total : joined(visited_[first - 1], total, op);
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const maybe<T>& total() const { return visited_[Count - 1]; }

  /// Writes the results over the present items. An exclusive result that nothing precedes is `before.value`.
  template <scan_kind Kind, class Op>
  KERF_DETAIL_DEVICE void finish(T* values, const maybe<T>& before, Op& op) const {
    const int present = hidden(present_);
    maybe<T> running = before;
    maybe<T> base = before;  // what precedes the items that visited_[step] stands for
    KERF_DETAIL_UNROLL
    for (int step = 0; step < Count; ++step) {
      // This is `base` anyway if the item is present. Read like this, it needs no copy under a predicate.
      if (Partial && !Reverse && Kind == scan_kind::inclusive && !keeps_totals && step > 0)
        base = {values[step - 1], true};
      if (place(step) >= present) continue;
      const bool ends_chain = step % chain == chain - 1 || step == Count - 1;
      const T through = detail::combine(ends_chain ? before : base, visited_[step].value, op);
      values[place(step)] = Kind == scan_kind::exclusive ? running.value : through;
      running = {through, true};
      if (ends_chain || !keeps_totals) base = running;
    }
  }

 private:
  // In `visited_`, the last item of each chain holds the total so far. The other items of a short chain hold the
  // running total within the chain. Integers do not: the GPU adds three at once, so keeping those totals would cost
  // additions.
  static constexpr int chain = ShortChains ? 4 : Count;
  static constexpr bool keeps_totals = ShortChains && !cuda::std::is_integral_v<T>;

  /// The compiler would keep each item's test across the caller's loop. That costs more than testing again, since a
  /// thread has only seven predicates.
  KERF_DETAIL_DEVICE static int hidden(int present) {
    return Partial && Count > 4 ? static_cast<int>(kept_in_register(static_cast<unsigned>(present))) : present;
  }

  KERF_DETAIL_DEVICE static constexpr int place(int step) { return Reverse ? Count - 1 - step : step; }

  /// As `combine`, with one test instead of two: absent items are all visited last, or in a reverse scan all first.
  template <class Op>
  KERF_DETAIL_DEVICE static maybe<T> joined(const maybe<T>& earlier, const maybe<T>& later, Op& op) {
    maybe<T> result = Reverse ? later : earlier;
    if (Reverse ? earlier.present : later.present) result.value = detail::apply(op, earlier.value, later.value);
    return result;
  }

  items<maybe<T>, Count> visited_;
  int present_;
};

}  // namespace kerf::detail
