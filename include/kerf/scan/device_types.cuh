// The types that a device-wide scan works in. Unless the call names the accumulator, it is as wide as anything that
// receives a result: the output, a sink or the totals.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>
#include <kerf/runtime/validation.cuh>

namespace kerf::detail {

struct total_option;
struct init_from_option;

/// The type of the output's elements. For a sink it is the accumulator if the call names one, and else the items' type.
template <class In, class Out, class... Options>
auto named_type() {
  if constexpr (!is_sink<Out>) {
    return type_tag<cuda::std::remove_pointer_t<decltype(detail::as_plane(cuda::std::declval<Out&>()).data)>>{};
  } else if constexpr (has_option<accumulator_option, Options...>) {
    return decltype(detail::option_value<accumulator_option>(cuda::std::declval<Options>()...)){};
  } else if constexpr (is_generated<plain<In>>) {
    using item = typename decltype(detail::result_of<decltype(plain<In>::function), size_t>())::type;
    return detail::result_of<transform_of<Options...>, item>();
  } else {
    return detail::result_of<transform_of<Options...>, plain<element_of<In>>>();
  }
}

/// The 64-bit type for a sum of integers. It is signed if C++ adds them as signed. Any other type as it is.
template <class T>
using long_sum = cuda::std::conditional_t<
    !cuda::std::is_integral_v<T> || sizeof(T) >= sizeof(long long), T,
    cuda::std::conditional_t<cuda::std::is_unsigned_v<T> && sizeof(T) == sizeof(int), unsigned long long, long long>>;

/// `Value`, or a wider type if a `Total` can hold sums that a `Value` cannot.
template <class Value, class Total>
auto wide_enough() {
  if constexpr (cuda::std::is_integral_v<Value> && cuda::std::is_integral_v<Total>) {
    return type_tag<cuda::std::conditional_t<(sizeof(Total) > sizeof(Value)), Total, Value>>{};
  } else if constexpr (cuda::std::is_integral_v<Value> && is_number<Total>) {
    return type_tag<long_sum<Value>>{};
  } else if constexpr (is_one_of<Value, float> && (is_one_of<Total, double> || cuda::std::is_integral_v<Total>)) {
    return type_tag<double>{};
  } else if constexpr (is_narrow_float<Value> && is_number<Total> && sizeof(Total) > sizeof(Value)) {
    return type_tag<Total>{};
  } else {
    return type_tag<Value>{};
  }
}

/// Whether `To` is an integer of 8 or 16 bits, and `From` a wider number.
template <class To, class From>
inline constexpr bool cuts_to_narrow_integer = is_narrow_integer<To> && is_number<From> && sizeof(To) < sizeof(From);

/// What the pointer of an option points to, or `Fallback` without that option.
template <class Kind, class Fallback, class... Options>
using pointee_of = plain<cuda::std::remove_pointer_t<decltype(detail::option_or<Kind>(
    static_cast<Fallback*>(nullptr), cuda::std::declval<Options>()...))>>;

/// A scan's accumulator, where `Named` is its `named_type`.
template <class Named, bool ToSink, class... Options>
auto scan_accumulator() {
  using usual = accumulator_of<Named, Options...>;
  using total = pointee_of<total_option, usual, Options...>;
  if constexpr (has_option<accumulator_option, Options...>) {
    return type_tag<usual>{};
  } else if constexpr (has_option<op_option, Options...>) {
    // An operator may mean something else in a wider type, so the caller must choose.
    using start = pointee_of<init_from_option, usual, Options...>;
    static_assert(cuda::std::is_same_v<decltype(detail::wide_enough<usual, total>()), type_tag<usual>>,
                  "kerf: total_to has a wider type than the results; say which one kerf::op combines in, with "
                  "kerf::accumulator");
    static_assert(!ToSink || !cuda::std::is_integral_v<usual> || sizeof(start) <= sizeof(usual),
                  "kerf: init_from has a wider type than the items; say which one kerf::op combines in, with "
                  "kerf::accumulator");
    return type_tag<usual>{};
  } else {
    using least = cuda::std::conditional_t<ToSink, long_sum<usual>, usual>;
    static_assert(!has_option<total_option, Options...> || !cuts_to_narrow_integer<total, least>,
                  "kerf: total_to has 8 or 16 bits, and the sum has more; give it a wider type, or if the total fits "
                  "or is meant to wrap, name the sum's type with kerf::accumulator");
    return detail::wide_enough<least, total>();
  }
}

/// Whether a scan combines integers with an operator, in a type that it took from the items.
template <class Named, bool ToSink, class... Options>
inline constexpr bool combines_in_item_type =
    ToSink && cuda::std::is_integral_v<Named> && has_option<op_option, Options...> &&
    !has_option<accumulator_option, Options...>;

/// Wraps the operator of such a scan, to check that it returns no wider type. The check must be in device code, because
/// host code cannot ask what a device lambda returns.
template <class Op>
struct in_item_type {
  Op op;

