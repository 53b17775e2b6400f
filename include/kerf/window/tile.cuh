// The scanning algorithm, for one tile of a line. It is that of van Herk, and of Gil and Werman.
//
// The outputs are cut into segments of `before + after`, so that every window holds exactly one boundary. Window i is
// then the items from i - before up to the boundary, joined with those from the boundary through i + after. The first
// part comes from a backward scan of the input `before` items behind the outputs, and the second from a forward scan
// `after` items ahead. A thread does both for the same outputs, so the two meet in its registers. Nothing is
// subtracted.
//
// Segments must have an even length. So if `before + after` is odd they are one longer, and the forward scan skips the
// first item of each, which the backward scan has.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/window/line_io.cuh>
#include <kerf/window/segment_scan.cuh>

namespace kerf::detail {

/// How a group walks a line. A tile is a whole number of segments. The group reduces it in one round, unless a single
/// segment is longer than all its warp tiles together.
struct window_plan {
  int before;
  int after;
  even_segments segments;
  int warp_tile_size;
  int warp_tiles;
  int tile;
  int rounds;

  __host__ __device__ constexpr window_plan(window_reach reach, int items_in_warp_tile, int warp_tile_count)
      : before(static_cast<int>(reach.before)),
        after(static_cast<int>(reach.after)),
        segments(larger(round_up(before + after, 2), 2)),
        warp_tile_size(items_in_warp_tile),
        warp_tiles(warp_tile_count),
        tile(larger(round_size() / segments.length, 1) * segments.length),
        rounds(divide_up(segments.length, round_size())) {}

  [[nodiscard]] __host__ __device__ constexpr int round_size() const { return warp_tiles * warp_tile_size; }
};

/// A group's shared memory: a buffer for the loads and stores of each warp, and then the totals. Each line has two for
/// each warp tile, and the carries between rounds. `Thread` is a window_thread.
template <class Thread, class Total>
__host__ __device__ constexpr auto window_layout(const window_plan& plan, size_t buffer_bytes = Thread::buffer_bytes) {
  constexpr size_t alignment = larger<size_t>(alignof(typename Thread::accumulator), vector_bytes);
  const unsigned warps = as_index(plan.warp_tiles) * (Thread::threads / warp_size);
  return kerf::layout(kerf::array<byte, alignment>(warps * static_cast<unsigned>(buffer_bytes)),
                      kerf::array<Total>(((2 * plan.warp_tiles) + plan.rounds + 1) * Thread::lines));
}

/// One thread's part in a tile. `Io` is a line_io.
template <class Io, class Reduction, class Group>
class window_tile {
  using thread = typename Io::thread;
  using op_type = typename Reduction::op_type;
  using total = typename Reduction::total;
  using results = items<typename Reduction::accumulator, thread::items>;
  template <bool Reverse>
  using scan = segment_scan<typename Reduction::accumulator, thread::items, thread::lanes, Reverse, op_type>;

 public:
  /// `shared` is a carved window_layout.
  template <class In, class Out>
  KERF_DETAIL_DEVICE window_tile(const Group& group, const cuda::std::tuple<span<byte>, span<total>>& shared,
                                 const window_plan& plan, const Reduction& reduction,
                                 const tile_of_lines<In, Out>& tile)
      : group_(group),
        own_(thread::at(group.thread_rank())),
        plan_(plan),
        reduction_(reduction),
        io_(own_, cuda::std::get<0>(shared), tile, larger(plan.before, plan.after), reduction.border),
        totals_(cuda::std::get<1>(shared).data()),
        outputs_(static_cast<int>(smaller(tile.out.cols - tile.first, static_cast<size_t>(plan.tile)))) {}

  /// Collective, and a barrier on return.
  KERF_DETAIL_DEVICE void reduce() {
    KERF_DETAIL_NO_UNROLL
    for (int round = plan_.rounds - 1; round > 0; --round) compute_backward_carry(round);
    KERF_DETAIL_NO_UNROLL
    for (int round = 0; round * plan_.round_size() < outputs_; ++round) reduce_round(round);
  }

 private:
  /// The position of the first output of this thread's warp tile.
  [[nodiscard]] KERF_DETAIL_DEVICE int output_position(int round) const {
    return (round * plan_.round_size()) + (own_.warp_tile * thread::warp_tile_size);
  }

  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE int input_position(int round) const {
    return output_position(round) + (Reverse ? -plan_.before : plan_.after);
  }

  /// The warp tiles that take part in a round: those up to the end of the last output's segment.
  [[nodiscard]] KERF_DETAIL_DEVICE int warp_tiles_in(int round) const {
    const int end =
        outputs_ == plan_.tile ? outputs_ : divide_up(outputs_, plan_.segments.length) * plan_.segments.length;
    return smaller(divide_up(end - (round * plan_.round_size()), thread::warp_tile_size), plan_.warp_tiles);
  }

