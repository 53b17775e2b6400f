// The two ways to scan one value a thread across a block. Both begin with shuffles in groups of lanes, and post
// each group's total to a slot in shared memory. They differ in who scans the slots.
#pragma once

#include <kerf/warp/lane_scan.cuh>
#include <kerf/warp/thread_scan.cuh>

namespace kerf::detail {

/// The first `threads` threads of a block, in groups of `Width` lanes. `Full` says that they are all of its threads,
/// and that they fill their groups.
template <int Width, bool Reverse, bool Full>
struct grouping {
  int groups;
  int group;
  bool takes_part;
  lane_group<Width, Reverse> lanes;

  KERF_DETAIL_DEVICE grouping(int rank, int threads)
      : groups(static_cast<int>(divide_up<unsigned>(static_cast<unsigned>(threads), Width))),
        group(static_cast<int>(static_cast<unsigned>(rank) / Width)),
        takes_part(Full || rank < threads),
        lanes(rank & (Width - 1), Full ? Width : smaller(threads - (group * Width), Width)) {}

  /// The group's place in visiting order.
  [[nodiscard]] KERF_DETAIL_DEVICE int position() const { return Reverse ? groups - 1 - group : group; }
};

/// Combines the first `count` of the totals.
template <class T, int Most, class Op>
KERF_DETAIL_DEVICE maybe<T> fold_first(const items<T, Most>& totals, int count, int most, Op& op) {
  maybe<T> folded = {totals[0], most > 0 && count > 0};
  KERF_DETAIL_UNROLL
  for (int i = 1; i < Most; ++i) {
    if (i < most && i < count) folded.value = static_cast<T>(op(folded.value, totals[i]));
  }
  return folded;
}

/// Puts `earlier` in front of a thread's results.
template <class T, class Op>
KERF_DETAIL_DEVICE void prepend(const maybe<T>& earlier, scanned<T>& result, Op& op) {
  result.before = detail::combine(earlier, result.before, op);
  result.through = detail::combine(earlier, result.through, op);
}

/// Every thread folds the slots for itself. One barrier, and the least latency while the slots are few.
template <class T, int MaxThreads, int Width, int Radix = 2, int Mode = 0>
struct folding {
  static constexpr int slots = divide_up(MaxThreads, Width);
  static constexpr size_t buffer_bytes = round_up<size_t>(slots * sizeof(T), vector_bytes);
  static constexpr size_t bytes = 2 * buffer_bytes;

  /// `Threads` is `threads` where that is the whole block and known at compile time, and otherwise 0.
  template <bool Reverse, int Threads, bool Whole, class Op>
  KERF_DETAIL_DEVICE static scanned<T> scan(byte* storage, unsigned turn, int rank, int threads, const T& x, Op& op) {
    const grouping<Width, Reverse, Threads != 0 && Threads % Width == 0> block(rank, threads);
    scanned<T> result = block.lanes.template scan<Radix, Mode>(x, op);
    // Calls alternate between two buffers, so this write cannot overtake a slow reader of the last call.
    byte* buffer = storage + (turn * buffer_bytes);
    if (block.lanes.is_last()) detail::store_words(buffer + (block.position() * sizeof(T)), result.through);
    __syncthreads();
    const auto totals = detail::load_words<T, slots>(buffer);
    detail::prepend(detail::fold_first(totals, Whole || block.takes_part ? block.position() : 0, slots - 1, op), result,
                    op);
    result.total = detail::fold_first(totals, block.groups, slots, op).value;
    return result;
  }
};

/// The block's first threads, the rakers, scan `Segment` slots each. Two barriers, and few shuffles.
/// A warp of rakers covers a chunk of the slots; every thread folds the totals of the chunks before its own.
template <class T, int MaxThreads, int Width, int Segment, int Radix, int Mode = 1>
struct raking {
  static constexpr int rakers = divide_up(divide_up(MaxThreads, Width), Segment);
  static constexpr int chunks = divide_up(rakers, warp_size);
  static constexpr int rake_width = rakers > 16 ? 32 : (rakers > 8 ? 16 : (rakers > 4 ? 8 : 4));
  static constexpr unsigned segment_bytes = Segment * sizeof(T);
  static constexpr size_t totals_bytes = round_up<size_t>(chunks * sizeof(T), vector_bytes);

