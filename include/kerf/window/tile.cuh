// The windows of one tile of a line, by the algorithm of van Herk, and of Gil and Werman.
//
// The outputs are cut into segments of `before + after`, so that every window holds exactly one cut. Window i is then
// the items from i - before up to the cut, joined with those from the cut through i + after: a backward scan of the
// line as it lies `before` behind the outputs, and a forward scan of it as it lies `after` ahead. A thread does both
// for the same piece of outputs, so the two meet in its registers. Nothing is subtracted.
//
// Segments have an even length. So for a window of an even length they are one longer, and the forward scan skips the
// first item of each, which the backward scan has.
#pragma once

#include <kerf/window/plan.cuh>

namespace kerf::detail {

/// Each thread reads and writes for itself. window/device_crossing.cuh has the other ways.
struct uncrossed_lines {
  static constexpr bool possible = false;

  /// The lane for which this one reads, or writes, and the bytes from its own line's buffer to that lane's.
  KERF_DETAIL_DEVICE static int served_lane(bool /*reads*/, int own) { return own; }
  KERF_DETAIL_DEVICE static int served_buffer(bool /*reads*/) { return 0; }

  /// Waits for the threads that serve each other.
  KERF_DETAIL_DEVICE static void sync() { __syncwarp(); }
};

template <class Recipe, int Piece, int Lanes, class In, class Out, class Group, class Crossed = uncrossed_lines>
class window_tile {
  using accumulator = typename Recipe::accumulator;
  using joiner = typename Recipe::joiner;
  using total = typename Recipe::total;
  template <bool Reverse>
  using scan = segment_scan<accumulator, Piece, Lanes, Reverse, joiner>;

 public:
  /// The tile that starts at item `first` of `out`, whose item 0 is the window of item `from` of `in`.
  /// Without `writes`, the thread only takes part in the barriers and shuffles.
  KERF_DETAIL_DEVICE window_tile(const Group& group, const Recipe& recipe, const window_plan& plan, stretch_place own,
                                 const window_storage<accumulator, total>& storage, line<const In> in, line<Out> out,
                                 size_t first, size_t from = 0, bool writes = true, Crossed crossed = {})
      : group_(group),
        recipe_(recipe),
        plan_(plan),
        own_(own),
        storage_(storage),
        in_(in, from + first, Recipe::centred ? plan.before : larger(plan.before, plan.after), recipe.border),
        out_(out.data + (first * out.stride)),
        out_stride_(out.stride),
        outputs_(static_cast<int>(smaller(out.size - first, static_cast<size_t>(plan.tile)))),
        writes_(writes),
        crossed_(crossed) {}

  /// Collective, and a barrier on return.
  KERF_DETAIL_DEVICE void reduce() {
    KERF_DETAIL_NO_UNROLL
    for (int round = plan_.rounds - 1; round > 0; --round) carry_back(round);
    KERF_DETAIL_NO_UNROLL
    for (int round = 0; round * plan_.round_size() < outputs_; ++round) reduce_round(round);
  }

 private:
  /// Whether lanes transpose items as `T`, which moves fewer bytes than as accumulators.
  template <class T>
  static constexpr bool transposes_as =
      sizeof(T) < sizeof(accumulator) && sizeof(accumulator) % sizeof(T) == 0 && alignof(T) <= vector_bytes;

  static constexpr int stretch_size = Lanes * Piece;