  /// In a segment of several rounds, the backward scan needs the total of the later ones before the first can start.
  KERF_DETAIL_DEVICE void compute_backward_carry(int round) {
    const int warp_tiles = warp_tiles_in(round);
    scan<true> suffixes;
    if (own_.warp_tile < warp_tiles) begin(suffixes, round, io_.load(input_position<true>(round)));
    group_.sync_all();  // the warp tiles' totals are posted
    if (own_.warp_tile == 0 && own_.lane() == 0) {
      add_earlier(suffixes, round, warp_tiles);
      carry_into<true>(round - 1) = suffixes.finish(reduction_.op, [](int, const total&) {});
    }
    // The next round may post its totals only when these have been read.
    group_.sync();
  }

  KERF_DETAIL_DEVICE void reduce_round(int round) {
    const int warp_tiles = warp_tiles_in(round);
    scan<true> suffixes;
    scan<false> prefixes;
    if (own_.warp_tile < warp_tiles) {
      // Start both loads before waiting for either.
      const auto behind = io_.load(input_position<true>(round));
      const auto ahead = io_.load(input_position<false>(round));
      begin(suffixes, round, behind);
      begin(prefixes, round, ahead);
    }
    group_.sync_all();  // the warp tiles' totals are posted
    if (own_.warp_tile < warp_tiles) {
      add_earlier(suffixes, round, warp_tiles);
      add_earlier(prefixes, round, warp_tiles);
      io_.store(output_position(round), outputs_,
                plan_.before + plan_.after == 0 ? prefixes.values() : join(suffixes, prefixes, round));
    }
    // The next round or tile may post its totals only when these have been read.
    group_.sync();
  }

  template <bool Reverse, class Loaded>
  KERF_DETAIL_DEVICE void begin(scan<Reverse>& one_scan, int round, const Loaded& loaded) {
    one_scan.begin(own_.lane(), plan_.segments, output_position(round) + (own_.lane() * thread::items),
                   io_.to_blocked(loaded, reduction_), io_.skipped(input_position<Reverse>(round)),
                   !Reverse && (plan_.before + plan_.after) % 2 != 0, reduction_.op,
                   [&](const total& inclusive) { posted<Reverse>(own_.warp_tile) = inclusive; });
  }

  /// The carry stands for all earlier rounds, as one more warp tile.
  template <bool Reverse>
  KERF_DETAIL_DEVICE void add_earlier(scan<Reverse>& one_scan, int round, int warp_tiles) {
    const int earlier = Reverse ? warp_tiles - 1 - own_.warp_tile : own_.warp_tile;
    const bool has_carry = Reverse ? round < plan_.rounds - 1 : round > 0;
    one_scan.add_earlier(thread::warp_tile_size, earlier + (has_carry ? 1 : 0), reduction_.op, [&](int nth) {
      return nth > earlier ? carry_into<Reverse>(round) : posted<Reverse>(own_.warp_tile + (Reverse ? nth : -nth));
    });
  }

  /// Finishes both scans, and joins each suffix with its prefix. The last thread leaves the next round's carry.
  KERF_DETAIL_DEVICE results join(const scan<true>& suffixes, const scan<false>& prefixes, int round) {
    results windows;
    unsigned empty = 0;  // a bit for each suffix that lies wholly before the start of the line
    suffixes.finish(reduction_.op, [&](int i, const total& suffix) {
      windows[i] = op_type::value(suffix);
      empty |= op_type::is_empty(suffix) ? 1U << i : 0;
    });
    const total last = prefixes.finish(reduction_.op, [&](int i, const total& prefix) {
      windows[i] = op_type::value(reduction_.op(op_type::of(windows[i], (empty >> i & 1) != 0), prefix));
    });
    if (own_.warp_tile == plan_.warp_tiles - 1 && own_.lane() == thread::lanes - 1) {
      carry_into<false>(round + 1) = last;
    }
    return windows;
  }

  /// The total that a warp tile posts for the later ones of the same round.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE total& posted(int warp_tile) const {
    return total_at((2 * warp_tile) + (Reverse ? 1 : 0));
  }

  /// The total of the rounds that come before this one in scan order. The next forward carry is written while this one
  /// is read, so that carry is double-buffered.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE total& carry_into(int round) const {
    return total_at((2 * plan_.warp_tiles) + (Reverse ? 2 + round : round & 1));
  }

  /// The lines' totals are interleaved, so that neighbouring lines use different banks.
  [[nodiscard]] KERF_DETAIL_DEVICE total& total_at(int i) const { return totals_[(i * thread::lines) + own_.line()]; }

  Group group_;
  thread own_;
  window_plan plan_;
  Reduction reduction_;
  Io io_;
  total* totals_;
  int outputs_;
};

}  // namespace kerf::detail
