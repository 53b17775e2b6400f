// The calls that warp_scan and block_scan share: scans of one item or several a thread, with every option.
#pragma once

#include <cuda/std/array>
#include <kerf/warp/scan_options.cuh>

namespace kerf::detail {

template <class T>
struct scan_result {
  T value;
  T total;

  /// Chosen only to say what is wrong.
  __host__ __device__ operator T() const {
    static_assert(sizeof(T) == 0, "kerf: a scan of one item gives two results; write auto [value, total] = ...");
    return value;
  }
};

/// Scans by a `Team` of threads, which has rank(), size(), the mask() of its lanes, and scan() of one value in each of
/// its first threads.
template <class T, class Team>
class team_scan {
  static_assert(cuda::std::is_trivially_copyable_v<T>, "kerf: a scan's type must be trivially copyable");

  // A scan's type may itself be an array, and then that is one item.
  template <class Item, size_t Count>
  using if_items = cuda::std::enable_if_t<!cuda::std::is_same_v<cuda::std::array<Item, Count>, T>, int>;

  template <class From>
  using if_truncated = cuda::std::enable_if_t<truncates<T, From>, int>;

 public:
  /// Gives `{value, total}`: this thread's item combined with all that are visited before it, and all items combined.
  /// Collective. Options: op, init, length, reverse.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE scan_result<T> inclusive(T x, Options... options) const {
    const T total = scan<scan_kind::inclusive, 1>(&x, options...);
    return {x, total};
  }