  /// The place of the outputs of this thread's stretch.
  [[nodiscard]] KERF_DETAIL_DEVICE int output_place(int round) const {
    return (round * plan_.round_size()) + (own_.stretch * stretch_size);
  }

  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE int input_place(int round) const {
    return output_place(round) + (Reverse ? -plan_.before : after());
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int after() const { return Recipe::centred ? plan_.before : plan_.after; }

  /// The stretches that take part in a round: those up to the end of the last output's segment.
  [[nodiscard]] KERF_DETAIL_DEVICE int stretches_in(int round) const {
    const int end = outputs_ == plan_.tile ? outputs_ : divide_up(outputs_, plan_.cuts.length) * plan_.cuts.length;
    return smaller(divide_up(end - (round * plan_.round_size()), stretch_size), plan_.stretches);
  }

  /// In a segment of several rounds, the backward scan needs the total of the later ones before the first can start.
  KERF_DETAIL_DEVICE void carry_back(int round) {
    const int stretches = stretches_in(round);
    scan<true> suffixes;
    if (own_.stretch < stretches) begin(suffixes, round, read<true>(round));
    group_.sync_all();
    if (own_.stretch == 0 && own_.lane == 0) {
      look_back(suffixes, round, stretches);
      storage_.template carry_into<true>(round - 1) = suffixes.finish(recipe_.op, [](int, const total&) {});
    }
    // The next round may post its totals only when these have been read.
    group_.sync();
  }

  KERF_DETAIL_DEVICE void reduce_round(int round) {
    const int stretches = stretches_in(round);
    scan<true> suffixes;
    scan<false> prefixes;
    if (own_.stretch < stretches) {
      // Both reads are under way before either is waited for.
      const auto behind = read<true>(round);
      const auto ahead = read<false>(round);
      begin(suffixes, round, behind);
      begin(prefixes, round, ahead);
    }
    group_.sync_all();
    if (own_.stretch < stretches) {
      look_back(suffixes, round, stretches);
      look_back(prefixes, round, stretches);
      write(round, plan_.before + after() == 0 ? prefixes.values() : join(suffixes, prefixes, round));
    }
    // As in carry_back.
    group_.sync();
  }

  /// Neighbouring lanes read neighbouring items.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE items<In, Piece> read(int round) const {
    const int place = input_place<Reverse>(round);
    if constexpr (Crossed::possible) {
      if (crossed_.reads() && in_.holds(place, stretch_size)) return crossed_.read(place);
    }
    const int lane = crossed_.served_lane(true, own_.lane);
    if (in_.holds(place, stretch_size) && is_fast(in_.stride())) {
      return in_.template read_inside<Piece>(place + lane, Lanes, fast_stride(in_.stride()));
    }
    return in_.template read<Piece>(place + lane, Lanes);
  }

  /// The stride that the fast reads and writes are for. Along a row it is 1, which makes their offsets constants.
  KERF_DETAIL_DEVICE static size_t fast_stride(size_t stride) {
    if constexpr (Lanes == 1) return stride;
    if constexpr (cuda::std::is_same_v<Crossed, uncrossed_lines>) return 1;
    // Otherwise the compiler would keep each multiple in registers of its own.
    return (size_t{kept_in_register(static_cast<unsigned>(stride >> 32))} << 32) |
           kept_in_register(static_cast<unsigned>(stride));
  }

  KERF_DETAIL_DEVICE static bool is_fast(size_t stride) {
    return Lanes == 1 || !cuda::std::is_same_v<Crossed, uncrossed_lines> || stride == 1;
  }

  template <bool Reverse>
  KERF_DETAIL_DEVICE void begin(scan<Reverse>& half, int round, items<In, Piece> raw) {
    if constexpr (transposes_as<In>) transpose<true>(raw);
    items<accumulator, Piece> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Piece; ++i) values[i] = detail::as_item<accumulator>(recipe_.transform(raw[i]));
    if constexpr (!transposes_as<In>) transpose<true>(values);
    const int first = own_.lane * Piece;
    half.begin(own_.lane, plan_.cuts, output_place(round) + first, values,
               in_.template skipped<Piece>(input_place<Reverse>(round) + first),
               !Reverse && (plan_.before + after()) % 2 != 0, recipe_.op,
               [&](const total& through) { storage_.template posted<Reverse>(own_.stretch) = through; });
  }

