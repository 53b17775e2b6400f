// A group's scan and reduction of a range of any length, through registers.
//
// A sum of numbers takes one pass over tiles, in which neighbouring threads read neighbouring vectors. Any other
// operator takes two passes, reduce and then scan, in which each thread reads one contiguous chunk of the range.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/scan/group_scanner.cuh>
#include <kerf/scan/staged_scan.cuh>
#include <kerf/tile/load_store.cuh>

namespace kerf::detail {

/// The vector of items that a thread takes at once: one 32-byte sector of memory, and 8 items at most.
template <class T, class In>
inline constexpr int range_vector_size =
    static_cast<int>(larger<size_t>(smaller<size_t>(32 / larger(sizeof(T), sizeof(In)), 8), 1));

/// A range, with the operator and the transform of a call. Vectors are counted from the range's first item, and not
/// from an aligned address, so a float result does not depend on the address.
template <class T, class In, bool Reverse, class Op, class Transform>
class range_scan {
 public:
  static constexpr int vector_size = range_vector_size<T, In>;
  using vector = items<T, vector_size>;
  using place = tile_place<vector_size>;

  /// One thread's part of a tile that has been scanned.
  struct scanned_tile {
    size_t first;  // the index of the tile's first item
    place own;
    vector values;
    vector results;
    T total;  // through this tile
  };

  /// Whether items past the end can be replaced with the operator's identity.
  static constexpr bool pads = sums_numbers<T, Op>;

  KERF_DETAIL_DEVICE range_scan(span<const In> in, Op op, Transform transform)
      : in_(in), op_(op), transform_(transform) {}

  /// Writes the scan to `out`, and gives the total.
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE T scan(Scanner& scanner, Out* out, maybe<T> start) {
    if constexpr (pads) {
      if (in_.size() <= detail::as_index(scanner.size())) return scan_short<Kind>(scanner, out, start);
      // A block of 1,024 threads has 64 registers for each, too few to realign loads and stores in wide words. A block
      // of up to 256 can always have enough. test/toolchain/registers.cu checks the limit.
      constexpr bool few_registers = Scanner::most_threads > 256;
      const auto store = [&](const scanned_tile& tile) KERF_DETAIL_LONG_LAMBDA {
        detail::store_tile<few_registers>(out + tile.first, tile.own, tile.results.at);
        return true;
      };
      return scan_tiles<Kind, !few_registers>(scanner, start, store).value;
    } else {
      return scan_chunks<Kind>(scanner, out, start);
    }
  }