  /// As `inclusive`, but `value` leaves this thread's own item out.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE scan_result<T> exclusive(T x, Options... options) const {
    const T total = scan<scan_kind::exclusive, 1>(&x, options...);
    return {x, total};
  }

  /// The total alone.
  template <class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(T x, Options... options) const {
    return scan<scan_kind::reduce, 1>(&x, options...);
  }

  /// The same for a `T[K]` or `cuda::std::array<T, K>` in each thread, in place. Thread t owns items t * K onwards.
  /// Each gives the total.
  template <class Item, size_t Count, class... Options>
  KERF_DETAIL_DEVICE T inclusive(Item (&values)[Count], Options... options) const {
    return scan<scan_kind::inclusive, Count>(values, options...);
  }

  template <class Item, size_t Count, class... Options>
  KERF_DETAIL_DEVICE T exclusive(Item (&values)[Count], Options... options) const {
    return scan<scan_kind::exclusive, Count>(values, options...);
  }

  template <class Item, size_t Count, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(const Item (&values)[Count], Options... options) const {
    return scan<scan_kind::reduce, Count>(values, options...);
  }

  template <class Item, size_t Count, class... Options, if_items<Item, Count> = 0>
  KERF_DETAIL_DEVICE T inclusive(cuda::std::array<Item, Count>& values, Options... options) const {
    return scan<scan_kind::inclusive, Count>(values.data(), options...);
  }

  template <class Item, size_t Count, class... Options, if_items<Item, Count> = 0>
  KERF_DETAIL_DEVICE T exclusive(cuda::std::array<Item, Count>& values, Options... options) const {
    return scan<scan_kind::exclusive, Count>(values.data(), options...);
  }

  template <class Item, size_t Count, class... Options, if_items<Item, Count> = 0>
  [[nodiscard]] KERF_DETAIL_DEVICE T reduce(const cuda::std::array<Item, Count>& values, Options... options) const {
    return scan<scan_kind::reduce, Count>(values.data(), options...);
  }

  /// These are chosen only to say what is wrong.
  template <class Float, class... Rest, if_truncated<Float> = 0>
  KERF_DETAIL_DEVICE scan_result<T> inclusive(Float x, Rest... /*rest*/) const {
    return inclusive(detail::as_item<T>(x));
  }

  template <class Float, class... Rest, if_truncated<Float> = 0>
  KERF_DETAIL_DEVICE scan_result<T> exclusive(Float x, Rest... /*rest*/) const {
    return exclusive(detail::as_item<T>(x));
  }

  template <class Float, class... Rest, if_truncated<Float> = 0>
  KERF_DETAIL_DEVICE T reduce(Float x, Rest... /*rest*/) const {
    return detail::as_item<T>(x);
  }

  template <class Item, size_t Extent, class... Rest>
  KERF_DETAIL_DEVICE void inclusive(span<Item, Extent> /*range*/, Rest... /*rest*/) const {
    static_assert(sizeof(Item) == 0, "kerf: inclusive takes a thread's own items; for a span, call inclusive_range");
  }

  template <class Item, size_t Extent, class... Rest>
  KERF_DETAIL_DEVICE void exclusive(span<Item, Extent> /*range*/, Rest... /*rest*/) const {
    static_assert(sizeof(Item) == 0, "kerf: exclusive takes a thread's own items; for a span, call exclusive_range");
  }

  template <class Item, size_t Extent, class... Rest>
  KERF_DETAIL_DEVICE T reduce(span<Item, Extent> /*range*/, Rest... /*rest*/) const {
    static_assert(sizeof(Item) == 0,
                  "kerf: reduce takes a thread's own items; for a span, let each thread combine its share first");
    return detail::nothing<T>().value;
  }

 protected:
  KERF_DETAIL_DEVICE explicit team_scan(const Team& team) : team_(team) {}

  KERF_DETAIL_DEVICE Team& team() const { return team_; }

 private:
  template <scan_kind Kind, size_t Size, class Item, class... Options>
  KERF_DETAIL_DEVICE T scan(Item* values, const Options&... options) const {
    takes<op_option, init_option, length_option, reverse_option>::check(options...);
    static_assert(cuda::std::is_same_v<const Item, const T>,
                  "kerf: the items must have the type of the scan's storage");
    static_assert(Kind == scan_kind::reduce || !cuda::std::is_const_v<Item>,
                  "kerf: items are scanned in place, so they cannot be const");
    static_assert(Size > 0, "kerf: each thread needs at least one item");
    if constexpr (checks_enabled && Size > 1) check_own(values);
    constexpr int count = Size;
    constexpr bool reversed = has_option<reverse_option, Options...>;
    auto op = detail::option_or<op_option>(sum{}, options...);
    const maybe<T> start = detail::start_of<T>(options...);
    const int length = detail::length_within(team_.size() * count, options...);
    const int present = has_option<length_option, Options...> ? length - (team_.rank() * count) : count;

    if constexpr (!has_option<length_option, Options...>) {
      detail::check_first_result<Kind, T, Options...>();
      return scan_first<Kind, count, reversed, true>(values, count, team_.size(), start, op);
    } else if constexpr (sums_numbers<T, decltype(op)>) {
      items<T, count> padded;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < count; ++i) padded[i] = values[i];
      detail::pad<sum>(padded, present);
      const T total = scan_first<Kind, count, reversed, true>(padded.at, count, team_.size(), {start.value, true}, op);
      if constexpr (Kind != scan_kind::reduce) {
        KERF_DETAIL_UNROLL
        for (int i = 0; i < count; ++i) values[i] = i < present ? padded[i] : values[i];
      }
      return total;
    } else {
      // In a loop over tiles, all but one are whole.
      if (length == team_.size() * count)
        return scan_first<Kind, count, reversed, true>(values, count, team_.size(), start, op);
      detail::check_start<Kind, T, Options...>(length);
      return scan_first<Kind, count, reversed, false>(values, present, divide_up(length, count), start, op);
    }
  }

  /// Traps if neighbouring threads name the same array as their own.
  KERF_DETAIL_DEVICE void check_own(const void* values) const {
    const auto address = static_cast<unsigned>(address_of(values));
    const unsigned distance = team_.rank() % warp_size == 0 ? 0 : 1;
    const bool repeated = __shfl_up_sync(team_.mask(), address, distance) == address && distance != 0;
    require(!repeated || __isLocal(values) != 0,
            "kerf: every thread gave the same array as its own items; a shared array needs inclusive_range or "
            "exclusive_range\n");
  }

  /// Scans the first `present` items of each of the first `threads` threads. `Whole` says that those are all.
  template <scan_kind Kind, int Count, bool Reverse, bool Whole, class Item, class Op>
  KERF_DETAIL_DEVICE T scan_first(Item* values, int present, int threads, const maybe<T>& start, Op& op) const {
    const thread_scan<T, Count, Reverse> own(values, present, op);
    const scanned<T> across = team_.template scan<Reverse, Whole>(own.total().value, threads, op);
    if constexpr (Kind == scan_kind::inclusive && Count == 1) {
      if (present > 0) *values = detail::combine(start, across.through, op);
    } else if constexpr (Kind != scan_kind::reduce) {
      // Only an exclusive scan shows the value of an absent start, and choosing it takes an instruction.
      const bool needs_start = Kind == scan_kind::exclusive || start.present;
      own.template finish<Kind>(values, needs_start ? detail::combine(start, across.before, op) : across.before, op);
    }
    return detail::combine(start, maybe<T>{across.total, Whole || threads > 0}, op).value;
  }

  mutable Team team_;  // a block's team remembers which buffer comes next
};

}  // namespace kerf::detail