  /// The carry stands for all earlier rounds, as one more stretch.
  template <bool Reverse>
  KERF_DETAIL_DEVICE void look_back(scan<Reverse>& half, int round, int stretches) {
    const int earlier = Reverse ? stretches - 1 - own_.stretch : own_.stretch;
    const bool has_carry = Reverse ? round < plan_.rounds - 1 : round > 0;
    half.look_back(stretch_size, earlier + (has_carry ? 1 : 0), recipe_.op, [&](int nth) {
      return nth > earlier ? storage_.template carry_into<Reverse>(round)
                           : storage_.template posted<Reverse>(own_.stretch + (Reverse ? nth : -nth));
    });
  }

  KERF_DETAIL_DEVICE items<accumulator, Piece> join(const scan<true>& suffixes, const scan<false>& prefixes,
                                                    int round) {
    items<accumulator, Piece> windows;
    // A centred window's suffix always holds an item of the line. Another's may lie wholly before its start.
    [[maybe_unused]] unsigned empty = 0;
    suffixes.finish(recipe_.op, [&](int i, const total& suffix) {
      windows[i] = joiner::value(suffix);
      if constexpr (!Recipe::centred) empty |= joiner::is_empty(suffix) ? 1U << i : 0;
    });
    const total last = prefixes.finish(recipe_.op, [&](int i, const total& prefix) {
      windows[i] = joiner::value(recipe_.op(joiner::of(windows[i], (empty >> i & 1) != 0), prefix));
    });
    if (own_.stretch == plan_.stretches - 1 && own_.lane == Lanes - 1) {
      storage_.template carry_into<false>(round + 1) = last;
    }
    return windows;
  }

  KERF_DETAIL_DEVICE void write(int round, items<accumulator, Piece> windows) const {
    if constexpr (!transposes_as<Out>) transpose<false>(windows);
    items<Out, Piece> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Piece; ++i) values[i] = detail::convert<Out>(windows[i]);
    if constexpr (transposes_as<Out>) transpose<false>(values);

    const int place = output_place(round) + crossed_.served_lane(false, own_.lane);
    if constexpr (Crossed::possible) {
      if (crossed_.writes()) {
        crossed_.write(place, outputs_ - place, values);
        return;
      }
    }
    const int room = writes_ ? outputs_ - place : 0;
    const auto store = [&](size_t stride) {
      Out* address = out_ + (static_cast<size_t>(place) * stride);
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Piece; ++i, address += Lanes * stride) {
        if (i * Lanes < room) *address = values[i];
      }
    };
    if (is_fast(out_stride_)) {
      store(fast_stride(out_stride_));
    } else {
      store(out_stride_);
    }
  }

  /// Transposes a stretch's items from striped to blocked order, or back.
  template <bool ToBlocked, class T>
  KERF_DETAIL_DEVICE void transpose([[maybe_unused]] items<T, Piece>& values) const {
    if constexpr (Lanes != 1) {
      T* buffer = reinterpret_cast<T*>(storage_.buffer(own_.stretch, stretch_size));
      T* served = reinterpret_cast<T*>(reinterpret_cast<byte*>(buffer) + crossed_.served_buffer(ToBlocked));
      const int lane = crossed_.served_lane(ToBlocked, own_.lane);
      // The other lanes may still be reading the last transpose.
      crossed_.sync();
      if constexpr (ToBlocked) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Piece; ++i) served[lane + (i * Lanes)] = values[i];
        crossed_.sync();
        values = detail::load_words<T, Piece>(buffer + (own_.lane * Piece));
      } else {
        detail::store_words(buffer + (own_.lane * Piece), values);
        crossed_.sync();
        KERF_DETAIL_UNROLL
        for (int i = 0; i < Piece; ++i) values[i] = served[lane + (i * Lanes)];
      }
    }
  }

  Group group_;
  Recipe recipe_;
  window_plan plan_;
  stretch_place own_;
  window_storage<accumulator, total> storage_;
  bordered_line<In> in_;
  Out* out_;
  size_t out_stride_;
  int outputs_;
  bool writes_;
  Crossed crossed_;
};

}  // namespace kerf::detail
