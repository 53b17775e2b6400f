// Scans and searches of a range of any length, made of a team's scans of one value a thread.
#pragma once

#include <kerf/block/block_team.cuh>
#include <kerf/warp/scan_options.cuh>

namespace kerf::detail {

template <class T>
struct find_result {
  size_t index;
  T before;
};

/// The items that a thread takes at once: one 32-byte sector of memory, and 8 at most.
template <class T, class In>
inline constexpr int piece_of =
    static_cast<int>(larger<size_t>(smaller<size_t>(32 / larger(sizeof(T), sizeof(In)), 8), 1));

/// A range, cut from its front into pieces that one thread scans. The cuts do not depend on the range's address,
/// so neither does a float result.
template <class T, class In, bool Reverse, class Op, class Transform>
class range_scan {
 public:
  KERF_DETAIL_DEVICE range_scan(span<const In> in, Op op, Transform transform)
      : in_(in), op_(op), transform_(transform) {}

  /// Writes the scan to `out`, and gives the total.
  template <scan_kind Kind, class Team, class Out>
  KERF_DETAIL_DEVICE T scan(Team& team, Out* out, maybe<T> start) {
    if constexpr (pads) {
      if (in_.size() <= detail::as_index(team.size())) return scan_short<Kind>(team, out, start);
      return scan_tiles<Kind>(team, out, start);
    } else {
      return scan_runs<Kind>(team, out, start);
    }
  }

  /// The first item at which the running total exceeds `k`, or `none`.
  template <class Team, class Limit>
  KERF_DETAIL_DEVICE find_result<T> find(Team& team, const Limit& k, maybe<T> carry, size_t none) {
    for (tile_walk tile(in_.size(), team); tile.length > 0; tile.next()) {
      const size_t first = tile.first + detail::as_index(team.rank() * piece);
      const int present = tile.length - (team.rank() * piece);
      const items<T, piece> values = load(first, present);
      items<T, piece> before = values;
      const maybe<T> total = scan_tile<scan_kind::exclusive>(team, tile.length, before, carry);
      if (k < total.value) {
        const found_item<T> item = pick(team, values, before, present, k);
        if (item.index >= 0) return {tile.first + detail::as_index(item.index), item.before};
      }
      carry = total;
    }
    return {none, carry.value};
  }

 private:
  static constexpr int piece = piece_of<T, In>;

  /// Whether items past the end can be stood in for by a number that changes nothing.
  static constexpr bool pads = sums_numbers<T, Op>;

  /// Steps through tiles of one piece for each thread, in visiting order. After the last, `length` is 0.
  struct tile_walk {
    size_t first = 0;
    int length;

    template <class Team>
    KERF_DETAIL_DEVICE tile_walk(size_t size, const Team& team)
        : size_(size), step_(detail::as_index(team.size() * piece)) {
      if (Reverse && size > step_) first = (size - 1) / step_ * step_;
      length = static_cast<int>(smaller<size_t>(size - first, step_));
    }

    KERF_DETAIL_DEVICE void next() {
      const size_t left = Reverse ? first : size_ - first - as_index(length);
      first = Reverse ? first - step_ : first + step_;
      length = static_cast<int>(smaller<size_t>(left, step_));
    }

   private:
    size_t size_;
    unsigned step_;
  };

  /// The piece at `first`, of which the range has `present` items; that may be more than a piece, or negative.
  KERF_DETAIL_DEVICE items<T, piece> load(size_t first, int present) {
    auto values = detail::blank<T, piece>();
    KERF_DETAIL_UNROLL
    for (int i = 0; i < piece; ++i) {
      if constexpr (pads) values[i] = sum::identity<T>();
    }
    if (present <= 0) return values;
    const auto raw = detail::load_items<piece>(in_.data() + first, smaller(present, piece));
    KERF_DETAIL_UNROLL
    for (int i = 0; i < piece; ++i) {
      if (i < present) values[i] = detail::as_item<T>(transform_(raw[i]));
    }
    return values;
  }

  template <class Out>
  KERF_DETAIL_DEVICE static void store(Out* out, size_t first, int present, const items<T, piece>& values) {
    if (present <= 0) return;
    items<Out, piece> converted;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < piece; ++i) converted[i] = static_cast<Out>(values[i]);
    detail::store_items(out + first, converted, smaller(present, piece));
  }

  /// Scans each thread's piece of a tile of `length` items, and gives the carry for the next tile.
  template <scan_kind Kind, class Team>
  KERF_DETAIL_DEVICE maybe<T> scan_tile(Team& team, int length, items<T, piece>& values, const maybe<T>& carry) {
    const thread_scan<T, piece, Reverse> own(values.at, pads ? piece : length - (team.rank() * piece), op_);
    const scanned<T> across =
        team.template scan<Reverse, pads>(own.total().value, pads ? team.size() : divide_up(length, piece), op_);
    own.template finish<Kind>(values.at, detail::combine(carry, across.before, op_), op_);
    return {detail::combine(carry, across.total, op_), true};
  }