  /// The total of the items.
  template <class Scanner>
  KERF_DETAIL_DEVICE maybe<T> reduce(Scanner& scanner) {
    if constexpr (pads) {
      return {scanner.template scan<false, true>(thread_sum(scanner), scanner.size(), op_).total, true};
    } else {
      return scan_tiles<scan_kind::reduce, true>(scanner, detail::nothing<T>(),
                                                 [](const scanned_tile& /*tile*/) { return true; });
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE Op& op() { return op_; }

  /// Scans the tiles in visiting order, and passes each to `go_on`, until that returns false. Gives `carry` followed by
  /// the tiles for which it returned true. `ByWarp` is as for `load`. Collective.
  template <scan_kind Kind, bool ByWarp, class Scanner, class GoOn>
  KERF_DETAIL_DEVICE maybe<T> scan_tiles(Scanner& scanner, maybe<T> carry, GoOn go_on) {
    const unsigned step = detail::as_index(scanner.size() * vector_size);
    size_t first = Reverse && in_.size() > step ? (in_.size() - 1) / step * step : 0;
    int length = length_of_tile(in_.size() - first, step);
    KERF_DETAIL_NO_UNROLL
    while (length > 0) {
      const place own = {scanner.rank(), length};
      const vector values = load<ByWarp>(first, own);
      vector results = values;
      const thread_scan<T, vector_size, Reverse> serial(results.at, pads ? vector_size : own.present(), op_);
      const scanned<T> across = scanner.template scan<Reverse, pads, vector_size>(
          serial.total().value, pads ? scanner.size() : divide_up(length, vector_size), op_);
      if constexpr (Kind != scan_kind::reduce) {
        serial.template finish<Kind>(results.at, detail::combine(carry, across.before, op_), op_);
      }
      const T total = detail::combine(carry, across.total, op_);
      if (!go_on(scanned_tile{first, own, values, results, total})) break;
      carry = {total, true};
      length = length_of_tile(Reverse ? first : in_.size() - first - detail::as_index(length), step);
      first = Reverse ? first - step : first + step;
    }
    return carry;
  }

 private:
  KERF_DETAIL_DEVICE static int length_of_tile(size_t left, size_t most) {
    return static_cast<int>(smaller(left, most));
  }

  /// This thread's vector of the tile that starts at item `first`. `ByWarp` lets the warp realign a misaligned tile by
  /// shuffles, which is up to three times as fast, and takes up to 25 more registers. Collective.
  template <bool ByWarp>
  KERF_DETAIL_DEVICE vector load(size_t first, place own) {
    if constexpr (Reverse && !ByWarp) {
      // Branches are a little slower than load_tile's predicated loads, but keep a reverse `find` within 64 registers.
      if (own.present() <= 0) return transformed({}, 0);
      const In* address = in_.data() + (first + detail::as_index(own.rank * vector_size));
      return transformed(detail::load_items<vector_size>(address, smaller(own.present(), vector_size)), own.present());
    } else {
      constexpr bool by_warp = ByWarp && moves_by_warp<In, vector_size>;
      return transformed(detail::load_tile<vector_size, In, by_warp>(in_.data() + first, own), own.present());
    }
  }

  /// Applies the transform to the first `present` items of a vector. `present` may be negative, or exceed the vector.
  KERF_DETAIL_DEVICE vector transformed(const packed_items<In, vector_size>& loaded, int present) {
    const auto raw = loaded.unpacked();
    auto values = detail::blank<T, vector_size>();
    KERF_DETAIL_UNROLL
    for (int i = 0; i < vector_size; ++i) {
      if constexpr (pads) values[i] = sum::identity<T>();
      if (i < present) values[i] = detail::as_item<T>(transform_(raw[i]));
    }
    return values;
  }

  /// The sum of this thread's vectors in all tiles. Numbers may be added in any fixed order, so this needs no barrier.
  template <class Scanner>
  KERF_DETAIL_DEVICE T thread_sum(Scanner& scanner) {
    constexpr int ahead = 2;  // tiles in flight
    const int length = scanner.size() * vector_size;
    const size_t step = as_index(length);
    T total = sum::identity<T>();
    KERF_DETAIL_NO_UNROLL
    for (size_t first = 0; first < in_.size(); first += ahead * step) {
      const int left = length_of_tile(in_.size() - first, ahead * step);
      const auto place_in = [&](int i) {
        return place{scanner.rank(), smaller(larger(left - (i * length), 0), length)};
      };
      packed_items<In, vector_size> loaded[ahead];
      KERF_DETAIL_UNROLL
      for (int i = 0; i < ahead; ++i) {
        loaded[i] = detail::load_tile(in_.data() + first + (as_index(i) * step), place_in(i));
      }
      KERF_DETAIL_UNROLL
      for (int i = 0; i < ahead; ++i) {
        const vector values = transformed(loaded[i], place_in(i).present());
        total = op_(total, thread_scan<T, vector_size, false>(values.at, vector_size, op_).total().value);
      }
    }
    return total;
  }

  /// For at most one item in each thread, such as a histogram's counts. Vectors would leave most threads idle: 256
  /// counts take 1.8 times as long through `scan_tiles`, on an H200.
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

  /// Each thread reduces one chunk of the range, the group scans those totals, and each thread scans its chunk. That
  /// calls a user's operator twice for each item. A scan across the group for each tile would call it more often.
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE T scan_chunks(Scanner& scanner, Out* out, const maybe<T>& start) {
    // An odd number of vectors spreads the threads' chunks over the banks of shared memory.
    const size_t chunk =
        (divide_up<size_t>(in_.size(), detail::as_index(scanner.size() * vector_size)) | 1) * vector_size;
    const size_t first = smaller(chunk * detail::as_index(scanner.rank()), in_.size());
    const size_t vectors = divide_up<size_t>(smaller(chunk, in_.size() - first), vector_size);
    const auto vector_at = [&](size_t step) { return first + ((Reverse ? vectors - 1 - step : step) * vector_size); };

    maybe<T> running = {start.value, false};
    KERF_DETAIL_NO_UNROLL
    for (size_t step = 0; step < vectors; ++step) scan_vector<scan_kind::reduce>(running, vector_at(step), out);
    const auto threads = static_cast<int>(divide_up(in_.size(), chunk));
    const scanned<T> across = scanner.template scan<Reverse, false>(running.value, threads, op_);
    running = detail::combine(start, across.before, op_);
    KERF_DETAIL_NO_UNROLL
    for (size_t step = 0; step < vectors; ++step) scan_vector<Kind>(running, vector_at(step), out);
    return detail::combine(start, maybe<T>{across.total, threads > 0}, op_).value;
  }

  /// Combines the vector at item `first` into `running`, with one operator call for each item, and stores the results.
  template <scan_kind Kind, class Out>
  KERF_DETAIL_DEVICE void scan_vector(maybe<T>& running, size_t first, [[maybe_unused]] Out* out) {
    const auto present = static_cast<int>(smaller<size_t>(in_.size() - first, vector_size));
    vector values = transformed(detail::load_items<vector_size>(in_.data() + first, present), present);
    KERF_DETAIL_UNROLL
    for (int step = 0; step < vector_size; ++step) {
      const int i = Reverse ? vector_size - 1 - step : step;
      if (i >= present) continue;
      const T through = detail::combine(running, values[i], op_);
      values[i] = Kind == scan_kind::exclusive ? running.value : through;
      running = {through, true};
    }
    if constexpr (Kind != scan_kind::reduce) {
      detail::store_items(out + first, detail::converted<Out, vector_size>(values.at, present), present);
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
  detail::check_apart(in.first(length), scanner.storage());
  detail::check_apart(out.first(length), scanner.storage());
  detail::check_start<Kind, T, Options...>(length);
  scanner.enter(options...);
  maybe<T> result = detail::start_of<T>(options...);
  if constexpr (has_option<staged_option, Options...>) {
    detail::prefetch_ahead<tile_shape<element_of<In>, element_of<Out>>::run>(scanner.group(), in, options...);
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
  detail::check_apart(in.first(length), scanner.storage());
  detail::check_start<scan_kind::reduce, T, Options...>(length);
  scanner.enter(options...);
  auto op = detail::option_or<op_option>(sum{}, options...);
  const maybe<T> total = detail::make_range_scan<T>(in, options...).reduce(scanner);
  const maybe<T> start = detail::with_carry(scanner, detail::start_of<T>(options...), total, op, options...);
  scanner.leave(options...);
  return length == 0 ? start.value : detail::combine(start, total.value, op);
}

}  // namespace kerf::detail
