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

#include <kerf/window/plan.cuh>
#include <kerf/window/reduction.cuh>

namespace kerf::detail {

/// How a tile's threads reach memory. With this policy each lane loads and stores for its own line.
/// device_column_major.cuh has two others, in which threads load and store for each other.
struct direct_access {
  static constexpr bool transposes_in_warp = false;

  /// The lane for which this thread loads (with `reads`) or stores, and the storage of that lane's line.
  KERF_DETAIL_DEVICE static int served_lane(bool /*reads*/, int own) { return own; }
  template <class Storage>
  KERF_DETAIL_DEVICE static Storage served_storage(bool /*reads*/, Storage own, const window_plan& /*plan*/) {
    return own;
  }

  /// Waits for the threads that exchange items with this one.
  KERF_DETAIL_DEVICE static void sync() { __syncwarp(); }
};

/// One thread's part in a tile. It holds `Items` items, and a warp tile has `Lanes` threads.
template <class Reduction, int Items, int Lanes, class In, class Out, class Group, class Access = direct_access>
class window_tile {
  using accumulator = typename Reduction::accumulator;
  using op_type = typename Reduction::op_type;
  using total = typename Reduction::total;
  template <bool Reverse>
  using scan = segment_scan<accumulator, Items, Lanes, Reverse, op_type>;

 public:
  /// The tile that starts at item `first` of `out`, whose item 0 is the window of item `from` of `in`.
  /// Without `writes`, the thread only takes part in the barriers and shuffles.
  KERF_DETAIL_DEVICE window_tile(const Group& group, const Reduction& reduction, const window_plan& plan,
                                 window_thread own, const window_storage<accumulator, total>& storage,
                                 line<const In> in, line<Out> out, size_t first, size_t from = 0, bool writes = true,
                                 Access access = {})
      : group_(group),
        reduction_(reduction),
        plan_(plan),
        own_(own),
        storage_(storage),
        in_(in, from + first, Reduction::centred ? plan.before : larger(plan.before, plan.after), reduction.border),
        out_(out.data + (first * out.stride)),
        out_stride_(out.stride),
        outputs_(static_cast<int>(smaller(out.size - first, static_cast<size_t>(plan.tile)))),
        writes_(writes),
        access_(access) {}

  /// Collective, and a barrier on return.
  KERF_DETAIL_DEVICE void reduce() {
    KERF_DETAIL_NO_UNROLL
    for (int round = plan_.rounds - 1; round > 0; --round) compute_backward_carry(round);
    KERF_DETAIL_NO_UNROLL
    for (int round = 0; round * plan_.round_size() < outputs_; ++round) reduce_round(round);
  }

 private:
  /// Whether lanes transpose items as `T`, which moves fewer bytes than as accumulators.
  template <class T>
  static constexpr bool transposes_as =
      sizeof(T) < sizeof(accumulator) && sizeof(accumulator) % sizeof(T) == 0 && alignof(T) <= vector_bytes;

  static constexpr int warp_tile_size = Lanes * Items;

  /// The position of the first output of this thread's warp tile.
  [[nodiscard]] KERF_DETAIL_DEVICE int output_position(int round) const {
    return (round * plan_.round_size()) + (own_.warp_tile * warp_tile_size);
  }

  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE int input_position(int round) const {
    return output_position(round) + (Reverse ? -plan_.before : after());
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int after() const { return Reduction::centred ? plan_.before : plan_.after; }

  /// The warp tiles that take part in a round: those up to the end of the last output's segment.
  [[nodiscard]] KERF_DETAIL_DEVICE int warp_tiles_in(int round) const {
    const int end =
        outputs_ == plan_.tile ? outputs_ : divide_up(outputs_, plan_.segments.length) * plan_.segments.length;
    return smaller(divide_up(end - (round * plan_.round_size()), warp_tile_size), plan_.warp_tiles);
  }

  /// In a segment of several rounds, the backward scan needs the total of the later ones before the first can start.
  KERF_DETAIL_DEVICE void compute_backward_carry(int round) {
    const int warp_tiles = warp_tiles_in(round);
    scan<true> suffixes;
    if (own_.warp_tile < warp_tiles) begin(suffixes, round, read<true>(round));
    group_.sync_all();  // the warp tiles' totals are posted
    if (own_.warp_tile == 0 && own_.lane == 0) {
      look_back(suffixes, round, warp_tiles);
      storage_.template carry_into<true>(round - 1) = suffixes.finish(reduction_.op, [](int, const total&) {});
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
      const auto behind = read<true>(round);
      const auto ahead = read<false>(round);
      begin(suffixes, round, behind);
      begin(prefixes, round, ahead);
    }
    group_.sync_all();  // the warp tiles' totals are posted
    if (own_.warp_tile < warp_tiles) {
      look_back(suffixes, round, warp_tiles);
      look_back(prefixes, round, warp_tiles);
      write(round, plan_.before + after() == 0 ? prefixes.values() : join(suffixes, prefixes, round));
    }
    // The next round or tile may post its totals only when these have been read.
    group_.sync();
  }

  /// Loads this thread's share of its warp tile's input for one scan, in striped order.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE items<In, Items> read(int round) const {
    const int position = input_position<Reverse>(round);
    if constexpr (Access::transposes_in_warp) {
      if (access_.reads() && in_.contains(position, warp_tile_size)) return access_.read(position);
    }
    const int lane = access_.served_lane(true, own_.lane);
    if (in_.contains(position, warp_tile_size) && is_fast(in_.stride())) {
      return in_.template read_inside<Items>(position + lane, Lanes, fast_stride(in_.stride()));
    }
    return in_.template read<Items>(position + lane, Lanes);
  }