  template <class T>
  KERF_DETAIL_DEVICE auto operator()(const T& a, const T& b) {
    static_assert(sizeof(op(a, b)) <= sizeof(T),
                  "kerf: the operator returns a wider type than the items; say which one a scan to a sink combines "
                  "in, with kerf::accumulator");
    return op(a, b);
  }
};

/// The function of a sink. It gets a sum of `Named` narrow floats as a float, unless it takes only the narrow type.
template <class Named, class Function>
struct scan_sink {
  Function function;

// If the user's function takes a narrower type than the sum's, that conversion is intended.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#endif
  template <class Result>
  KERF_DETAIL_DEVICE void operator()(size_t index, const Result& x) {
    using passed =
        cuda::std::conditional_t<is_narrow_float<Named> && !is_callable<Function, size_t, Result>, Named, Result>;
    static_assert(is_callable<Function, size_t, passed>, "kerf: a sink calls g(i, result), with a size_t first");
    if constexpr (cuda::std::is_same_v<passed, Result>) {
      function(index, x);
    } else {
      function(index, detail::convert<passed>(x));
    }
  }
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
};

/// Two larger values do not fit in a thread's registers, so they would be in local memory anyway.
inline constexpr size_t most_plain_bytes = 512;

/// An accumulator that is larger than that. nvcc expands each copy of a struct into an instruction for each word, and a
/// scan has about a hundred copies. The copies of this wrapper are calls.
template <class T>
class alignas(T) bulky {
 public:
  KERF_DETAIL_DEVICE bulky() {}  // NOLINT(modernize-use-equals-default): the default would also be host code
  KERF_DETAIL_DEVICE explicit bulky(const T& value) { assign(&value); }
  KERF_DETAIL_DEVICE bulky(const bulky& other) { assign(&other); }
  ~bulky() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): each word is copied onto itself
  KERF_DETAIL_DEVICE bulky& operator=(const bulky& other) {
    assign(&other);
    return *this;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const T& get() const { return *reinterpret_cast<const T*>(bytes_); }

  /// Sets this to `op(earlier, later)`. The operator is compiled once, and not at each use.
  template <class Op>
  __device__ __noinline__ void set_combined(Op& op, const bulky& earlier, const bulky& later) {
    *this = bulky(detail::apply(op, earlier.get(), later.get()));
  }

 private:
  __device__ __noinline__ void assign(const void* source) {
    using word = word_of<alignof(T)>;
    KERF_DETAIL_NO_UNROLL
    for (size_t i = 0; i < sizeof(T) / sizeof(word); ++i) {
      reinterpret_cast<word*>(bytes_)[i] = static_cast<const word*>(source)[i];
    }
  }

  byte bytes_[sizeof(T)];
};

template <class T>
struct unwrap<bulky<T>> {
  using type = T;
};

/// The type in which a kernel holds an accumulator.
template <class T>
using held_as = cuda::std::conditional_t<(sizeof(T) > most_plain_bytes), bulky<T>, T>;

}  // namespace kerf::detail