  /// One item a thread. This is how the counts of a histogram are most often scanned, and pieces would only slow it.
  template <scan_kind Kind, class Team, class Out>
  KERF_DETAIL_DEVICE T scan_short(Team& team, Out* out, const maybe<T>& start) {
    const unsigned i = detail::as_index(team.rank());
    const bool present = i < static_cast<unsigned>(in_.size());
    const T x = present ? detail::as_item<T>(transform_(in_[i])) : sum::identity<T>();
    const scanned<T> across = team.template scan<Reverse, true>(x, team.size(), op_);
    const maybe<T> result = Kind == scan_kind::inclusive ? maybe<T>{across.through, true} : across.before;
    if (present) out[i] = static_cast<Out>(detail::combine(start, result, op_).value);
    return in_.empty() ? start.value : detail::combine(start, across.total, op_);
  }

  /// One pass, in which neighbouring threads read neighbouring pieces.
  template <scan_kind Kind, class Team, class Out>
  KERF_DETAIL_DEVICE T scan_tiles(Team& team, Out* out, maybe<T> carry) {
    KERF_DETAIL_NO_UNROLL
    for (tile_walk tile(in_.size(), team); tile.length > 0; tile.next()) {
      const size_t first = tile.first + detail::as_index(team.rank() * piece);
      const int present = tile.length - (team.rank() * piece);
      items<T, piece> values = load(first, present);
      carry = scan_tile<Kind>(team, tile.length, values, carry);
      store(out, first, present, values);
    }
    return carry.value;
  }

  /// Two passes over one run of pieces for each thread, with a single scan across the block between them.
  /// That keeps the calls of a user's operator to two an item, which a scan for each tile would exceed.
  template <scan_kind Kind, class Team, class Out>
  KERF_DETAIL_DEVICE T scan_runs(Team& team, Out* out, const maybe<T>& start) {
    // An odd number of pieces spreads the threads' runs over the banks of shared memory.
    const size_t run = (divide_up<size_t>(in_.size(), detail::as_index(team.size() * piece)) | 1) * piece;
    const size_t first = smaller(run * detail::as_index(team.rank()), in_.size());
    const size_t pieces = divide_up<size_t>(smaller(run, in_.size() - first), piece);
    const auto piece_at = [&](size_t step) { return first + ((Reverse ? pieces - 1 - step : step) * piece); };

    maybe<T> running = {start.value, false};
    KERF_DETAIL_NO_UNROLL
    for (size_t step = 0; step < pieces; ++step) advance<scan_kind::reduce>(running, piece_at(step), out);
    const auto threads = static_cast<int>(divide_up(in_.size(), run));
    const scanned<T> across = team.template scan<Reverse, false>(running.value, threads, op_);
    running = detail::combine(start, across.before, op_);
    KERF_DETAIL_NO_UNROLL
    for (size_t step = 0; step < pieces; ++step) advance<Kind>(running, piece_at(step), out);
    return detail::combine(start, maybe<T>{across.total, threads > 0}, op_).value;
  }

  /// Takes `running` through the piece at `first`, with one operator call an item.
  template <scan_kind Kind, class Out>
  KERF_DETAIL_DEVICE void advance(maybe<T>& running, size_t first, [[maybe_unused]] Out* out) {
    const auto present = static_cast<int>(smaller<size_t>(in_.size() - first, piece));
    items<T, piece> values = load(first, present);
    KERF_DETAIL_UNROLL
    for (int step = 0; step < piece; ++step) {
      const int i = Reverse ? piece - 1 - step : step;
      if (i >= present) continue;
      const T through = detail::combine(running, values[i], op_);
      values[i] = Kind == scan_kind::exclusive ? running.value : through;
      running = {through, true};
    }
    if constexpr (Kind != scan_kind::reduce) store(out, first, present, values);
  }

  /// Picks the item in a tile whose total exceeds `k`; its index is -1 if the tile holds only zeros. Rounding can
  /// leave every item's own running total at `k` or less, and then the last item that is not zero is the one.
  template <class Team, class Limit>
  KERF_DETAIL_DEVICE found_item<T> pick(Team& team, const items<T, piece>& values, const items<T, piece>& before,
                                        int present, const Limit& k) {
    found_item<T> item = {before[0], -1};
    bool exceeds = false;
    KERF_DETAIL_UNROLL
    for (int step = 0; step < piece; ++step) {
      const int i = Reverse ? piece - 1 - step : step;
      if (exceeds || i >= present || is_zero(values[i])) continue;
      item = {before[i], (team.rank() * piece) + i};
      exceeds = k < static_cast<T>(op_(before[i], values[i]));
    }
    const count_result exceeding = team.template count<Reverse>(exceeds);
    if (exceeding.total > 0) return team.broadcast(item, exceeds && exceeding.before == 0);
    const count_result nonzero = team.template count<Reverse>(item.index >= 0);
    if (nonzero.total == 0) return item;
    return team.broadcast(item, item.index >= 0 && nonzero.before == nonzero.total - 1);
  }

  KERF_DETAIL_DEVICE static bool is_zero([[maybe_unused]] const T& x) {
    if constexpr (pads) {
      return !(T{} < x);
    } else {
      return false;
    }
  }

  span<const In> in_;
  Op op_;
  Transform transform_;
};

/// The part of `in` that takes part, with the call's operator, transform and direction.
template <class T, class In, class... Options>
KERF_DETAIL_DEVICE auto make_range_scan(span<In> in, const Options&... options) {
  auto op = detail::option_or<op_option>(sum{}, options...);
  auto transform = detail::option_or<transform_option>(unchanged{}, options...);
  return range_scan<T, plain<In>, has_option<reverse_option, Options...>, decltype(op), decltype(transform)>(
      in.first(detail::length_within(in.size(), options...)), op, transform);
}

}  // namespace kerf::detail
