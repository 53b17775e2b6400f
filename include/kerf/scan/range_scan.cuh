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

/// Steps through a range in tiles of `tile_size` items, in visiting order. After the last tile, `length` is 0.
template <bool Reverse>
struct range_tiles {
  size_t first = 0;
  int length;

  KERF_DETAIL_DEVICE range_tiles(size_t size, int tile_size) : size_(size), step_(detail::as_index(tile_size)) {
    if (Reverse && size > step_) first = (size - 1) / step_ * step_;
    length = static_cast<int>(smaller<size_t>(size - first, step_));
  }

  KERF_DETAIL_DEVICE void next() {
    const size_t left = Reverse ? first : size_ - first - detail::as_index(length);
    first = Reverse ? first - step_ : first + step_;
    length = static_cast<int>(smaller<size_t>(left, step_));
  }

 private:
  size_t size_;
  unsigned step_;
};

/// A range, with the operator and the transform of a call. Vectors are counted from the range's first item, and not
/// from an aligned address, so a float result does not depend on the address.
template <class T, class In, bool Reverse, class Op, class Transform>
class range_scan {
 public:
  static constexpr int vector_size = range_vector_size<T, In>;
  using vector = items<T, vector_size>;
  using place = tile_place<vector_size>;

  /// Whether items past the end can be replaced with the operator's identity.
  static constexpr bool pads = sums_numbers<T, Op>;

  KERF_DETAIL_DEVICE range_scan(span<const In> in, Op op, Transform transform)
      : in_(in), op_(op), transform_(transform) {}

  /// Writes the scan to `out`, and gives the total.
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE T scan(Scanner& scanner, Out* out, maybe<T> start) {
    if constexpr (pads) {
      if (in_.size() <= detail::as_index(scanner.size())) return scan_short<Kind>(scanner, out, start);
      return scan_tiles<Kind>(scanner, out, start).value;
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
      return scan_tiles<scan_kind::reduce>(scanner, static_cast<T*>(nullptr), detail::nothing<T>());
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE Op& op() { return op_; }

  template <class Scanner>
  [[nodiscard]] KERF_DETAIL_DEVICE range_tiles<Reverse> tiles(const Scanner& scanner) const {
    return {in_.size(), scanner.size() * vector_size};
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

  /// Scans a tile of `length` items, of which `values` is this thread's vector. Gives the carry for the next tile.
  template <scan_kind Kind, class Scanner>
  KERF_DETAIL_DEVICE maybe<T> scan_tile(Scanner& scanner, int length, vector& values, const maybe<T>& carry) {
    const thread_scan<T, vector_size, Reverse> own(values.at,
                                                   pads ? vector_size : length - (scanner.rank() * vector_size), op_);
    const scanned<T> across = scanner.template scan<Reverse, pads, vector_size>(
        own.total().value, pads ? scanner.size() : divide_up(length, vector_size), op_);
    if constexpr (Kind != scan_kind::reduce) {
      own.template finish<Kind>(values.at, detail::combine(carry, across.before, op_), op_);
    }
    return {detail::combine(carry, across.total, op_), true};
  }

 private:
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
    const auto add = [&](const vector& values) KERF_DETAIL_LONG_LAMBDA {
      total = op_(total, thread_scan<T, vector_size, false>(values.at, vector_size, op_).total().value);
    };
    size_t first = 0;
    KERF_DETAIL_NO_UNROLL
    for (; first + (ahead * step) <= in_.size(); first += ahead * step) {
      packed_items<In, vector_size> loaded[ahead];
      KERF_DETAIL_UNROLL
      for (int i = 0; i < ahead; ++i) {
        loaded[i] = detail::load_tile(in_.data() + first + (as_index(i) * step), place{scanner.rank(), length});
      }
      KERF_DETAIL_UNROLL
      for (int i = 0; i < ahead; ++i) add(transformed(loaded[i], vector_size));
    }
    KERF_DETAIL_NO_UNROLL
    for (; first < in_.size(); first += step) {
      add(load<true>(first, {scanner.rank(), static_cast<int>(smaller(in_.size() - first, step))}));
    }
    return total;
  }

  /// For at most one item in each thread, such as a histogram's counts. Vectors would leave most threads idle.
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

  /// One pass over the tiles. Gives `carry` followed by all the items. A reduction does not use `out`.
  template <scan_kind Kind, class Scanner, class Out>
  KERF_DETAIL_DEVICE maybe<T> scan_tiles(Scanner& scanner, [[maybe_unused]] Out* out, maybe<T> carry) {
    // A block of 1,024 threads has 64 registers for each, too few to realign loads and stores in wide words. A block of
    // up to 256 can always have enough. test/toolchain/registers.cu checks the limit.
    constexpr bool stores = Kind != scan_kind::reduce;
    constexpr bool few_registers = stores && Scanner::most_threads > 256;
    KERF_DETAIL_NO_UNROLL
    for (auto tile = tiles(scanner); tile.length > 0; tile.next()) {
      const place own = {scanner.rank(), tile.length};
      vector values = load<!few_registers>(tile.first, own);
      carry = scan_tile<Kind>(scanner, tile.length, values, carry);
      if constexpr (stores) detail::store_tile<few_registers>(out + tile.first, own, values.at);
    }
    return carry;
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