  /// The stride of the fast loads and stores. Along a row it is 1, which makes their offsets constants.
  KERF_DETAIL_DEVICE static size_t fast_stride(size_t stride) {
    if constexpr (Lanes == 1) return stride;
    if constexpr (cuda::std::is_same_v<Access, direct_access>) return 1;
    // Hide the value, or the compiler keeps each multiple of it in registers of its own.
    return (size_t{kept_in_register(static_cast<unsigned>(stride >> 32))} << 32) |
           kept_in_register(static_cast<unsigned>(stride));
  }

  KERF_DETAIL_DEVICE static bool is_fast(size_t stride) {
    return Lanes == 1 || !cuda::std::is_same_v<Access, direct_access> || stride == 1;
  }

  template <bool Reverse>
  KERF_DETAIL_DEVICE void begin(scan<Reverse>& one_scan, int round, items<In, Items> raw) {
    if constexpr (transposes_as<In>) transpose<true>(raw);
    items<accumulator, Items> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Items; ++i) values[i] = detail::as_item<accumulator>(reduction_.transform(raw[i]));
    if constexpr (!transposes_as<In>) transpose<true>(values);
    const int first = own_.lane * Items;
    one_scan.begin(own_.lane, plan_.segments, output_position(round) + first, values,
                   in_.template skipped<Items>(input_position<Reverse>(round) + first),
                   !Reverse && (plan_.before + after()) % 2 != 0, reduction_.op,
                   [&](const total& inclusive) { storage_.template posted<Reverse>(own_.warp_tile) = inclusive; });
  }

  /// The carry stands for all earlier rounds, as one more warp tile.
  template <bool Reverse>
  KERF_DETAIL_DEVICE void look_back(scan<Reverse>& one_scan, int round, int warp_tiles) {
    const int earlier = Reverse ? warp_tiles - 1 - own_.warp_tile : own_.warp_tile;
    const bool has_carry = Reverse ? round < plan_.rounds - 1 : round > 0;
    one_scan.look_back(warp_tile_size, earlier + (has_carry ? 1 : 0), reduction_.op, [&](int nth) {
      return nth > earlier ? storage_.template carry_into<Reverse>(round)
                           : storage_.template posted<Reverse>(own_.warp_tile + (Reverse ? nth : -nth));
    });
  }

  /// Finishes both scans, and joins each suffix with its prefix. The last thread leaves the next round's carry.
  KERF_DETAIL_DEVICE items<accumulator, Items> join(const scan<true>& suffixes, const scan<false>& prefixes,
                                                    int round) {
    items<accumulator, Items> windows;
    // A centred window's suffix always holds an item of the line. Another's may lie wholly before its start.
    [[maybe_unused]] unsigned empty = 0;
    suffixes.finish(reduction_.op, [&](int i, const total& suffix) {
      windows[i] = op_type::value(suffix);
      if constexpr (!Reduction::centred) empty |= op_type::is_empty(suffix) ? 1U << i : 0;
    });
    const total last = prefixes.finish(reduction_.op, [&](int i, const total& prefix) {
      windows[i] = op_type::value(reduction_.op(op_type::of(windows[i], (empty >> i & 1) != 0), prefix));
    });
    if (own_.warp_tile == plan_.warp_tiles - 1 && own_.lane == Lanes - 1) {
      storage_.template carry_into<false>(round + 1) = last;
    }
    return windows;
  }

  KERF_DETAIL_DEVICE void write(int round, items<accumulator, Items> windows) const {
    if constexpr (!transposes_as<Out>) transpose<false>(windows);
    items<Out, Items> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Items; ++i) values[i] = detail::convert<Out>(windows[i]);
    if constexpr (transposes_as<Out>) transpose<false>(values);

    const int position = output_position(round) + access_.served_lane(false, own_.lane);
    if constexpr (Access::transposes_in_warp) {
      if (access_.writes()) {
        access_.write(position, outputs_ - position, values);
        return;
      }
    }
    const int room = writes_ ? outputs_ - position : 0;
    const auto store = [&](size_t stride) {
      Out* address = out_ + (static_cast<size_t>(position) * stride);
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Items; ++i, address += Lanes * stride) {
        if (i * Lanes < room) *address = values[i];
      }
    };
    if (is_fast(out_stride_)) {
      store(fast_stride(out_stride_));
    } else {
      store(out_stride_);
    }
  }

  /// Exchanges a warp tile's items from striped to blocked order, or back.
  template <bool ToBlocked, class T>
  KERF_DETAIL_DEVICE void transpose([[maybe_unused]] items<T, Items>& values) const {
    if constexpr (Lanes != 1) {
      T* buffer = reinterpret_cast<T*>(storage_.buffer(own_.warp_tile, warp_tile_size));
      T* served = reinterpret_cast<T*>(
          access_.served_storage(ToBlocked, storage_, plan_).buffer(own_.warp_tile, warp_tile_size));
      const int lane = access_.served_lane(ToBlocked, own_.lane);
      // The other lanes may still be reading the last transpose.
      access_.sync();
      if constexpr (ToBlocked) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Items; ++i) served[lane + (i * Lanes)] = values[i];
        access_.sync();
        values = detail::load_words<T, Items>(buffer + (own_.lane * Items));
      } else {
        detail::store_words(buffer + (own_.lane * Items), values);
        access_.sync();
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Items; ++i) values[i] = served[lane + (i * Lanes)];
      }
    }
  }

  Group group_;
  Reduction reduction_;
  window_plan plan_;
  window_thread own_;
  window_storage<accumulator, total> storage_;
  bordered_line<In> in_;
  Out* out_;
  size_t out_stride_;
  int outputs_;
  bool writes_;
  Access access_;
};

}  // namespace kerf::detail
