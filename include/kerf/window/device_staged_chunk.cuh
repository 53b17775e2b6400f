// What one thread of the staged kernel does: it reduces a *chunk* of neighbouring windows, from shared memory.
//
// Neighbouring windows have most of their items in common. Take four windows of six items:
//
//     items      a b c d e f g h i
//     window 0   a b c[d e f]
//     window 1     b c[d e f]g
//     window 2       c[d e f]g h
//     window 3        [d e f]g h i
//
// The thread reduces the common part once. It extends that backwards an item at a time (c, b, a), and joins each result
// with a prefix of the items after it (g, g h, g h i). That is the algorithm of van Herk, and of Gil and Werman, with
// boundaries that are known at compile time. A long common part is made from the totals of whole chunks. Nothing is
// subtracted.
#pragma once

#include <kerf/tile/rectangle.cuh>
#include <kerf/window/reduction.cuh>

namespace kerf::detail {

/// How many neighbouring windows share a common part: one, three, half a chunk, or a whole chunk. They must all
/// overlap, so short windows allow only few. On an H100, `half` makes the 15 x 15 maximum of 4K bytes, as in dehazing,
/// 1.8 times as fast as `three`.
/// A `tiny_line`, of only a few items, shares nothing and is staged without a halo. That makes the maximum over the
/// channels of a 4K RGB image 3.2 times as fast.
enum class window_sharing : unsigned char { tiny_line, none, three, half, all };

/// The outputs in a chunk, for items of `In` and accumulators of `A`.
template <class In, class A>
struct window_chunk_sizes {
  static constexpr size_t widest = larger(sizeof(In), sizeof(A));

  /// An odd number of 4-byte words of input, which avoids bank conflicts, and no more than registers hold.
  static constexpr int usual =
      widest <= 8 ? (sizeof(In) == 1 ? 20 : (sizeof(In) == 2 ? 18 : 17)) : (widest <= 16 ? 5 : 3);
  static constexpr int half = larger(divide_up(usual, 2), 3);

  /// For windows that share nothing.
  static constexpr int least = 3;

  static window_sharing choose(int overlap, size_t outputs, size_t size) {
    // These bounds are where one kind overtook another on an H100.
    const size_t most_tiny = sizeof(In) >= 4 ? 4 : overlap <= 4 ? 15 : 6;
    if (outputs == size && size <= most_tiny) return window_sharing::tiny_line;
    if (overlap < 2 || outputs <= 2 * least) return window_sharing::none;
    return overlap >= usual - 1 ? window_sharing::all
                                : (overlap >= half - 1 ? window_sharing::half : window_sharing::three);
  }
};

/// Reduces the items that the windows of one chunk read. Positions count from the start of the first window. With
/// `Skips`, only those from `low` up to `high` count. The others hold real items too, so it does no harm to combine
/// them and drop the result.
template <class Reduction, class In, bool Skips>
class window_chunk_reader {
  using accumulator = typename Reduction::accumulator;

 public:
  KERF_DETAIL_DEVICE window_chunk_reader(Reduction& reduction, shared_lines<In> items, int low, int high)
      : reduction_(reduction), items_(items), low_(low), high_(high) {}

  template <int Chunk>
  KERF_DETAIL_DEVICE accumulator total() const {
    accumulator running = item(items_, 0);
    KERF_DETAIL_UNROLL
    for (int i = 1; i < Chunk; ++i) running = append(running, item(items_, i), i);
    return running;
  }

  /// The chunk's windows, of `overlap + 1` items each. Each group of `SharedBy` windows has a common part; the last
  /// group may be smaller. The first `whole_chunks` of `totals` stand for most of that part.
  template <int Chunk, int SharedBy>
  KERF_DETAIL_DEVICE items<accumulator, Chunk> windows(int overlap, shared_lines<accumulator> totals,
                                                       int whole_chunks) const {
    // Reduce each common part, in the register of its group's first window.
    items<accumulator, Chunk> results;
    KERF_DETAIL_UNROLL
    for (int first = 0; first < Chunk; first += SharedBy) results[first] = item(items_, first + SharedBy - 1);
    int taken = SharedBy;
    if constexpr (SharedBy == Chunk) {
      KERF_DETAIL_UNROLL_IF(!Skips, 8)
      for (int i = 0; i < whole_chunks; ++i, taken += Chunk) results[0] = append(results[0], totals[i], taken);
    }
    KERF_DETAIL_UNROLL_IF(!Skips && SharedBy > 3, 4)
    for (; taken <= overlap; ++taken) {
      const shared_lines<In> next = items_.from(0, taken);
      KERF_DETAIL_UNROLL
      for (int first = 0; first < Chunk; first += SharedBy) {
        results[first] = append(results[first], item(next, first), first + taken);
      }
    }

    // Add to each window the items before and after its common part.
    const shared_lines<In> ahead = items_.from(0, overlap);
    const int ahead_high = high_ - overlap;
    KERF_DETAIL_UNROLL
    for (int first = 0; first < Chunk; first += SharedBy) {
      accumulator suffix = results[first];
      KERF_DETAIL_UNROLL
      for (int i = first + SharedBy - 1; i >= first; --i) {
        if (i < first + SharedBy - 1) suffix = prepend(item(items_, i), suffix, i);
        if (i < Chunk) results[i] = suffix;
      }
      // These items follow an output, so none of them lies before the start of the line.
      accumulator prefix = suffix;
      KERF_DETAIL_UNROLL
      for (int i = first + 1; i < first + SharedBy; ++i) {
        if (i >= Chunk) continue;
        const accumulator next = item(ahead, i);
        prefix = i == first + 1 ? next : join_if(i < ahead_high, prefix, next);
        results[i] = join_if(first + 1 < ahead_high, results[i], prefix);
      }
    }
    return results;
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator item(shared_lines<In> from, int i) const {
    const In raw(from[i]);
    return reduction_.accumulator_for(raw);
  }

  [[nodiscard]] KERF_DETAIL_DEVICE accumulator join_if(bool counts, const accumulator& earlier,
                                                       const accumulator& later) const {
    accumulator result = earlier;
    if (!Skips || counts) result = detail::apply(reduction_.op.on_items(), earlier, later);
    return result;
  }

  /// Joins the two, leaving out a side that is skipped. `later` begins at `position`.
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator append(const accumulator& earlier, const accumulator& later,
                                                      int position) const {
    accumulator result = join_if(position < high_, earlier, later);
    if (Skips && position <= low_) result = later;
    return result;
  }

  /// The same where `earlier` is the item at `position`.
  [[nodiscard]] KERF_DETAIL_DEVICE accumulator prepend(const accumulator& earlier, const accumulator& later,
                                                       int position) const {
    accumulator result = join_if(position + 1 < high_, earlier, later);
    if (Skips && position < low_) result = later;
    return result;
  }

  Reduction& reduction_;
  shared_lines<In> items_;
  int low_;
  int high_;
};

}  // namespace kerf::detail
