// Scans and searches of a range of any length, made of a group's scans of one value a thread.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/scan/group_scanner.cuh>
#include <kerf/scan/staged_scan.cuh>
#include <kerf/tile/load_store.cuh>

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
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE T scan(Scanner& scanner, Out* out, maybe<T> start) {
    if constexpr (pads) {
      if (in_.size() <= detail::as_index(scanner.size())) return scan_short<Kind>(scanner, out, start);
      return scan_tiles<Kind>(scanner, out, start);
    } else {
      return scan_runs<Kind>(scanner, out, start);
    }
  }

  /// The total of the items.
  template <class Scanner>
  KERF_DETAIL_DEVICE maybe<T> reduce(Scanner& scanner) {
    if constexpr (pads) {
      return {scanner.template scan<false, true>(own_sum(scanner), scanner.size(), op_).total, true};
    } else {
      auto total = detail::nothing<T>();
      KERF_DETAIL_NO_UNROLL
      for (tile_walk tile(in_.size(), scanner); tile.length > 0; tile.next()) {
        items<T, piece> values = load(tile.first, {scanner.rank(), tile.length});
        total = scan_tile<scan_kind::reduce>(scanner, tile.length, values, total);
      }
      return total;
    }
  }

  /// The first item at which the running total exceeds `k`, or `none`.
  template <class Scanner>
  KERF_DETAIL_DEVICE find_result<T> find(Scanner& scanner, const T& k, maybe<T> carry, size_t none) {
    for (tile_walk tile(in_.size(), scanner); tile.length > 0; tile.next()) {
      const place own = {scanner.rank(), tile.length};
      const items<T, piece> values = load_alone(tile.first, own);
      items<T, piece> before = values;
      const maybe<T> total = scan_tile<scan_kind::exclusive>(scanner, tile.length, before, carry);
      require_rising(values, before, own.present());
      if (is_less(k, total.value)) {
        const found_item<T> item = pick(scanner, values, before, own.present(), k);
        if (item.index >= 0) return {tile.first + detail::as_index(item.index), item.before};
      }
      carry = total;
    }
    return {none, carry.value};
  }

 private:
  static constexpr int piece = piece_of<T, In>;
  using place = tile_place<piece>;

  /// Whether items past the end can be stood in for by a number that changes nothing.
  static constexpr bool pads = sums_numbers<T, Op>;

  /// Steps through tiles of one piece for each thread, in visiting order. After the last, `length` is 0.
  struct tile_walk {
    size_t first = 0;
    int length;

    template <class Scanner>
    KERF_DETAIL_DEVICE tile_walk(size_t size, const Scanner& scanner)
        : size_(size), step_(detail::as_index(scanner.size() * piece)) {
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

  /// The items of a piece of which the range has `present`; that may be more than a piece, or negative.
  KERF_DETAIL_DEVICE items<T, piece> transformed(const packed_items<In, piece>& loaded, int present) {
    const auto raw = loaded.unpacked();
    auto values = detail::blank<T, piece>();
    KERF_DETAIL_UNROLL
    for (int i = 0; i < piece; ++i) {
      if constexpr (pads) values[i] = sum::identity<T>();
      if (i < present) values[i] = detail::as_item<T>(transform_(raw[i]));
    }
    return values;
  }

  /// This thread's piece of the tile at `first`. Collective.
  KERF_DETAIL_DEVICE items<T, piece> load(size_t first, place own) {
    return transformed(detail::load_tile(in_.data() + first, own), own.present());
  }

  /// The same with no help from the warp. Misaligned loads are then narrow, but take up to 25 fewer registers, and a
  /// caller with 1024 threads has only 64.
  KERF_DETAIL_DEVICE items<T, piece> load_alone(size_t first, place own) {
    if constexpr (Reverse) {
      // Branching is a little slower, and takes fewer registers still.
      if (own.present() <= 0) return transformed({}, 0);
      const In* address = in_.data() + (first + detail::as_index(own.rank * piece));
      return transformed(detail::load_items<piece>(address, smaller(own.present(), piece)), own.present());
    } else {
      return transformed(detail::load_tile<piece, In, false>(in_.data() + first, own), own.present());
    }
  }

  /// The sum of this thread's pieces of all tiles. Numbers may be added in any fixed order, so that needs no barrier.
  template <class Scanner>
  KERF_DETAIL_DEVICE T own_sum(Scanner& scanner) {
    constexpr int ahead = 2;  // tiles in flight
    const int length = scanner.size() * piece;
    const size_t step = as_index(length);
    T total = sum::identity<T>();
    const auto add = [&](const items<T, piece>& values) KERF_DETAIL_LONG_LAMBDA {
      total = op_(total, thread_scan<T, piece, false>(values.at, piece, op_).total().value);
    };
    size_t first = 0;
    KERF_DETAIL_NO_UNROLL
    for (; first + (ahead * step) <= in_.size(); first += ahead * step) {
      packed_items<In, piece> loaded[ahead];
      KERF_DETAIL_UNROLL
      for (int i = 0; i < ahead; ++i) {
        loaded[i] = detail::load_tile(in_.data() + first + (as_index(i) * step), place{scanner.rank(), length});
      }
      KERF_DETAIL_UNROLL
      for (int i = 0; i < ahead; ++i) add(transformed(loaded[i], piece));
    }
    KERF_DETAIL_NO_UNROLL
    for (; first < in_.size(); first += step) {
      add(load(first, {scanner.rank(), static_cast<int>(smaller(in_.size() - first, step))}));
    }
    return total;
  }

  /// Scans each thread's piece of a tile of `length` items, and gives the carry for the next tile.
  template <scan_kind Kind, class Scanner>
  KERF_DETAIL_DEVICE maybe<T> scan_tile(Scanner& scanner, int length, items<T, piece>& values, const maybe<T>& carry) {
    const thread_scan<T, piece, Reverse> own(values.at, pads ? piece : length - (scanner.rank() * piece), op_);
    const scanned<T> across = scanner.template scan<Reverse, pads, piece>(
        own.total().value, pads ? scanner.size() : divide_up(length, piece), op_);
    if constexpr (Kind != scan_kind::reduce) {
      own.template finish<Kind>(values.at, detail::combine(carry, across.before, op_), op_);
    }
    return {detail::combine(carry, across.total, op_), true};
  }

  /// One item a thread. This is how the counts of a histogram are most often scanned, and pieces would only slow it.
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE T scan_short(Scanner& scanner, Out* out, const maybe<T>& start) {
    const unsigned i = detail::as_index(scanner.rank());
    const bool present = i < static_cast<unsigned>(in_.size());
    const T x = present ? detail::as_item<T>(transform_(in_[i])) : sum::identity<T>();
    const scanned<T> across = scanner.template scan<Reverse, true>(x, scanner.size(), op_);
    const maybe<T> result = Kind == scan_kind::inclusive ? maybe<T>{across.through, true} : across.before;
    if (present) out[i] = detail::convert<Out>(detail::combine(start, result, op_).value);
    return in_.empty() ? start.value : detail::combine(start, across.total, op_);
  }

  /// One pass, in which neighbouring threads read neighbouring pieces.
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE T scan_tiles(Scanner& scanner, Out* out, maybe<T> carry) {
    // The warp's moves are up to three times as fast at an odd address. A block of 256 threads can always have the
    // registers that they take.
    constexpr bool by_warp = Scanner::most_threads <= 256;
    KERF_DETAIL_NO_UNROLL
    for (tile_walk tile(in_.size(), scanner); tile.length > 0; tile.next()) {
      const place own = {scanner.rank(), tile.length};
      items<T, piece> values = by_warp ? load(tile.first, own) : load_alone(tile.first, own);
      carry = scan_tile<Kind>(scanner, tile.length, values, carry);
      if constexpr (by_warp) {
        detail::store_tile(out + tile.first, own, values.at);
      } else if (own.present() > 0) {
        detail::store_items(out + (tile.first + detail::as_index(own.rank * piece)),
                            detail::converted<Out, piece>(values.at, own.present()), own.present());
      }
    }
    return carry.value;
  }

  /// Two passes over one run of pieces for each thread, with a single scan across the group between them.
  /// That keeps the calls of a user's operator to two an item, which a scan for each tile would exceed.
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE T scan_runs(Scanner& scanner, Out* out, const maybe<T>& start) {
    // An odd number of pieces spreads the threads' runs over the banks of shared memory.
    const size_t run = (divide_up<size_t>(in_.size(), detail::as_index(scanner.size() * piece)) | 1) * piece;
    const size_t first = smaller(run * detail::as_index(scanner.rank()), in_.size());
    const size_t pieces = divide_up<size_t>(smaller(run, in_.size() - first), piece);
    const auto piece_at = [&](size_t step) { return first + ((Reverse ? pieces - 1 - step : step) * piece); };

    maybe<T> running = {start.value, false};
    KERF_DETAIL_NO_UNROLL
    for (size_t step = 0; step < pieces; ++step) advance<scan_kind::reduce>(running, piece_at(step), out);
    const auto threads = static_cast<int>(divide_up(in_.size(), run));
    const scanned<T> across = scanner.template scan<Reverse, false>(running.value, threads, op_);
    running = detail::combine(start, across.before, op_);
    KERF_DETAIL_NO_UNROLL
    for (size_t step = 0; step < pieces; ++step) advance<Kind>(running, piece_at(step), out);
    return detail::combine(start, maybe<T>{across.total, threads > 0}, op_).value;
  }

  /// Takes `running` through the piece at `first`, with one operator call an item.
  template <scan_kind Kind, class Out>
  KERF_DETAIL_DEVICE void advance(maybe<T>& running, size_t first, [[maybe_unused]] Out* out) {
    const auto present = static_cast<int>(smaller<size_t>(in_.size() - first, piece));
    items<T, piece> values = transformed(detail::load_items<piece>(in_.data() + first, present), present);
    KERF_DETAIL_UNROLL
    for (int step = 0; step < piece; ++step) {
      const int i = Reverse ? piece - 1 - step : step;
      if (i >= present) continue;
      const T through = detail::combine(running, values[i], op_);
      values[i] = Kind == scan_kind::exclusive ? running.value : through;
      running = {through, true};
    }
    if constexpr (Kind != scan_kind::reduce) {
      detail::store_items(out + first, detail::converted<Out, piece>(values.at, present), present);
    }
  }

  /// Traps if an item lowers the running total. The search would then skip a tile that holds the item.
  KERF_DETAIL_DEVICE void require_rising(const items<T, piece>& values, const items<T, piece>& before, int present) {
    bool falls = false;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < piece; ++i) {
      if constexpr (pads && !cuda::std::is_integral_v<T>) {
        falls |= is_less(values[i], T{});
      } else if (pads || i < present) {
        falls |= is_less(detail::apply(op_, before[i], values[i]), before[i]);
      }
    }
    require(!falls, "kerf: find met a negative item, or a total that does not fit in the scan's type\n");
  }

  /// Picks the item in a tile whose total exceeds `k`; its index is -1 if the tile holds only zeros. Rounding can
  /// leave every item's own running total at `k` or less, and then the last item that is not zero is the one.
  template <class Scanner>
  KERF_DETAIL_DEVICE found_item<T> pick(Scanner& scanner, const items<T, piece>& values, const items<T, piece>& before,
                                        int present, const T& k) {
    // Hidden, the places of eight items are not held in registers during the search; see test/toolchain/registers.cu.
    const int rank = piece == 8 ? static_cast<int>(kept_in_register(detail::as_index(scanner.rank()))) : scanner.rank();
    found_item<T> item = {before[0], -1};
    bool exceeds = false;
    KERF_DETAIL_UNROLL
    for (int step = 0; step < piece; ++step) {
      const int i = Reverse ? piece - 1 - step : step;
      if (exceeds || i >= present || is_zero(values[i])) continue;
      item = {before[i], (rank * piece) + i};
      exceeds = is_less(k, detail::apply(op_, before[i], values[i]));
    }
    // The first thread that exceeds, or else the last that has an item. As a loop, this takes fewer registers.
    KERF_DETAIL_NO_UNROLL
    for (int round = 0; round < 2; ++round) {
      const bool flag = round == 0 ? exceeds : item.index >= 0;
      const count_result flags = scanner.template count<Reverse>(flag);
      if (flags.total > 0) return scanner.broadcast(item, flag && flags.before == (round == 0 ? 0 : flags.total - 1));
    }
    return item;
  }

  KERF_DETAIL_DEVICE static bool is_less(const T& a, const T& b) { return detail::unpacked(a) < detail::unpacked(b); }

  KERF_DETAIL_DEVICE static bool is_zero([[maybe_unused]] const T& x) {
    if constexpr (pads) {
      return !is_less(T{}, x);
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

/// The options of every call on a range, and `More`.
template <class... More>
using range_options =
    takes<op_option, init_option, length_option, reverse_option, transform_option, synced_option, More...>;

template <scan_kind Kind, class Scanner, class In, class Out, class... Options, class T = typename Scanner::value>
KERF_DETAIL_DEVICE T scan_range(Scanner& scanner, In& input, Out& output, const Options&... options) {
  range_options<carry_option, staged_option, prefetch_option>::check(options...);
  static_assert(!has_option<prefetch_option, Options...> || has_option<staged_option, Options...>,
                "kerf: a range scan takes kerf::prefetch only with kerf::staged");
  const auto in = detail::common_span(scanner.group(), input);
  const auto out = detail::output_span(scanner.group(), output);
  detail::require(out.size() >= in.size(), "kerf: a scan of %lld items was given an output of %lld\n", in.size(),
                  out.size());
  const size_t length = detail::length_within(in.size(), options...);
  const bool in_place = static_cast<const void*>(in.data()) == out.data() && sizeof(in[0]) == sizeof(out[0]);
  detail::require(in_place || !detail::overlap(in.first(length), out.first(length)),
                  "kerf: a scan's output must be its input, or lie apart from it\n");
  detail::check_start<Kind, T, Options...>(length);
  detail::enter(scanner.group(), options...);
  maybe<T> result = detail::start_of<T>(options...);
  if constexpr (has_option<staged_option, Options...>) {
    detail::prefetch_ahead<tile_shape<element_of<In>, element_of<Out>>::run>(in, scanner.rank(), options...);
    result.value = detail::scan_staged<Kind>(scanner, in.first(length), out.data(), result, options...);
  } else {
    auto range = detail::make_range_scan<T>(in, options...);
    if constexpr (has_option<carry_option, Options...>) {
      auto op = detail::option_or<op_option>(sum{}, options...);
      result = detail::with_carry(scanner, result, range.reduce(scanner), op, options...);
    }
    result.value = range.template scan<Kind>(scanner, out.data(), result);
  }
  scanner.leave(options...);
  return result.value;
}

template <class Scanner, class In, class... Options, class T = typename Scanner::value>
KERF_DETAIL_DEVICE T reduce_range(Scanner& scanner, In& input, const Options&... options) {
  range_options<carry_option>::check(options...);
  const auto in = detail::common_span(scanner.group(), input);
  const size_t length = detail::length_within(in.size(), options...);
  detail::check_start<scan_kind::reduce, T, Options...>(length);
  detail::enter(scanner.group(), options...);
  auto op = detail::option_or<op_option>(sum{}, options...);
  const maybe<T> total = detail::make_range_scan<T>(in, options...).reduce(scanner);
  const maybe<T> start = detail::with_carry(scanner, detail::start_of<T>(options...), total, op, options...);
  scanner.leave(options...);
  return length == 0 ? start.value : detail::combine(start, total.value, op);
}

template <class Scanner, class In, class T, class... Options>
KERF_DETAIL_DEVICE find_result<T> find_in_range(Scanner& scanner, In& input, const T& k, const Options&... options) {
  range_options<>::check(options...);
  detail::check_first_result<scan_kind::exclusive, T, Options...>();
  const auto in = detail::common_span(scanner.group(), input);
  detail::enter(scanner.group(), options...);
  const auto found =
      detail::make_range_scan<T>(in, options...).find(scanner, k, detail::start_of<T>(options...), in.size());
  scanner.leave(options...);
  return found;
}

}  // namespace kerf::detail
