// Scans that start afresh in each segment of a fixed length, by threads that hold a piece of items each.
#pragma once

#include <kerf/scan/lane_scan.cuh>

namespace kerf::detail {

/// An operator on totals of items, of which some or all may have been skipped.
template <class T, class Op, bool Pads = sums_numbers<T, Op>>
struct total_op {
  using total = maybe<T>;
  Op op;

  KERF_DETAIL_DEVICE total operator()(const total& a, const total& b) { return detail::combine(a, b, op); }
  KERF_DETAIL_DEVICE Op& on_items() { return op; }
  KERF_DETAIL_DEVICE static total of(const T& item, bool skipped) { return {item, !skipped}; }
  KERF_DETAIL_DEVICE static T value(const total& x) { return x.value; }
  KERF_DETAIL_DEVICE static bool is_empty(const total& x) { return !x.present; }
  KERF_DETAIL_DEVICE static void pad(T& /*skipped*/) {}
};

/// A sum of numbers needs no flag: it overwrites a skipped item with the number that changes nothing.
template <class T, class Op>
struct total_op<T, Op, true> : Op {
  using total = T;

  KERF_DETAIL_DEVICE Op& on_items() { return *this; }
  KERF_DETAIL_DEVICE static total of(const T& item, bool /*skipped*/) { return item; }
  KERF_DETAIL_DEVICE static T value(const total& x) { return x; }
  KERF_DETAIL_DEVICE static bool is_empty(const total& /*x*/) { return false; }
  KERF_DETAIL_DEVICE static void pad(T& skipped) { skipped = sum::identity<T>(); }
};

/// Segments of an even length, one after another.
struct even_segments {
  int length;
  unsigned starts = 0;  // bit i is set where one starts i items after another

  __host__ __device__ constexpr explicit even_segments(int even_length) : length(even_length) {
    for (int i = 0; i < 32; i += length) starts |= 1U << i;
  }
};

/// A thread's place among those that scan one line. The line is cut into stretches: each goes to some neighbouring
/// lanes of one warp, a piece to a lane.
struct stretch_place {
  int stretch;
  int lane;  // in the stretch
};

/// One thread's part in a scan to each item from its segment's start, or with `Reverse` from its segment's end.
/// Either way the operator sees the items in the order of the line. The calls are begin, look_back and finish.
template <class T, int Piece, int Lanes, bool Reverse, class TotalOp>
class segment_scan {
  static_assert(Piece % 2 == 0 && Piece < 32);

 public:
  using total = typename TotalOp::total;

  /// Takes the piece that lies `place` items after the start of some segment; `skipped` has a bit for each item.
  /// With `skips_starts`, a forward scan also leaves out the first item of each segment.
  /// The last lane to be visited calls `post` with the stretch's total from the last segment that starts in it.
  /// All lanes of a warp call together.
  template <class Post>
  KERF_DETAIL_DEVICE void begin(int lane, const even_segments& cuts, int place, const items<T, Piece>& values,
                                unsigned skipped, bool skips_starts, TotalOp& op, Post post) {
    values_ = values;
    skipped_ = skipped;
    if (skipped != 0) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Piece; ++i) {
        if ((skipped >> i & 1) != 0) TotalOp::pad(values_[i]);
      }
    }
    const auto since_cut = static_cast<unsigned>(Reverse ? place + Piece : place) % static_cast<unsigned>(cuts.length);
    const unsigned until_cut = since_cut == 0 ? 0 : static_cast<unsigned>(cuts.length) - since_cut;
    const unsigned behind = Reverse ? until_cut : since_cut;  // the segment's items that are visited before the piece
    const unsigned first_start = Reverse ? since_cut : until_cut;
    const int position = Reverse ? Lanes - 1 - lane : lane;
    starts_ = first_start < Piece ? cuts.starts << first_start : 0;
    missing_ = static_cast<int>(behind) - (position * Piece);
    if (skips_starts) {
      skipped_ |= starts_;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Piece; i += 2) {
        if ((starts_ >> i & 1) != 0) TotalOp::pad(values_[i]);
      }
    }

    total through = item(0);
    KERF_DETAIL_UNROLL
    for (int step = 1; step < Piece; ++step) through = advance(through, step, op);
    if constexpr (Lanes != 1) {
      // Segments are regular, so a lane knows how many others its total must reach over, and no flag need travel.
      const int others = starts_ != 0 ? 0 : smaller(static_cast<int>(divide_up<unsigned>(behind, Piece)), position);
      KERF_DETAIL_UNROLL
      for (int distance = 1; distance < Lanes; distance *= 2) {
        const total earlier = from_earlier(through, distance);
        if (distance <= others) through = join(earlier, through, op);
      }
      before_ = {from_earlier(through, 1), position > 0};
    }
    if (position == Lanes - 1) post(through);
  }

  /// Takes in the stretches that were visited earlier, as far back as the segment goes. `posted(n)` is the total of
  /// the nth of them, from 1 for the nearest to `stretches`.
  template <class Posted>
  KERF_DETAIL_DEVICE void look_back(int stretch_size, int stretches, TotalOp& op, Posted posted) {
    KERF_DETAIL_NO_UNROLL
    for (int nth = 1; nth <= stretches && missing_ > 0; ++nth, missing_ -= stretch_size) {
      const total earlier = posted(nth);
      before_ = {before_.present ? join(earlier, before_.value, op) : earlier, true};
    }
  }

  /// Calls `emit(i, total)` with the result for each item i, and gives the last of them.
  template <class Emit>
  KERF_DETAIL_DEVICE total finish(TotalOp& op, Emit emit) const {
    total running = item(0);
    if (before_.present && (starts_ & 1) == 0) running = join(before_.value, running, op);
    emit(index(0), running);
    KERF_DETAIL_UNROLL
    for (int step = 1; step < Piece; ++step) {
      running = advance(running, step, op);
      emit(index(step), running);
    }
    return running;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const items<T, Piece>& values() const { return values_; }

 private:
  KERF_DETAIL_DEVICE static constexpr int index(int step) { return Reverse ? Piece - 1 - step : step; }

  KERF_DETAIL_DEVICE static total join(const total& visited_first, const total& visited_next, TotalOp& op) {
    return Reverse ? op(visited_next, visited_first) : op(visited_first, visited_next);
  }

  /// The value of the lane that is visited `distance` before this one, if there is one.
  KERF_DETAIL_DEVICE static total from_earlier(const total& x, int distance) {
    const auto delta = static_cast<unsigned>(distance);
    return detail::shuffle_words(x, [delta](unsigned word) {
      return Reverse ? __shfl_down_sync(all_lanes, word, delta) : __shfl_up_sync(all_lanes, word, delta);
    });
  }

  [[nodiscard]] KERF_DETAIL_DEVICE total item(int step) const {
    return TotalOp::of(values_[index(step)], (skipped_ >> index(step) & 1) != 0);
  }

  KERF_DETAIL_DEVICE total advance(const total& running, int step, TotalOp& op) const {
    total result = item(step);
    // Pieces and segments have even lengths, so no segment starts at an odd step.
    if (step % 2 != 0 || (starts_ >> step & 1) == 0) result = join(running, result, op);
    return result;
  }

  items<T, Piece> values_;
  maybe<total> before_ = detail::nothing<total>();  // the segment's items that are visited before the piece
  int missing_ = 0;                                 // how many of those are still to be taken in
  unsigned skipped_ = 0;
  unsigned starts_ = 0;  // a bit for each step
};

}  // namespace kerf::detail