  // A vector of padding after each row of banks keeps the rakers' vector loads free of conflicts.
  static constexpr unsigned row_bytes = 128;
  static constexpr bool padded = Segment > 1 && segment_bytes > vector_bytes&& row_bytes % segment_bytes == 0;

  __host__ __device__ static constexpr unsigned slot_offset(int slot) {
    const auto offset = static_cast<unsigned>(slot) * unsigned{sizeof(T)};
    return unsigned{totals_bytes} + offset + (padded ? offset / row_bytes * vector_bytes : 0);
  }

  static constexpr size_t bytes = slot_offset((rakers * Segment) - 1) + sizeof(T);

  template <bool Reverse, int Threads, bool Whole, class Op>
  KERF_DETAIL_DEVICE static scanned<T> scan(byte* storage, unsigned /*turn*/, int rank, int threads, const T& x,
                                            Op& op) {
    const grouping<Width, Reverse, Threads != 0 ? Threads % Width == 0 : Whole && Width == 1> block(rank, threads);
    scanned<T> result = block.lanes.template scan<2, 0>(x, op);
    // Outside the two barriers a slot is touched by its own group alone, so one buffer serves every call.
    byte* slot = storage + slot_offset(block.group);
    if constexpr (Width > 1) __syncwarp();
    if (block.lanes.is_last()) detail::store_words(slot, result.through);
    __syncthreads();
    const int segments = static_cast<int>(divide_up<unsigned>(static_cast<unsigned>(block.groups), Segment));
    if (rank < round_up(segments, warp_size)) {
      rake<Reverse, Threads != 0 && Threads % (Width * Segment * rake_width) == 0>(storage, rank, block.groups,
                                                                                   segments, op);
    }
    __syncthreads();

    constexpr int chunk_slots = Segment * warp_size;
    const grouping<chunk_slots, Reverse, false> chunked(block.group, block.groups);
    const int first_slot =
        Reverse ? smaller(block.group | (chunk_slots - 1), block.groups - 1) : block.group & -chunk_slots;
    const bool takes_part = Whole || block.takes_part;
    detail::prepend({detail::load_words<T, 1>(slot)[0], takes_part && block.group != first_slot}, result, op);
    const auto totals = detail::load_words<T, chunks>(storage);
    if constexpr (chunks > 1)
      detail::prepend(detail::fold_first(totals, takes_part ? chunked.position() : 0, chunks - 1, op), result, op);
    result.total = detail::fold_first(totals, chunked.groups, chunks, op).value;
    return result;
  }

 private:
  /// Replaces each slot with the total of those visited before it in its chunk, and posts the chunk's total.
  template <bool Reverse, bool Full, class Op>
  KERF_DETAIL_DEVICE static void rake(byte* storage, int rank, int slots, int segments, Op& op) {
    const grouping<warp_size, Reverse, false> warps(rank, segments);
    const bool has_segment = (Full && rake_width == warp_size) || rank < segments;
    const lane_group<rake_width, Reverse> lanes(rank & (warp_size - 1),
                                                Full ? rake_width : smaller(segments - (rank & -warp_size), warp_size));
    byte* segment = storage + slot_offset(rank * Segment);
    items<T, Segment> values = detail::blank<T, Segment>();
    if (has_segment) values = detail::load_words<T, Segment>(segment);
    const thread_scan<T, Segment, Reverse> own(values.at, Full && has_segment ? Segment : slots - (rank * Segment), op);
    const scanned<T> across = lanes.template scan<Radix, Mode>(own.total().value, op);
    own.template finish<scan_kind::exclusive>(values.at, across.before, op);
    if (has_segment) detail::store_words(segment, values);
    if (lanes.is_last()) detail::store_words(storage + (warps.position() * sizeof(T)), across.through);
  }
};

}  // namespace kerf::detail
